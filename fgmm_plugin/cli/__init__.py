"""The `fgmm` command, and the two parts of it that a recipe's train.py uses."""

from .app import main
from .arguments import parse_recipe_arguments
from .reporting import reporting_errors

__all__ = ["main", "parse_recipe_arguments", "reporting_errors"]
