"""LibriSpeech across recordings: enrol on half a minute of one chapter, and test on 2 s from the others."""

import re
from collections.abc import Sequence
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.folders import find_named
from fgmm_plugin.data.segments import Segment
from fgmm_plugin.errors import InputError, check_range

PATTERN = re.compile(
    r"/(?P<part>(?:dev|test|train)-[a-z\d-]+)/\d+/\d+/(?P<id>(?P<speaker>\d+)-(?P<chapter>\d+)-\d+)\.[^/]*$"
)
COMPANIONS = (".txt",)
EXPECTED = "files under dev-clean/ and train-clean-100/"
# The dev-clean readers of the published figures. Each has read two chapters or more.
READERS = {84, 174, 251, 652, 1272, 1462, 1673, 1988, 1993, 2035, 2086, 2277, 2412, 2428, 2803, 2902}
ENROL_SECONDS = 30.0
TEST_SECONDS = 2.0


def prepare_librispeech(data_folder: str | Path, save_folder: str | Path | None = None, enrol_every: int = 1) -> Corpus:
    """The background is one utterance of each reader of train-clean-100.

    save_folder: where manifests are written, if given.
    enrol_every: with 2, every second reader is tested but never enrolled.
    """
    check_range("enrol_every", enrol_every, 1, len(READERS) // 2, whole=True)
    background: dict[str, Segment] = {}
    readers: dict[str, dict[int, list[Segment]]] = {}  # each one's utterances, by chapter
    for name, path in find_named(Path(data_folder), PATTERN, EXPECTED, COMPANIONS):
        speaker = name["speaker"]
        if name["part"] == "train-clean-100" and speaker not in background:
            background[speaker] = Segment.whole(name["id"], speaker, path)
        elif name["part"] == "dev-clean" and int(speaker) in READERS:
            chapters = readers.setdefault(speaker, {})
            chapters.setdefault(int(name["chapter"]), []).append(Segment.whole(name["id"], speaker, path))
    if not readers:
        raise InputError(f"{data_folder}: found no {EXPECTED}")
    enrol = []
    test = []
    for index, chapters in enumerate(readers.values()):
        first, *later = sorted(chapters)
        if index % enrol_every == 0:
            enrol += _opening(chapters[first], ENROL_SECONDS)
        for chapter in later:
            test += [utterance.middle(TEST_SECONDS) for utterance in chapters[chapter]]
    return Corpus.build(enrol, test, list(background.values()), description="LibriSpeech").save(save_folder)


def _opening(utterances: Sequence[Segment], seconds: float) -> list[Segment]:
    """The first utterances, until they last `seconds`."""
    taken = []
    total = 0.0
    for utterance in utterances:
        if total >= seconds:
            break
        taken.append(utterance)
        total += utterance.seconds
    return taken
