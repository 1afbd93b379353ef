"""Using a trained system: the recogniser and its model folder."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .results import Identification, Verification

if TYPE_CHECKING:
    from .recognizer import SpeakerRecognizer

__all__ = ["Identification", "SpeakerRecognizer", "Verification"]


def __getattr__(name: str) -> Any:
    # Importing SpeechBrain takes half as long again as torch, and the command line does without it.
    if name != "SpeakerRecognizer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(".recognizer", __name__).SpeakerRecognizer
