import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
import torch
from helpers import results, say, scores, write
from sounds import non_speech
from speechbrain.inference.interfaces import Pretrained

from fgmm_plugin import InputError, SpeakerRecognizer


@pytest.fixture
def recognizer(model):
    return SpeakerRecognizer.from_hparams(model)


@pytest.mark.parametrize("backend", ["gmm", "fgmm", "t2_um", "t2_uv", "fcm", "gk", "ivector", "best", "gmm+fcm"])
def test_scores_are_the_recipes_on_every_call(trained, voices, backend):
    folder = trained(backend, **{"ivector_rank": 20} if backend == "ivector" else {})
    recognizer = SpeakerRecognizer.from_hparams(folder / "model")
    assert isinstance(recognizer, Pretrained)
    for (speaker, test), expected in list(scores(folder).items())[::37]:
        result = recognizer.verify(speaker, voices / "test" / test)
        assert result.score == pytest.approx(expected, abs=1e-3)
        assert result.accepted == (expected >= results(folder)["threshold"])
        assert result == recognizer.verify(speaker, voices / "test" / test)
        assert result.interval[0] < result.interval[1] if "t2" in backend else result.interval is None


def test_enrolling_at_once_or_in_steps_gives_the_recipes_model(recognizer, voices):
    files, test = sorted(voices.glob("enrol/voice00/*")), say(0)
    recognizer.enroll("at once", files)
    for file in [*files, files[0]]:
        recognizer.enroll("in steps", file)
    recognizer.enroll("replaced", say(9))
    recognizer.enroll("replaced", files, replace=True)
    found = [recognizer.verify(name, test).score for name in ("at once", "in steps", "replaced")]
    assert found == pytest.approx([recognizer.verify("voice00", test).score] * 3, abs=1e-3)


def test_paths_arrays_tensors_and_batches_agree(recognizer, voices):
    path = voices / "test/voice01/0.wav"
    samples = soundfile.read(path)[0]
    tensor, expected = torch.from_numpy(samples).float(), recognizer.verify("voice01", str(path)).score
    for single in (samples, tensor, soundfile.read(path, dtype="int16")[0], np.c_[samples, samples]):
        assert recognizer.verify("voice01", single).score == pytest.approx(expected, abs=1e-3)
    for batch in ([path, samples], tensor.expand(2, -1)[..., None], [tensor.expand(2, -1), tensor[None]]):
        assert [result.score for result in recognizer.verify("voice01", batch)] == pytest.approx(
            [expected] * 2, abs=1e-3
        )


def test_gain_offset_silence_and_rate_barely_move_a_score(recognizer):
    speech, gap = say(2, 3), np.zeros(32000, "float32")
    expected = recognizer.verify("voice02", speech).score
    for changed in (speech / 100, speech + 0.3, np.r_[gap, speech, gap]):
        assert recognizer.verify("voice02", changed).score == pytest.approx(expected, abs=0.2)
    faster = soxr.resample(speech, 16000, 44100)
    assert recognizer.verify("voice02", faster, sample_rate=44100).score == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    ("waveform", "rate", "cause"),
    [(np.zeros(16000), 16000, "silent"), (say(0)[3000:3900], 16000, "too short"), (say(0, 2, 8000), 8000, "8000 Hz")],
)
def test_audio_that_cannot_be_scored_is_named(fgmm, model, tmp_path, waveform, rate, cause):
    path = write(tmp_path / "bad.wav", waveform, rate)
    for command in (["verify", model, "voice00"], ["enroll", model, "new"], ["identify", model]):
        fgmm(*command, path).refused("bad.wav", cause)
    assert "new" not in fgmm("speakers", model, "--json").json()


@pytest.mark.parametrize("seconds", [1, 3])
def test_sound_that_is_not_speech_is_never_accepted(recognizer, seconds):
    for sound in non_speech(16000, seconds).values():
        with pytest.raises(InputError, match="not speech"):
            recognizer.identify(sound, closed_set=True)


def test_identify_is_open_set(recognizer):
    strangers = recognizer.identify([say(voice, 3) for voice in range(100, 140)])
    assert sum(result.speaker is not None for result in strangers) <= 2
    known = recognizer.identify([say(voice, 6) for voice in range(6)], false_accept_rate=0.3)
    assert [result.nearest for result in known] == recognizer.speakers
    assert sum(result.speaker == result.nearest for result in known) >= 3
    assert recognizer.identify(say(100), closed_set=True).speaker in recognizer.speakers


def test_false_alarms_do_not_grow_with_the_number_enrolled(recognizer):
    for voice in range(200, 240):
        recognizer.enroll(f"extra{voice}", say(voice, 8))
    strangers = [say(voice, 3) for voice in range(100, 150)]
    answers = recognizer.identify(strangers, false_accept_rate=0.1)
    # At the threshold for one speaker, most strangers would match one of so many.
    one_by_one = [
        recognizer.verify(a.nearest, s, false_accept_rate=0.1) for a, s in zip(answers, strangers, strict=True)
    ]
    assert sum(map(bool, one_by_one)) > 25
    assert sum(map(bool, answers)) <= 7


@pytest.mark.parametrize(("layout", "takes"), [("", 1), ("enrol", 3)])
def test_verify_files_with_and_without_a_background(trained, voices, layout, takes):
    """Each take has its own channel. With no background, one channel does not show enough of a voice."""
    recognizer = SpeakerRecognizer.from_hparams(trained(data_folder=voices / layout) / "model")
    decisions = {True: [], False: []}
    for voice in (0, 1, *range(50, 58)):
        first = np.concatenate([say(voice, 12 / takes, take=take) for take in range(takes)])
        for other in (voice, voice + 20, voice + 40, voice + 60):
            score, decision = recognizer.verify_files(first, say(other, 6, take=9))
            assert score.shape == decision.shape == (1,)
            decisions[other == voice].append(decision.item())
    assert sum(decisions[True]) >= 5
    assert sum(decisions[False]) <= 1


def test_the_command_line(fgmm, model, tmp_path):
    *ana, again, stranger = (write(tmp_path / f"{i}.flac", say(v, 8, take=i)) for i, v in enumerate([60] * 5 + [61]))
    assert "Enrolled ana" in fgmm("enroll", model, "ana", *ana).ok().out
    verdicts = [fgmm("verify", model, "ana", file, "--json").json()["accepted"] for file in (again, stranger)]
    assert verdicts == [True, False]
    answers = fgmm("identify", model, again, stranger, "--json", "--false_accept_rate", 0.2).json()
    assert [(answer["file"], answer["speaker"]) for answer in answers] == [(str(again), "ana"), (str(stranger), None)]
    partly = fgmm("identify", model, tmp_path / "none.wav", again)
    partly.refused("none.wav")
    assert "ana" in partly.out
    fgmm("remove", model, "ana").ok()
    fgmm("verify", model, "ana", again).refused("no speaker 'ana'")


def test_an_hour_scores_in_bounded_memory(model, tmp_path):
    path = write(tmp_path / "hour.wav", np.resize((say(0, 9) * 32767).astype("int16"), 3600 * 16000))
    peak = "import resource; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    script = f"import subprocess, sys; subprocess.run(sys.argv[1:], check=True); {peak}"
    command = [
        sys.executable,
        "-c",
        script,
        sys.executable,
        "-m",
        "fgmm_plugin",
        "identify",
        model,
        path,
        "--closed_set",
    ]
    answer, size = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert "voice00" in answer
    assert int(size) * (1 if sys.platform == "darwin" else 1024) < 1.6e9
