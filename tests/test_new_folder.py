"""The first enrolment: what it may take for an empty folder, and how much work it does."""

import pytest
from helpers import say, write

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.backends import ReadyBackend
from fgmm_plugin.frontend import quality, silero
from fgmm_plugin.inference.ready_folder import is_vacant


@pytest.mark.parametrize("name", [".staging/thesis.tex", ".incoming/model.json", ".installing/a", ".lock", ".lock/a"])
def test_a_folder_with_a_hidden_file_of_the_users_is_not_empty(tmp_path, name):
    mine = tmp_path / name
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match="not a model folder"):
        SpeakerRecognizer.ready(tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]
    assert mine.read_text() == "mine"


def test_what_a_killed_creation_left_counts_for_nothing(tmp_path):
    (tmp_path / ".fgmm-staging").mkdir()
    (tmp_path / ".lock").touch()
    assert is_vacant(tmp_path)


def test_the_first_enrolment_does_each_thing_once(fgmm, tmp_path, monkeypatch):
    steps = [(ReadyBackend, "fit"), (ReadyBackend, "encode"), (silero, "speech_probabilities"), (quality, "_pitch")]
    calls = []
    for owner, name in steps:

        def counted(*arguments, name=name, step=getattr(owner, name)):  # noqa: B008
            calls.append(name)
            return step(*arguments)

        monkeypatch.setattr(owner, name, counted)
    fgmm("enroll", tmp_path / "voices", "ana", write(tmp_path / "ana.wav", say(0))).ok()
    # The quality is measured of the recording, and of its speech without pauses.
    assert sorted(calls) == sorted(["_pitch", *(name for _, name in steps)])
    assert fgmm("speakers", tmp_path / "voices", "--json").json() == ["ana"]


def test_slips_in_typing_an_enrolment_are_named(fgmm, model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    files = [write(tmp_path / f"ana/{take}.wav", say(0, 4, take=take)) for take in range(2)]
    fgmm("enroll", tmp_path / "voices", *files).refused("where the speaker's name belongs")
    assert not (tmp_path / "voices").exists()
    assert "beside 'voice00'" in fgmm("enroll", model, "Voice00", "~/ana").ok().err
    assert fgmm("verify", model, "voice00", "~/ana/0.wav", "--false-accept-rate", 0.1, "--json").json()
