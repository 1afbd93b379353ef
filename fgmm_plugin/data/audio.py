"""Reading audio exactly, in bounded memory, or saying why not."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from ..errors import InputError

MAX_SECONDS = 3 * 3600
RATES = (4000, 384000)
BLOCK = 1 << 19
SUFFIXES = {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".sph", ".nist", ".aif", ".aiff", ".au", ".caf"}
# What recorders write in a header while they don't know the length yet.
UNKNOWN_SIZES = range(0x7FFF0000, 1 << 64)


@dataclass(frozen=True)
class Header:
    rate: int
    length: int
    channels: int
    exact: bool  # an MP3 with no length tag has only an estimate


class _Decoder(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after each read, and a seek can corrupt the next MP3 frames.
        return False


def probe(path: Path) -> Header:
    with _opened(path) as (_, header):
        return header


def read(path: Path, rate: int) -> np.ndarray:
    """The whole file, as mono float32 at `rate`."""
    return next(read_spans(path, [(0, probe(path).length)], rate))


def read_spans(
    path: Path, spans: Sequence[tuple[int, int]], rate: int, channel: int | None = None
) -> Iterator[np.ndarray]:
    """Each (start, stop), in the file's own samples and in order of start, as mono float32 at `rate`."""
    with _opened(path) as (decoder, header):
        can_seek = decoder.subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"))
        # Decoded samples, from `position` on, that a later span needs too.
        held, position = np.empty(0, np.float32), 0

        def blocks(start: int, stop: int, next_start: int) -> Iterator[np.ndarray]:
            nonlocal held, position
            if can_seek and start > position + len(held):
                held, position = held[:0], decoder.seek(start)
            block, kept = held, []
            while True:
                yield block[max(start - position, 0) : max(stop - position, 0)]
                kept.append(block[max(next_start - position, 0) :].copy())
                position += len(block)
                if position >= stop:
                    break
                block = decoder.read(min(BLOCK, stop - position), "float32")
                block = mono(block if channel is None else block[:, channel], str(path))
                if not len(block) and (header.exact or position <= start):
                    raise _truncated(path)
                if not len(block):
                    break
            held = np.concatenate(kept)
            position -= len(held)

        next_starts = [start for start, _ in spans[1:]] + [header.length]
        for (start, stop), next_start in zip(spans, next_starts, strict=True):
            yield _resample_blocks(blocks(start, stop, next_start), stop - start, header.rate, rate)


def mono(samples: np.ndarray, name: str) -> np.ndarray:
    """[T] or [T, channels] -> float32 [T]."""
    samples = samples.astype(np.float32, copy=False)
    if samples.ndim == 2:
        samples = np.einsum("tc->t", samples) / np.float32(samples.shape[1])
    if not np.isfinite(samples).all():
        raise InputError(f"{name}: holds NaN or infinite samples")
    return samples


def resample(waveform: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    return waveform if rate == new_rate else _resample_blocks(iter([waveform]), len(waveform), rate, new_rate)


def check_size(name: str, length: int, rate: int) -> None:
    if not RATES[0] <= rate <= RATES[1]:
        raise InputError(f"{name}: a sample rate of {rate} Hz is outside {RATES[0]}-{RATES[1]} Hz")
    if not length:
        raise InputError(f"{name}: empty, it holds no samples")
    if length > MAX_SECONDS * rate:
        raise InputError(f"{name}: {length / rate / 3600:.1f} hours long; the limit is {MAX_SECONDS // 3600} hours")


def _resample_blocks(blocks: Iterator[np.ndarray], length: int, rate: int, new_rate: int) -> np.ndarray:
    waveform, filled = np.empty(length * new_rate // rate + 2, np.float32), 0
    for block in blocks if rate == new_rate else _resampled(blocks, rate, new_rate):
        waveform[filled : filled + len(block)] = block
        filled += len(block)
    return waveform[:filled]


def _resampled(blocks: Iterator[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    stream, offset = soxr.ResampleStream(rate, new_rate, 1), None
    for block in filter(len, blocks):
        # The filter assumes zeros beyond the ends, so a DC offset would ring there like a click.
        offset = block[:1024].mean() if offset is None else offset
        yield stream.resample_chunk(block - offset)
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[_Decoder, Header]]:
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such audio file'}")
    decoder = None
    try:
        with path.open("rb", buffering=0) as file:
            head = file.read(1024)
            if not head:
                raise InputError(f"{path}: empty file")
            if head.startswith(b"NIST") and b"shorten" in head:
                raise InputError(f"{path}: shorten-compressed SPHERE; convert it with `sph2pipe -f wav`")
            if head.startswith(b"ID3") and len(head) > 10:
                file.seek(10 + sum(byte << 7 * i for i, byte in enumerate(head[9:5:-1])))
                head = file.read(64)
            file.seek(0)
            # By descriptor, so that content decides the format and the extension doesn't.
            with _Decoder(file.fileno(), closefd=False) as decoder:
                if _is_cut_short(decoder, head):
                    raise _truncated(path)
                check_size(str(path), decoder.frames, decoder.samplerate)
                exact = decoder.format != "MP3" or re.search(b"Xing|Info", head[:64]) is not None
                yield decoder, Header(decoder.samplerate, decoder.frames, decoder.channels, exact)
    except soundfile.LibsndfileError as error:
        cause = "truncated or damaged" if decoder is not None else "not readable as WAV, FLAC, MP3, Ogg or SPHERE"
        raise InputError(f"{path}: {cause} ({error.error_string.rstrip('.')})") from None
    except OSError as error:
        if decoder is None and error.errno == 13:
            raise InputError(f"{path}: {error.strerror}") from None
        raise


def _is_cut_short(decoder: _Decoder, head: bytes) -> bool:
    """libsndfile quietly gives what is there, and at most notes the gap in its log."""
    if decoder.format == "NIST":
        declared = re.search(rb"sample_count -i (\d+)", head)
        return declared is not None and int(declared[1]) > decoder.frames
    if decoder.format == "OGG":
        return "lacks an end-of-stream" in decoder.extra_info or decoder.frames in UNKNOWN_SIZES
    sizes = re.search(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", decoder.extra_info)
    return sizes is not None and int(sizes[1]) not in UNKNOWN_SIZES and int(sizes[1]) > int(sizes[2]) + 1


def _truncated(path: Path) -> InputError:
    return InputError(f"{path}: truncated, it ends before the length that it declares")
