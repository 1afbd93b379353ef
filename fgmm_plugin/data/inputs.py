"""Audio as callers hand it over: paths, arrays and tensors, singly or in batches."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError, check_range
from . import audio

MAX_CHANNELS = 32


@dataclass(frozen=True)
class Clip:
    name: str
    source: Path | np.ndarray
    rate: int  # of an array

    def read(self, model_rate: int) -> np.ndarray:
        if isinstance(self.source, Path):
            self._check_band(audio.probe(self.source).rate, model_rate)
            return audio.read(self.source, model_rate)
        audio.check_size(self.name, len(self.source), self.rate)
        self._check_band(self.rate, model_rate)
        samples = np.require(audio.mono(self.source, self.name), requirements=["C", "W"])
        return audio.resample(samples, self.rate, model_rate)

    def _check_band(self, rate: int, model_rate: int) -> None:
        if rate < model_rate:
            raise InputError(
                f"{self.name}: its sample rate of {rate} Hz lacks part of the band of this {model_rate} Hz model; "
                f"for such audio, train a model with --sample_rate {rate}"
            )


def as_clips(given: Any, rate: int) -> tuple[list[Clip], bool]:
    """The clips, and whether they came as a batch: a list, or an array whose first axis is the shorter.

    [T] and [T, channels] are one recording; [batch, T] and [batch, T, channels] are several, as in SpeechBrain.
    """
    check_range("sample_rate", rate, *audio.RATES, whole=True)
    if isinstance(given, torch.Tensor | np.ndarray):
        is_batch = given.ndim > 2 or (given.ndim == 2 and 0 < len(given) <= given.shape[1] > MAX_CHANNELS)
    else:
        is_batch = not isinstance(given, str | os.PathLike) and hasattr(given, "__iter__")
    clips = (
        [_clip(item, f"waveform {i}", rate) for i, item in enumerate(given)]
        if is_batch
        else [_clip(given, "the waveform", rate)]
    )
    if not clips:
        raise InputError("no audio was given")
    return clips, is_batch


def _clip(item: Any, name: str, rate: int) -> Clip:
    if isinstance(item, str | os.PathLike):
        return Clip(os.fspath(item), Path(item), rate)
    if isinstance(item, torch.Tensor):
        item = item.detach().cpu().float().numpy()
    if not isinstance(item, np.ndarray) or item.ndim not in (1, 2) or item.dtype.kind not in "fiu":
        raise InputError(f"{name}: expected a path, or an array or tensor of samples")
    # Within a list, [channels, T] can only be one recording, as torchaudio loads it.
    return Clip(name, item.T if item.ndim == 2 and item.shape[1] > MAX_CHANNELS else item, rate)
