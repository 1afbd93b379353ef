import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import ROOT, say, snapshot, write

from fgmm_plugin import InputError, SpeakerRecognizer

FORMAT_1 = ROOT / "tests/data/format-1"


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_1.glob("*.json")))
def test_format_1_opens_whole(name, tmp_path):
    """These folders were made from synthetic voices by the release that defined the format. Never remake them."""
    expected = json.loads((FORMAT_1 / f"{name}.json").read_text())
    recognizer = SpeakerRecognizer.from_hparams(shutil.copytree(FORMAT_1 / name, tmp_path / name))
    found = {speaker: recognizer.verify(speaker, say(0, rate=8000)).score for speaker in recognizer.speakers}
    assert found == pytest.approx(expected["scores"], abs=0.02)
    recognizer.enroll("voice00", say(0, rate=8000, take=1))
    assert recognizer.verify("voice00", say(0, rate=8000)).score == pytest.approx(expected["after_adding"], abs=0.02)


def test_any_name_works_and_stays_inside_the_folder(model, tmp_path):
    names = ["José", "a.b", "../x", "007", "A", "a", "/etc/x", "a\nb", "x" * 500]
    for voice, name in enumerate(names):
        SpeakerRecognizer.from_hparams(model).enroll(name, say(30 + voice))
    recognizer = SpeakerRecognizer.from_hparams(model)
    assert set(names) <= set(recognizer.speakers)
    assert recognizer.verify("Jose\u0301", say(30)) == recognizer.verify("José", say(30))
    assert list(tmp_path.iterdir()) == [model]
    assert {path.suffix for path in snapshot(model)} == {".json", ".yaml", ".safetensors"}


@pytest.mark.parametrize(
    "value",
    [
        "!apply:os.mkdir [{}]",
        "!new:os.mkdir [{}]",
        "!!python/object/apply:os.mkdir [{}]",
        "(!!python/object/apply:os.mkdir [{}])",
    ],
)
def test_a_models_yaml_cannot_run_code(model, tmp_path, value):
    with (model / "hyperparams.yaml").open("a") as file:
        file.write(f"extra: {value.format(tmp_path / 'ran')}\n")
    with pytest.raises(InputError, match="could run any code"):
        SpeakerRecognizer.from_hparams(model)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("pattern", ["model.json", "hyperparams.yaml", "system.safetensors", "speakers/*"])
def test_a_truncated_model_is_named(fgmm, model, pattern):
    path = next(model.glob(pattern))
    path.write_bytes(path.read_bytes()[:-25])
    fgmm("speakers", model).refused(path.name)


def test_a_newer_format_and_a_wrong_folder(fgmm, model):
    (model / "model.json").write_text('{"format_version": 2}')
    fgmm("speakers", model).refused("format 2", "upgrade")
    fgmm("speakers", model / "nothing").refused("no such model folder")


def test_a_full_disk_leaves_the_model_whole(fgmm, model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before, path = snapshot(model), write(tmp_path / "a.wav", say(0))
    monkeypatch.setattr(os, "fsync", full)
    fgmm("enroll", model, "voice00", path).refused("No space left")
    assert snapshot(model) == before


def test_a_kill_leaves_the_model_whole_and_unlocked(model, tmp_path):
    path, before = write(tmp_path / "a.wav", say(0)), snapshot(model)
    script = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); from fgmm_plugin.cli import main; main()"
    assert (
        subprocess.run([sys.executable, "-c", script, "enroll", model, "voice00", path]).returncode == -signal.SIGKILL
    )
    assert before.items() <= snapshot(model).items()
    SpeakerRecognizer.from_hparams(model).enroll("voice00", path)


def test_enrolments_at_once_lose_nothing(model):
    recognizers, clips = [SpeakerRecognizer.from_hparams(model) for _ in range(4)], [say(70, take=i) for i in range(4)]

    def enroll(number):
        recognizers[number].enroll(f"own{number}", clips[number])
        recognizers[number].enroll("shared", clips[number])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(enroll, range(4)))
    first = recognizers[0]
    first.enroll("whole", clips)
    assert {"own0", "own1", "own2", "own3"} <= set(first.speakers)
    assert first.verify("shared", say(70, take=9)).score == pytest.approx(
        first.verify("whole", say(70, take=9)).score, abs=1e-3
    )
