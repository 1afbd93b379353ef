"""Type-2 memberships of features that are known only to lie in an interval.

A feature anywhere in centre +- h is as far from a mean as the centre is from a mean anywhere in mean +- h. So these
are the bounds for an uncertain mean in type2.py, with a k for each cell: the mixture's own, plus h / sigma.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from .memberships import LOG2_E
from .parameters import Mixture, density_distance
from .precision import full_precision
from .threads import map_in_threads, own_threads
from .type2 import UncertainMeanBank, interval_ends

# No cell counts as further from a mean than this many standard deviations, so that a click or a wrong mask does
# little harm.
MAX_RESIDUAL = 2.0
CHUNK_FRAMES = 512


@dataclass(frozen=True)
class Cells:
    """Features with their intervals, each [T, D]."""

    estimates: Tensor  # the best single values
    lowest: Tensor
    highest: Tensor
    heard: Tensor  # 0 where the recording says nothing of the feature, and 1 elsewhere

    @classmethod
    def of(cls, frames: Tensor) -> "Cells":
        """From [T, 4 D], the form in which they are cached and stored."""
        return cls(*frames.chunk(4, 1))

    def as_frames(self) -> Tensor:
        return torch.cat([self.estimates, self.lowest, self.highest, self.heard], 1)

    @property
    def centres(self) -> Tensor:
        return (self.lowest + self.highest) / 2

    @property
    def half_widths(self) -> Tensor:
        return (self.highest - self.lowest) / 2


@dataclass(frozen=True)
class CellStatistics:
    """Baum-Welch statistics under the lower and the upper membership, with a count for each feature.

    A residual is the slope of a log membership with respect to the mean, in standard deviations. For the lower it
    runs to the interval's far end. For the upper it runs to the near end, and a mean within the interval has none.
    """

    counts: Tensor  # [2, C, D]: how many cells have a residual
    residuals: Tensor  # [2, C, D]: their sum


class IntervalMixture:
    """One diagonal mixture, ready for cells. Its means are uncertain by k standard deviations besides."""

    def __init__(self, mixture: Mixture, k: float = 0.0) -> None:
        self.k = k
        self.means = mixture.means.float()
        self.deviations = mixture.variances.sqrt().float()
        self.log_deviations = self.deviations.log()
        self.bank = UncertainMeanBank(density_distance(mixture[None]), k, mixture.mean, torch.float32)

    def log_memberships(self, cells: Cells) -> Tensor:
        """The least and the most that log(p_i N(x; mean_i, C_i)) can be within the intervals, [2, C, T]."""
        centres = (cells.centres - self.bank.basis.origin.float()).T.to(self.bank.dtype)
        half_widths = cells.half_widths.T.to(self.bank.dtype)
        return self.bank.bounds(self.bank.table[0], centres, half_widths).float().div_(LOG2_E)

    def mean_bounds(self, frames: Tensor) -> Tensor:
        """Cells as frames [T, 4 D] -> the lower and the upper log-likelihood a frame, [2]."""
        with own_threads(self.means.device):
            bounds = map_in_threads(lambda cells: self.log_memberships(cells).logsumexp(1), self._chunks(frames))
            return torch.cat(list(bounds), 1).double().mean(1)

    @full_precision
    def statistics(self, frames: Tensor, top: int, temperature: float) -> CellStatistics:
        """Of cells as frames [T, 4 D], each frame shared among its `top` components."""
        sum_up = self._compiled_sums if self.means.is_cpu else self.tensor_sums

        def of_chunk(cells: Cells) -> Tensor:
            return sum_up(cells, *self._share_out(cells, top, temperature))

        sums = self._no_sums()
        with own_threads(self.means.device):
            for chunk_sums in map_in_threads(of_chunk, self._chunks(frames)):
                sums += chunk_sums
        return CellStatistics(*sums.transpose(0, 1).contiguous().chunk(2))

    def tensor_sums(self, cells: Cells, components: Tensor, shares: Tensor) -> Tensor:
        """Both counts and then both residuals, [C, 4, D], on any device. Components and shares are [T, top]."""
        deviations = self.deviations[components]
        offsets = (cells.centres[:, None] - self.means[components]) / deviations
        k = self.k + cells.half_widths[:, None] / deviations
        distances = torch.stack(interval_ends(offsets.abs(), k), 2)

        weights = shares[..., None] * cells.heard[:, None]
        counts = weights[:, :, None] * (distances > 0)
        residuals = weights.copysign(offsets)[:, :, None] * distances.clamp(max=MAX_RESIDUAL)
        terms = torch.cat([counts, residuals], 2).flatten(0, 1)
        # A product, since index_add_ on a GPU sums in a different order each time.
        is_assigned = one_hot(components.flatten(), len(self.means)).to(terms)
        return torch.tensordot(is_assigned.T, terms, 1)

    def _no_sums(self) -> Tensor:
        n_components, n_features = self.means.shape
        return self.means.new_zeros(n_components, 4, n_features)

    def _compiled_sums(self, cells: Cells, components: Tensor, shares: Tensor) -> Tensor:
        from .kernels import add_cell_statistics  # Numba is slow to import

        sums = self._no_sums()
        add_cell_statistics(
            (cells.centres.numpy(), cells.half_widths.numpy(), cells.heard.contiguous().numpy()),
            components.numpy(),
            shares.numpy(),
            (self.means.numpy(), self.deviations.numpy()),
            np.float32(self.k),
            np.float32(MAX_RESIDUAL),
            sums.numpy(),
        )
        return sums

    def _chunks(self, frames: Tensor) -> list[Cells]:
        return [Cells.of(chunk) for chunk in frames.to(self.means).contiguous().split(CHUNK_FRAMES)]

    def _share_out(self, cells: Cells, top: int, temperature: float) -> tuple[Tensor, Tensor]:
        """Each frame's best components by upper membership, and their responsibilities, both [T, top]."""
        _, upper = self.log_memberships(cells)
        # An interval that holds a mean is no likelier under a narrow Gaussian, so its 1 / sigma is taken back out.
        is_interval = (cells.half_widths > 0).float()
        evidence = torch.addmm(upper.T, is_interval, self.log_deviations.T)
        best, components = evidence.topk(min(top, len(self.means)), sorted=False)
        return components, (best / temperature).softmax(1)
