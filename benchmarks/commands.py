"""Whole commands and calls, as users meet them."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile

from .harness import Result, fastest, isolated, line, race

BACKENDS = ("gmm", "fgmm", "t2_um", "t2_uv")
RATE = 16000
CROWD = 5000


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def fgmm(*arguments):
    return fastest(lambda: python("-m", "fgmm_plugin", *arguments))


def our_recipe(data, output, backend="gmm"):
    seconds, _ = fgmm("run", "librispeech/test", "--data_folder", data, "--output_folder", output, "--backend", backend)
    return seconds, json.loads(Path(output, "results.json").read_text())["eer"]


def sklearn_recipe(_, output):
    return fastest(lambda: float(python(Path(__file__).with_name("sklearn_recipe.py"), Path(output, "prepared"))))


def warm_call(model, method):
    from fgmm_plugin import SpeakerRecognizer
    from fgmm_plugin.data.synthetic import Voice

    recognizer, path = SpeakerRecognizer.from_hparams(model), model.with_name("clip.wav")
    soundfile.write(path, Voice.number(0).say(3, 16000, np.random.default_rng(0))[:48000], 16000)
    calls = {
        "verify": lambda: recognizer.verify("voice00", path).score,
        "identify": lambda: recognizer.identify(path).score,
        "enroll": lambda: recognizer.enroll("new", path, replace=True),
    }
    return float(np.median([fastest(calls[method])[0] for _ in range(3)])), None


def speech(options):
    """Two recordings of one speaker, 10 s each."""
    reader = min(options.librispeech.glob("test-clean/*/"))
    samples = np.concatenate([soundfile.read(path)[0] for path in sorted(reader.glob("*/*.flac"))[:8]])
    return samples[: 20 * RATE].astype(np.float32).reshape(2, -1)


def import_torch(*_):
    return fastest(lambda: python("-c", "import torch"), at_least=3)


def fgmm_same(first, second):
    return fastest(lambda: python("-m", "fgmm_plugin", "same", first, second, "--json"), at_least=3)


def ready_decision(enrolment, test):
    from fgmm_plugin import SpeakerRecognizer

    recognizer = SpeakerRecognizer.ready()
    recognizer.enroll("ana", enrolment)
    return fastest(lambda: recognizer.verify("ana", test).score, at_least=5)


def resemblyzer_decision(enrolment, test):
    from resemblyzer import VoiceEncoder, preprocess_wav

    encoder = VoiceEncoder("cpu", verbose=False)
    enrolled = encoder.embed_utterance(preprocess_wav(enrolment))
    return fastest(lambda: float(enrolled @ encoder.embed_utterance(preprocess_wav(test))), at_least=5)


@patch("os.fsync", lambda _: None)
def fill_with_copies(model):
    """Copies under other names cost as much to search as other people would, and are far quicker to make."""
    from fgmm_plugin.inference.model_folder import SPEAKERS_FOLDER, ModelFolder
    from fgmm_plugin.inference.speaker_file import read_speaker, write_speaker

    files = ModelFolder(model).speaker_files()
    originals = [read_speaker(path) for path in files]
    for number in range(len(files), CROWD):
        speaker, identity = originals[number % len(files)]
        write_speaker(model / SPEAKERS_FOLDER, replace(speaker, name=f"copy{number}"), identity)


def among_a_crowd(model):
    """No time of its own; the answer is the seconds of verify, identify, and identify after each of some enrolments."""
    from fgmm_plugin import SpeakerRecognizer
    from fgmm_plugin.data.synthetic import Voice

    random = np.random.default_rng(0)
    test = Voice.number(0).say(3, RATE, random)[: 3 * RATE]
    fill_with_copies(model)
    recognizer = SpeakerRecognizer.from_hparams(model)
    verify, _ = fastest(lambda: recognizer.verify("voice00", test), at_least=5)
    identify, _ = fastest(lambda: recognizer.identify(test), at_least=5)
    after_enrolment = []
    for number in range(100, 105):
        recognizer.enroll(f"voice{number}", Voice.number(number).say(8, RATE, random))
        started = time.perf_counter()
        recognizer.identify(test)
        after_enrolment.append(time.perf_counter() - started)
    return 0.0, (verify, identify, min(after_enrolment))


def write_scores(path):
    from fgmm_plugin.evaluation import Scores

    from .coverage import SEPARATION, all_pairs, simulate

    protocol = all_pairs(1000, 10)
    scores = Scores(protocol, (simulate(protocol, np.random.default_rng(0)) + SEPARATION * protocol.is_target).round(5))
    return fastest(lambda: scores.write(path))


def write_hour(folder):
    samples, rate = soundfile.read(folder / "clip.wav", dtype="int16")
    return fastest(lambda: soundfile.write(folder / "hour.wav", np.tile(samples, 1200), rate))


def recipes(options):
    with tempfile.TemporaryDirectory() as name:
        contestants = {"`gmm`": our_recipe, "SpeechBrain + scikit-learn": sklearn_recipe}
        arguments = (options.librispeech, Path(name, "gmm"))
        ours = race("`fgmm run librispeech/test`", contestants, arguments, lambda _, eer: f"EER {eer:.2%}")
        for backend in ("best", "t2_masked"):
            result = isolated(our_recipe, options.librispeech, Path(name, backend), backend)
            line("", f"`{backend}`", result, ours, f"EER {result.answer:.2%}")
        if options.an4:
            data = ("an4", "--data_folder", options.an4, "--output_folder")
            sweep = isolated(fgmm, "compare", *data, Path(name, "sweep"), "--backends", ",".join(BACKENDS))
            runs = [isolated(fgmm, "run", *data, Path(name, backend), "--backend", backend) for backend in BACKENDS]
            line("Four back-ends on AN4", "fgmm compare", sweep, sweep)
            line(
                "",
                "four of fgmm run",
                Result(sum(run.seconds for run in runs), None, max(run.megabytes for run in runs)),
                sweep,
            )


def recognition(options):
    recordings = speech(options)
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, f"{number}.flac") for number in range(2)]
        for path, samples in zip(paths, recordings, strict=True):
            soundfile.write(path, samples, RATE)
        contestants = {"import torch": import_torch, "fgmm same": fgmm_same}
        race("Whole process, two files of 10 s", contestants, paths, lambda *_: "")
    contestants = {"ready": ready_decision}
    if find_spec("resemblyzer"):
        contestants["Resemblyzer"] = resemblyzer_decision
    race("Warm decision on 10 s", contestants, recordings, lambda *_: "")


def crowd(_):
    with tempfile.TemporaryDirectory() as name:
        python("-m", "fgmm_plugin", "demo", "--output_folder", name, "--backend", "gmm")
        python("-m", "fgmm_plugin", "enroll", Path(name, "ready"), "voice00", Path(name, "voices/enrol/voice00"))
        for backend, model in {"gmm": Path(name, "model"), "ready": Path(name, "ready")}.items():
            measured = isolated(among_a_crowd, model)
            verify, identify, after_enrolment = (replace(measured, seconds=seconds) for seconds in measured.answer)
            line(f"Among {CROWD:,} speakers, {backend}, 3 s, synthetic", "verify", verify, verify)
            line("", "identify", identify, verify)
            line("", "identify, just after an enrolment", after_enrolment, verify)


def calls(_):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for backend in ("best", "gmm"):
            python("-m", "fgmm_plugin", "demo", "--output_folder", folder, "--backend", backend)
            for method in ("verify", "identify", "enroll"):
                line(f"Warm {method}, 3 s", backend, isolated(warm_call, folder / "model", method))
        isolated(write_hour, folder)
        isolated(write_scores, folder / "many.txt")
        commands = {
            "fgmm verify, 3 s": ("verify", folder / "model", "voice00", folder / "clip.wav"),
            "fgmm verify, 1 hour": ("verify", folder / "model", "voice00", folder / "hour.wav"),
            "fgmm evaluate, 10 million trials": ("evaluate", folder / "many.txt"),
            "fgmm --help": ("--help",),
        }
        for work, arguments in commands.items():
            line(work, "ours", isolated(fgmm, *arguments))
