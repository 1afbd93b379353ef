"""The whole recogniser: back-ends, normalisation, fusion, calibration and each speaker's threshold."""

from .safeguards import Safeguards
from .speakers import Gallery, Speaker
from .summary import TrainedSystem, TrainingSummary
from .system import System

__all__ = ["Gallery", "Safeguards", "Speaker", "System", "TrainedSystem", "TrainingSummary"]
