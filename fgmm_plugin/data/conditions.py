"""What can happen to speech on its way to the system: for testing, and for training against it.

A condition takes a float32 waveform [samples] and its rate, and returns another waveform.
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
from .audio import resample
from .corpus import MIN_BACKGROUND, Corpus
from .folders import find_audio
from .segments import Condition, Coverage, Segment, by_speaker

logger = logging.getLogger(__name__)
FORMS = "clean, white:SNR, pink:SNR, babble:SNR, noise:SNR:PATH, telephone, 8khz or short:SECONDS"
PINK_SLOPE = -3.0103  # dB an octave
NARROWBAND_RATE = 8000
TALKERS = 6  # heard at once in babble
MAX_TALKERS = 40
# Of each talker or noise file, this much is used; more of a file if there are few.
NOISE_SECONDS = 10.0
MAX_NOISE_SECONDS = 600
MAX_NOISE_FILES = 200
# Longer recordings hear their generated noise in a loop.
LOOP_SECONDS = 30
CURVE_POINTS = 128


@dataclass(frozen=True)
class ColouredNoise:
    """Gaussian noise, `snr` dB under the waveform's level, whose spectrum has a `slope` in dB an octave."""

    snr: float
    slope: float  # 0 is white and -3 pink

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        frequencies = np.geomspace(50, rate / 2, CURVE_POINTS)
        decibels = self.slope * np.log2(frequencies)
        noise = _shaped_noise(len(waveform), rate, frequencies, decibels, _seeded_by(waveform))
        return _add_noise(waveform, noise, self.snr)


@dataclass(frozen=True, eq=False)
class RecordedNoise:
    """The sum of `layers` stretches of the recordings, each from another one, `snr` dB under the waveform's level."""

    snr: float
    recordings: tuple[np.ndarray, ...]
    layers: int = 1

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        random = _seeded_by(waveform)
        positions = np.arange(min(len(waveform), MAX_NOISE_SECONDS * rate))
        noise = np.zeros(len(positions), np.float32)
        # With fewer recordings than layers, they come round again.
        chosen = np.resize(random.permutation(len(self.recordings)), self.layers)
        for index in chosen:
            recording = self.recordings[index]
            start = random.integers(len(recording))
            noise += recording.take(positions + start, mode="wrap") / recording.std()
        return _add_noise(waveform, noise, self.snr)


@dataclass(frozen=True)
class Telephone:
    """The band from 300 to 3,400 Hz."""

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        band = [300, min(3400, 0.49 * rate)]
        sections = scipy.signal.butter(8, band, "bandpass", fs=rate, output="sos")
        return scipy.signal.sosfilt(sections, waveform - waveform.mean()).astype(np.float32)


@dataclass(frozen=True)
class Narrowband:
    """Resampled to 8 kHz and back. Audio at that rate or less stays as it is."""

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        if rate <= NARROWBAND_RATE:
            return waveform
        return resample(resample(waveform, rate, NARROWBAND_RATE), NARROWBAND_RATE, rate)[: len(waveform)]


