"""CMU's AN4: every second speaker is enrolled on their an* files and tested on a second of each cen* file."""

import re
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.folders import find_named
from fgmm_plugin.data.segments import Segment, by_speaker

PATTERN = re.compile(r"/(?P<id>(?:an|cen)\d+-(?P<speaker>[a-z]{4}\d?)-b)\.[^/]*$")
# Copies of the recordings without a header, and their features.
COMPANIONS = (".raw", ".mfc")
TEST_SECONDS = 1.0


def prepare_an4(data_folder: str | Path, save_folder: str | Path | None = None) -> Corpus:
    """The speakers who are not enrolled are the background. Manifests are written to `save_folder`, if given."""
    found = find_named(Path(data_folder), PATTERN, "AN4 recordings, such as fash/an251-fash-b.sph", COMPANIONS)
    # A speaker's name starts with f or m.
    segments = [Segment.whole(name["id"], name["speaker"], path, sex=name["speaker"][0]) for name, path in found]
    speakers = by_speaker(segments)
    names = sorted(speakers)
    evaluated = [segment for name in names[0::2] for segment in speakers[name]]
    background = [segment for name in names[1::2] for segment in speakers[name]]
    enrol = [segment for segment in evaluated if segment.id.startswith("an")]
    test = [segment.middle(TEST_SECONDS) for segment in evaluated if segment.id.startswith("cen")]
    return Corpus.build(enrol, test, background, description="AN4").save(save_folder)
