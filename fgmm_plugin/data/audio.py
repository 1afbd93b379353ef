"""Reading audio exactly, in bounded memory, or saying why not."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soxr

from ..errors import InputError
from . import channels
from .decoder import Decoder, open_decoder
from .framing import Part, split, truncated
from .plain_wav import PlainWav

MAX_SECONDS = 3 * 3600
RATES = (4000, 384000)
# Files with these names are meant to hold audio, so it is an error if they cannot be read.
SUFFIXES = {
    *(".wav", ".wave", ".w64", ".rf64", ".bwf", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".raw", ".pcm"),
    *(".sph", ".nist", ".wv1", ".wv2", ".shn", ".flac", ".wv", ".ape", ".tta"),
    *(".mp3", ".mp2", ".m4a", ".m4b", ".aac", ".ac3", ".ogg", ".oga", ".opus", ".spx", ".wma", ".weba", ".mka"),
    *(".amr", ".awb", ".3ga", ".gsm", ".qcp", ".dss", ".ds2", ".silk"),
    *(".mp4", ".m4v", ".mov", ".3gp", ".3gpp", ".3g2", ".webm", ".mkv", ".avi", ".wmv", ".asf", ".flv", ".mpg"),
}
# From this size on, a file of unknown length has its packets counted against the limit before any is decoded.
LARGE_FILE_BYTES = 1 << 20
# A waveform's DC offset is estimated on its first samples.
OFFSET_SAMPLES = 1024


@dataclass(frozen=True)
class OpenFile:
    """Encoded audio that has no path: a seekable binary file, and what to call it in messages."""

    name: str
    file: BinaryIO

    def __str__(self) -> str:
        return self.name


Source = Path | OpenFile


@dataclass(frozen=True)
class Header:
    rate: int
    length: int  # the samples in each channel, whatever the file's own header claims
    channels: int


def probe(source: Source) -> Header:
    """Decodes the file only if its header cannot be relied on."""
    with _parts_of(source) as parts:
        rate, channel_count, length = _survey(parts)
        if length is None:
            with _decoder(parts) as decoder:
                length = sum(len(block) for block in _within_limit(decoder))
    return Header(rate, length, channel_count)


def sample_rate(source: Source) -> int:
    """Cheaper than `probe`, since the length is not needed."""
    with _parts_of(source) as parts, _decoder(parts) as decoder:
        return decoder.rate


def has_audio_track(source: Source) -> bool:
    """Does the content start an audio track, whole or not?"""
    try:
        with _parts_of(source) as parts, open_decoder(parts):
            return True
    except InputError:
        return False


def read(source: Source, rate: int) -> np.ndarray:
    """The whole file with its channels mixed, as float32 [samples] at `rate`."""
    with _parts_of(source) as parts:
        _, channel_count, _ = _survey(parts)
        signs = _polarity(parts) if channel_count > 1 else None
        with _decoder(parts) as decoder:
            blocks = (channels.mix(_finite(block, decoder.name), signs) for block in _within_limit(decoder))
            return _joined(blocks, decoder.rate, rate)


def read_spans(
    source: Source, spans: Sequence[tuple[int, int]], rate: int, channel: int | None = None
) -> Iterator[np.ndarray]:
    """Each (start, stop), in the file's own samples and in order of start, as float32 [samples] at `rate`.

    channel: counted from 0; None mixes them.
    """
    with _parts_of(source) as parts, _decoder(parts) as decoder:
        signs = _polarity(parts) if channel is None and decoder.channels > 1 else None
        reader = _SpanReader(decoder, channel, signs)
        for index, (start, stop) in enumerate(spans):
            next_start = spans[index + 1][0] if index + 1 < len(spans) else stop
            yield _joined(reader.pieces(start, stop, next_start), decoder.rate, rate)


def mono(samples: np.ndarray, name: str) -> np.ndarray:
    """[samples] or [samples, channels] -> float32 [samples]."""
    samples = _finite(samples.astype(np.float32, copy=False), name)
    return channels.mix(samples) if samples.ndim == 2 else samples


def resample(waveform: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """float32 [samples] at `rate` -> at `new_rate`."""
    return waveform if rate == new_rate else _joined([waveform], rate, new_rate)


def check_size(name: str, length: int, rate: int) -> None:
    """Refuses audio that is empty, too long, or at a rate that no recording has."""
    _check_rate(name, rate)
    if not length:
        raise InputError(f"{name}: empty, it holds no samples")
    _check_seconds(name, length / rate)


class _SpanReader:
    """Goes through a file once, holding on only to the samples that a later span needs too."""

    def __init__(self, decoder: Decoder | PlainWav, channel: int | None, signs: np.ndarray | None) -> None:
        self.decoder = decoder
        self.channel = channel
        self.signs = signs
        self.blocks = decoder.blocks()
        self.decoded = 0  # the position of the next block
        self.held: list[tuple[int, np.ndarray]] = []  # blocks, each with its position

    def pieces(self, start: int, stop: int, next_start: int) -> Iterator[np.ndarray]:
        """The samples from `start` to `stop`, in pieces of float32 [samples]."""
        is_far_ahead = start > self.decoded + 4 * channels.BLOCK
        if is_far_ahead and self.decoder.can_seek:
            self.blocks = self.decoder.blocks(start)
            self.decoded = start
        earlier = self.held
        self.held = []
        for position, block in chain(earlier, self._decode_until(stop)):
            if position + len(block) > next_start:
                self.held.append((position, block))
            piece = block[max(start - position, 0) : max(stop - position, 0)]
            yield _finite(piece, self.decoder.name)

    def _decode_until(self, stop: int) -> Iterator[tuple[int, np.ndarray]]:
        while self.decoded < stop:
            block = next(self.blocks, None)
            if block is None:
                raise truncated(self.decoder.name)
            position = self.decoded
            self.decoded += len(block)
            if self.channel is None:
                yield position, channels.mix(block, self.signs)
            else:
                yield position, block[:, self.channel]


@contextmanager
def _parts_of(source: Source) -> Iterator[list[Part]]:
    if isinstance(source, OpenFile):
        yield split(source.file, source.name)
    else:
        with _open_path(source) as file:
            yield split(file, str(source))


@contextmanager
def _decoder(parts: Sequence[Part]) -> Iterator[Decoder | PlainWav]:
    with open_decoder(parts) as decoder:
        _check_rate(decoder.name, decoder.rate)
        _check_seconds(decoder.name, (decoder.declared_length or 0) / decoder.rate)
        yield decoder


def _open_path(path: Path) -> BinaryIO:
    try:
        if path.is_file():
            return path.open("rb")
        cause = "not a file" if path.exists() else "no such audio file"
    except OSError as error:
        cause = str(error.strerror)
    raise InputError(f"{path}: {cause}")


def _survey(parts: Sequence[Part]) -> tuple[int, int, int | None]:
    """The rate, the channels and, if it shows without decoding, the length. Refuses what is plainly too long."""
    with _decoder(parts) as decoder:
        length = decoder.quick_length()
    if length is not None:
        check_size(decoder.name, length, decoder.rate)
    elif sum(part.size for part in parts) >= LARGE_FILE_BYTES:
        _check_packets(parts)
    return decoder.rate, decoder.channels, length


def _check_packets(parts: Sequence[Part]) -> None:
    seconds = 0.0
    for part in parts:
        with _decoder([part]) as decoder:
            # Packets include the encoder's padding, so the last second is left to decoding.
            seconds += decoder.packet_seconds(at_most=MAX_SECONDS + 1) - 1
        _check_seconds(part.name, seconds)


def _polarity(parts: Sequence[Part]) -> np.ndarray:
    """One choice for the whole file, so that a segment is a slice of it."""
    with _decoder(parts) as decoder:
        blocks = (_finite(block, decoder.name) for block in _within_limit(decoder) if len(block))
        return channels.polarity(blocks, decoder.channels)


def _within_limit(decoder: Decoder | PlainWav) -> Iterator[np.ndarray]:
    """All the blocks, since a file of unknown length shows only on the way that it is too long or empty."""
    length = 0
    for block in decoder.blocks():
        length += len(block)
        _check_seconds(decoder.name, length / decoder.rate)
        yield block
    check_size(decoder.name, length, decoder.rate)


def _check_rate(name: str, rate: int) -> None:
    lowest, highest = RATES
    if not lowest <= rate <= highest:
        raise InputError(f"{name}: a sample rate of {rate} Hz is outside {lowest}-{highest} Hz")


def _check_seconds(name: str, seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise InputError(f"{name}: too long; the limit is {MAX_SECONDS // 3600} hours")


def _finite(samples: np.ndarray, name: str) -> np.ndarray:
    if not np.isfinite(samples).all():
        raise InputError(f"{name}: holds NaN or infinite samples")
    return samples


def _joined(pieces: Iterable[np.ndarray], rate: int, new_rate: int) -> np.ndarray:
    """One waveform at `new_rate`. It grows in place, so that a long one is never held twice."""
    if rate != new_rate:
        pieces = _resampled(iter(pieces), rate, new_rate)
    buffer = bytearray()
    for piece in pieces:
        buffer += np.ascontiguousarray(piece).data
    return np.frombuffer(buffer, np.float32)


def _resampled(pieces: Iterator[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    head = np.empty(0, np.float32)
    for piece in pieces:
        head = np.concatenate([head, piece]) if len(head) else piece
        if len(head) >= OFFSET_SAMPLES:
            break
    if not len(head):
        return
    # The filter assumes zeros beyond the ends, so a DC offset would ring there like a click.
    offset = head[:OFFSET_SAMPLES].mean()
    resampler = soxr.ResampleStream(rate, new_rate, 1)
    for piece in chain([head], pieces):
        yield resampler.resample_chunk(piece - offset)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
