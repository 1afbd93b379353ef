"""TIMIT: eight sentences of each chosen speaker to enrol and two to test. The others are the background."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.segments import Segment, find_named
from fgmm_plugin.errors import InputError, check_choice, check_range

# The disc has TRAIN/DR1/FCJF0/SA1.WAV; NLTK has dr1-fvmh0/sa1.wav.
PATTERN = re.compile(
    r"(?:/(?P<part>train|test))?/(?P<dialect>dr[1-8])[/-](?P<id>(?P<speaker>[fm][a-z]{3}\d)/s[aix]\d+)\.[^/]*$"
)
TEST_SENTENCES = 2


@dataclass(frozen=True, order=True)
class Speaker:
    in_test_part: bool
    sex: str
    dialect: str
    name: str


def prepare_timit(
    data_folder: str | Path,
    save_folder: str | Path | None = None,
    dialects: Sequence[str] = (),
    sex: str = "both",
    n_speakers: int | None = None,
    closed_set: bool = False,
) -> Corpus:
    """Of the speakers of those dialects and that sex, evaluates the first `n_speakers`; by default those of
    the disc's TEST part or, where there is none, every second one.

    closed_set: evaluates all of them, with no background.
    """
    check_choice("sex", sex, ("f", "m", "both"))
    if n_speakers is not None:
        check_range("n_speakers", n_speakers, 2, whole=True)
    regions = [f"dr{str(dialect).lower().removeprefix('dr')}" for dialect in dialects]
    for region in regions:
        check_choice("each of dialects", region, [f"dr{number}" for number in range(1, 9)])
    sentences: dict[Speaker, list[Segment]] = {}
    for name, path in find_named(Path(data_folder), PATTERN, "TIMIT sentences, such as TRAIN/DR1/FCJF0/SA1.WAV"):
        speaker = Speaker(name["part"] == "test", name["speaker"][0], name["dialect"], name["speaker"])
        sentences.setdefault(speaker, []).append(Segment.whole(name["id"].replace("/", "-"), speaker.name, path))
    pool = [s for s in sorted(sentences) if sex in (s.sex, "both") and s.dialect in (regions or [s.dialect])]
    if len(pool) < (n_speakers or 2):
        raise InputError(
            f"{data_folder}: {n_speakers or 2} speakers are needed and {len(pool)} match dialects={regions}, sex={sex}"
        )
    if n_speakers or closed_set:
        chosen = pool[:n_speakers]
    else:
        tested = [speaker for speaker in pool if speaker.in_test_part]
        chosen = tested if 2 <= len(tested) < len(sentences) else pool[::2] if len(pool) > 3 else pool
    for speaker in (speaker for speaker in chosen if len(sentences[speaker]) <= TEST_SENTENCES):
        raise InputError(f"{data_folder}: {speaker.name} has too few sentences, {len(sentences[speaker])} of 10")
    # Sorted by name the last two are SX sentences, whose words differ from those enrolled on.
    enrol = [segment for speaker in chosen for segment in sentences[speaker][:-TEST_SENTENCES]]
    test = [segment for speaker in chosen for segment in sentences[speaker][-TEST_SENTENCES:]]
    others = [] if closed_set else sorted(sentences.keys() - set(chosen))
    background = [segment for speaker in others for segment in sentences[speaker]]
    return Corpus.build(enrol, test, background, description=f"TIMIT, {len(sentences)} speakers").save(save_folder)
