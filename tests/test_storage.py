import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch
from helpers import ROOT, say, snapshot, write

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.data.conditions import ColouredNoise
from fgmm_plugin.inference import roster
from fgmm_plugin.inference.model_folder import ModelFolder, own_files

FORMAT_1 = ROOT / "tests/data/format-1"
STORED = sorted(path.with_suffix("") for path in ROOT.glob("tests/data/format-*/*.json"))
DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-25]),
    "emptied": lambda path: path.write_bytes(b""),
    "header zeroed": lambda path: zero_block(path, 0),
    "model zeroed": lambda path: zero_block(path, 1024),
    "features zeroed": lambda path: zero_block(path, path.stat().st_size // 2),
}


def zero_block(path, start):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(512))


def file_of(model, name):
    return ModelFolder(model).speaker_path(name)


def roster_of(model):
    folder = ModelFolder(model)
    return roster.Roster(folder, folder.load_system())


def copy_of_format_1(name, tmp_path):
    return shutil.copytree(FORMAT_1 / name, tmp_path / name)


def rewrite_format_1(path, change):
    """Store `change(key, tensor)` for each tensor, as the release that had no checksums would."""
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors = safetensors.torch.load(path.read_bytes())
    safetensors.torch.save_file({key: change(key, tensor) for key, tensor in tensors.items()}, path, metadata)


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_what_an_earlier_release_stored_opens_whole(stored, tmp_path):
    """These folders were made from synthetic voices by the release that defined the format. Never remake them."""
    expected = json.loads(stored.with_suffix(".json").read_text())
    recognizer = SpeakerRecognizer.from_hparams(shutil.copytree(stored, tmp_path / "model"))
    found = {speaker: recognizer.verify(speaker, say(0, rate=8000)).score for speaker in recognizer.speakers}
    assert found == pytest.approx(expected["scores"], abs=0.02)
    recognizer.enroll("voice00", say(0, 2 if stored.parent == FORMAT_1 else 6, rate=8000, take=1))
    assert recognizer.verify("voice00", say(0, rate=8000)).score == pytest.approx(expected["after_adding"], abs=0.02)


@pytest.mark.parametrize("name", ["ready", "ready_0_4"], ids=["0.3", "0.4"])
def test_a_folder_made_from_an_earlier_ready_model_keeps_its_scores(name):
    """Its views are tiny, and its fusion is the one that shipped."""
    stored = ROOT / "tests/data/format-2" / name
    expected = json.loads(stored.with_suffix(".json").read_text())
    recognizer = SpeakerRecognizer.from_hparams(stored)
    tests = [say(0, 5), ColouredNoise(10, 0)(say(1, 5), 16000), say(2, 1).clip(-0.02, 0.02)]
    for speaker, scores in expected["wide_band"].items():
        answers = recognizer.verify(speaker, tests)
        assert [answer.score for answer in answers] == pytest.approx(scores, abs=0.005)
        assert answers[0].threshold == pytest.approx(expected["threshold"])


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


@pytest.mark.parametrize("pattern", ["model.json", "hyperparams.yaml", "system.safetensors"])
def test_a_truncated_model_is_named(fgmm, model, pattern):
    path = next(model.glob(pattern))
    path.write_bytes(path.read_bytes()[:-25])
    fgmm("speakers", model).refused(path.name)


def test_a_newer_format_and_a_wrong_folder(fgmm, model):
    (model / "model.json").write_text('{"format_version": 3}')
    fgmm("speakers", model).refused("format 3", "upgrade")
    fgmm("speakers", model / "nothing").refused("no such model folder")


