"""From raw scores to decisions. It sees score matrices only."""

from .calibration import Calibration
from .glm import GLM
from .scorer import Scorer

__all__ = ["GLM", "Calibration", "Scorer"]