@dataclass(frozen=True)
class Shortened:
    """The middle `seconds` of the waveform."""

    seconds: float

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        length = round(self.seconds * rate)
        start = max(0, (len(waveform) - length) // 2)
        return waveform[start : start + length]


@dataclass(frozen=True)
class RandomChannel:
    """Another microphone in another room: a random frequency response, reverberation and background noise.

    copy: tells several draws for one recording apart.
    spread: the standard deviation of the frequency response's tilt, in dB.
    snr: the range that the noise level is drawn from, in dB. The noise is steady and of random colour.
    """

    copy: int = 0
    spread: float = 4.0
    snr: Sequence[float] = (25.0, 50.0)

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        random = _seeded_by(waveform, self.copy, tuple(self.snr))
        microphone = microphone_response(rate, self.spread, random)
        room = room_response(rate, random)
        response = scipy.signal.fftconvolve(microphone, room).astype(np.float32)

        convolve = scipy.signal.oaconvolve if len(waveform) > LOOP_SECONDS * rate else scipy.signal.fftconvolve
        delay = len(microphone) // 2
        filtered = convolve(waveform - waveform.mean(), response)[delay : delay + len(waveform)]

        frequencies, decibels = _random_curve(rate, 6.0, random)
        slope = random.uniform(-6, 1)
        decibels += slope * np.log2(frequencies + 100)
        noise = _shaped_noise(len(filtered), rate, frequencies, decibels, random)
        return _add_noise(filtered, noise, random.uniform(self.snr[0], self.snr[1]))


def prepare_conditions(corpus: Corpus, names: Sequence[str], rate: int) -> tuple[Corpus, dict[str, Condition | None]]:
    """The corpus to train and test on, and the test condition of each name (None for clean), for audio at `rate`.

    Noise must be new to the system. Babble's talkers are therefore taken out of the corpus's background, and
    a noise file that is part of the corpus is refused.
    """
    talkers: list[Segment] = []
    if any(name.strip().startswith("babble:") for name in names):
        corpus, talkers = _withhold_talkers(corpus)
    in_use = corpus.background + corpus.enrol + corpus.test
    return corpus, {name: parse_condition(name, rate, talkers, in_use) for name in names}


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
    return corpus, [segments[0].middle(NOISE_SECONDS) for segments in talkers.values()]


def parse_condition(
    text: str, rate: int, talkers: Sequence[Segment], in_use: Sequence[Segment] = ()
) -> Condition | None:
    """The condition that `text` names in one of the FORMS; None for clean.

    Babble is made of `talkers`. Recorded noise may share no audio with `in_use`.
    """
    match text.strip().split(":", 2):
        case ["clean"]:
            return None
        case ["telephone"]:
            return Telephone()
        case ["8khz"]:
            return Narrowband()
        case ["short", seconds] if _number(text, seconds) > 0:
            return Shortened(float(seconds))
        case ["white", snr]:
            return ColouredNoise(_number(text, snr), slope=0.0)
        case ["pink", snr]:
            return ColouredNoise(_number(text, snr), PINK_SLOPE)
        case ["babble", snr]:
            if not talkers:
                raise InputError(f"{text}: there are no talkers to make babble of; use noise:SNR:PATH")
            return RecordedNoise(_number(text, snr), _read_noises(talkers, rate), TALKERS)
        case ["noise", snr, place]:
            noises = _find_noises(Path(place).expanduser(), Coverage(in_use))
            return RecordedNoise(_number(text, snr), _read_noises(noises, rate))
    raise InputError(f"the condition {text!r} is not one of {FORMS}")


def _number(condition: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = np.nan
    if not -1000 < number < 1000:
        raise InputError(f"the condition {condition!r} needs a number in place of {text!r}")
    return number


def _find_noises(path: Path, in_use: Coverage) -> list[Segment]:
    files = find_audio(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no audio files")
    seconds = max(NOISE_SECONDS, MAX_NOISE_SECONDS / len(files))
    step = len(files) // MAX_NOISE_FILES + 1
    noises = [Segment.whole(str(file), "", file).middle(seconds) for file in files[::step]]
    for noise in noises:
        copies = in_use.sharing(noise)
        if copies:
            raise InputError(
                f"the noise {noise.recording.path} is the same audio as {copies[0].place}; "
                "use noise that is no part of the corpus"
            )
    return noises


def _read_noises(segments: Sequence[Segment], rate: int) -> tuple[np.ndarray, ...]:
    waveforms = []
    for segment in segments:
        waveform = segment.read(rate)
        if waveform.std() == 0:
            raise InputError(f"{segment.recording.path}: silent, so it cannot serve as noise")
        waveforms.append(waveform)
    return tuple(waveforms)


def _seeded_by(waveform: np.ndarray, *salt: object) -> np.random.Generator:
    waveform_seed = zlib.crc32(np.ascontiguousarray(waveform).data)
    salt_seed = zlib.crc32(repr(salt).encode())
    return np.random.default_rng([waveform_seed, salt_seed])


def _add_noise(waveform: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    """The noise is scaled to `snr` dB under the waveform, and repeated if it is shorter."""
    gain = np.sqrt(waveform.var() / max(noise.var(), 1e-30)) * 10 ** (-snr / 20)
    scaled = (gain * noise).astype(np.float32)
    return waveform + np.resize(scaled, len(waveform))


def _gains(size: int, rate: int, frequencies: np.ndarray, decibels: np.ndarray) -> np.ndarray:
    """A curve in dB as amplitudes at the bins of a real FFT of `size` points, [size // 2 + 1]."""
    bins = scipy.fft.rfftfreq(size, 1 / rate)
    return 10 ** (np.interp(bins, frequencies, decibels) / 20)


def _shaped_noise(
    length: int, rate: int, frequencies: np.ndarray, decibels: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Gaussian noise whose spectrum follows the curve: `length` samples, or about LOOP_SECONDS if that is less."""
    size = scipy.fft.next_fast_len(max(2, min(length, LOOP_SECONDS * rate)), real=True)
    white_spectrum = scipy.fft.rfft(random.standard_normal(size, np.float32))
    gains = _gains(size, rate, frequencies, decibels).astype(np.float32)
    return scipy.fft.irfft(white_spectrum * gains, size)[:length]


def _random_curve(rate: int, spread: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies on a mel-like scale and a smooth curve over them in dB: mostly tilt, with ever weaker ripples."""
    position = np.linspace(0, 1, CURVE_POINTS)
    frequencies = 300 * ((1 + rate / 600) ** position - 1)
    orders = np.arange(1, 13)
    amplitudes = spread * random.standard_normal(len(orders)) / orders
    decibels = np.cos(np.pi * np.outer(position, orders)) @ amplitudes
    return frequencies, decibels


def microphone_response(rate: int, spread: float, random: np.random.Generator) -> np.ndarray:
    """A linear-phase filter of 16 ms with a random frequency response. It delays by half its length."""
    taps = 2 * (rate // 125)
    frequencies, decibels = _random_curve(rate, spread, random)
    zero_phase = scipy.fft.irfft(_gains(taps, rate, frequencies, decibels))
    return np.roll(zero_phase, taps // 2) * np.hanning(taps)


def room_response(rate: int, random: np.random.Generator) -> np.ndarray:
    """The direct sound and, from 3 ms on, noise that falls by 60 dB in the reverberation time, cut at half of it."""
    reverberation_time = random.uniform(0.1, 0.5)
    time = np.arange(round(reverberation_time * rate / 2)) / rate
    response = random.standard_normal(len(time)) * 10 ** (-3 * time / reverberation_time)
    response[time <= 0.003] = 0
    direct_to_reverberant = random.uniform(5, 25)  # dB
    response *= 10 ** (-direct_to_reverberant / 20) / np.sqrt(np.square(response).sum())
    response[0] = 1
    return response
