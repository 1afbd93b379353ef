"""How well speech fits one voice, with no reference to which other speakers are enrolled or how alike they are.

A mixture of the voice's frames is set against one broad Gaussian of everyone's. The voice's own speech fits the
mixture better, and a stranger's nearly always fits the Gaussian better.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ...mixture import GMM
from ...mixture.scoring import mean_scores
from ...mixture.updates import floor_for_scarce_frames

N_COMPONENTS = 64
ITERATIONS = 15
MAX_FEATURES = 20
MAX_NEIGHBOUR_CORRELATION = 0.6
MAX_FRAMES = 20_000
MIN_FLOOR = 0.01
# From more frames than this, or fewer features, a mixture generalises better: to strangers too. Fits are lowered by so
# much for each doubling of the frames, and for each missing feature.
USUAL_FRAMES = 2200
PER_DOUBLING = 0.14
PER_MISSING_FEATURE = 0.015


class BroadGaussian:
    """One Gaussian of all the speakers' frames, each [T, D], over their first `MAX_FEATURES` features.

    It is diagonal for cepstra. For features such as log bands it is full, or any mixture would beat it merely by
    knowing that neighbours are correlated.
    """

    def __init__(self, speakers: Iterable[Tensor]) -> None:
        count = 0
        total = torch.tensor(0.0, dtype=torch.float64)
        total_of_products = torch.tensor(0.0, dtype=torch.float64)
        for frames in speakers:
            frames = frames[:, :MAX_FEATURES].double()
            count += len(frames)
            total = total + frames.sum(0)
            total_of_products = total_of_products + frames.T @ frames
        self.mean = total / count
        covariance = total_of_products / count - self.mean.outer(self.mean)
        deviations = covariance.diagonal().clamp(min=1e-12).sqrt()
        correlations = covariance / deviations.outer(deviations)
        self.whitening = (1 / deviations).diag()
        if correlations.diagonal(1).abs().mean() > MAX_NEIGHBOUR_CORRELATION:
            variances, axes = torch.linalg.eigh(correlations)
            self.whitening = self.whitening @ axes / variances.clamp(min=1e-6).sqrt()

    def whiten(self, frames: Tensor) -> Tensor:
        """[T, D] -> [T, at most `MAX_FEATURES`], in which this Gaussian is the standard one."""
        return ((frames[:, :MAX_FEATURES] - self.mean) @ self.whitening).float()


class VoiceFit:
    """frames: the voice's, [T, D]."""

    def __init__(self, frames: Tensor, everyone: BroadGaussian) -> None:
        frames = frames[:: 1 + len(frames) // MAX_FRAMES]
        n_components = min(N_COMPONENTS, max(1, len(frames) // 4))
        floor = max(floor_for_scarce_frames(len(frames) / n_components), MIN_FLOOR)
        mixture = GMM(n_components, max_iter=ITERATIONS, variance_floor=floor).fit(
            everyone.whiten(frames), warn_at_max_iter=False
        )
        self.bank = mixture.bank(mixture.mixture_[None])
        self.everyone = everyone
        doublings = max(0.0, math.log2(len(frames) / USUAL_FRAMES))
        self.handicap = PER_DOUBLING * doublings + PER_MISSING_FEATURE * (MAX_FEATURES - len(everyone.mean))
        self.own_ratio = max(float(self._log_likelihood_ratios([frames])), 1e-6)

    def __call__(self, utterances: Sequence[Tensor]) -> Tensor:
        """[U]: each utterance's log-likelihood ratio a frame over the enrolment's own, less the handicap."""
        fits = torch.zeros(len(utterances), dtype=torch.float64)
        with_frames = [index for index in range(len(utterances)) if len(utterances[index])]
        if with_frames:
            fits[with_frames] = self._log_likelihood_ratios([utterances[index] for index in with_frames])
        return fits / self.own_ratio - self.handicap

    def _log_likelihood_ratios(self, utterances: Sequence[Tensor]) -> Tensor:
        whitened = [self.everyone.whiten(frames) for frames in utterances]
        as_voice = mean_scores(self.bank, whitened).flatten()
        as_anyone = torch.stack([-0.5 * (frames.square() + math.log(2 * math.pi)).sum(1).mean() for frames in whitened])
        return as_voice - as_anyone
