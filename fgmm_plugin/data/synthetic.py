"""Synthetic voices, for the demo and the tests: a pulse train through vowel resonances."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy  # scipy.signal is slow to import, and loads on first use
import soundfile

from .conditions import RandomChannel
from .corpus import SYNTHETIC_MARKER

# The first three formants of eight vowels, in Hz, roughly those of an adult man.
VOWELS = np.array(
    [
        [280, 2250, 2950],
        [400, 1950, 2550],
        [540, 1800, 2500],
        [680, 1700, 2400],
        [720, 1100, 2450],
        [570, 860, 2400],
        [440, 1030, 2250],
        [310, 880, 2250],
    ]
)


@dataclass(frozen=True)
class Voice:
    pitch: float
    formants: np.ndarray  # [vowel, 5]
    softness: float
    breath: float

    @classmethod
    def number(cls, index: int) -> "Voice":
        random = np.random.default_rng([index, 1])
        tract = random.uniform(0.9, 1.2)
        vowels = np.c_[VOWELS, np.tile([3400, 4400], (len(VOWELS), 1))] * tract
        formants = vowels * random.normal(1, 0.04, 5) * random.normal(1, 0.03, vowels.shape)
        return cls(random.uniform(90, 130) * tract**3, formants, random.uniform(0.85, 0.97), random.uniform(0.01, 0.04))

    def say(self, seconds: float, rate: int, random: np.random.Generator) -> np.ndarray:
        """Random syllables, recorded over a slightly different channel each time."""
        pitch, pieces = self.pitch * random.normal(1, 0.06), [np.zeros(rate // 8)]
        while sum(map(len, pieces)) < seconds * rate:
            pieces += [self._syllable(pitch, rate, random), np.zeros(random.integers(rate // 20))]
        waveform = np.concatenate([*pieces, np.zeros(rate // 8)]).astype(np.float32)
        waveform = RandomChannel(spread=1.5, snr=(30, 45))(waveform, rate)
        return 0.5 * waveform / np.abs(waveform).max()

    def _syllable(self, pitch: float, rate: int, random: np.random.Generator) -> np.ndarray:
        length = int(random.uniform(0.12, 0.25) * rate)
        contour = pitch * np.linspace(random.normal(1, 0.08), random.normal(1, 0.08), length)
        pulses = np.diff(np.floor(np.cumsum(contour) / rate), prepend=0)
        sound = scipy.signal.lfilter([1], [1, -self.softness], pulses - pulses.mean())
        sound += self.breath * random.standard_normal(length)
        for formant in random.choice(self.formants) * random.normal(1, 0.03, 5):
            if formant < 0.47 * rate:
                radius = np.exp(-np.pi * (60 + 0.04 * formant) / rate)
                sound = scipy.signal.lfilter(
                    [1], [1, -2 * radius * np.cos(2 * np.pi * formant / rate), radius**2], sound
                )
        sound = np.diff(sound, prepend=0) * scipy.signal.windows.tukey(length, 0.5)
        return sound / sound.std() * random.uniform(0.4, 1)


def write_corpus(folder: Path, speakers: int = 12, background: int = 24, rate: int = 16000, tests: int = 10) -> None:
    """`background/`, `enrol/` and `test/`, each with a folder a speaker."""
    parts = {
        "enrol": (range(speakers), 4, 2.0),
        "test": (range(speakers), tests, 1.0),
        "background": (range(speakers, speakers + background), 3, 2.5),
    }
    for salt, (part, (voices, count, seconds)) in enumerate(parts.items()):
        for index in voices:
            voice, random = Voice.number(index), np.random.default_rng([index, 2, salt])
            (home := folder / part / f"voice{index:02d}").mkdir(parents=True, exist_ok=True)
            for take in range(count):
                soundfile.write(home / f"{take}.wav", voice.say(seconds, rate, random), rate)
    (folder / SYNTHETIC_MARKER).write_text(
        "These voices are synthetic. Figures on them say nothing about real speech.\n"
    )
