"""Development trials, cut from enrolment or background audio. They never share audio with a test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_high
from typing import TypeVar

from ..data.corpus import Corpus
from ..data.segments import Condition, Coverage, Segment, by_speaker, hold_out, total_seconds
from ..errors import InputError

Item = TypeVar("Item")
Speakers = dict[str, list[Segment]]
# For each speaker: the audio for their model, and the audio that is held out to test it.
Splits = dict[str, tuple[list[Segment], list[Segment]]]

# Tests are cut to these lengths in seconds, so that calibration sees how scores change with length.
TEST_LENGTHS = (1.0, 2.5, 6.0)
TESTS_PER_LENGTH = 60
MAX_TESTED_SPEAKERS = 60
MIN_SPEAKER_SECONDS = 1.0
MIN_STAND_IN_CANDIDATES = 5
MAX_COHORT_SECONDS = 60.0
MIN_IMPOSTOR_TESTS = 100
CHANNEL_SECONDS = 15.0


@dataclass(frozen=True)
class Development:
    """How the audio outside the tests is used.

    training: what back-ends learn from. It is the background's if `has_background`, and otherwise that of `models`.
    models: each development speaker's audio, less what `tests` were cut from.
    cohort: background speakers' audio, for cohort models.
    impostor_tests: short cuts of the cohort's speakers.
    channel_samples: enough of their audio to measure their channels on.
    """

    training: list[Segment]
    has_background: bool
    models: Speakers
    tests: list[Segment]
    cohort: Speakers
    impostor_tests: list[Segment]
    channel_samples: Speakers

    def tests_under(self, conditions: Sequence[Condition]) -> list[Segment]:
        """The tests as they are, then under each condition."""
        changed = [replace(test, condition=condition) for condition in conditions for test in self.tests]
        return self.tests + changed


def plan_development(corpus: Corpus, cohort_size: int) -> Development:
    background = by_speaker(corpus.background)
    splits = _choose_development_speakers(corpus, background)
    models = {name: kept for name, (kept, _) in splits.items()}
    # Background speakers who stand in for enrolled ones must be as new to the system as those are.
    background = {name: segments for name, segments in background.items() if name not in models}

    cohort_names = evenly(list(background), cohort_size)
    cohort = {name: _first_seconds(background[name], MAX_COHORT_SECONDS) for name in cohort_names}
    training_speakers = background or models
    return Development(
        training=[segment for segments in training_speakers.values() for segment in segments],
        has_background=bool(background),
        models=models,
        tests=_cut_tests(splits),
        cohort=cohort,
        impostor_tests=_cut_impostor_tests(cohort),
        channel_samples={name: _first_seconds(cohort[name], CHANNEL_SECONDS) for name in cohort},
    )


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, evenly spaced."""
    if len(items) <= count:
        return list(items)
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def _choose_development_speakers(corpus: Corpus, background: Speakers) -> Splits:
    """The enrolled speakers if most can spare audio. They cannot if it is short or, as in VoxCeleb, test audio too."""
    tested = Coverage(corpus.test)
    untested = [segment for segment in corpus.enrol if not tested.sharing(segment)]
    enrolled = _with_enough_speech(by_speaker(untested))
    has_pair = len(enrolled) >= 2
    has_majority = 2 * len(enrolled) >= len(by_speaker(corpus.enrol)) and 2 * len(untested) >= len(corpus.enrol)
    if not (has_pair and has_majority) and len(_with_enough_speech(background)) >= MIN_STAND_IN_CANDIDATES:
        return _stand_ins(corpus, background)
    if not has_pair:
        raise InputError(
            f"too little speech to set a threshold on: two enrolled speakers need {MIN_SPEAKER_SECONDS:g} s or more "
            f"that is in no test, or there must be {MIN_STAND_IN_CANDIDATES} such background speakers"
        )
    return {name: hold_out(segments, 4) for name, segments in enrolled.items()}


def _stand_ins(corpus: Corpus, background: Speakers) -> Splits:
    """A fifth of the background speakers, each enrolled on as much audio as a real model has."""
    model_seconds = median_high(total_seconds(segments) for segments in corpus.models.values())
    count = min(MAX_TESTED_SPEAKERS, max(2, len(background) // 5))
    splits = {}
    for name in evenly(list(_with_enough_speech(background)), count):
        kept, held_out = hold_out(background[name], 3)
        splits[name] = (_first_seconds(kept, max(model_seconds, MIN_SPEAKER_SECONDS)), held_out)
    return splits


def _cut_tests(splits: Splits) -> list[Segment]:
    names = evenly(list(splits), MAX_TESTED_SPEAKERS)
    tests_each = max(2, TESTS_PER_LENGTH // len(names))
    tests = []
    for name in names:
        _, held_out = splits[name]
        for length in TEST_LENGTHS:
            tests += evenly(_cut_into(held_out, length), tests_each)
    # A short segment comes out whole at every length.
    return list(dict.fromkeys(tests))


def _cut_impostor_tests(cohort: Speakers) -> list[Segment]:
    tests = []
    for number, segments in enumerate(cohort.values()):
        length = TEST_LENGTHS[number % 2]
        tests += evenly(_cut_into(segments, length), math.ceil(MIN_IMPOSTOR_TESTS / len(cohort)))
    return tests


def _cut_into(segments: Sequence[Segment], length: float) -> list[Segment]:
    """Pieces of `length` seconds, side by side in the middle of each segment. A shorter segment stays whole."""
    pieces = []
    for segment in segments:
        count = max(1, int(segment.seconds / length))
        margin = max(0.0, (segment.seconds - count * length) / 2)
        pieces += [segment.cut(margin + index * length, length) for index in range(count)]
    return pieces


def _first_seconds(segments: Sequence[Segment], seconds: float) -> list[Segment]:
    taken = []
    for segment in segments:
        taken.append(segment.cut(0, seconds))
        seconds -= segment.seconds
        if seconds <= 0.5:
            break
    return taken


def _with_enough_speech(speakers: Speakers) -> Speakers:
    return {name: segments for name, segments in speakers.items() if total_seconds(segments) >= MIN_SPEAKER_SECONDS}
