"""Whole commands and calls, as users meet them."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from .harness import Result, fastest, isolated, line, race

BACKENDS = ("gmm", "fgmm", "t2_um", "t2_uv")


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def fgmm(*arguments):
    return fastest(lambda: python("-m", "fgmm_plugin", *arguments))


def our_recipe(data, output):
    seconds, _ = fgmm("run", "librispeech/test", "--data_folder", data, "--output_folder", output)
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
        if options.librispeech:
            contestants = {"ours": our_recipe, "SpeechBrain + scikit-learn": sklearn_recipe}
            ours = race(
                "Whole process, LibriSpeech", contestants, (options.librispeech, name), lambda _, eer: f"EER {eer:.2%}"
            )
            for backend in ("t2_masked", "best"):
                folders = ("--data_folder", options.librispeech, "--output_folder", Path(name, backend))
                line(
                    "",
                    f"ours, {backend}",
                    isolated(fgmm, "run", "librispeech/test", *folders, "--backend", backend),
                    ours,
                )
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
