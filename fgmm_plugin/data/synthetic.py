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
# The fourth and fifth, which hardly depend on the vowel.
HIGH_FORMANTS = [3400, 4400]
FORMANTS = 5


@dataclass(frozen=True)
class Voice:
    """A source-filter model of one speaker."""

    pitch: float  # in Hz
    formants: np.ndarray  # [vowels, 5], in Hz
    softness: float  # the pole of the low-pass filter on the glottal pulses
    breath: float  # the level of the noise among them

    @classmethod
    def number(cls, index: int) -> "Voice":
        """The same voice for the same index, in any process."""
        random = np.random.default_rng([index, 1])
        # A shorter vocal tract raises all the formants, and goes with a higher pitch.
        scale = random.uniform(0.9, 1.2)
        typical = np.hstack([VOWELS, np.tile(HIGH_FORMANTS, (len(VOWELS), 1))]) * scale
        for_all_vowels = random.normal(1, 0.04, FORMANTS)
        for_each_vowel = random.normal(1, 0.03, typical.shape)
        return cls(
            pitch=random.uniform(90, 130) * scale**3,
            formants=typical * for_all_vowels * for_each_vowel,
            softness=random.uniform(0.85, 0.97),
            breath=random.uniform(0.01, 0.04),
        )

    def say(self, seconds: float, rate: int, random: np.random.Generator) -> np.ndarray:
        """Random syllables for at least `seconds`, over a slightly different channel each time: float32 [samples]."""
        pitch = self.pitch * random.normal(1, 0.06)
        silence = np.zeros(rate // 8)
        pieces = [silence]
        length = len(silence)
        while length < seconds * rate:
            syllable = self._syllable(pitch, rate, random)
            pause = np.zeros(random.integers(rate // 20))
            pieces += [syllable, pause]
            length += len(syllable) + len(pause)
        waveform = np.concatenate([*pieces, silence]).astype(np.float32)
        waveform = RandomChannel(spread=1.5, snr=(30, 45))(waveform, rate)
        return 0.5 * waveform / np.abs(waveform).max()

    def _syllable(self, pitch: float, rate: int, random: np.random.Generator) -> np.ndarray:
        length = int(random.uniform(0.12, 0.25) * rate)
        pitch_contour = pitch * np.linspace(random.normal(1, 0.08), random.normal(1, 0.08), length)
        finished_periods = np.floor(np.cumsum(pitch_contour) / rate)
        pulses = np.diff(finished_periods, prepend=0)
        sound = scipy.signal.lfilter([1], [1, -self.softness], pulses - pulses.mean())
        sound += self.breath * random.standard_normal(length)
        vowel = random.choice(self.formants) * random.normal(1, 0.03, FORMANTS)
        for formant in vowel:
            if formant < 0.47 * rate:
                sound = _resonate(sound, formant, rate)
        radiated = np.diff(sound, prepend=0)  # the lips differentiate the flow of air
        faded = radiated * scipy.signal.windows.tukey(length, 0.5)
        return faded / faded.std() * random.uniform(0.4, 1)


def write_corpus(folder: Path, speakers: int = 12, background: int = 24, rate: int = 16000, tests: int = 10) -> None:
    """`background/`, `enrol/` and `test/`, each with a folder a speaker. `tests` counts a speaker's test files."""
    enrolled = range(speakers)
    others = range(speakers, speakers + background)
    _write_speakers(folder / "enrol", enrolled, takes=4, seconds=2.0, rate=rate, seed=0)
    _write_speakers(folder / "test", enrolled, takes=tests, seconds=1.0, rate=rate, seed=1)
    _write_speakers(folder / "background", others, takes=3, seconds=2.5, rate=rate, seed=2)
    note = "These voices are synthetic. Figures on them say nothing about real speech.\n"
    (folder / SYNTHETIC_MARKER).write_text(note)


def _write_speakers(folder: Path, indices: range, takes: int, seconds: float, rate: int, seed: int) -> None:
    for index in indices:
        voice = Voice.number(index)
        random = np.random.default_rng([index, 2, seed])
        speaker_folder = folder / f"voice{index:02d}"
        speaker_folder.mkdir(parents=True, exist_ok=True)
        for take in range(takes):
            soundfile.write(speaker_folder / f"{take}.wav", voice.say(seconds, rate, random), rate)


def _resonate(sound: np.ndarray, frequency: float, rate: int) -> np.ndarray:
    """A two-pole filter, whose bandwidth grows with its frequency as a formant's does."""
    bandwidth = 60 + 0.04 * frequency
    radius = np.exp(-np.pi * bandwidth / rate)
    angle = 2 * np.pi * frequency / rate
    return scipy.signal.lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], sound)
