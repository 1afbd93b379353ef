"""From raw scores to decisions. It sees score matrices only."""

from .calibration import Calibration
from .glm import GLM
from .normalisation import NORMALISATIONS, Normalisation
from .scorer import Scorer

__all__ = ["GLM", "NORMALISATIONS", "Calibration", "Normalisation", "Scorer"]
