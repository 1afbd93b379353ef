"""The trials that fusion and calibration learn from. Each is scored by views that never heard its speakers.

Strangers are hardest to keep out where they share a microphone, an accent or a vocabulary that training lacked.
So each fold leaves one whole corpus out of training, and the threshold is set on its speakers of like pitch. The
target trials are second recordings of LibriSpeech readers, half of whom the fold leaves out too. It also leaves out
some kinds of fault, so that calibration meets channels that the views never heard.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor

from fgmm_plugin.backends import View
from fgmm_plugin.backends.ready import hear, importance
from fgmm_plugin.frontend.quality import Quality, measure_quality
from fgmm_plugin.frontend.traits import Traits
from fgmm_plugin.runtime.workers import map_in_workers
from fgmm_plugin.system.development import evenly

from .channels import FAULTS, ODD_FAULTS, Channel, Noises, draw_channel, draw_faults
from .corpora import COMMANDS, LEARNERS, RATE, Voice
from .views import Piece

UNSEEN_CORPORA = (LEARNERS, COMMANDS)
ENROLMENT_SECONDS = (3.0, 10.0)
TEST_SECONDS = (1.0, 2.0, 5.0)
# Each row says which of a speaker's enrolment clips make a model, and which of the test clips make a test.
MODELS = torch.tensor([[1.0, 0.0], [1.0, 1.0]])
TESTS = torch.tensor([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 1.0, 1.0]])
MIN_SECONDS = 0.2
MAX_STRANGERS = 60
# Voices further apart than this in pitch, as most men's are from most women's, are easy to tell apart.
MAX_SEMITONES = 6.0
# A fold's simulated channels take these, and its unheard faults, in turn. Some strangers and readers share each.
COMMON_FAULTS = (*(fault for fault in FAULTS if fault not in ODD_FAULTS), "telephone", "noisy", "telephone", "noisy")
ROUNDS = 3
STRANGERS_EACH = 6
READERS_EACH = 3
# A pretrained encoder is slow, so it hears the audio as it was recorded and one channel in this many.
PRETRAINED_EVERY = 5


class Role(IntEnum):
    """Who is tested against a model."""

    ANOTHER_DAY = auto()
    SAME_DAY = auto()
    HARD_STRANGER = auto()  # of like pitch, from the unseen corpus
    EASY_STRANGER = auto()


class Setting(IntEnum):
    AS_RECORDED = auto()
    MISMATCHED = auto()  # only the test went through a channel
    HEARD = auto()  # both did, and the views were trained on its kind
    UNHEARD = auto()


@dataclass(frozen=True)
class Labels:
    """Each is [N], for N trials."""

    roles: Tensor
    settings: Tensor
    shared: Tensor  # a number for the corpus or the fault that the two sides share
    lineups: Tensor  # a number that is the same where one test meets models of one length and channel

    @property
    def is_target(self) -> Tensor:
        return (self.roles == Role.ANOTHER_DAY) | (self.roles == Role.SAME_DAY)


@dataclass(frozen=True)
class Clip:
    speech: Tensor  # [samples], without pauses
    traits: Traits


@dataclass(frozen=True)
class Sitting:
    """One speaker through one channel: clips of the `ENROLMENT_SECONDS`, then of the `TEST_SECONDS`.

    channel: a number that only those who shared it have; 0 is the audio as it was recorded.
    """

    voice: Voice
    channel: int
    clips: list[Clip]


@dataclass(frozen=True)
class Fold:
    unseen_corpus: str
    unheard_faults: set[str]
    readers: list[Voice]
    main_faults: list[str]  # of each channel from 1 on
    sittings: list[Sitting]

    def leaves_out(self, piece: Piece) -> bool:
        is_stranger = piece.voice.corpus == self.unseen_corpus or piece.voice in self.readers
        return is_stranger or bool(piece.faults & self.unheard_faults)

    def score(self, view: View) -> dict[str, Tensor]:
        """For each trial, what `Comparisons` holds of this view. NaN where it has none."""
        every = PRETRAINED_EVERY if view.backend.encoder.pretrained else 1
        clips = [(clip, sitting.channel % every == 0) for sitting in self.sittings for clip in sitting.clips]
        rows = torch.full((len(clips), view.row_size), torch.nan)
        for index, (clip, is_heard) in enumerate(clips):
            if is_heard and len(row := view.describe(clip.speech, importance(view, clip.traits))):
                rows[index] = row
        tests, models = (view.unpack(view.enroll(side)) for side in self._sides(rows))
        test_numbers, model_numbers = self._pairs
        return {
            "cosines": (tests.directions @ models.directions.T)[test_numbers, model_numbers],
            "sessions": (tests.sessions @ models.sessions.T)[test_numbers, model_numbers],
            "marks": (tests.marks @ models.marks.T)[test_numbers, model_numbers],
            "tests": tests.measures[test_numbers],
            "models": models.measures[model_numbers],
        }

    def describe(self) -> dict[str, Tensor]:
        """For each trial: both sides' `Traits.totals`, and its `Labels`."""
        totals = torch.stack([clip.traits.totals for sitting in self.sittings for clip in sitting.clips])
        tests, models = self._sides(totals)
        test_numbers, model_numbers = self._pairs
        by_meeting = torch.tensor([self._labels(*meeting) for meeting in self._meetings])
        roles, settings, shared = by_meeting.repeat_interleave(len(TESTS) * len(MODELS), 0).T
        kinds = torch.stack([test_numbers, model_numbers % len(MODELS), settings], 1)
        _, places = kinds.unique(dim=0, return_inverse=True)
        fold = UNSEEN_CORPORA.index(self.unseen_corpus)
        labels = Labels(roles, settings, shared, lineups=len(UNSEEN_CORPORA) * places + fold)
        return {"tests": tests[test_numbers], "models": models[model_numbers], **vars(labels)}

    def _labels(self, test_number: int, model_number: int) -> tuple[Role, Setting, int]:
        test, model = self.sittings[test_number], self.sittings[model_number]
        role = self._role(test.voice, model.voice)
        if test.channel == 0:
            return role, Setting.AS_RECORDED, UNSEEN_CORPORA.index(self.unseen_corpus)
        if test.channel != model.channel:
            return role, Setting.MISMATCHED, 0
        fault = self.main_faults[test.channel - 1]
        return role, Setting.UNHEARD if fault in self.unheard_faults else Setting.HEARD, FAULTS.index(fault)

    def _role(self, test: Voice, model: Voice) -> Role:
        is_unseen = test.corpus == self.unseen_corpus
        if test is model:
            return Role.SAME_DAY if is_unseen else Role.ANOTHER_DAY
        is_like_pitch = abs(self._pitches[test] - self._pitches[model]) < MAX_SEMITONES
        return Role.HARD_STRANGER if is_unseen and is_like_pitch else Role.EASY_STRANGER

    @cached_property
    def _pitches(self) -> dict[Voice, float]:
        """In semitones, from each voice's first sitting."""
        first_sittings = {sitting.voice: sitting for sitting in reversed(self.sittings)}
        longest = len(ENROLMENT_SECONDS) - 1
        measures = {
            voice: measure_quality(first.clips[longest].speech, RATE) for voice, first in first_sittings.items()
        }
        return {voice: float(Quality(row).pitch) for voice, row in measures.items()}

    def _sides(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """A row for each clip -> those of the tests, and those of the models."""
        by_sitting = rows.unflatten(0, (len(self.sittings), -1))
        enrolment, tests = by_sitting.split_with_sizes([len(ENROLMENT_SECONDS), len(TEST_SECONDS)], dim=1)
        return (TESTS @ tests).flatten(0, 1), (MODELS @ enrolment).flatten(0, 1)

    @cached_property
    def _meetings(self) -> list[tuple[int, int]]:
        """The sittings whose tests and models meet, by number."""
        present = {(sitting.voice, sitting.channel) for sitting in self.sittings}

        def meet(test: Sitting, model: Sitting) -> bool:
            """Those who shared a channel meet on it, and with models of their audio as it was recorded."""
            if model.channel not in (test.channel, 0) or (model.voice, test.channel) not in present:
                return False
            return (test.voice in self.readers) == (model.voice in self.readers)

        numbers = range(len(self.sittings))
        return [pair for pair in product(numbers, numbers) if meet(self.sittings[pair[0]], self.sittings[pair[1]])]

    @cached_property
    def _pairs(self) -> tuple[Tensor, Tensor]:
        """Each trial's test and model."""
        trials = product(self._meetings, range(len(TESTS)), range(len(MODELS)))
        pairs = [(len(TESTS) * test + row, len(MODELS) * model + column) for (test, model), row, column in trials]
        tests, models = torch.tensor(pairs).T
        return tests, models


def make_folds(voices: Sequence[Voice], noises: Noises) -> list[Fold]:
    long_enough = [voice for voice in voices if _is_long_enough(voice)]
    all_readers = [voice for voice in long_enough if len(voice.sessions) > 1]
    folds = []
    for number, corpus in enumerate(UNSEEN_CORPORA):
        # Children sound alike to a model that has heard none, and the shipped one has.
        strangers = evenly([voice for voice in long_enough if voice.corpus == corpus and voice.is_adult], MAX_STRANGERS)
        readers = all_readers[number::2]
        unheard = ODD_FAULTS[number::2]
        faults = ROUNDS * [*COMMON_FAULTS, *unheard, *unheard]
        sittings = _record(strangers, readers, faults, noises, seed=number)
        folds.append(Fold(corpus, set(unheard), readers, faults, sittings))
    return folds


def _is_long_enough(voice: Voice) -> bool:
    first, *later = (len(session) / RATE for session in voice.sessions)
    left_for_tests = sum(later) if later else first - sum(ENROLMENT_SECONDS)
    return first >= sum(ENROLMENT_SECONDS) and left_for_tests >= sum(TEST_SECONDS)


def _record(
    strangers: list[Voice], readers: list[Voice], faults: list[str], noises: Noises, seed: int
) -> list[Sitting]:
    random = np.random.default_rng(seed)
    plans = [(voice, 0, Channel()) for voice in strangers + readers]
    for number, fault in enumerate(faults, 1):
        # The last round's have further faults.
        others = draw_faults(0.0, random) if number > len(faults) * (ROUNDS - 1) // ROUNDS else set()
        channel = draw_channel({fault, *others}, noises, random)
        for voices, count in [(strangers, STRANGERS_EACH), (readers, READERS_EACH)]:
            plans += [(voices[index], number, channel) for index in random.permutation(len(voices))[:count]]

    def record(plan: tuple[Voice, int, Channel]) -> list[Clip]:
        voice, number, channel = plan
        enrolment, tests = map(channel, _recordings(voice, number))
        heard = map(hear, [*_cut(enrolment, ENROLMENT_SECONDS), *_cut(tests, TEST_SECONDS)])
        return [Clip(speech, traits) for speech, traits in heard if traits and traits.seconds >= MIN_SECONDS]

    recorded = zip(plans, map_in_workers(record, plans), strict=True)
    n_clips = len(ENROLMENT_SECONDS + TEST_SECONDS)
    return [Sitting(voice, number, clips) for (voice, number, _), clips in recorded if len(clips) == n_clips]


def _recordings(voice: Voice, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Enrolment from the start of the first session. Tests from anywhere in another, or else from what follows."""
    enrolment, rest = np.split(voice.sessions[0], [round(sum(ENROLMENT_SECONDS) * RATE)])
    if len(voice.sessions) > 1:
        rest = np.concatenate(voice.sessions[1:])
    length = round(sum(TEST_SECONDS) * RATE)
    start = np.random.default_rng(seed).integers(len(rest) - length + 1)
    return enrolment, rest[start : start + length]


def _cut(waveform: np.ndarray, seconds: Sequence[float]) -> list[Tensor]:
    boundaries = np.cumsum([round(length * RATE) for length in seconds[:-1]])
    return [torch.from_numpy(part.copy()) for part in np.split(waveform, boundaries)]
