"""What the training frames tell before any model exists: their mean, their variance and a random sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .frames import Frames, as_tensor, check_finite
from .moments import Basis
from .outliers import Fences, Outliers, is_inflated, suspect_outliers
from .parameters import Mixture
from .processes import ONE_PROCESS, Processes
from .statistics import Accumulator, Statistics
from .training import Rule
from .weighting import WeightedFrames, count_frames, weigh, weighted_chunks

CHUNK_LENGTH = 8192


@dataclass(frozen=True)
class DataSummary:
    """Of one training set. In a stack of M, the first three fields are [M, 1, D], [M, 1, D] and [M, N, D]."""

    mean: Tensor  # [D]
    variance: Tensor  # [D]; 1 for a constant feature
    sample: Tensor  # [N, D]: frames in random order
    outliers: Outliers | None = None  # if there are any, the other fields leave them out
    weights: Tensor | None = None  # in a stack, [M, N]: 0 for the frames that pad a sample, and otherwise 1

    @staticmethod
    def stack(parts: Sequence["DataSummary"]) -> "DataSummary":
        """Of sets without outliers."""
        mean = torch.stack([part.mean[None] for part in parts])
        variance = torch.stack([part.variance[None] for part in parts])
        samples = [part.sample for part in parts]
        weights = pad_sequence([torch.ones_like(sample[:, 0]) for sample in samples], batch_first=True)
        # Laid out feature by feature, as `Basis.expand` reads them.
        padded = mean.mT.to(samples[0]).repeat(1, 1, weights.shape[1]).mT
        for frames, sample in zip(padded, samples, strict=True):
            frames[: len(sample)] = sample
        return DataSummary(mean, variance, padded, weights=weights)

    def __getitem__(self, sets: list[int]) -> "DataSummary":
        """Some of a stack."""
        assert self.weights is not None
        sample = self.sample.mT[sets].mT
        return DataSummary(self.mean[sets], self.variance[sets], sample, weights=self.weights[sets])

    def first(self, n_frames: int) -> "DataSummary":
        """With a smaller sample."""
        weights = None if self.weights is None else self.weights[:, :n_frames]
        return replace(self, sample=self.sample[..., :n_frames, :], weights=weights)

    def statistics(self, mixture: Mixture, rule: Rule, full: bool) -> Statistics:
        """The sample's under the mixture; in a stack, each sample's under its own."""
        basis = Basis.about(self.mean, full)
        accumulator = Accumulator(rule.distance(mixture), rule.membership, basis, self.sample.dtype)
        return accumulator(self.sample) if self.weights is None else accumulator.of_chunk(self.sample, self.weights)


def summarise(
    frames: Frames, sample_size: int, seed: int, device: torch.device, processes: Processes = ONE_PROCESS
) -> DataSummary:
    """Takes one pass over the frames [T, D], and a second if they seem to hold outliers."""
    summary = _summarise_all(frames, sample_size, seed, device, processes)
    fences = suspect_outliers(summary.sample, summary.variance)
    if fences is None:
        return summary
    return _summarise_inliers(frames, summary, fences, processes)


def _summarise_all(
    frames: Frames, sample_size: int, seed: int, device: torch.device, processes: Processes
) -> DataSummary:
    n_frames = count_frames(frames)
    n_features = frames.shape[1]
    generator = torch.Generator().manual_seed(seed)
    picks = _stratified_indices(n_frames, min(sample_size, n_frames), generator)
    if isinstance(frames, WeightedFrames):
        picks = frames.frames_at(picks)
    # Sums are taken about the first frame, so that a large mean does not cancel in the variance.
    origin = as_tensor(frames[:1]).to(device)[0]
    sample = origin.new_zeros(len(picks), n_features)
    sums = origin.new_zeros(2, n_features, dtype=torch.float64)
    starts = processes.share(range(0, frames.shape[0], CHUNK_LENGTH))
    for start, (chunk, weights) in zip(starts, weighted_chunks(frames, CHUNK_LENGTH, device, processes), strict=True):
        low, high = torch.searchsorted(picks, torch.tensor([start, start + len(chunk)])).tolist()
        sample[low:high] = chunk.index_select(0, (picks[low:high] - start).to(device))
        centred = (chunk - origin).double().T
        sums[0] += weigh(centred, weights).sum(1)
        sums[1] += weigh(centred.square_(), weights).sum(1)

    shift, mean_square = processes.sum(sums) / n_frames
    check_finite(mean_square)
    # Each process has filled in its own frames of the sample, and left zeros for the rest.
    sample = processes.sum(sample)
    order = torch.randperm(len(sample), generator=generator)
    return DataSummary(origin + shift, _positive(mean_square - shift**2), sample.index_select(0, order.to(device)))


def _summarise_inliers(frames: Frames, whole: DataSummary, fences: Fences, processes: Processes) -> DataSummary:
    """The summary without the frames beyond the fences, or `whole` if those turn out to do no harm."""
    sample = whole.sample[~fences.excludes(whole.sample)]
    basis = Basis(sample[0].double(), full=False)
    sums = basis.origin.new_zeros(2, basis.size)
    for chunk, weights in weighted_chunks(frames, CHUNK_LENGTH, sample.device, processes):
        moments = weigh(basis.expand(chunk, torch.float64), weights)
        is_outlier = fences.excludes(chunk)
        sums[0] += moments[:, ~is_outlier].sum(1)
        sums[1] += moments[:, is_outlier].sum(1)

    counts, first, second = basis.split(processes.sum(sums))
    shifts = first / counts[:, None]
    inlier_mean, outlier_mean = basis.origin + shifts
    inlier_variance, outlier_variance = (second / counts[:, None] - shifts**2).clamp(min=0)
    if not is_inflated(whole.variance, inlier_variance):
        return whole
    outliers = Outliers(float(counts[1] / counts.sum()), outlier_mean, outlier_variance)
    return DataSummary(inlier_mean, _positive(inlier_variance), sample, outliers)


def _stratified_indices(n_frames: int, count: int, generator: torch.Generator) -> Tensor:
    """One frame from each of `count` equal stretches, in order. No list of all frames is ever made."""
    edges = torch.arange(count + 1) * n_frames // count
    positions = torch.rand(count, generator=generator, dtype=torch.float64)
    return edges[:-1] + (positions * edges.diff()).long()


def _positive(variance: Tensor) -> Tensor:
    return variance.where(variance > 0, 1.0)
