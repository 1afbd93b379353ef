"""Using a trained system: the recogniser and its model folder."""

from .recognizer import Identification, SpeakerRecognizer, Verification

__all__ = ["Identification", "SpeakerRecognizer", "Verification"]