def test_a_full_disk_leaves_the_model_whole(fgmm, model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before, path = snapshot(model), write(tmp_path / "a.wav", say(0))
    monkeypatch.setattr(os, "fsync", full)
    fgmm("enroll", model, "voice00", path).refused("No space left")
    assert snapshot(model) == before


def test_a_kill_leaves_the_model_whole_and_remove_clears_its_voice_data(model, tmp_path):
    path, before = write(tmp_path / "a.wav", say(0)), snapshot(model)
    script = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); from fgmm_plugin.cli import main; main()"
    assert (
        subprocess.run([sys.executable, "-c", script, "enroll", model, "voice00", path]).returncode == -signal.SIGKILL
    )
    assert before.items() <= snapshot(model).items()
    [leftover] = snapshot(model).keys() - before.keys()
    users_file = model / "speakers/.notes.partial"
    users_file.write_text("mine")
    SpeakerRecognizer.from_hparams(model).remove("voice00")
    assert not leftover.exists()
    assert users_file.exists()
    assert not any(b"voice00" in content for content in snapshot(model).values())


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


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_speaker_is_named_blocks_nobody_else_and_can_be_removed(fgmm, model, damage):
    loaded = SpeakerRecognizer.from_hparams(model)
    names, score = loaded.speakers, loaded.verify("voice00", say(0)).score
    loaded.identify(say(1))
    DAMAGE[damage](file_of(model, "voice01"))
    for recognizer in (loaded, SpeakerRecognizer.from_hparams(model)):
        assert recognizer.speakers == names
        assert recognizer.verify("voice00", say(0)).score == score
        with pytest.raises(InputError, match=r"'voice01'.*damaged"):
            recognizer.verify("voice01", say(1))
        with pytest.raises(InputError, match=r"'voice01'.*damaged"):
            recognizer.identify(say(0))
        with pytest.raises(InputError, match=r"'voice01'.*damaged"):
            recognizer.enroll("voice01", say(1))
    listed = fgmm("speakers", model, "--json")
    assert listed.json() == names
    assert "'voice01'" in listed.err
    fgmm("remove", model, "voice01").ok()
    assert loaded.identify(say(0)).nearest == "voice00"


def test_a_damaged_speaker_can_be_replaced(model):
    recognizer = SpeakerRecognizer.from_hparams(model)
    recognizer.enroll('Zoë "Z"', say(1))
    score = recognizer.verify('Zoë "Z"', say(1, take=1)).score
    DAMAGE["emptied"](file_of(model, 'Zoë "Z"'))
    assert 'Zoë "Z"' in recognizer.speakers
    recognizer.enroll('Zoë "Z"', say(1), replace=True)
    assert recognizer.verify('Zoë "Z"', say(1, take=1)).score == score


def test_one_speakers_file_cannot_stand_for_another(model):
    shutil.copy(file_of(model, "voice00"), file_of(model, "voice01"))
    with pytest.raises(InputError, match=r"'voice01'.*holds the speaker 'voice00'"):
        SpeakerRecognizer.from_hparams(model).verify("voice01", say(0))


