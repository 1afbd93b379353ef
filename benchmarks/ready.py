"""A ready model's errors by condition and sex: python -m benchmarks.ready NAME LIBRISPEECH AN4 TIMIT FSDD

Percent with 95% intervals, at the default threshold. Each recording is encoded once, which is why this calls the
back-end; the recogniser gives the same scores.
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from tabulate import tabulate

from fgmm_plugin.data.trials import Trials
from fgmm_plugin.evaluation.measurement import measure
from fgmm_plugin.evaluation.scores import Scores
from fgmm_plugin.runtime.workers import map_in_workers
from fgmm_plugin.system.development import evenly
from fgmm_plugin.system.ready_made import ready_system

from .people import CHANNELS, People, heard

METRICS = {
    "identification_error": "Identification error",
    "eer": "EER",
    "false_accept_rate": "False accepts",
    "false_reject_rate": "False rejects",
}


def encode(system, speakers, channel="clean"):
    """Each speaker's segments -> their rows."""

    def rows_of(segments):
        rows = [system.ready_made.encode(torch.from_numpy(waveform)[:, None]) for waveform in heard(segments, channel)]
        return [row for row in rows if len(row)]

    return dict(zip(speakers, map_in_workers(rows_of, list(speakers.values())), strict=True))


def figures(system, enrolment, tests, names=None):
    names = names or list(enrolment)
    backend = system.ready_made
    models = backend.enroll([torch.cat(enrolment[name]) for name in names])
    values = backend([row for name in names for row in tests[name]], models).flatten().numpy()
    speakers = [name for name in names for _ in tests[name]]
    trials = Trials.all_pairs(names, [str(number) for number in range(len(speakers))], speakers)
    threshold = system.calibration.threshold()
    measurement = measure([Scores(trials, values, threshold, values >= threshold)])
    estimates = [measurement.estimate(metric) for metric in METRICS]
    return [f"{100 * e.value:.1f} [{100 * e.low:.1f}, {100 * e.high:.1f}]" for e in estimates]


def sexes(librispeech):
    lines = Path(librispeech, "SPEAKERS.TXT").read_text().splitlines()
    return dict([field.strip() for field in line.split("|")[:2]] for line in lines if not line.startswith(";"))


def whole(segment):
    return replace(segment, start=0, stop=segment.recording.length)


def second_recordings(system, librispeech):
    readers = People("librispeech/test", librispeech, tests_each=20)
    enrolment = encode(system, readers.enrolment)
    tests = encode(system, readers.tests)
    yield "2 s tests", *figures(system, enrolment, tests)
    sex_of = sexes(librispeech)
    for sex, title in {"F": "women", "M": "men"}.items():
        names = [name for name in readers.names if sex_of[name] == sex]
        yield f"The same, among the {len(names)} {title}", *figures(system, enrolment, tests, names)
    for seconds in (3, 10):
        longest = {name: max(segments, key=lambda s: s.seconds) for name, segments in readers.enrolment.items()}
        brief = encode(system, {name: [segment.middle(seconds)] for name, segment in longest.items()})
        yield f"Enrolled from {seconds} s", *figures(system, brief, tests)

    utterances = encode(system, {name: list(map(whole, evenly(cuts, 6))) for name, cuts in readers.tests.items()})
    yield "Whole utterances as tests", *figures(system, enrolment, utterances)
    yield "Pairs of single utterances", *figures(system, {n: rows[-1:] for n, rows in enrolment.items()}, utterances)
    for channel in ("telephone", "white noise, 10 dB"):
        changed_tests = encode(system, readers.tests, channel)
        yield f"Tests: {channel}", *figures(system, enrolment, changed_tests)
        yield f"Both sides: {channel}", *figures(system, encode(system, readers.enrolment, channel), changed_tests)


def one_microphone(system, an4, timit, fsdd):
    corpora = {"AN4": People("an4", an4, 8), "FSDD": People("fsdd", fsdd, 60)}
    for title, people in corpora.items():
        enrolment, tests = encode(system, people.enrolment), encode(system, people.tests)
        yield title, *figures(system, enrolment, tests)
        if title == "AN4":
            for initial, sex in {"f": "women", "m": "men"}.items():
                names = [name for name in people.names if name.startswith(initial)]
                yield f"AN4, among the {len(names)} {sex}", *figures(system, enrolment, tests, names)
    # Half of each speaker's sentences, so that there are more tests than the recipe has.
    people = People("timit/closed_set", timit, 2)
    enrolment = {name: segments[3:] for name, segments in people.enrolment.items()}
    tests = {name: people.enrolment[name][2:3] + segments for name, segments in people.tests.items()}
    for channel in CHANNELS:
        yield f"TIMIT, {channel}", *figures(system, encode(system, enrolment, channel), encode(system, tests, channel))


if __name__ == "__main__":
    name, librispeech, *others = sys.argv[1:]
    system = ready_system(name)
    with torch.no_grad():
        tables = {"One microphone": one_microphone(system, *others)}
        tables["LibriSpeech"] = second_recordings(system, librispeech)
        for title, rows in tables.items():
            print(tabulate(list(rows), [title, *METRICS.values()], "github"), end="\n\n", flush=True)
