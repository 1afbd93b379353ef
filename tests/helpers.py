import json
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile

from fgmm_plugin.data.synthetic import Voice

ROOT = Path(__file__).parents[1]
TINY_NETWORK = {"epochs": 2, "steps": 40, "batch_size": 16, "channels": "[32, 32, 32, 32, 96]", "embedding_size": 24}


def say(voice, seconds=2.0, rate=16000, take=0):
    return Voice.number(voice).say(seconds, rate, np.random.default_rng([voice, take, 99]))


def write(path, waveform, rate=16000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, waveform, rate, **options)
    return path


def run_script(script, *arguments):
    """As `python script arguments`, without the seconds that a new process takes to import torch."""
    with patch.object(sys, "argv", [str(script), *map(str, arguments)]):
        runpy.run_path(str(script), run_name="__main__")


def results(folder):
    return json.loads((folder / "results.json").read_text())


def scores(folder):
    lines = map(str.split, (folder / "scores.txt").read_text().splitlines())
    return {(model, test): float(score) for model, test, _, score in lines}


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "cache" not in path.relative_to(folder).parts)
    return {path: path.read_bytes() for path in files if path.name != ".lock"}


def clusters(count=1500, features=5, centres=4, seed=0):
    random = np.random.default_rng(seed)
    which = random.integers(centres, size=count)
    spreads = random.uniform(0.6, 1.6, (centres, features))
    return random.normal(0, 2.5, (centres, features))[which] + spreads[which] * random.standard_normal(
        (count, features)
    )
