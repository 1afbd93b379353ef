"""LibriSpeech across recordings: enrol on half a minute of one chapter, and test on 2 s from the others."""

import re
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.segments import Segment, find_named
from fgmm_plugin.errors import check_range

PATTERN = re.compile(
    r"/(?P<part>dev-clean|train-clean-100)/\d+/\d+/(?P<id>(?P<speaker>\d+)-(?P<chapter>\d+)-\d+)\.[^/]*$"
)
# The dev-clean readers of the published figures. Each has read two chapters or more.
READERS = [
    "1272",
    "1462",
    "1673",
    "174",
    "1988",
    "1993",
    "2035",
    "2086",
    "2277",
    "2412",
    "2428",
    "251",
    "2803",
    "2902",
    "652",
    "84",
]
ENROL_SECONDS, TEST_SECONDS = 30.0, 2.0


def prepare_librispeech(data_folder: str | Path, save_folder: str | Path | None = None, enrol_every: int = 1) -> Corpus:
    """enrol_every: with 2, every second reader is tested but never enrolled."""
    check_range("enrol_every", enrol_every, 1, len(READERS) // 2, whole=True)
    background: dict[str, Segment] = {}
    chapters: dict[str, dict[str, list[Segment]]] = {}
    for name, path in find_named(Path(data_folder), PATTERN, "files under dev-clean/ and train-clean-100/"):
        speaker = name["speaker"]
        if name["part"] == "train-clean-100" and speaker not in background:
            background[speaker] = Segment.whole(name["id"], speaker, path)
        elif speaker in READERS:
            chapter = chapters.setdefault(speaker, {}).setdefault(name["chapter"], [])
            chapter.append(Segment.whole(name["id"], speaker, path))
    enrol, test = [], []
    for number, own in enumerate(chapters.values()):
        first, *others = (own[chapter] for chapter in sorted(own, key=int))
        seconds = 0.0
        for segment in first if number % enrol_every == 0 else []:
            if seconds < ENROL_SECONDS:
                enrol.append(segment)
            seconds += segment.seconds
        test += [s.middle(TEST_SECONDS) for chapter in others for s in chapter]
    return Corpus.build(enrol, test, list(background.values()), description="LibriSpeech").save(save_folder)
