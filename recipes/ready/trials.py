"""The trials that fusion and calibration learn from. Each is scored by views that never heard its speakers.

Strangers are hardest to keep out where they share a microphone, an accent or a vocabulary that training lacked.
So each fold leaves one whole corpus out of training, and pairs of its speakers give the non-target trials. The
target trials are second recordings of LibriSpeech readers, half of whom the fold leaves out too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from fgmm_plugin.backends import View
from fgmm_plugin.backends.ready import hear, importance
from fgmm_plugin.backends.view import N_SUMS, Embedded
from fgmm_plugin.frontend.traits import Traits
from fgmm_plugin.runtime.workers import map_in_workers
from fgmm_plugin.system.development import evenly

from .channels import KINDS, Channel, draw_channel
from .corpora import COMMANDS, DEV_READERS, LEARNERS, RATE, Voice

ENROLMENT_SECONDS = (3.0, 10.0)
TEST_SECONDS = (1.0, 2.0, 5.0)
# Each row says which of a speaker's enrolment clips make a model.
MODELS = torch.tensor([[1.0, 0.0], [1.0, 1.0]])
MIN_SECONDS = 0.2
MAX_STRANGERS = 60
# Speakers share each simulated channel with this many. Each group takes the next few of the kinds, in turn.
GROUP_SIZE = 10
CHANNELS_EACH = 6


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
    readers: list[Voice]
    sittings: list[Sitting]
    groups: dict[Voice, int]  # those with one number shared their simulated channels

    def leaves_out(self, voice: Voice) -> bool:
        return voice.corpus == self.unseen_corpus or voice in self.readers

    def score(self, view: View) -> Tensor:
        """[N]: the view's score for each trial; NaN where it has none.

        A pretrained encoder is slow, so it hears only every second channel.
        """
        channels = sorted({sitting.channel for sitting in self.sittings})
        heard = channels[::2] if view.backend.encoder.pretrained else channels
        clips = [(clip, sitting.channel in heard) for sitting in self.sittings for clip in sitting.clips]
        rows = torch.full((len(clips), view.size + N_SUMS), torch.nan)
        for index, (clip, is_heard) in enumerate(clips):
            if is_heard and len(row := view.describe(clip.speech, importance(view, clip.traits))):
                rows[index] = row
        models, tests = (Embedded.of(view.enroll(side)) for side in self._sides(rows))
        return view.score(tests, models)[self._pairs()]

    def describe(self) -> dict[str, Tensor]:
        """For each trial: both sides' `Traits.totals`, and whether it is a target."""
        totals = torch.stack([clip.traits.totals for sitting in self.sittings for clip in sitting.clips])
        models, tests = self._sides(totals)
        test_numbers, model_numbers = self._pairs()
        is_reader = torch.tensor([sitting.voice in self.readers for sitting in self.sittings])
        is_target = is_reader[model_numbers // len(MODELS)]
        return {"tests": tests[test_numbers], "models": models[model_numbers], "is_target": is_target}

    def _sides(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """A row for each clip -> those of the models, and those of the tests."""
        enrolment, tests = rows.unflatten(0, (len(self.sittings), -1)).split_with_sizes(
            [len(ENROLMENT_SECONDS), len(TEST_SECONDS)], dim=1
        )
        return (MODELS @ enrolment).flatten(0, 1), tests.flatten(0, 1)

    def _pairs(self) -> tuple[Tensor, Tensor]:
        """Each trial's test and model."""
        is_trial = torch.tensor([[self._meet(test, model) for model in self.sittings] for test in self.sittings])
        by_clip = is_trial.repeat_interleave(len(TEST_SECONDS), 0).repeat_interleave(len(MODELS), 1)
        tests, models = by_clip.nonzero().T
        return tests, models

    def _meet(self, test: Sitting, model: Sitting) -> bool:
        """On one channel, or with a model of the audio as it was recorded."""
        if model.channel not in (test.channel, 0):
            return False
        if test.voice.corpus == DEV_READERS:
            return test.voice is model.voice
        are_strangers = model.voice.corpus == self.unseen_corpus and test.voice is not model.voice
        # Pairs across channels are so many that they would outweigh the others.
        is_sampled = model.channel == test.channel or self.groups[test.voice] == self.groups[model.voice]
        return are_strangers and is_sampled


def make_folds(voices: Sequence[Voice], noises: tuple[np.ndarray, ...]) -> list[Fold]:
    readers = [voice for voice in voices if voice.corpus == DEV_READERS and len(voice.sessions) > 1]
    long_enough = [voice for voice in voices if voice.seconds >= sum(ENROLMENT_SECONDS + TEST_SECONDS)]
    folds = []
    for number, corpus in enumerate([LEARNERS, COMMANDS]):
        # Children sound alike to a model that has heard none, and the shipped one has.
        strangers = evenly([voice for voice in long_enough if voice.corpus == corpus and voice.is_adult], MAX_STRANGERS)
        speakers = strangers + readers[number::2]
        groups = {voice: index // GROUP_SIZE for index, voice in enumerate(speakers)}
        folds.append(Fold(corpus, readers[number::2], _record(groups, noises, seed=number), groups))
    return folds


def _record(groups: dict[Voice, int], noises: tuple[np.ndarray, ...], seed: int) -> list[Sitting]:
    random = np.random.default_rng(seed)
    plans: list[tuple[Voice, int, Channel]] = [(voice, 0, Channel()) for voice in groups]
    kinds = cycle([*KINDS[1:], "telephone", "noisy", "telephone"])
    for group in sorted(set(groups.values())):
        for kind in islice(kinds, CHANNELS_EACH):
            channel = draw_channel(kind, noises, random)
            number = len(plans)
            plans += [(voice, number, channel) for voice in groups if groups[voice] == group]

    def record(plan: tuple[Voice, int, Channel]) -> list[Clip]:
        voice, number, channel = plan
        return [Clip(*hear(torch.from_numpy(channel(cut, RATE)))) for cut in _cuts(voice, number)]

    recorded = zip(plans, map_in_workers(record, plans), strict=True)
    return [Sitting(voice, number, clips) for (voice, number, _), clips in recorded if _are_audible(clips)]


def _cuts(voice: Voice, seed: int) -> list[np.ndarray]:
    """Enrolment from the start of the first session. Tests from anywhere in another, or else from what follows."""
    random = np.random.default_rng(seed)
    *enrolment, rest = np.split(voice.sessions[0], _boundaries(ENROLMENT_SECONDS))
    if len(voice.sessions) > 1:
        later = np.concatenate(voice.sessions[1:])
        rest = later[random.integers(max(1, len(later) - _boundaries(TEST_SECONDS)[-1])) :]
    *tests, _ = np.split(rest, _boundaries(TEST_SECONDS))
    return enrolment + tests


def _boundaries(seconds: Sequence[float]) -> list[int]:
    return np.cumsum([round(length * RATE) for length in seconds]).tolist()


def _are_audible(clips: Sequence[Clip]) -> bool:
    return all(clip.traits.seconds >= MIN_SECONDS for clip in clips)
