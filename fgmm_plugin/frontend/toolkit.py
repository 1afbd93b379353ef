"""Front ends for encoders that come with their own features."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .grid import at_rate

MIN_SECONDS = 0.1
WINDOW_SECONDS = 60


@dataclass(frozen=True)
class Waveform:
    """The samples themselves, as [samples, 1], without their DC offset and the silence at either end."""

    sample_rate: int = 16000

    def __call__(self, waveform: Tensor, rate: int) -> Tensor:
        waveform, rate = at_rate(waveform, rate, self.sample_rate)
        hop = rate // 100
        if len(waveform) >= hop:
            spread = waveform.unfold(0, hop, hop).std(1)
            if len(heard := (spread > max(float(spread.max()) * 10 ** (-55 / 20), 1e-7)).nonzero()):
                waveform = waveform[int(heard[0]) * hop : (int(heard[-1]) + 1) * hop]
                if len(waveform) >= MIN_SECONDS * rate:
                    return (waveform - waveform.mean())[:, None]
        return waveform.new_empty(0, 1)


@dataclass(frozen=True)
class ToolkitFeatures:
    """A SpeechBrain feature module, such as Fbank, on one unpadded utterance.

    subtract_mean: each feature's mean, as SpeechBrain's recipes do; otherwise only the overall level.
    """

    module: torch.nn.Module
    sample_rate: int = 16000
    subtract_mean: bool = True

    def __call__(self, waveform: Tensor, rate: int) -> Tensor:
        samples = Waveform(self.sample_rate)(waveform, rate)[:, 0]
        if not len(samples):
            return samples[:, None]
        windows = samples.tensor_split(-(-len(samples) // (WINDOW_SECONDS * self.sample_rate)))
        features = torch.cat([self.module(window[None] / samples.abs().max())[0] for window in windows])
        return features - (features.mean(0) if self.subtract_mean else features.mean())
