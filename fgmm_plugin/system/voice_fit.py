"""How well speech fits one voice, with no reference to which other speakers are enrolled or how alike they are.

A mixture of the voice's frames is set against one broad Gaussian of everyone's. The voice's own speech fits the
mixture better, and a stranger's nearly always fits the Gaussian better.
"""

import warnings
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.distributions import Normal

from ..mixture import GMM
from ..mixture.scoring import mean_scores

N_COMPONENTS = 64
ITERATIONS = 15
MAX_FRAMES = 20_000
# With n frames a component, variances are floored at (FLOOR_FRAMES / n)^2, within these limits.
FLOOR_FRAMES = 8.0
FLOOR_LIMITS = (0.01, 0.35)


class VoiceFit:
    """frames: the voice's, [T, D]. everyone: see `pooled_gaussian`."""

    def __init__(self, frames: Tensor, everyone: Normal) -> None:
        frames = frames[:: 1 + len(frames) // MAX_FRAMES]
        n_components = min(N_COMPONENTS, max(1, len(frames) // 4))
        lowest, highest = FLOOR_LIMITS
        floor = min(max((FLOOR_FRAMES * n_components / len(frames)) ** 2, lowest), highest)
        with warnings.catch_warnings(action="ignore"):  # of stopping early, which is meant
            mixture = GMM(n_components, max_iter=ITERATIONS, variance_floor=floor).fit(frames)
        self.bank = mixture.bank(mixture.mixture_[None])
        self.everyone = everyone
        self.own_ratio = max(float(self._log_likelihood_ratios([frames])), 1e-6)

    def __call__(self, utterances: Sequence[Tensor]) -> Tensor:
        """Each utterance's log-likelihood ratio a frame as a share of the enrolment's own, [U]; 0 if it is empty."""
        fits = torch.zeros(len(utterances), dtype=torch.float64)
        with_frames = [index for index in range(len(utterances)) if len(utterances[index])]
        if with_frames:
            fits[with_frames] = self._log_likelihood_ratios([utterances[index] for index in with_frames])
        return fits / self.own_ratio

    def _log_likelihood_ratios(self, utterances: Sequence[Tensor]) -> Tensor:
        as_voice = mean_scores(self.bank, utterances).flatten()
        as_anyone = torch.stack([self.everyone.log_prob(frames).sum(1).mean() for frames in utterances])
        return as_voice - as_anyone


def pooled_gaussian(speakers: Iterable[Tensor]) -> Normal:
    """The diagonal Gaussian of all the speakers' frames, each [T, D]."""
    count = 0
    total = torch.tensor(0.0, dtype=torch.float64)
    total_of_squares = torch.tensor(0.0, dtype=torch.float64)
    for frames in speakers:
        count += len(frames)
        total = total + frames.double().sum(0)
        total_of_squares = total_of_squares + frames.double().square().sum(0)
    mean = total / count
    variance = total_of_squares / count - mean.square()
    return Normal(mean.float(), variance.clamp(min=1e-12).sqrt().float(), validate_args=False)
