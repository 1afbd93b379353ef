"""From scored trials to figures with intervals. Nothing here imports torch."""

from .bootstrap import Estimate, Measurement, measure
from .scores import Protocol, Scores, read_scores

__all__ = ["Estimate", "Measurement", "Protocol", "Scores", "measure", "read_scores"]
