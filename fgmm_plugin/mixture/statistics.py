"""The one accumulator. Statistics add, so chunks, utterances and ranks all go through it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import InputError
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from .memberships import Membership
from .moments import Basis, Frames, as_tensor, chunk_length, chunks
from .outliers import Fences, is_inflated, suspect_outliers
from .parameters import Distance
from .precision import full_precision
from .product import product

SURVEY_CHUNK = 8192


@dataclass(frozen=True)
class Statistics:
    sums: Tensor  # [..., C, basis.size], float64: each component's weighted moments
    cost: Tensor  # [...]: the objective, summed over frames
    basis: Basis

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.sums + other.sums, self.cost + other.cost, self.basis)


class Accumulator:
    """The E step of every model here. Memory does not grow with the number of frames."""

    def __init__(self, distance: Distance, membership: Membership, basis: Basis, dtype: torch.dtype) -> None:
        self.membership, self.basis = membership, basis
        self.dtype = basis.precision_for(distance, dtype)
        # A diagonal distance reads only the first rows of full moments.
        self.distance_basis = Basis(basis.origin, distance.full)
        self.coefficients = (self.distance_basis.coefficients(distance) * membership.scale).to(self.dtype)

    @full_precision
    @torch.inference_mode()
    def __call__(self, frames: Frames, processes: ProcessGroup = SINGLE_PROCESS) -> Statistics:
        basis, device = self.basis, self.basis.origin.device
        sums = basis.origin.new_zeros(len(self.coefficients), basis.size)
        cost = basis.origin.new_zeros(())
        for chunk in chunks(frames, chunk_length(max(sums.shape), device), device, processes):
            moments = self.distance_basis.expand(chunk, self.dtype)
            shares, factors, costs = self.membership.weigh(product(self.coefficients, moments))
            if basis.full != self.distance_basis.full:
                moments = basis.expand(chunk, self.dtype)
            sums += product(shares, moments.mul_(factors).T)
            cost += costs.sum(dtype=torch.float64)
        return Statistics(processes.sum(sums), processes.sum(cost), basis)


@dataclass(frozen=True)
class Survey:
    """What one pass over the training frames tells before any model exists."""

    mean: Tensor  # [D]
    variance: Tensor  # [D]; 1 for a constant feature
    sample: Tensor  # [N, D] frames in random order
    outliers: "Outliers | None" = None  # if there are any, the other fields leave them out


@dataclass(frozen=True)
class Outliers:
    fraction: float  # of all frames
    mean: Tensor  # [D]
    variance: Tensor  # [D]


def survey(
    frames: Frames, sample_size: int, seed: int, device: torch.device, processes: ProcessGroup = SINGLE_PROCESS
) -> Survey:
    count = frames.shape[0]
    generator = torch.Generator().manual_seed(seed)
    size = min(sample_size, count)
    # One frame from each of `size` equal stretches: no list of all frames is ever made.
    edges = torch.arange(size + 1) * count // size
    picks = edges[:-1] + (torch.rand(size, generator=generator, dtype=torch.float64) * edges.diff()).long()
    first = as_tensor(frames[:1]).to(device)
    sample = first.new_zeros(size, first.shape[1])
    sums = first.new_zeros(2, first.shape[1], dtype=torch.float64)
    for start in processes.share(range(0, count, SURVEY_CHUNK)):
        chunk = as_tensor(frames[start : start + SURVEY_CHUNK]).to(device)
        low, high = torch.searchsorted(picks, torch.tensor([start, start + len(chunk)])).tolist()
        sample[low:high] = chunk[picks[low:high] - start]
        centred = (chunk - first).double()
        sums[0] += centred.sum(0)
        sums[1] += centred.square_().sum(0)
    shift, square = processes.sum(sums) / count
    if not square.isfinite().all():
        raise InputError("the frames hold NaN or infinite values")
    variance = square - shift**2
    order = torch.randperm(size, generator=generator)
    whole = Survey(first[0] + shift, variance.where(variance > 0, 1.0), processes.sum(sample)[order])
    fences = suspect_outliers(whole.sample, whole.variance)
    return _without_outliers(frames, whole, fences, processes) if fences else whole


def _without_outliers(frames: Frames, whole: Survey, fences: Fences, processes: ProcessGroup) -> Survey:
    sample = whole.sample[~fences.excludes(whole.sample)]
    basis = Basis(sample[0].double(), full=False)
    sums = basis.origin.new_zeros(2, basis.size)
    for chunk in chunks(frames, SURVEY_CHUNK, sample.device, processes):
        moments, is_outlier = basis.expand(chunk, torch.float64), fences.excludes(chunk)
        sums[0] += moments[:, ~is_outlier].sum(1)
        sums[1] += moments[:, is_outlier].sum(1)
    counts, first, second = basis.split(processes.sum(sums))
    shifts = first / counts[:, None]
    means, variances = basis.origin + shifts, (second / counts[:, None] - shifts**2).clamp(min=0)
    if not is_inflated(whole.variance, variances[0]):
        return whole
    outliers = Outliers(float(counts[1] / counts.sum()), means[1], variances[1])
    return Survey(means[0], variances[0].where(variances[0] > 0, 1.0), sample, outliers)
