"""The package as users get it: from a wheel or a git URL, and inside their own scripts."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, results, run_script, say, write
from recordings import ENCODINGS, encode

from fgmm_plugin.data import audio

SOURCES = ["fgmm_plugin", "hparams", "recipes", "setup.cfg", "pyproject.toml", "README.md"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """What a fresh clone holds of the package, and what a run from within recipes/ has left there."""
    folder = tmp_path / "source"
    folder.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder / name)
    output_folder = folder / "recipes/TIMIT/results/timit-gmm"
    output_folder.mkdir(parents=True)
    (output_folder / "hyperparams.yaml").write_text("data_folder: /private")
    return folder


def install(package, site):
    """Returns the environment in which to run the installed copy."""
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, package)
    return os.environ | {"PYTHONPATH": str(site)}


def files_in(folder):
    patterns = ("*.py", "*.yaml", "*.html", "*.safetensors")
    return {path.relative_to(folder).as_posix() for pattern in patterns for path in folder.rglob(pattern)}


def test_a_wheel_holds_every_source_file_and_runs_outside_the_checkout(source, tmp_path):
    expected = files_in(source / "fgmm_plugin")
    for name in ("hparams", "recipes"):
        expected |= {f"{name}/{file}" for file in files_in(source / name) if "/results/" not in file}
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    site = tmp_path / "site"
    environment = install(next(source.glob("dist/*.whl")), site)
    shutil.rmtree(source)
    assert files_in(site / "fgmm_plugin") == expected
    run(site / "bin/fgmm", "demo", "--output_folder", "out", cwd=tmp_path, env=environment)
    assert results(tmp_path / "out")["eer"] < 0.3
    offline = environment | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no cache")}
    speech = write(tmp_path / "ana.wav", say(0, 4))
    assert "Enrolled ana" in run(site / "bin/fgmm", "enroll", "voices", "ana", speech, cwd=tmp_path, env=offline)


def test_a_copy_installed_from_git_runs_a_recipe_by_its_name(source, voices, tmp_path):
    run("git", "init", cwd=source)
    run("git", "-c", "core.compression=0", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", ".", cwd=source)
    site = tmp_path / "site"
    environment = install(f"git+{source.as_uri()}", site)
    shutil.rmtree(source)
    recipe = ["timit", "--corpus", "custom", "--data_folder", voices]
    run(site / "bin/fgmm", "run", *recipe, "--output_folder", "out", cwd=tmp_path, env=environment)
    assert results(tmp_path / "out")["eer"] < 0.3


def test_a_plain_speechbrain_script_trains_then_recovers(voices, tmp_path, capsys):
    example = ROOT / "examples/plain_speechbrain"
    command = [f"{example}.py", f"{example}.yaml", "--data_folder", voices, "--output_folder", tmp_path]
    first = run(sys.executable, *command)
    run_script(*command)
    second = capsys.readouterr().out
    assert first == f"Training\n{second}"
    assert float(second.split()[-1]) < 0.25


def follow_the_guide(fgmm):
    """The last output of each kind of command, but for those that download."""
    commands = re.findall(r"^fgmm ([^#\n]*)", (ROOT / "docs/guide.md").read_text(), re.MULTILINE)
    return {command.split()[0]: fgmm(*command.split()).ok().out for command in commands if "ready_large" not in command}


def test_the_guides_commands_reach_a_verified_speaker(fgmm, corpora, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = sorted(corpora.glob("timit-sample/TRAIN/*/*"))
    ana, ben, chen = ([audio.read(path, 16000) for path in sorted(folder.glob("*.WAV"))] for folder in folders[:3])
    for name, sentences in {"ben": ben, "chen": chen}.items():
        for take, sentence in enumerate(sentences):
            write(tmp_path / f"recordings/{name}/{take}.wav", sentence)
    files = {"ana1.m4a": ana[:4], "ana2.wav": ana[4:7], "call.webm": ana[7:], "meeting.mp3": ana[7:] + chen[:3]}
    for name, sentences in files.items():
        container, codec, rate = ENCODINGS[name.partition(".")[2]]
        waveform = audio.resample(np.concatenate(sentences), 16000, rate)
        (tmp_path / name).write_bytes(encode(waveform, container, codec, rate))
    printed = follow_the_guide(fgmm)
    assert printed["same"].startswith("the same person")
    assert printed["verify"].startswith("accepted")
    assert "call.webm: ana" in printed["identify"]
    assert {line.split()[7] for line in printed["timeline"].splitlines()} == {"ana", "<NA>"}
