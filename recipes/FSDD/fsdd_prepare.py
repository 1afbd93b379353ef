"""The Free Spoken Digit Dataset, in TI46's shape: 100 words a speaker to enrol and 160 to test."""

import re
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.folders import find_named
from fgmm_plugin.data.segments import Segment

# A file's name is its digit, speaker and take.
PATTERN = re.compile(r"/(?P<id>\d_(?P<speaker>[a-z]+)_(?P<take>\d+))\.[^/]*$")
ENROL_TAKES = range(10)
TEST_TAKES = range(34, 50)


def prepare_fsdd(data_folder: str | Path, save_folder: str | Path | None = None) -> Corpus:
    """There is no background. Manifests are written to `save_folder`, if given."""
    enrol = []
    test = []
    for name, path in find_named(Path(data_folder), PATTERN, "FSDD recordings, such as recordings/0_george_0.wav"):
        take = int(name["take"])
        if take in ENROL_TAKES:
            enrol.append(Segment.whole(name["id"], name["speaker"], path))
        elif take in TEST_TAKES:
            test.append(Segment.whole(name["id"], name["speaker"], path))
    return Corpus.build(enrol, test, description="FSDD").save(save_folder)
