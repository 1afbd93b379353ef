"""How often strangers get in where training cannot vouch: python -m benchmarks.strangers AN4 LIBRISPEECH TIMIT

Everything goes through `fgmm run custom --backend gmm` and `SpeakerRecognizer`, with default settings. Cells give
false accepts and false rejects in percent, among those who were not refused.
"""

import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
from cachetools import cached
from tabulate import tabulate

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.cli import main
from fgmm_plugin.data.manifests import write_manifest
from fgmm_plugin.data.segments import by_speaker
from fgmm_plugin.system import witness

from .people import People, heard

NEWCOMERS = 14
TESTS_EACH = 4
CHANNELS = (
    "clean",
    "low-pass at 6 kHz",
    "clipped at 30%",
    "pink noise, 20 dB",
    "white noise, 10 dB",
    "telephone",
    "lopsided distortion",
)


def train(people, names, background, folder):
    lists = {
        "enrol": [segment for name in names for segment in people.enrolment[name]],
        "test": [segment for name in names for segment in people.tests[name]],
        "background": background,
    }
    for title, segments in lists.items():
        if segments:
            write_manifest(folder / f"{title}.csv", segments)
    with redirect_stdout(StringIO()):
        main(["run", "custom", "--backend=gmm", f"--data_folder={folder}", f"--output_folder={folder / 'out'}"])
    return folder / "out/model"


def decide(recognizer, claimed, tests):
    """Whether each stranger's test, and each of the claimed speakers' own, is accepted."""
    strangers = []
    true_speakers = []
    for name in claimed:
        for speaker, waveforms in tests.items():
            if speaker == name:
                true_speakers += map(bool, recognizer.verify(name, waveforms))
            elif speaker not in claimed:
                strangers += map(bool, recognizer.verify(name, waveforms))
    return strangers, true_speakers


def cell(decisions):
    strangers = [accepted for part, _ in decisions for accepted in part]
    true_speakers = [accepted for _, part in decisions for accepted in part]
    if not true_speakers:
        return ""
    return f"{100 * np.mean(strangers):.1f} / {100 - 100 * np.mean(true_speakers):.0f}"


def few_voices(people, n_speakers, n_background, scratch):
    """Over five systems of different people."""
    tests = {name: heard(people.tests[name]) for name in people.names[:25]}
    background = list(by_speaker(people.background).values())
    decisions = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        names = random.permutation(list(tests))[:n_speakers].tolist()
        others = [
            segment for index in random.permutation(len(background))[:n_background] for segment in background[index]
        ]
        model = train(people, names, others, Path(tempfile.mkdtemp(dir=scratch)))
        decisions.append(decide(SpeakerRecognizer.from_hparams(model), names, tests))
    return cell(decisions)


def newcomers(model, people, channel, scratch):
    """The number refused, then the cells for those enrolled alone, in twos and in sevens."""
    names = people.names[:NEWCOMERS]
    tests = {name: heard(people.tests[name], channel) for name in names}
    cells = []
    for size in (1, 2, 7):
        recognizer = SpeakerRecognizer.from_hparams(shutil.copytree(model, Path(tempfile.mkdtemp(dir=scratch), "m")))
        refused = 0
        decisions = []
        for first in range(0, len(names), size):
            enrolled = []
            for name in names[first : first + size]:
                try:
                    recognizer.enroll(name, heard(people.enrolment[name], channel))
                    enrolled.append(name)
                except InputError:
                    refused += 1
            decisions.append(decide(recognizer, enrolled, tests))
            for name in enrolled:
                recognizer.remove(name)
        cells.append(cell(decisions))
    return [f"{refused} of {len(names)}", *cells]


if __name__ == "__main__":
    an4, librispeech, timit = sys.argv[1:]
    # The same recordings meet many models, and encoding them for the witness would take most of the time.
    witness._encode = cached({}, key=lambda waveform: waveform.tobytes())(witness._encode)
    corpora = {
        "AN4": People("an4", an4, TESTS_EACH),
        "LibriSpeech": People("librispeech/test", librispeech, TESTS_EACH),
    }
    timit_people = People("timit/closed_set", timit, TESTS_EACH)
    with tempfile.TemporaryDirectory() as scratch:
        sizes = [(2, 0), (3, 0), (5, 0), (2, 8), (1, 30)]
        rows = [[*size, *(few_voices(people, *size, scratch) for people in corpora.values())] for size in sizes]
        print(tabulate(rows, ["Enrolled", "Background", *corpora], "github"), end="\n\n", flush=True)

        rows = []
        for title, people in corpora.items():
            model = train(people, people.names[NEWCOMERS:], people.background, Path(tempfile.mkdtemp(dir=scratch)))
            for channel in CHANNELS:
                rows.append([title, f"the same, {channel}", *newcomers(model, people, channel, scratch)])
            for other, strangers in (corpora | {"TIMIT": timit_people}).items():
                if other != title:
                    rows.append([title, other, *newcomers(model, strangers, "clean", scratch)])
        print(tabulate(rows, ["Trained on", "Newcomers", "Refused", "Alone", "In twos", "In sevens"], "github"))
