"""A recipe's speakers, and channels to hear them through, for the benchmarks of decisions."""

from pathlib import Path

import numpy as np
import scipy.signal
import soxr

from fgmm_plugin.config.settings import Settings
from fgmm_plugin.data.conditions import ColouredNoise, Telephone
from fgmm_plugin.data.segments import by_speaker
from fgmm_plugin.system.development import evenly

RATE = 16000


class People:
    """A recipe's enrolled speakers, with at most `tests_each` of their tests, and its background."""

    def __init__(self, recipe, folder, tests_each):
        corpus = Settings.compose(recipe, {"data_folder": folder}).build("prepare")(Path(folder))
        self.enrolment = corpus.models
        self.tests = {name: evenly(tests, tests_each) for name, tests in by_speaker(corpus.test).items()}
        self.background = corpus.background
        self.names = list(corpus.models)


def filtered(hertz, kind):
    sections = scipy.signal.butter(8, hertz, kind, fs=RATE, output="sos")
    return lambda waveform, _: scipy.signal.sosfilt(sections, waveform).astype(np.float32)


def clipped(share):
    return lambda waveform, _: waveform.clip(-share * abs(waveform).max(), share * abs(waveform).max())


def in_a_hall(waveform, rate):
    tail = np.random.default_rng(0).standard_normal(12000) * np.geomspace(1, 1e-3, 12000)
    return scipy.signal.fftconvolve(waveform, np.r_[15, tail])[: len(waveform)].astype(np.float32)


def over_hum(waveform, rate):
    harmonics = np.arange(1, 12)
    hum = np.sin(2 * np.pi * 50 * np.outer(np.arange(len(waveform)) / rate, harmonics)) @ (1 / harmonics)
    return (waveform + 0.3 * waveform.std() * hum).astype(np.float32)


def compressed(waveform, rate):
    """As by a recorder's automatic gain."""
    envelope = scipy.signal.lfilter([0.003], [1, -0.997], abs(waveform))
    return (waveform / (envelope + 0.05 * envelope.max()) ** 0.8).astype(np.float32)


def quantised(waveform, rate):
    step = abs(waveform).max() / 32
    return (waveform / step).round() * step


def with_lost_packets(waveform, rate):
    """One in ten, of 20 ms."""
    is_kept = np.random.default_rng(len(waveform)).random(len(waveform) // 320 + 1) > 0.1
    return waveform * is_kept.repeat(320)[: len(waveform)]


def through_a_horn(waveform, rate):
    resonances = [scipy.signal.lfilter(*scipy.signal.iirpeak(hertz, 5, rate), waveform) for hertz in (900, 2700)]
    return (0.1 * waveform + sum(resonances)).astype(np.float32)


def lopsided(waveform, rate):
    """As by an amplifier that is biased wrongly."""
    return np.where(waveform > 0, waveform, 0.4 * waveform)


def fluttering(waveform, rate):
    """As beside a fan."""
    return (waveform * (1 + 0.5 * np.sin(2 * np.pi * 25 * np.arange(len(waveform)) / rate))).astype(np.float32)


def shifted(waveform, rate):
    """By 40 Hz, as on a single-sideband radio that is tuned wrongly."""
    carrier = np.exp(2j * np.pi * 40 * np.arange(len(waveform)) / rate)
    return (scipy.signal.hilbert(waveform) * carrier).real.astype(np.float32)


def with_a_sweeping_echo(waveform, rate):
    """Its delay goes from 1 to 5 ms and back each second."""
    samples = np.arange(len(waveform))
    delays = rate * (0.003 + 0.002 * np.sin(2 * np.pi * samples / rate))
    return (waveform + 0.7 * np.interp(samples - delays, samples, waveform)).astype(np.float32)


def with_limited_slope(waveform, rate):
    """As from an amplifier or a delta modulator that is too slow."""
    slopes = scipy.signal.lfilter([1, -0.95], [1], waveform)
    return scipy.signal.lfilter([1], [1, -0.95], slopes.clip(-slopes.std(), slopes.std())).astype(np.float32)


def with_random_phases(waveform, rate):
    """As from a crude vocoder, in frames of 16 ms."""
    transform = scipy.signal.ShortTimeFFT(scipy.signal.windows.hann(256, sym=False), 64, rate)
    spectra = transform.stft(waveform)
    turns = np.random.default_rng(0).normal(0, 1, spectra.shape)
    return transform.istft(spectra * np.exp(1j * turns), k1=len(waveform)).astype(np.float32)


def folded(waveform, rate):
    """Peaks past 40% of the highest turn back, as in an amplifier whose phase reverses under overload."""
    limit = 0.4 * abs(waveform).max()
    return 2 * waveform.clip(-limit, limit) - waveform


def in_a_pipe(waveform, rate):
    return scipy.signal.lfilter([1], np.r_[1, np.zeros(69), -0.7], waveform).astype(np.float32)


def whirring(waveform, rate):
    """Its level follows a tone of 300 Hz, as with a power supply that is badly smoothed."""
    return (waveform * (1 + 0.6 * np.sin(2 * np.pi * 300 * np.arange(len(waveform)) / rate))).astype(np.float32)


CHANNELS = {
    "clean": lambda waveform, _: waveform,
    "telephone": Telephone(),
    "8 kHz, upsampled": lambda waveform, _: soxr.resample(soxr.resample(waveform, RATE, 8000), 8000, RATE),
    "pink noise, 20 dB": ColouredNoise(20, -3),
    "white noise, 10 dB": ColouredNoise(10, 0),
    "low-pass at 6 kHz": filtered(6000, "lowpass"),
    "high-pass at 400 Hz": filtered(400, "highpass"),
    "no 1.2 to 2 kHz": filtered([1200, 2000], "bandstop"),
    "clipped at 30%": clipped(0.3),
    "an echo after 1.5 ms": lambda waveform, _: waveform + 0.8 * np.roll(waveform, 24),
    "a hall": in_a_hall,
    "mains hum": over_hum,
    "automatic gain": compressed,
    "6 bits": quantised,
    "lost packets": with_lost_packets,
    "a horn": through_a_horn,
    "lopsided distortion": lopsided,
    "flutter": fluttering,
    "an echo after 80 ms": lambda waveform, _: waveform + 0.5 * np.roll(waveform, 1280),
    "8 kHz, each sample twice": lambda waveform, _: waveform[::2].repeat(2),
    "a limited slope": with_limited_slope,
    "a ringing pipe": in_a_pipe,
    # Training simulates nothing of these kinds.
    "played 6% too fast": lambda waveform, _: soxr.resample(waveform, 1.06 * RATE, RATE),
    "shifted up by 40 Hz": shifted,
    "a sweeping echo": with_a_sweeping_echo,
    "random phases": with_random_phases,
    "folded peaks": folded,
    "two microphones in opposite phase": lambda waveform, _: waveform - 0.9 * np.roll(waveform, 4),
    "whirring": whirring,
}


def heard(segments, channel="clean"):
    return [CHANNELS[channel](segment.read(RATE), RATE) for segment in segments]
