"""TI46: enrol on the training session, and test on the eight later ones."""

import re
from pathlib import Path

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.folders import find_named
from fgmm_plugin.data.segments import Segment
from fgmm_plugin.errors import InputError, check_choice

# A file's name is its prompt, speaker, session and token.
PATTERN = re.compile(r"/(?P<id>(?P<prompt>\w\w)(?P<speaker>[fm][1-8])s(?P<session>[e1-8])t\d)\.[^/]*$")
TRAINING_SESSION = "e"
COMMANDS = {"en", "er", "go", "hp", "no", "rb", "rp", "sp", "st", "ys"}
DIGITS = {f"0{digit}" for digit in range(10)}
PROMPTS = {"commands": COMMANDS, "digits": DIGITS, "both": COMMANDS | DIGITS}


def prepare_ti46(data_folder: str | Path, save_folder: str | Path | None = None, words: str = "commands") -> Corpus:
    """There is no background. Tokens that the disc lacks are simply not counted.

    save_folder: where manifests are written, if given.
    words: "commands", "digits" or "both".
    """
    check_choice("words", words, PROMPTS)
    expected = f"TI46 {words}, such as ti20/train/f1/enf1set0.wav"
    enrol = []
    test = []
    for name, path in find_named(Path(data_folder), PATTERN, expected):
        if name["prompt"] not in PROMPTS[words]:
            continue
        columns = {"sex": name["speaker"][0], "word": name["prompt"], "session": name["session"]}
        segment = Segment.whole(name["id"], name["speaker"], path, **columns)
        if name["session"] == TRAINING_SESSION:
            enrol.append(segment)
        else:
            test.append(segment)
    if not enrol and not test:
        raise InputError(f"{data_folder}: found no {expected}")
    return Corpus.build(enrol, test, description=f"TI46 {words}").save(save_folder)
