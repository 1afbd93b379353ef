"""What can happen to speech on its way to the system: for testing, and for training against it.

Every draw is seeded by the waveform, so it is the same in any order, process or batch.
"""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy  # scipy.signal is slow to import, and loads on first use

from ..errors import InputError
from . import audio
from .corpus import MIN_BACKGROUND, Corpus
from .segments import Condition, Coverage, Segment, by_speaker, find_audio

logger = logging.getLogger(__name__)
FORMS = "clean, white:SNR, pink:SNR, babble:SNR, noise:SNR:PATH, telephone or short:SECONDS"
TALKERS = 6
MAX_TALKERS = 40
MAX_NOISE_SECONDS = 600
# Longer recordings hear their noise in a loop.
LOOP_SECONDS = 30


def _random(waveform: np.ndarray, *salt: object) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(np.ascontiguousarray(waveform).data), zlib.crc32(repr(salt).encode())])


def _mix(waveform: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    gain = np.sqrt(waveform.var() / max(noise.var(), 1e-30)) * 10 ** (-snr / 20)
    return waveform + np.resize((gain * noise).astype(np.float32), len(waveform))


def _shaped_noise(
    length: int, rate: int, decibels: np.ndarray, at: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    size = scipy.fft.next_fast_len(max(2, min(length, LOOP_SECONDS * rate)), real=True)
    gains = 10 ** (np.interp(scipy.fft.rfftfreq(size, 1 / rate), at, decibels) / 20)
    return scipy.fft.irfft(scipy.fft.rfft(random.standard_normal(size, np.float32)) * gains.astype(np.float32), size)[
        :length
    ]


def _curve(rate: int, spread: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A smooth random frequency response, in dB: mostly tilt, with finer ripples ever weaker."""
    position = np.linspace(0, 1, 128)
    orders = np.arange(1, 13)
    decibels = np.cos(np.pi * np.outer(position, orders)) @ (spread * random.standard_normal(len(orders)) / orders)
    return decibels, 300 * ((1 + rate / 600) ** position - 1)


@dataclass(frozen=True)
class ColouredNoise:
    snr: float
    slope: float  # dB an octave: 0 is white and -3 pink

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        at = np.geomspace(50, rate / 2, 128)
        return _mix(
            waveform, _shaped_noise(len(waveform), rate, self.slope * np.log2(at), at, _random(waveform)), self.snr
        )


@dataclass(frozen=True, eq=False)
class RecordedNoise:
    """`layers` stretches of the recordings, each from another one, added together."""

    snr: float
    recordings: tuple[np.ndarray, ...]
    layers: int = 1

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        random, span = _random(waveform), np.arange(min(len(waveform), MAX_NOISE_SECONDS * rate))
        noise = np.zeros(len(span), np.float32)
        for index in np.resize(random.permutation(len(self.recordings)), self.layers):
            recording = self.recordings[index]
            noise += recording.take(span + random.integers(len(recording)), mode="wrap") / recording.std()
        return _mix(waveform, noise, self.snr)


@dataclass(frozen=True)
class Telephone:
    """The band from 300 to 3,400 Hz."""

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        band = scipy.signal.butter(8, [300, min(3400, 0.49 * rate)], "bandpass", fs=rate, output="sos")
        return scipy.signal.sosfilt(band, waveform - waveform.mean()).astype(np.float32)


@dataclass(frozen=True)
class Shortened:
    seconds: float

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        length = round(self.seconds * rate)
        start = max(0, (len(waveform) - length) // 2)
        return waveform[start : start + length]


@dataclass(frozen=True)
class RandomChannel:
    """Another microphone in another room: a random frequency response, reverberation and background noise.

    copy: tells several draws for one recording apart.
    snr: the range that the noise level is drawn from, in dB. The noise is steady and of random colour.
    """

    copy: int = 0
    spread: float = 4.0
    snr: Sequence[float] = (25.0, 50.0)

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        random = _random(waveform, self.copy, tuple(self.snr))
        taps = 2 * (rate // 125)
        decibels, at = _curve(rate, self.spread, random)
        response = np.roll(
            scipy.fft.irfft(10 ** (np.interp(scipy.fft.rfftfreq(taps, 1 / rate), at, decibels) / 20)), taps // 2
        )
        decay = random.uniform(0.1, 0.5)
        time = np.arange(round(decay * rate / 2)) / rate
        room = random.standard_normal(len(time)) * 10 ** (-3 * time / decay) * (time > 0.003)
        room *= 10 ** (-random.uniform(5, 25) / 20) / np.sqrt(np.square(room).sum())
        room[0] = 1
        response = scipy.signal.fftconvolve(response * np.hanning(taps), room).astype(np.float32)
        convolve = scipy.signal.oaconvolve if len(waveform) > LOOP_SECONDS * rate else scipy.signal.fftconvolve
        heard = convolve(waveform - waveform.mean(), response)[taps // 2 :][: len(waveform)]
        decibels, at = _curve(rate, 6.0, random)
        decibels += random.uniform(-6, 1) * np.log2(at + 100)
        return _mix(
            heard, _shaped_noise(len(heard), rate, decibels, at, random), random.uniform(self.snr[0], self.snr[1])
        )


def prepare_conditions(corpus: Corpus, names: Sequence[str], rate: int) -> tuple[Corpus, dict[str, Condition | None]]:
    """The corpus to train and test on, and the test condition of each name (None for clean), for audio at `rate`.

    Noise must be new to the system. Babble's talkers are therefore taken out of the corpus's background, and
    a noise file that is part of the corpus is refused.
    """
    talkers: list[Segment] = []
    if any(name.strip().startswith("babble:") for name in names):
        corpus, talkers = _withhold_talkers(corpus)
    return corpus, {name: parse_condition(name, rate, talkers, corpus) for name in names}


def _withhold_talkers(corpus: Corpus) -> tuple[Corpus, list[Segment]]:
    """A tenth of the background speakers: at least the six who talk at once, but never more than half."""
    n_background = len(by_speaker(corpus.background))
    if n_background < 2 * MIN_BACKGROUND:
        raise InputError(
            "babble is made from background speakers who are then kept out of training, which takes at least "
            f"{2 * MIN_BACKGROUND} and there are {n_background}; add some, or give your own babble as noise:SNR:PATH"
        )
    count = min(max(TALKERS, n_background // 10), n_background // 2, MAX_TALKERS)
    corpus, talkers = corpus.withhold(count)
    logger.warning(
        "%d of the %d background speakers make the babble, so they are kept out of training under every condition: %s",
        count,
        n_background,
        ", ".join(talkers),
    )
    return corpus, [segments[0] for segments in talkers.values()]


def parse_condition(
    text: str, rate: int, background: Sequence[Segment], corpus: Corpus | None = None
) -> Condition | None:
    match text.strip().split(":", 2):
        case ["clean"]:
            return None
        case ["telephone"]:
            return Telephone()
        case ["short", seconds] if _number(text, seconds) > 0:
            return Shortened(float(seconds))
        case ["white" | "pink" as colour, snr]:
            return ColouredNoise(_number(text, snr), -3.0103 if colour == "pink" else 0.0)
        case ["babble", snr]:
            talkers = [segments[0].middle(10) for segments in by_speaker(background).values()][:40]
            if len(talkers) < 2:
                raise InputError(f"{text}: babble is made from background speakers; without any, use noise:SNR:PATH")
            return RecordedNoise(_number(text, snr), _decoded(talkers, rate), TALKERS)
        case ["noise", snr, place]:
            path = Path(place).expanduser()
            files = find_audio(path) if path.is_dir() else [path]
            share = max(10.0, MAX_NOISE_SECONDS / max(1, len(files)))
            noises = [Segment.whole(str(file), "", file).middle(share) for file in files[:: len(files) // 200 + 1]]
            if not noises:
                raise InputError(f"{path}: holds no audio files")
            used = Coverage(corpus.background + corpus.enrol + corpus.test if corpus else [])
            for noise in noises:
                if copies := used.sharing(noise):
                    raise InputError(
                        f"the noise {noise.recording.path} is the same audio as {copies[0].place}; "
                        "use noise that is no part of the corpus"
                    )
            return RecordedNoise(_number(text, snr), _decoded(noises, rate))
    raise InputError(f"the condition {text!r} is not one of {FORMS}")


def _decoded(segments: Sequence[Segment], rate: int) -> tuple[np.ndarray, ...]:
    waveforms = tuple(next(audio.read_spans(s.recording.path, [(s.start, s.stop)], rate)) for s in segments)
    for segment, waveform in zip(segments, waveforms, strict=True):
        if not waveform.std():
            raise InputError(f"{segment.recording.path}: silent, so it cannot serve as noise")
    return waveforms


def _number(condition: str, text: str) -> float:
    try:
        if abs(float(text)) < 1000:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"the condition {condition!r} needs a number in place of {text!r}")
