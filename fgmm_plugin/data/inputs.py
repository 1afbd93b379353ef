"""Audio as callers hand it over: files, folders, bytes, arrays and tensors, singly or in batches."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # scipy.fft loads on first use
import torch

from ..errors import InputError, check_range
from . import audio, folders

MAX_CHANNELS = 32
# A stream that cannot seek, such as a pipe, is held in memory.
MAX_STREAM_BYTES = 1 << 30
# Two microphones in one room hear the same sound at most this far apart.
MAX_DELAY_SECONDS = 0.02
# Their correlation is at least this, and at least so many standard deviations above what chance gives.
MIN_CORRELATION = 0.05
MIN_DEVIATIONS = 5
SPEECH_BAND_HZ = 4000
# Of a longer recording, that much around its loudest sample is compared.
COMPARED_SECONDS = 20
# A channel with less than this share of the other's power is an unused input.
UNUSED_CHANNEL_POWER = 1e-3


@dataclass(frozen=True)
class Clip:
    """One recording, not yet decoded."""

    name: str
    source: audio.Source | np.ndarray  # [samples] or [samples, channels]
    rate: int  # of an array

    def read(self, model_rate: int, lowest_rate: int | None = None) -> np.ndarray:
        """float32 [samples] at `model_rate`. Audio under `lowest_rate`, by default the model's, is refused."""
        lowest_rate = lowest_rate or model_rate
        if not isinstance(self.source, np.ndarray):
            self._check_band(audio.sample_rate(self.source), lowest_rate)
            return audio.read(self.source, model_rate)
        audio.check_size(self.name, len(self.source), self.rate)
        self._check_band(self.rate, lowest_rate)
        # torch takes only arrays that are contiguous and writable.
        samples = np.require(audio.mono(self.source, self.name), requirements=["C", "W"])
        return audio.resample(samples, self.rate, model_rate)

    def _check_band(self, rate: int, lowest_rate: int) -> None:
        if rate < lowest_rate:
            raise InputError(
                f"{self.name}: its sample rate of {rate} Hz lacks part of the band of this model, which needs "
                f"{lowest_rate} Hz; for such audio, train a model with --sample_rate {rate}"
            )


def as_clips(given: Any, rate: int) -> tuple[list[Clip], bool]:
    """The recordings in `given`, and whether they came as a batch. Arrays are at `rate`.

    One recording: a file's path, its bytes or a binary file object; an array [samples] or [samples, channels]; or
    [1, samples] or [2, samples], as torchaudio loads it.
    A batch: a folder; a list of any of these; or, as in SpeechBrain, [batch, samples] with three rows or more, or
    [batch, samples, channels].
    """
    check_range("sample_rate", rate, *audio.RATES, whole=True)
    if not _is_batch(given):
        clip = _clip(given, "the waveform", rate)
        if _is_array(given) and _has_channels_first(given) and len(given) == 2:
            _check_is_stereo(clip)
        return [clip], False
    items = [given] if _is_path(given) else given
    clips = []
    for index, item in enumerate(items):
        if _is_folder(item):
            clips += [_clip(path, "", rate) for path in folders.expand([_path(item)])]
        else:
            clips.append(_clip(item, f"waveform {index}", rate))
    if not clips:
        raise InputError("no audio was given")
    return clips, True


def as_clip(given: Any, rate: int) -> Clip:
    """For callers that take exactly one recording."""
    clips, _ = as_clips(given, rate)
    if len(clips) > 1:
        raise InputError(f"expected one recording; got {len(clips)}, starting with {clips[0].name}")
    return clips[0]


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_folder(item: Any) -> bool:
    return _is_path(item) and item != "" and _path(item).is_dir()  # Path("") is the working folder


def _path(item: Any) -> Path:
    """A file may itself be called ~something, which `Path.expanduser` would refuse."""
    return Path(os.path.expanduser(item))  # noqa: PTH111


def _is_array(item: Any) -> bool:
    return isinstance(item, torch.Tensor | np.ndarray)


def _is_encoded(item: Any) -> bool:
    return isinstance(item, bytes | bytearray | memoryview) or hasattr(item, "read")


