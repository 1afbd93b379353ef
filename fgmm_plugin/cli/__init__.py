"""The `fgmm` command."""

from .app import main

__all__ = ["main"]
