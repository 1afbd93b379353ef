"""Experiments: one recipe, or a comparison of several systems, and the folders that they write."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .experiment import Experiment, build_system, prepare_corpus
    from .run import start_run, write_run

# The steps of a recipe's train.py.
__all__ = ["Experiment", "build_system", "prepare_corpus", "start_run", "write_run"]


def __getattr__(name: str) -> Any:
    # These need torch, and `fgmm evaluate`, which uses this package too, does not.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".run", __name__), name)
