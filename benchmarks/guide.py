"""The guide's commands, followed for groups of five people: python -m benchmarks.guide LIBRISPEECH [READY_MODEL]

Each enrols from about 30 s of one chapter. Attempts are whole utterances from other chapters, by them and by others.
"""

import json
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from fgmm_plugin.cli import main

from .people import People

GROUP = 5
ATTEMPTS_EACH = 6


def fgmm(*arguments):
    with redirect_stdout(StringIO()) as output:
        main(list(map(str, arguments)))
    return output.getvalue()


def paths(segments):
    return [segment.recording.path for segment in segments]


def follow(people, names, strangers, voices, model):
    """For each kind of outcome, whether each attempt had it."""
    for name in names:
        fgmm("enroll", voices, name, *paths(people.enrolment[name]), "--ready", model)
    for name, stranger in zip(names, strangers, strict=True):
        own = paths(people.tests[name])
        others = paths(people.tests[stranger])
        for title, files in {"verify accepts the speaker": own, "verify accepts a stranger": others}.items():
            yield title, [json.loads(fgmm("verify", voices, name, file, "--json"))["accepted"] for file in files]
        answers = json.loads(fgmm("identify", voices, *own, "--json"))
        yield "identify names the speaker", [answer["speaker"] == name for answer in answers]
        yield "identify gives a wrong name", [answer["speaker"] not in (name, None) for answer in answers]
        yield "the nearest is the speaker", [answer["nearest"] == name for answer in answers]
        answers = json.loads(fgmm("identify", voices, *others, "--json"))
        yield "identify names a stranger", [answer["speaker"] is not None for answer in answers]


if __name__ == "__main__":
    people = People("librispeech/test", sys.argv[1], ATTEMPTS_EACH)
    model = sys.argv[2] if len(sys.argv) > 2 else "ready"
    groups = [people.names[first : first + GROUP] for first in range(0, len(people.names) - GROUP + 1, GROUP)]
    outcomes = {}
    with tempfile.TemporaryDirectory() as scratch:
        for number, names in enumerate(groups):
            for title, flags in follow(people, names, groups[number - 1], Path(scratch, str(number)), model):
                outcomes.setdefault(title, []).extend(flags)
    for title, flags in outcomes.items():
        print(f"{title}: {sum(flags)} of {len(flags)} ({np.mean(flags):.0%})")
