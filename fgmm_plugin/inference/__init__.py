"""Using a trained system: the recogniser and its model folder."""

from .recognizer import SpeakerRecognizer
from .results import Identification, Verification

__all__ = ["Identification", "SpeakerRecognizer", "Verification"]
