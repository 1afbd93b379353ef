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
    # Training simulates nothing of these kinds.
    "lost packets": with_lost_packets,
    "a horn": through_a_horn,
    "lopsided distortion": lopsided,
    "flutter": fluttering,
    "an echo after 80 ms": lambda waveform, _: waveform + 0.5 * np.roll(waveform, 1280),
}


def heard(segments, channel="clean"):
    return [CHANNELS[channel](segment.read(RATE), RATE) for segment in segments]
