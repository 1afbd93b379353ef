"""From scored trials to figures with intervals and verdicts. Nothing here imports torch."""

from .comparison import Comparison, Row
from .measurement import Difference, Estimate, Measurement, measure
from .protocol import Protocol
from .results import DataSummary, OpenSet, Result, Training
from .scores import Scores, read_scores

__all__ = [
    "Comparison",
    "DataSummary",
    "Difference",
    "Estimate",
    "Measurement",
    "OpenSet",
    "Protocol",
    "Result",
    "Row",
    "Scores",
    "Training",
    "measure",
    "read_scores",
]
