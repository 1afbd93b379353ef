"""The systems that ship trained."""

from functools import cache

from ..config.plain import default_system
from ..config.settings import Settings
from ..errors import check_choice
from .system import System

READY_MODELS = ("ready", "ready_large")


@cache
def hyperparams(name: str) -> str:
    """The system's YAML, as a model folder holds it."""
    check_choice("the ready model", name, READY_MODELS)
    return Settings.compose("custom", {"backend": name, "data_folder": "."}).standalone("system")


def untrained_system(name: str) -> System:
    check_choice("the ready model", name, READY_MODELS)
    return default_system(name)


def ready_system(name: str) -> System:
    """A new copy, on the CPU."""
    system = untrained_system(name)
    system.load_ready_made()
    return system
