"""The frame grid that voice activity detection and features share."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..data import audio

# Frames are handled this many at a time, which keeps them in the cache and bounds memory.
CHUNK = 1024


@dataclass(frozen=True)
class Grid:
    """Frames of `length` samples, one every `hop`, at `rate` samples a second."""

    rate: int
    length: int
    hop: int

    @classmethod
    def of(cls, rate: int, frame_ms: float, hop_ms: float) -> "Grid":
        return cls(rate, round(frame_ms * rate / 1000), round(hop_ms * rate / 1000))

    @property
    def n_fft(self) -> int:
        return 1 << (self.length - 1).bit_length()

    def frames(self, waveform: Tensor) -> Iterator[Tensor]:
        """Whole frames [n, length], each without its DC offset."""
        if len(waveform) >= self.length:
            for frames in waveform.unfold(0, self.length, self.hop).split(CHUNK):
                yield frames - frames.mean(1, keepdim=True)


def at_rate(waveform: Tensor, rate: int, new_rate: int | None) -> tuple[Tensor, int]:
    """[T] or [T, channels] -> mono float32 at `new_rate`, if there is one."""
    new_rate = new_rate or rate
    is_plain = waveform.ndim == 1 and waveform.dtype == torch.float32 and waveform.device.type == "cpu"
    if is_plain and new_rate == rate:
        return waveform, rate
    samples = audio.mono(waveform.detach().cpu().numpy(), "the waveform")
    return torch.from_numpy(audio.resample(samples, rate, new_rate)), new_rate


def power_spectrum(frames: Tensor, n_fft: int) -> Tensor:
    """[..., samples] -> [..., n_fft / 2 + 1]."""
    parts = torch.view_as_real(torch.fft.rfft(frames, n_fft)).square_()
    return parts[..., 0] + parts[..., 1]


def deviation(values: Tensor, dim: int | None = None) -> Tensor:
    """`values.std(dim, correction=0)`, which takes five times as long."""
    return (values - values.mean(dim, keepdim=True)).square_().mean(dim).sqrt_()
