"""Speakers' stored features as tests, and the arithmetic of false-accept rates that both rules use."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from torch import Tensor

from ...data.trials import Trials
from ..speakers import Gallery, Speaker
from ..system import System

N_EXCERPTS = 4
EXCERPT_FRAMES = 250
EXCERPT_SECONDS = 2.5


def excerpt_scores(system: System, speakers: Sequence[Speaker], gallery: Gallery) -> Tensor:
    """Excerpts of the speakers' enrolment against all of the gallery, [speakers, N_EXCERPTS, models]."""
    excerpts = []
    for index, branch in enumerate(system.branches):
        max_rows = _max_embeddings(system) if branch.backend.encode else EXCERPT_FRAMES
        excerpts.append([excerpt for speaker in speakers for excerpt in _excerpts(speaker.features[index], max_rows)])
    test_names = [str(number) for number in range(len(speakers) * N_EXCERPTS)]
    scores = system.fusion(system.branch_scores(excerpts, gallery, Trials.all_pairs(gallery.names, test_names)))
    return scores.view(len(speakers), N_EXCERPTS, -1)


def uncalibrated(system: System, ratio: float) -> float:
    """The score at which an excerpt has this log-likelihood ratio."""
    return system.calibration.inverse(ratio, EXCERPT_SECONDS)


def gaussian_tail(rate: float) -> float:
    """How many standard deviations this share of a Gaussian lies beyond."""
    return -NormalDist().inv_cdf(rate)


def at_rate(fraction: float, rate: float) -> float:
    """A fraction of the own score that holds for 1% of false accepts, for another rate."""
    return fraction * gaussian_tail(rate) / gaussian_tail(0.01)


def _max_embeddings(system: System) -> int:
    """The mean of several embeddings scores far above any short test; the mean over more frames does not.

    The closed-set rule for frames asks a test for a fraction of the excerpts' score, so there each is one embedding.
    """
    return 1 if system.is_closed_set and system.frame_branch is not None else EXCERPT_FRAMES


def _excerpts(features: Tensor, max_rows: int) -> list[Tensor]:
    """`N_EXCERPTS` stretches of frames or embeddings [R, W], spread over them. A short enrolment is repeated."""
    length = min(math.ceil(len(features) / N_EXCERPTS), max_rows)
    starts = [number * len(features) // N_EXCERPTS for number in range(N_EXCERPTS)]
    return [features[start : start + length] for start in starts]
