"""TIMIT: eight sentences of each chosen speaker to enrol and two to test. The others are the background."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.folders import find_named
from fgmm_plugin.data.segments import Segment
from fgmm_plugin.errors import InputError, check_choice, check_range

# The disc has TRAIN/DR1/FCJF0/SA1.WAV; NLTK has dr1-fvmh0/sa1.wav.
PATTERN = re.compile(
    r"(?:/(?P<part>train|test))?/(?P<dialect>dr[1-8])[/-](?P<id>(?P<speaker>[fm][a-z]{3}\d)/s[aix]\d+)\.[^/]*$"
)
# Each sentence's phones, words and text.
COMPANIONS = (".phn", ".wrd", ".txt")
REGIONS = [f"dr{number}" for number in range(1, 9)]
TEST_SENTENCES = 2


@dataclass(frozen=True, order=True)
class Speaker:
    """The order of the fields is the order in which speakers are chosen."""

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

    save_folder: where manifests are written, if given.
    closed_set: evaluates all of them, with no background.
    """
    check_choice("sex", sex, ("f", "m", "both"))
    if n_speakers is not None:
        check_range("n_speakers", n_speakers, 2, whole=True)
    regions = [_region(dialect) for dialect in dialects]
    sentences = _find_sentences(Path(data_folder))

    candidates = sorted(sentences)
    if sex != "both":
        candidates = [speaker for speaker in candidates if speaker.sex == sex]
    if regions:
        candidates = [speaker for speaker in candidates if speaker.dialect in regions]
    needed = n_speakers or 2
    if len(candidates) < needed:
        raise InputError(
            f"{data_folder}: {needed} speakers are needed and {len(candidates)} match dialects={regions}, sex={sex}"
        )
    if n_speakers:
        chosen = candidates[:n_speakers]
    elif closed_set:
        chosen = candidates
    else:
        chosen = _default_choice(candidates, len(sentences))

    enrol = []
    test = []
    for speaker in chosen:
        spoken = sentences[speaker]
        if len(spoken) <= TEST_SENTENCES:
            raise InputError(f"{data_folder}: {speaker.name} has too few sentences, {len(spoken)} of 10")
        # Sorted by name the last two are SX sentences, whose words differ from those enrolled on.
        enrol += spoken[:-TEST_SENTENCES]
        test += spoken[-TEST_SENTENCES:]
    others = [] if closed_set else sorted(sentences.keys() - set(chosen))
    background = [segment for speaker in others for segment in sentences[speaker]]
    return Corpus.build(enrol, test, background, description=f"TIMIT, {len(sentences)} speakers").save(save_folder)


def _region(dialect: object) -> str:
    """1, "dr1" and "DR1" are the same."""
    region = "dr" + str(dialect).lower().removeprefix("dr")
    check_choice("each of dialects", region, REGIONS)
    return region


def _find_sentences(folder: Path) -> dict[Speaker, list[Segment]]:
    sentences: dict[Speaker, list[Segment]] = {}
    for name, path in find_named(folder, PATTERN, "TIMIT sentences, such as TRAIN/DR1/FCJF0/SA1.WAV", COMPANIONS):
        speaker = Speaker(
            in_test_part=name["part"] == "test", sex=name["speaker"][0], dialect=name["dialect"], name=name["speaker"]
        )
        sentence_id = name["id"].replace("/", "-")
        sentence = Segment.whole(sentence_id, speaker.name, path, sex=speaker.sex, dialect=speaker.dialect)
        sentences.setdefault(speaker, []).append(sentence)
    return sentences


def _default_choice(candidates: list[Speaker], all_speakers: int) -> list[Speaker]:
    """Leaves a background wherever there are speakers enough."""
    in_test_part = [speaker for speaker in candidates if speaker.in_test_part]
    if 2 <= len(in_test_part) < all_speakers:
        return in_test_part
    if len(candidates) > 3:
        return candidates[::2]
    return candidates
