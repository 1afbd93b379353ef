"""TI46: enrol on the training session, and test on the eight later ones."""

import re
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.segments import Segment, find_named
from fgmm_plugin.errors import check_choice

# A file's name is its prompt, speaker, session and token.
PROMPTS = {"commands": "en|er|go|hp|no|rb|rp|sp|st|ys", "digits": r"0\d"}


def prepare_ti46(data_folder: str | Path, save_folder: str | Path | None = None, words: str = "commands") -> Corpus:
    """words: "commands", "digits" or "both". Tokens that the disc lacks are simply not counted."""
    check_choice("words", words, (*PROMPTS, "both"))
    prompts = PROMPTS.get(words, "|".join(PROMPTS.values()))
    pattern = re.compile(rf"/(?P<id>(?:{prompts})(?P<speaker>[fm][1-8])s(?P<session>[e1-8])t\d)\.[^/]*$")
    enrol: list[Segment] = []
    test: list[Segment] = []
    for name, path in find_named(Path(data_folder), pattern, f"TI46 {words}, such as ti20/train/f1/enf1set0.wav"):
        (enrol if name["session"] == "e" else test).append(Segment.whole(name["id"], name["speaker"], path))
    return Corpus.build(enrol, test, description=f"TI46 {words}").save(save_folder)
