"""CMU's AN4: every second speaker is enrolled on their an* files and tested on a second of each cen* file."""

import re
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.segments import Segment, by_speaker, find_named

PATTERN = re.compile(r"/(?P<id>(?:an|cen)\d+-(?P<speaker>[a-z]{4}\d?)-b)\.[^/]*$")
TEST_SECONDS = 1.0


def prepare_an4(data_folder: str | Path, save_folder: str | Path | None = None) -> Corpus:
    found = find_named(Path(data_folder), PATTERN, "AN4 recordings, such as fash/an251-fash-b.sph")
    speakers = by_speaker(Segment.whole(name["id"], name["speaker"], path) for name, path in found)
    names = sorted(speakers)
    evaluated, background = (
        [segment for name in half for segment in speakers[name]] for half in (names[::2], names[1::2])
    )
    enrol = [segment for segment in evaluated if segment.id.startswith("an")]
    test = [segment.middle(TEST_SECONDS) for segment in evaluated if segment.id.startswith("cen")]
    return Corpus.build(enrol, test, background, description="AN4").save(save_folder)
