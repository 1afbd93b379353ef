"""Development trials, cut from enrolment or background audio. They never share audio with a test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ..data.corpus import Corpus
from ..data.segments import Condition, Coverage, Segment, by_speaker, hold_out
from ..errors import InputError

Item = TypeVar("Item")
# Tests are cut to these lengths in seconds, so that calibration sees how scores change with length.
LENGTHS = (1.0, 2.5, 6.0)
MAX_SPEAKERS = 60
TESTS_PER_LENGTH = 60
MIN_SECONDS = 1.0
MAX_COHORT_SECONDS = 60.0
MIN_STRANGERS = 100


@dataclass(frozen=True)
class Development:
    """training: what back-ends learn from. models: each speaker's audio less what `tests` were cut from.

    cohort: background speakers' audio for cohort models. strangers: short cuts of the same speakers.
    """

    training: list[Segment]
    is_background: bool
    models: dict[str, list[Segment]]
    tests: list[Segment]
    cohort: dict[str, list[Segment]]
    strangers: list[Segment]

    def tests_under(self, conditions: Sequence[Condition]) -> list[Segment]:
        return self.tests + [replace(test, condition=condition) for condition in conditions for test in self.tests]


def plan_development(corpus: Corpus, cohort_size: int) -> Development:
    tested, background = Coverage(corpus.test), by_speaker(corpus.background)
    speakers = _usable(by_speaker(segment for segment in corpus.enrol if not tested.sharing(segment)))
    if len(speakers) < 2 or 2 * len(speakers) < len(by_speaker(corpus.enrol)):
        # Enrolment audio is too short, or is test audio too, as in VoxCeleb. Some background speakers stand in,
        # with as much audio as a real model has, and are kept out of training.
        candidates = _usable(background)
        typical = sorted(sum(s.seconds for s in segments) for segments in corpus.models.values())[
            len(corpus.models) // 2
        ]
        chosen = evenly(list(candidates), min(MAX_SPEAKERS, max(2, len(background) // 5)))
        if len(candidates) >= 5:
            splits = {name: hold_out(background.pop(name), 3) for name in chosen}
            splits = {name: (_first(kept, max(typical, MIN_SECONDS)), held) for name, (kept, held) in splits.items()}
        elif len(speakers) >= 2:
            splits = {name: hold_out(segments, 4) for name, segments in speakers.items()}
        else:
            raise InputError(
                f"too little speech to set a threshold on: two enrolled speakers need {MIN_SECONDS:g} s or more "
                "that is in no test, or there must be five such background speakers"
            )
    else:
        splits = {name: hold_out(segments, 4) for name, segments in speakers.items()}
    models = {name: kept for name, (kept, _) in splits.items()}
    held = [splits[name][1] for name in evenly(list(splits), MAX_SPEAKERS)]
    each = max(2, TESTS_PER_LENGTH // len(held))
    tests = [test for segments in held for length in LENGTHS for test in evenly(_tiles(segments, length), each)]
    cohort = {name: _first(background[name], MAX_COHORT_SECONDS) for name in evenly(list(background), cohort_size)}
    strangers = [
        test
        for number, segments in enumerate(cohort.values())
        for test in evenly(_tiles(segments, LENGTHS[number % 2]), -(-MIN_STRANGERS // len(cohort)))
    ]
    training = [segment for segments in (background or models).values() for segment in segments]
    return Development(training, bool(background), models, list(dict.fromkeys(tests)), cohort, strangers)


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    return (
        list(items) if len(items) <= count else [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
    )


def _usable(speakers: dict[str, list[Segment]]) -> dict[str, list[Segment]]:
    return {name: segments for name, segments in speakers.items() if sum(s.seconds for s in segments) >= MIN_SECONDS}


def _tiles(segments: Sequence[Segment], length: float) -> list[Segment]:
    """Pieces of `length`, side by side in the middle of each segment; a shorter segment stays whole."""
    return [
        segment.cut(max(0.0, (segment.seconds - count * length) / 2) + index * length, length)
        for segment in segments
        for count in [max(1, int(segment.seconds / length))]
        for index in range(count)
    ]


def _first(segments: Sequence[Segment], seconds: float) -> list[Segment]:
    taken: list[Segment] = []
    for segment in segments:
        if seconds > 0.5 or not taken:
            taken.append(segment.cut(0, seconds))
            seconds -= segment.seconds
    return taken
