"""The package as users get it: from a wheel or a git URL, and inside their own scripts."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, results, say, write

SOURCES = ["fgmm_plugin", "hparams", "recipes", "setup.cfg", "pyproject.toml", "README.md"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(voices, tmp_path, route):
    (source := tmp_path / "source").mkdir()
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    if route == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
        package, arguments = next(source.glob("dist/*.whl")), ["demo"]
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "."],
        ):
            run("git", *step, cwd=source)
        package, arguments = f"git+{source.as_uri()}", ["run", "timit", "--corpus", "custom", "--data_folder", voices]
    site = tmp_path / "site"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        package,
    )
    shutil.rmtree(source)
    run(
        site / "bin/fgmm",
        *arguments,
        "--output_folder",
        "out",
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
    )
    assert results(tmp_path / "out")["eer"] < 0.3
    for shipped in (
        "hparams/defaults.yaml",
        "hparams/backends/best.yaml",
        "recipes/TI46/hparams/paper.yaml",
        "report/page.html",
    ):
        assert (site / "fgmm_plugin" / shipped).is_file()


def test_a_plain_speechbrain_script_trains_then_recovers(voices, tmp_path):
    example = ROOT / "examples/plain_speechbrain"
    command = [sys.executable, f"{example}.py", f"{example}.yaml", "--data_folder", voices, "--output_folder", tmp_path]
    first, second = run(*command), run(*command)
    assert first == f"Training\n{second}"
    assert float(second.split()[-1]) < 0.25


def test_the_guides_commands_reach_a_verified_speaker(fgmm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for voice, name in enumerate(["ben", "chen", "dara", "eli", "femi"]):
        for take in range(6):
            write(tmp_path / f"recordings/{name}/{take}.wav", say(voice, 5, take=take))
    for take, name in enumerate(["ana1.wav", "ana2.mp3", "call.flac"]):
        write(tmp_path / name, say(60, 10, take=take))
    commands = re.findall(r"^fgmm (.*)$", (ROOT / "docs/guide.md").read_text(), re.MULTILINE)
    printed = {command.split()[0]: fgmm(*command.split()).ok().out for command in commands}
    assert printed["verify"].startswith("accepted")
    assert "call.flac: ana" in printed["identify"]
