"""The one training loop. Models differ only in their distance and their membership rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from .memberships import Membership
from .moments import Basis, Frames, as_tensor
from .parameters import Distance, Mixture
from .statistics import Accumulator
from .updates import Constraints, maximise

# Components nearer than this, in standard deviations, describe the same frames.
TWIN_DISTANCE = 0.3


@dataclass(frozen=True)
class Rule:
    distance: Callable[[Mixture], Distance]
    membership: Membership


def iterate(
    frames: Frames,
    mixture: Mixture,
    rule: Rule,
    constraints: Constraints,
    basis: Basis,
    processes: ProcessGroup = SINGLE_PROCESS,
    dtype: torch.dtype | None = None,
) -> Iterator[tuple[Mixture, float]]:
    """Algorithms 1 to 3. Yields each new mixture with the objective per frame of the one before it."""
    dtype = dtype or as_tensor(frames[:1]).dtype
    while True:
        statistics = Accumulator(rule.distance(mixture), rule.membership, basis, dtype)(frames, processes)
        mixture = maximise(statistics, mixture, constraints)
        yield mixture, float(statistics.cost) / frames.shape[0]


def count_distinct(mixture: Mixture, centre: torch.Tensor, data_variance: torch.Tensor) -> int:
    """How many components have no twin before them."""
    is_typical = mixture.variances.mean(1) < 100 * data_variance.mean()
    spread = (mixture.weights * is_typical @ mixture.variances).sqrt()
    shapes = torch.cat([(mixture.means - centre) / spread, 0.5 * mixture.variances.log()], 1)
    return int((~(torch.cdist(shapes, shapes) < TWIN_DISTANCE).tril(-1).any(1)).sum())
