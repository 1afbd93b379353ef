"""LibriSpeech across recordings: enrol on half a minute of one chapter, and test on 2 s from the others."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.folders import find_named
from fgmm_plugin.data.segments import Segment
from fgmm_plugin.errors import InputError, check_range
from fgmm_plugin.runtime.files import read_text

from .selection import BACKGROUND_UTTERANCES, DEV_OTHER_READERS, SMALL_READERS

logger = logging.getLogger(__name__)

PATTERN = re.compile(
    r"/(?P<part>(?:dev|test|train)-[a-z\d-]+)/\d+/\d+/(?P<id>(?P<speaker>\d+)-(?P<chapter>\d+)-\d+)\.[^/]*$"
)
COMPANIONS = (".txt",)
# The parts of the download that each protocol reads.
EXPECTED = {
    "small": "files under dev-clean/ and train-clean-100/",
    "dev": "files under dev-clean/, dev-other/ and train-clean-100/",
    "test": "files under test-clean/ and train-clean-100/",
}
# How many tests a complete copy gives.
TEST_COUNTS = {"dev": 813, "test": 571}
ENROL_SECONDS = 30.0
TEST_SECONDS = 2.0
TESTS_PER_READER = 20  # at most, in `dev` and `test`


class Utterance(NamedTuple):
    """A file of the corpus, not yet opened."""

    id: str
    part: str
    reader: str
    chapter: int
    path: Path
    sex: str | None  # if the download's list of readers is there

    def open(self) -> Segment:
        columns = {} if self.sex is None else {"sex": self.sex}
        return Segment.whole(self.id, self.reader, self.path, part=self.part, **columns)


def prepare_librispeech(
    data_folder: str | Path, save_folder: str | Path | None = None, enrol_every: int = 1, protocol: str = "small"
) -> Corpus:
    """The background is one utterance of each reader of train-clean-100.

    save_folder: where manifests are written, if given.
    enrol_every: with 2, every second reader is tested but never enrolled.
    protocol: small (16 readers of dev-clean), dev (to choose settings on) or test (to publish figures on).
    """
    check_range("enrol_every", enrol_every, 1, len(SMALL_READERS) // 2, whole=True)
    if protocol not in EXPECTED:
        raise InputError(f"protocol must be one of {', '.join(EXPECTED)}, not {protocol!r}")
    sexes = _read_sexes(Path(data_folder))
    utterances = [
        Utterance(name["id"], name["part"], name["speaker"], int(name["chapter"]), path, sexes.get(name["speaker"]))
        for name, path in find_named(Path(data_folder), PATTERN, EXPECTED[protocol], COMPANIONS)
    ]
    readers = _first_and_later_chapters(utterance for utterance in utterances if _is_tested(utterance, protocol))
    if protocol != "small":
        readers = [(first, later) for first, later in readers if later]
    if not readers:
        raise InputError(f"{data_folder}: found no {EXPECTED[protocol]}")

    enrol = []
    test = []
    for index, (first, later) in enumerate(readers):
        if index % enrol_every == 0:
            enrol += _opening(first, ENROL_SECONDS)
        candidates = [utterance.open() for utterance in later]
        if protocol != "small":
            long_enough = [segment for segment in candidates if segment.seconds >= TEST_SECONDS]
            candidates = _spread(long_enough, TESTS_PER_READER)
        test += [segment.middle(TEST_SECONDS) for segment in candidates]

    background = _background(utterances, protocol)
    description = "LibriSpeech"
    if protocol != "small":
        description = f"LibriSpeech {protocol}"
        if len(test) != TEST_COUNTS[protocol] or {segment.id for segment in background} != BACKGROUND_UTTERANCES:
            description += ", in part"
            logger.warning("%s: lacks some %s, so this is only part of the protocol", data_folder, EXPECTED[protocol])
    return Corpus.build(enrol, test, background, description=description).save(save_folder)


def _read_sexes(folder: Path) -> dict[str, str]:
    """By reader, from SPEAKERS.TXT. Its lines start `ID | SEX |`."""
    for path in (folder / "SPEAKERS.TXT", folder / "LibriSpeech" / "SPEAKERS.TXT"):
        if path.is_file():
            return dict(re.findall(r"^(\d+)\s*\|\s*([FM])\s*\|", read_text(path), re.MULTILINE))
    return {}


def _is_tested(utterance: Utterance, protocol: str) -> bool:
    if protocol == "test":
        return utterance.part == "test-clean"
    if protocol == "small":
        return utterance.part == "dev-clean" and int(utterance.reader) in SMALL_READERS
    if utterance.part == "dev-other":
        return int(utterance.reader) in DEV_OTHER_READERS
    return utterance.part == "dev-clean"


def _first_and_later_chapters(utterances: Iterable[Utterance]) -> list[tuple[list[Utterance], list[Utterance]]]:
    """For each reader, the utterances of the chapter with the lowest number, and those of the others."""
    by_reader: dict[str, list[Utterance]] = {}
    for utterance in sorted(utterances, key=lambda utterance: (utterance.reader, utterance.chapter)):
        by_reader.setdefault(utterance.reader, []).append(utterance)
    readers = []
    for read in by_reader.values():
        first = [utterance for utterance in read if utterance.chapter == read[0].chapter]
        readers.append((first, read[len(first) :]))
    return readers


def _background(utterances: Iterable[Utterance], protocol: str) -> list[Segment]:
    """One utterance of each training reader: the one that the protocol names, or else the first."""
    chosen: dict[str, Utterance] = {}
    for utterance in utterances:
        if utterance.part != "train-clean-100":
            continue
        is_named = protocol != "small" and utterance.id in BACKGROUND_UTTERANCES
        if is_named or utterance.reader not in chosen:
            chosen[utterance.reader] = utterance
    return [utterance.open() for utterance in chosen.values()]


def _opening(utterances: Sequence[Utterance], seconds: float) -> list[Segment]:
    """The first utterances, until they last `seconds`."""
    taken = []
    total = 0.0
    for utterance in utterances:
        if total >= seconds:
            break
        segment = utterance.open()
        taken.append(segment)
        total += segment.seconds
    return taken


def _spread(segments: Sequence[Segment], at_most: int) -> list[Segment]:
    """At even steps through the list."""
    count = min(at_most, len(segments))
    return [segments[step * len(segments) // count] for step in range(count)]