def _has_channels_first(array: torch.Tensor | np.ndarray) -> bool:
    return array.ndim == 2 and array.shape[1] > MAX_CHANNELS


def _is_batch(given: Any) -> bool:
    if _is_path(given):
        return _is_folder(given)
    if not _is_array(given):
        return hasattr(given, "__iter__") and not _is_encoded(given)
    if given.ndim != 2:
        return given.ndim > 2
    rows, columns = given.shape
    return 2 < rows <= columns and columns > MAX_CHANNELS


def _clip(item: Any, name: str, rate: int) -> Clip:
    if _is_path(item):
        return Clip(os.fspath(item), _path(item), rate)
    if _is_encoded(item):
        file_name = getattr(item, "name", None)
        name = file_name if isinstance(file_name, str) else name.replace("waveform", "audio file")
        return Clip(name, audio.OpenFile(name, _seekable(item, name)), rate)
    if isinstance(item, torch.Tensor):
        item = item.detach().cpu().float().numpy()
    if not isinstance(item, np.ndarray) or item.ndim not in (1, 2) or item.dtype.kind not in "fiu":
        raise InputError(f"{name}: expected a path, a file's bytes, a file object, or an array or tensor of samples")
    if not item.size:
        raise InputError(f"{name}: empty, it holds no samples")
    return Clip(name, item.T if _has_channels_first(item) else item, rate)


def _seekable(item: Any, name: str) -> Any:
    """A file that can seek is read from its start, wherever it stands; any other from where it stands."""
    if not hasattr(item, "read"):
        return io.BytesIO(item)
    try:
        is_binary = isinstance(item.read(0), bytes)
    except (OSError, ValueError):
        raise InputError(f"{name}: not open for reading") from None
    if not is_binary:
        raise InputError(f'{name}: open for text; open it with the mode "rb"')
    if hasattr(item, "seekable") and item.seekable():
        return item
    copy = io.BytesIO()
    while content := item.read(1 << 20):
        copy.write(content)
        if copy.tell() > MAX_STREAM_BYTES:
            raise InputError(f"{name}: over the limit of {MAX_STREAM_BYTES >> 30} GiB for a stream; save it as a file")
    return copy


def _check_is_stereo(clip: Clip) -> None:
    """[2, samples] could also be a batch of two, and mixing two people would give one wrong answer for both."""
    assert isinstance(clip.source, np.ndarray)
    audio.check_size(clip.name, len(clip.source), clip.rate)
    if _are_unrelated(clip.source, clip.rate):
        raise InputError(
            "the two rows of this [2, samples] array are different sounds: pass list(array) if they are two "
            "recordings, array[0] or array[1] for one side of a call, or array.T to mix them"
        )


def _are_unrelated(samples: np.ndarray, rate: int) -> bool:
    """[samples, 2]: is neither channel like a slightly delayed copy of the other?"""
    reach = COMPARED_SECONDS * rate // 2
    loudest = int(samples[:, 0].argmax())
    rows = samples[max(0, loudest - reach) : loudest + reach].T.astype(np.float64)
    if not np.isfinite(rows).all():
        return False  # reading the clip names that cause
    powers = rows.var(axis=1)
    if powers.min() <= UNUSED_CHANNEL_POWER * powers.max():
        return False
    # With a flat spectrum (the phase transform), two voices are not alike merely by their pitch. The window keeps
    # them from being alike by where they start and end.
    delay = round(MAX_DELAY_SECONDS * rate)
    size = scipy.fft.next_fast_len(rows.shape[1] + delay, real=True)
    left, right = scipy.fft.rfft(rows * np.hanning(rows.shape[1]), size)
    cross_spectrum = left * right.conj()
    # Only the band of speech counts, since codecs and resamplers leave noise or nothing above it.
    band = cross_spectrum[: size * SPEECH_BAND_HZ // rate + 1]
    phases = band / np.maximum(np.abs(band), 1e-300)
    correlation = scipy.fft.ifft(phases, size) * size / len(phases)
    near = np.concatenate([correlation[: delay + 1], correlation[-delay:]])
    threshold = max(MIN_CORRELATION, MIN_DEVIATIONS / np.sqrt(len(phases)))
    return bool(np.abs(near).max() < threshold)