def test_speakers_are_tied_to_their_system(fgmm, model, trained):
    other = trained(seed=5) / "model"
    loaded = SpeakerRecognizer.from_hparams(model)
    score = loaded.verify("voice00", say(0)).score
    loaded.identify(say(0))
    shutil.copy(file_of(other, "voice01"), file_of(model, "voice01"))
    with pytest.raises(InputError, match="'voice01' was enrolled with another system"):
        loaded.verify("voice01", say(1))
    assert loaded.verify("voice00", say(0)).score == score

    shutil.copytree(other, model, dirs_exist_ok=True)
    for call in (
        lambda: loaded.verify("voice00", say(0)),
        lambda: loaded.identify(say(0)),
        lambda: loaded.enroll("new", say(30)),
        lambda: loaded.remove("voice00"),
    ):
        with pytest.raises(InputError, match="trained again since it was loaded; load it again"):
            call()
    expected = SpeakerRecognizer.from_hparams(other).verify("voice00", say(0)).score
    assert SpeakerRecognizer.from_hparams(model).verify("voice00", say(0)).score == expected != score


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_1.glob("*.json")))
def test_format_1_speakers_are_checked_against_their_features(name, tmp_path):
    model = copy_of_format_1(name, tmp_path)
    path, files = file_of(model, "voice00"), sorted(model.rglob("*"))
    original = path.read_bytes()

    # Another machine's rounding passes, and reading writes nothing.
    random = torch.Generator().manual_seed(0)
    rewrite_format_1(path, lambda _, tensor: tensor * (1 + 1e-5 * torch.randn(tensor.shape, generator=random)))
    assert roster_of(model).problems() == []
    assert sorted(model.rglob("*")) == files

    def half_zeroed(key, tensor):
        if key.endswith(part):
            tensor.view(-1)[: tensor.numel() // 2] = 0
        return tensor

    for part in ("model", "rows"):  # noqa: B007
        path.write_bytes(original)
        rewrite_format_1(path, half_zeroed)
        [problem] = roster_of(model).problems()
        assert "'voice00' has a damaged file" in problem


def test_a_foreign_format_1_speaker_is_refused(model, tmp_path):
    """One has the shape of the host's models but not their values, one another shape, and one the older format."""
    host = copy_of_format_1("t2_uv", tmp_path)
    rewrite_format_1(file_of(host, "voice00"), lambda key, tensor: tensor.roll(1, -1) if "model" in key else tensor)
    shutil.copy(file_of(FORMAT_1 / "t2_um", "voice01"), file_of(host, "voice01"))
    assert [line.count("another system") for line in roster_of(host).problems()] == [1, 1]
    shutil.copy(file_of(FORMAT_1 / "t2_uv", "voice00"), file_of(model, "voice00"))
    with pytest.raises(InputError, match="'voice00' was enrolled with another system"):
        SpeakerRecognizer.from_hparams(model).verify("voice00", say(0))


def test_a_format_1_model_from_another_random_start_is_no_damage(tmp_path):
    model = copy_of_format_1("no_background", tmp_path)
    speakers = roster_of(model)
    speaker = speakers.speaker("voice00")
    other_start = speakers.system.enroll(["voice00"], [[speaker.features[0].roll(77, 0)]]).models[0].tensors
    assert not torch.allclose(other_start, speaker.models[0].tensors, atol=0.5)
    rewrite_format_1(file_of(model, "voice00"), lambda key, tensor: other_start if "model" in key else tensor)
    assert roster_of(model).problems() == []

    someone_else = speakers.speaker("voice01").models[0].tensors
    rewrite_format_1(file_of(model, "voice00"), lambda key, tensor: someone_else if "model" in key else tensor)
    assert len(roster_of(model).problems()) == 1


def test_a_format_1_speaker_whose_name_is_lost_goes_by_the_files(fgmm, tmp_path):
    model = copy_of_format_1("t2_uv", tmp_path)
    path = file_of(model, "voice01")
    DAMAGE["truncated"](file_of(model, "voice00"))
    DAMAGE["emptied"](path)
    assert fgmm("speakers", model, "--json").json() == sorted([path.name, "voice00"])
    fgmm("remove", model, path.name).ok()
    assert fgmm("speakers", model, "--json").json() == ["voice00"]


def test_only_our_files_count_as_ours(model):
    ours = set(snapshot(model))
    for name in ("README.md", "speakers/mine.safetensors", "speakers/.notes.partial"):
        (model / name).write_text("mine")
    assert set(own_files(model)) == ours
    assert ModelFolder.is_as_created(model)
    assert len(SpeakerRecognizer.from_hparams(model).speakers) == 6
    with (model / "hyperparams.yaml").open("a") as file:
        file.write("# edited by hand\n")
    assert not ModelFolder.is_as_created(model)
    (model / "model.json").write_text('{"architecture": "someone else\'s"}')
    assert own_files(model) == []


def test_galleries_that_another_process_made_stale_are_freed(model):
    reader, writer = roster_of(model), SpeakerRecognizer.from_hparams(model)
    stale = [
        weakref.ref(reader.gallery()),
        weakref.ref(reader.gallery("voice00")),
        weakref.ref(reader.gallery("voice01")),
    ]
    kept = reader.gallery("voice02")
    writer.enroll("voice00", say(0))
    writer.remove("voice01")
    assert "voice01" not in reader.gallery().names
    assert [gallery() for gallery in stale] == [None, None, None]
    assert reader.gallery() is reader.gallery()
    assert reader.gallery("voice02") is kept


@pytest.mark.parametrize("score_norm", ["auto", "posterior"])
def test_a_speaker_removed_in_the_middle_of_a_call_is_simply_gone(trained, tmp_path, monkeypatch, score_norm):
    model = shutil.copytree(trained(score_norm=score_norm) / "model", tmp_path / "model")
    recognizer, other = SpeakerRecognizer.from_hparams(model), SpeakerRecognizer.from_hparams(model)
    read_speaker = roster.read_speaker

    def remove_then_read(path):
        for name in ("voice01", "voice02"):
            if path == file_of(model, name):
                other.remove(name)
        return read_speaker(path)

    monkeypatch.setattr(roster, "read_speaker", remove_then_read)
    with pytest.raises(InputError, match="no speaker 'voice01' is enrolled"):
        recognizer.verify("voice01", say(1))
    assert recognizer.identify(say(0)).nearest == "voice00"
    assert "voice02" not in recognizer.speakers


def test_verifying_one_speaker_looks_at_no_other(model, monkeypatch):
    score = SpeakerRecognizer.from_hparams(model).verify("voice00", say(0)).score
    monkeypatch.delattr(ModelFolder, "speaker_files")
    monkeypatch.delattr(ModelFolder, "speaker_versions")
    assert SpeakerRecognizer.from_hparams(model).verify("voice00", say(0)).score == score
