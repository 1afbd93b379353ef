"""Simulated recording equipment. Unlike a test condition, a `Channel` is the same for all who speak through it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.signal

from fgmm_plugin.data.conditions import ColouredNoise, RecordedNoise, microphone_response, room_response

from . import effects
from .corpora import RATE

Effect = Callable[[np.ndarray], np.ndarray]
Noises = tuple[np.ndarray, ...]
# Each fault's odds, in the order in which they act on the sound. A telephone is drawn by itself.
ODDS = {
    "room": 3.0,
    "hall": 1.0,
    "uneven": 1.2,
    "echoing": 0.4,
    "resonant": 0.7,
    "dispersed": 0.4,
    "fluttering": 0.3,
    "noisy": 3.0,
    "humming": 1.0,
    "whining": 0.4,
    "thin": 1.0,
    "muffled": 1.0,
    "notched": 1.0,
    "bent": 1.2,
    "crossed": 0.4,
    "suppressed": 1.0,
    "gated": 1.0,
    "compressed": 1.0,
    "clipped": 1.0,
    "quantised": 1.0,
    "rough": 0.4,
    "aliased": 0.5,
    "coded": 1.5,
    "patchy": 0.3,
    "telephone": 0.0,
}
FAULTS = tuple(ODDS)
# These stand for the faults that nobody thought of: each fold of the trials keeps half of them from its views.
ODD_FAULTS = (
    "bent",
    "crossed",
    "resonant",
    "aliased",
    "rough",
    "whining",
    "fluttering",
    "dispersed",
    "echoing",
    "patchy",
)
# The chances of no fault, of one and of two.
FAULT_COUNTS = (0.3, 0.45, 0.25)


@dataclass(frozen=True, eq=False)
class Channel:
    """With no steps, it leaves the audio as it was recorded."""

    steps: tuple[Effect, ...] = ()

    def __call__(self, waveform: np.ndarray) -> np.ndarray:
        for step in self.steps:
            waveform = effects.normalised(step(waveform))
        return 0.5 * effects.normalised(waveform)


def draw_faults(telephone_share: float, random: np.random.Generator) -> set[str]:
    chances = np.array(list(ODDS.values())) / sum(ODDS.values())
    count = random.choice(len(FAULT_COUNTS), p=FAULT_COUNTS)
    faults = random.choice(FAULTS, count, replace=False, p=chances).tolist()
    return {"telephone", *faults[:1]} if random.random() < telephone_share else set(faults)


def draw_channel(faults: set[str], noises: Noises, random: np.random.Generator) -> Channel:
    """A microphone with faint noise and these `FAULTS`. `noises` are recordings of background sounds."""
    microphone = microphone_response(RATE, random.uniform(0, 6), random)
    steps: list[Effect] = [partial(effects.filter_with, response=microphone)]
    steps.append(_draw_noise(random.uniform(25, 60), noises, random))
    for fault in FAULTS:
        if fault in faults:
            steps += _draw_fault(fault, noises, random)
    return Channel(tuple(steps))


def draw_lone_fault(fault: str, is_emphasised: bool, noises: Noises, random: np.random.Generator) -> Effect:
    """With no microphone before it."""
    channel = Channel(tuple(_draw_fault(fault, noises, random)))
    return Channel((partial(effects.emphasised, effect=channel),)) if is_emphasised else channel


def _draw_fault(fault: str, noises: Noises, random: np.random.Generator) -> list[Effect]:
    between = random.uniform
    match fault:
        case "room":
            return [partial(effects.filter_with, response=room_response(RATE, random))]
        case "hall":
            return [partial(effects.filter_with, response=_hall_response(random))]
        case "uneven":
            return [partial(effects.filter_with, response=_reflections(random))]
        case "echoing":
            return [partial(effects.filter_with, response=_late_echo(random))]
        case "resonant":
            return [partial(effects.filter_with, response=_resonances(random))]
        case "dispersed":
            return [partial(effects.filter_with, response=_all_pass(random))]
        case "fluttering":
            return [partial(effects.flutter, hertz=4 * 2 ** between(0, 4.5), depth=between(0.3, 0.8))]
        case "noisy":
            return [_draw_noise(between(5, 22), noises, random)]
        case "humming":
            return [partial(RecordedNoise(between(8, 30), (_hum(random),)), rate=RATE)]
        case "whining":
            return [partial(RecordedNoise(between(12, 35), (_whine(random),)), rate=RATE)]
        case "thin":
            return [partial(effects.pass_band, band=(between(120, 450), 7800))]
        case "muffled":
            return [partial(effects.pass_band, band=(20, between(4800, 7500)))]
        case "notched":
            lowest = 400 * 2 ** between(0, 3.4)
            return [partial(effects.pass_band, band=(lowest, lowest * between(1.1, 1.6)), kind="bandstop")]
        case "bent":
            return [partial(effects.bend, curve=_transfer_curve(random))]
        case "crossed":
            return [partial(effects.drop_faint_samples, width=between(0.03, 0.3))]
        case "suppressed":
            suppression = partial(effects.suppress_noise, excess=between(2, 8), depth_db=between(10, 35))
            return [_draw_noise(between(15, 40), noises, random), suppression]
        case "gated":
            return [partial(effects.gate, threshold_db=between(20, 38), depth_db=between(15, 80))]
        case "compressed":
            seconds = 0.01 * 2 ** between(0, 4)
            return [partial(effects.compress, strength=between(0.4, 1), seconds=seconds, range_db=between(15, 40))]
        case "clipped":
            return [partial(effects.clip, ceiling=between(0.07, 0.5), is_soft=random.random() < 0.3)]
        case "quantised":
            return [partial(effects.quantise, bits=between(5, 8.5))]
        case "rough":
            return [partial(effects.roughen, snr=between(12, 28))]
        case "aliased":
            return [partial(effects.hold_samples, rate=random.choice([8000, 8000, 11025, 12000, 14000]))]
        case "patchy":
            return [partial(effects.drop_packets, share=between(0.03, 0.2), seconds=between(0.005, 0.04))]
        case "coded":
            return [partial(effects.transcode, codec=effects.WIDE_CODECS[random.integers(len(effects.WIDE_CODECS))])]
        case "telephone":
            line = partial(effects.pass_band, band=(between(60, 340), between(3300, 3900)))
            codec = effects.TELEPHONE_CODECS[random.integers(len(effects.TELEPHONE_CODECS))]
            return [line, partial(effects.transcode, codec=codec)]
    raise ValueError(f"no fault is called {fault!r}")


def _draw_noise(snr: float, noises: Noises, random: np.random.Generator) -> Effect:
    if random.random() < 0.6:
        return partial(ColouredNoise(snr, slope=random.uniform(-7, 1)), rate=RATE)
    return partial(RecordedNoise(snr, (noises[random.integers(len(noises))],)), rate=RATE)


def _hall_response(random: np.random.Generator) -> np.ndarray:
    """A distant microphone: the direct sound is about as strong as the reverberation."""
    length = round(random.uniform(0.3, 0.9) * RATE)
    tail = random.standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    tail *= 10 ** (random.uniform(-6, 6) / 20) / np.linalg.norm(tail)
    return np.concatenate([[1.0], tail])


def _reflections(random: np.random.Generator) -> np.ndarray:
    """Echoes within 3 ms, as from a desk or a case, which put deep notches in the response."""
    response = np.zeros(3 * RATE // 1000)
    response[random.integers(2, len(response), 2)] = random.uniform(-0.8, 0.8, 2)
    response[0] = 1
    return response


def _late_echo(random: np.random.Generator) -> np.ndarray:
    """From a far wall, or from a loudspeaker back into the microphone."""
    response = np.zeros(round(0.005 * 2 ** random.uniform(0, 5) * RATE))
    response[[0, -1]] = 1, random.uniform(0.3, 0.7)
    return response


def _resonances(random: np.random.Generator) -> np.ndarray:
    """A few sharp peaks, as of a tube, a mask or a small loudspeaker."""
    impulse = scipy.signal.unit_impulse(RATE // 20)
    response = random.uniform(0.1, 0.4) * impulse
    for hertz in 300 * 2 ** random.uniform(0, 4.3, random.integers(1, 4)):
        response += scipy.signal.lfilter(*scipy.signal.iirpeak(hertz, random.uniform(3, 10), RATE), impulse)
    return response


def _all_pass(random: np.random.Generator) -> np.ndarray:
    """It delays some frequencies by a few milliseconds, which smears the glottal pulses."""
    response = scipy.signal.unit_impulse(RATE // 20)
    for hertz in 100 * 2 ** random.uniform(0, 5.5, 6):
        _, poles = scipy.signal.iirpeak(hertz, hertz / random.uniform(100, 400), RATE)
        response = scipy.signal.lfilter(poles[::-1], poles, response)
    return response


def _transfer_curve(random: np.random.Generator) -> np.ndarray:
    """One half of the wave is weaker, from a sharp or a smooth knee."""
    inputs = np.linspace(-effects.BENT_DEVIATIONS, effects.BENT_DEVIATIONS, 1000)
    knee = random.choice([0.0, random.uniform(-1.5, 1.5)])
    softness = 0.01 * 2 ** random.uniform(0, 8)
    slopes = 1 + random.uniform(-0.8, 0.8) * np.tanh((inputs - knee) / softness)
    curve = slopes.cumsum()
    return curve - np.interp(0, inputs, curve)


def _whine(random: np.random.Generator) -> np.ndarray:
    """One second of a few tones, as from a motor or a power supply."""
    hertz = random.integers(300, 7000, random.integers(1, 5))
    phases = 2 * np.pi * np.outer(np.arange(RATE) / RATE, hertz)
    return (np.sin(phases) @ random.uniform(0.2, 1, len(hertz))).astype(np.float32)


def _hum(random: np.random.Generator) -> np.ndarray:
    """One second of a mains tone and its harmonics."""
    harmonics = np.arange(1, 25)
    amplitudes = random.random(len(harmonics)) / harmonics ** random.uniform(0.5, 2)
    phases = 2 * np.pi * random.choice([50, 60]) * np.outer(np.arange(RATE) / RATE, harmonics)
    return (np.sin(phases) @ amplitudes).astype(np.float32)
