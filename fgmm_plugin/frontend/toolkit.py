"""Front ends for encoders that come with their own features."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..mixture.precision import full_precision
from .grid import at_rate, deviation

MIN_SECONDS = 0.1
# A stretch of 10 ms is silent if it is this far below the loudest one, or below the absolute level.
SILENCE_DB = 55
SILENCE_LEVEL = 1e-7
# Features are computed over at most this much audio at once, which bounds memory.
WINDOW_SECONDS = 60
AS_RECORDED_WINDOW_SECONDS = 120


@dataclass(frozen=True)
class Waveform:
    """The samples themselves, [samples, 1]; none if the recording is silent or too short.

    as_recorded: change nothing but the sample rate, as a pretrained encoder's makers expect.
        Otherwise the DC offset and the silence at either end are removed.
    """

    sample_rate: int = 16000
    as_recorded: bool = False

    def __call__(self, waveform: Tensor, rate: int) -> Tensor:
        waveform, rate = at_rate(waveform, rate, self.sample_rate)
        trimmed = _trim_silence(waveform, rate)
        if len(trimmed) < MIN_SECONDS * rate:
            return waveform.new_empty(0, 1)
        if self.as_recorded:
            return waveform[:, None]
        return (trimmed - trimmed.mean())[:, None]


@dataclass(frozen=True)
class ToolkitFeatures:
    """A SpeechBrain feature module, such as Fbank, on one unpadded utterance. Gives [T, D].

    subtract_mean: each feature's mean, as SpeechBrain's recipes do; otherwise only the overall level.
    as_recorded: give the module the audio untouched, as SpeechBrain does for its pretrained encoders.
        Otherwise the audio is trimmed as by `Waveform`, and scaled to a peak of 1.
    """

    module: Callable[[Tensor], Tensor]
    sample_rate: int = 16000
    subtract_mean: bool = True
    as_recorded: bool = False

    def __call__(self, waveform: Tensor, rate: int) -> Tensor:
        features = self.uncentred(waveform, rate)
        return features - (features.mean(0) if self.subtract_mean else features.mean())

    def uncentred(self, waveform: Tensor, rate: int) -> Tensor:
        """The module's own output."""
        samples = Waveform(self.sample_rate, self.as_recorded)(waveform, rate)[:, 0]
        if len(samples) == 0:
            return samples.new_empty(0, 1)
        if not self.as_recorded:
            samples = samples / samples.abs().max()
        window_seconds = AS_RECORDED_WINDOW_SECONDS if self.as_recorded else WINDOW_SECONDS
        n_windows = math.ceil(len(samples) / (window_seconds * self.sample_rate))
        with full_precision:
            return torch.cat([self.module(window[None])[0] for window in samples.tensor_split(n_windows)])


def _trim_silence(waveform: Tensor, rate: int) -> Tensor:
    """From the first audible 10 ms to the last; empty if none is audible."""
    hop = rate // 100
    if len(waveform) < hop:
        return waveform[:0]
    levels = deviation(waveform.unfold(0, hop, hop), 1)
    threshold = max(float(levels.max()) * 10 ** (-SILENCE_DB / 20), SILENCE_LEVEL)
    audible = (levels > threshold).nonzero()
    if len(audible) == 0:
        return waveform[:0]
    start = int(audible[0]) * hop
    stop = (int(audible[-1]) + 1) * hop
    return waveform[start:stop]
