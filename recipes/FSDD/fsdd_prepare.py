"""The Free Spoken Digit Dataset, in TI46's shape: 100 words a speaker to enrol and 160 to test."""

import re
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.segments import Segment, find_named

PATTERN = re.compile(r"/(?P<id>\d_(?P<speaker>[a-z]+)_(?P<take>\d+))\.[^/]*$")
ENROL_TAKES, TEST_TAKES = range(10), range(34, 50)


def prepare_fsdd(data_folder: str | Path, save_folder: str | Path | None = None) -> Corpus:
    found = find_named(Path(data_folder), PATTERN, "FSDD recordings, such as recordings/0_george_0.wav")
    enrol, test = (
        [Segment.whole(name["id"], name["speaker"], path) for name, path in found if int(name["take"]) in takes]
        for takes in (ENROL_TAKES, TEST_TAKES)
    )
    return Corpus.build(enrol, test, description="FSDD").save(save_folder)
