"""The one training loop. Models differ only in their distance and their membership rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .frames import Frames, working_dtype
from .memberships import Membership
from .moments import Basis
from .parameters import Distance, Mixture
from .processes import ONE_PROCESS, Processes
from .statistics import Accumulator
from .updates import Constraints, maximise
from .weighting import count_frames

# Components nearer than this, in standard deviations, describe the same frames.
TWIN_DISTANCE = 0.3
# A component with this many times the data's variance is there to cover outliers.
OUTLIER_COMPONENT_VARIANCE = 100


@dataclass(frozen=True)
class Rule:
    """What tells one kind of model from another."""

    distance: Callable[[Mixture], Distance]
    membership: Membership


def iterate(
    frames: Frames,
    mixture: Mixture,
    rule: Rule,
    constraints: Constraints,
    basis: Basis,
    processes: Processes = ONE_PROCESS,
    dtype: torch.dtype | None = None,
) -> Iterator[tuple[Mixture, float]]:
    """Algorithms 1 to 3. Yields each new mixture with the objective per frame of the one before it."""
    dtype = dtype or working_dtype(frames)
    while True:
        accumulate = Accumulator(rule.distance(mixture), rule.membership, basis, dtype)
        statistics = accumulate(frames, processes)
        mixture = maximise(statistics, mixture, constraints)
        yield mixture, float(statistics.cost) / count_frames(frames)


def count_distinct(mixture: Mixture, centre: Tensor, data_variance: Tensor) -> int:
    """How many components have no twin before them. `centre` and `data_variance` are [D]."""
    covers_outliers = mixture.variances.mean(1) >= OUTLIER_COMPONENT_VARIANCE * data_variance.mean()
    typical_deviation = (mixture.weights.masked_fill(covers_outliers, 0) @ mixture.variances).sqrt()
    positions = (mixture.means - centre) / typical_deviation
    log_deviations = 0.5 * mixture.variances.log()
    descriptions = torch.cat([positions, log_deviations], 1)
    are_twins = torch.cdist(descriptions, descriptions) < TWIN_DISTANCE
    has_earlier_twin = are_twins.tril(-1).any(1)
    return len(mixture.weights) - int(has_earlier_twin.sum())
