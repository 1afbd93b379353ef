"""Using a trained system: the recogniser and its model folder."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .results import Identification, Verification

if TYPE_CHECKING:
    from .embedding_model import EmbeddingModel
    from .recognizer import SpeakerRecognizer

__all__ = ["EmbeddingModel", "Identification", "SpeakerRecognizer", "Verification"]
LAZY_MODULES = {"EmbeddingModel": ".embedding_model", "SpeakerRecognizer": ".recognizer"}


def __getattr__(name: str) -> Any:
    # Importing SpeechBrain takes half as long again as torch, and the command line does without it.
    if name not in LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(LAZY_MODULES[name], __name__), name)
