"""Normalising an utterance's features, to take away what its channel adds to all of them."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from .grid import CHUNK, deviation

NORMALISATIONS = ("none", "mean", "mean_variance", "sliding_mean", "sliding_mean_variance", "warp")
MIN_DEVIATION = 1e-5
# Added to the spreads of c0, of its slope and of the other slopes, so that a steady sound is not blown up.
LEAST_SPREADS = (0.5, 0.1, 0.01)


def normalised(features: Tensor, method: str, window: int) -> Tensor:
    """[T, D] -> [T, D], by one of `NORMALISATIONS`. The last three see `window` frames around each frame."""
    if method == "none":
        return features
    if method == "warp":
        return _warped(features, window)
    if method == "mean":
        return features - features.mean(0)
    if method.startswith("sliding"):
        means, deviations = _sliding_moments(features, window)
    else:
        means, deviations = features.mean(0), features.std(0, correction=0)
    centred = features - means
    return centred / deviations.clamp(min=MIN_DEVIATION) if method.endswith("variance") else centred


def with_even_dynamics(features: Tensor) -> Tensor:
    """[T, D] of c0, the cepstra and the slopes of both -> with c0, its slope and the other slopes each of spread 1."""
    static, slopes = features.chunk(2, dim=1)
    parts = static[:, :1], slopes[:, :1], slopes[:, 1:]
    level, level_slope, other_slopes = (
        part / (deviation(part) + least) for part, least in zip(parts, LEAST_SPREADS, strict=True)
    )
    return torch.cat([level, static[:, 1:], level_slope, other_slopes], 1)


def _window_starts(n_frames: int, window: int) -> Tensor:
    """[T]: each frame's window is centred on it, and pushed inwards at the ends, as in Kaldi."""
    return (torch.arange(n_frames) - window // 2).clamp(0, n_frames - window)


def _sliding_moments(features: Tensor, window: int) -> tuple[Tensor, Tensor]:
    """The mean and the standard deviation in each frame's window, both [T, D]."""
    window = min(window, len(features))
    starts = _window_starts(len(features), window)
    tracks = features.T.double()
    means = avg_pool1d(tracks, window, stride=1)
    variances = (avg_pool1d(tracks.square(), window, stride=1) - means.square()).clamp(min=0)
    return means.T[starts].float(), variances.sqrt().T[starts].float()


def _warped(features: Tensor, window: int) -> Tensor:
    """Feature warping (Pelecanos and Sridharan, 2001): the normal quantile of each value's rank in its window."""
    window = min(window, len(features))
    starts = _window_starts(len(features), window)
    windows = features.unfold(0, window, 1)  # [T - window + 1, D, window]
    quantiles = []
    for frames, frame_starts in zip(features.split(CHUNK), starts.split(CHUNK), strict=True):
        # The values under a frame's, less those over it. Equal ones share their rank.
        balance = (frames[..., None] - windows[frame_starts]).sign_().sum(2)
        quantiles.append(0.5 + balance / (2 * window))
    return torch.special.ndtri(torch.cat(quantiles))
