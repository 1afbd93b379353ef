"""The models that ship trained, as users meet them. Synthetic voices test the plumbing; real ones, the decisions."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
import torch
from helpers import results, say, scores, write
from recordings import encode

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.backends import ready
from fgmm_plugin.config.settings import Settings
from fgmm_plugin.data import audio
from fgmm_plugin.data.conditions import ColouredNoise, Telephone
from fgmm_plugin.data.manifests import read_manifest
from fgmm_plugin.data.segments import by_speaker
from fgmm_plugin.inference.timeline import best_path
from fgmm_plugin.runtime.stateful import load_tensors

RATE = 16000


@pytest.fixture(scope="module")
def recognizer():
    recognizer = SpeakerRecognizer.ready()
    for voice, name in enumerate(["ana", "ben"]):
        recognizer.enroll(name, [say(voice, 6, take=take) for take in range(3)])
    return recognizer


def test_the_weights_are_small_and_hold_no_frames():
    assert (ready.SHIPPED / "ready.safetensors").stat().st_size < 25e6
    for path in ready.SHIPPED.glob("*.safetensors"):
        assert not [key for key in load_tensors(path) if "features" in key or ".network." in key]


def test_the_first_enrolment_makes_a_folder_that_stands_alone(fgmm, tmp_path, monkeypatch):
    folder = tmp_path / "new/voices"
    short = fgmm("enroll", folder, "ana", write(tmp_path / "1.wav", say(0, 4))).ok().out
    assert "from the ready model" in short
    assert "More is needed" in short
    enough = fgmm("enroll", folder, "ana", write(tmp_path / "2.wav", say(0, 25, take=1))).ok().out
    assert "s in all" in enough
    assert "More is needed" not in enough

    call = write(tmp_path / "call.wav", say(0, 4, take=2))
    before = fgmm("verify", folder, "ana", call, "--json").json()
    monkeypatch.setattr(ready, "SHIPPED", tmp_path / "another release")
    assert fgmm("verify", folder.rename(tmp_path / "moved"), "ana", call, "--json").json() == before


def test_a_folder_and_memory_give_one_score(recognizer, tmp_path):
    stored = SpeakerRecognizer.ready(tmp_path)
    for take in range(3):
        stored.enroll("ana", say(0, 6, take=take))
    test = say(0, 3, take=9)
    assert SpeakerRecognizer.ready(tmp_path).verify("ana", test).score == pytest.approx(
        recognizer.verify("ana", test).score, abs=1e-3
    )
    assert recognizer.identify(test).nearest == "ana"


def test_speakers_in_memory_are_written_nowhere_and_can_be_removed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    recognizer = SpeakerRecognizer.ready()
    first = recognizer.enroll("ana", say(0, 4))
    assert recognizer.enroll("ana", say(0, 4)) == first
    assert recognizer.enroll("ana", say(0, 4, take=1)).total_seconds > 1.5 * first.seconds
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="did you mean 'ana'"):
        recognizer.verify("anna", say(0))
    recognizer.remove("ana")
    with pytest.raises(InputError, match="nobody is enrolled"):
        recognizer.identify(say(0))


def test_nothing_is_made_for_refused_audio_or_among_other_files(fgmm, tmp_path):
    fgmm("enroll", tmp_path / "voices", "ana", write(tmp_path / "silence.wav", np.zeros(RATE))).refused("silent")
    speech = write(tmp_path / "ana.wav", say(0))
    fgmm("enroll", tmp_path / "voices", "ana", speech, "--ready", "huge").refused("ready_large")
    fgmm("enroll", tmp_path, "ana", speech).refused("not a model folder")
    fgmm("verify", tmp_path / "voices", "ana", speech).refused("no such model folder")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ana.wav", "silence.wav"]


def test_a_folder_is_never_taken_for_another_model(model):
    assert "voice00" in SpeakerRecognizer.ready(model).speakers
    with pytest.raises(InputError, match="holds another model than ready_large"):
        SpeakerRecognizer.ready(model, "ready_large")


def test_two_first_enrolments_at_once_both_count(tmp_path):
    def enrol(voice):
        SpeakerRecognizer.ready(tmp_path / "voices").enroll(str(voice), say(voice))

    with ThreadPoolExecutor() as pool:
        list(pool.map(enrol, range(3)))
    assert SpeakerRecognizer.ready(tmp_path / "voices").speakers == ["0", "1", "2"]


def test_a_score_ignores_order_gain_and_silence(recognizer):
    first, second = say(0, 4), say(1, 3)
    score = float(recognizer.verify_files(first, second).score)
    assert float(recognizer.verify_files(second, first).score) == pytest.approx(score, abs=1e-3)
    assert float(recognizer.verify_files(first / 30, second).score) == pytest.approx(score, abs=0.02)
    padded = np.pad(first, 100 * 512)
    assert float(recognizer.verify_files(padded, second).score) == pytest.approx(score, abs=0.5)


def test_8_khz_is_taken_as_it_comes_and_less_is_refused(recognizer):
    narrow = soxr.resample(say(0, 4, take=9), RATE, 8000)
    upsampled = recognizer.verify("ana", soxr.resample(narrow, 8000, RATE)).score
    assert recognizer.verify("ana", narrow, 8000).score == pytest.approx(upsampled, abs=0.05)
    with pytest.raises(InputError, match="4000 Hz"):
        recognizer.verify("ana", soxr.resample(narrow, 8000, 4000), 4000)


@pytest.mark.parametrize(
    ("layout", "settings", "backend"),
    [
        ("enrol", {}, "ready"),
        ("enrol", {"false_accept_rate": 0.05}, "ready"),
        (".", {}, "gmm"),
        ("enrol", {"background_list": "../background"}, "gmm"),
        ("enrol", {"backend": "fgmm"}, "fgmm"),
        ("enrol", {"n_components": 8}, "gmm"),
        ("enrol", {"score_norm": "posterior"}, "gmm"),
    ],
)
def test_the_custom_recipe_uses_ready_without_a_background(voices, layout, settings, backend):
    assert Settings.compose("custom", {"data_folder": voices / layout} | settings)["backend"] == backend


def test_a_recipe_trains_nothing_and_scores_as_the_recogniser(fgmm, tmp_path):
    for voice, rate in enumerate([RATE, 8000]):
        write(tmp_path / f"data/enrol/{voice}/0.wav", say(voice, 5))
        write(tmp_path / f"data/test/{voice}/0.wav", say(voice, rate=rate, take=1), rate)
    fgmm("run", "custom", "--data_folder", tmp_path / "data", "--output_folder", tmp_path / "out").ok()
    assert results(tmp_path / "out")["sample_rate"] == RATE
    recognizer = SpeakerRecognizer.ready()
    for (name, test), score in scores(tmp_path / "out").items():
        pair = recognizer.verify_files(tmp_path / f"data/enrol/{name}/0.wav", tmp_path / "data/test" / test)
        assert float(pair.score) == pytest.approx(score, abs=1e-3)
    stored = SpeakerRecognizer.from_hparams(tmp_path / "out/model")
    assert stored.verify("0", say(0)).threshold == recognizer._roster.system.calibration.threshold()


def test_the_best_path_is_the_best_of_all_paths():
    random = np.random.default_rng(0)
    paths = np.indices([3] * 6).reshape(6, -1).T
    for _ in range(20):
        gains, costs = random.normal(size=(6, 3)), random.uniform(0, 2, 5)
        totals = gains[np.arange(6), paths].sum(1) - (np.diff(paths) != 0) @ costs
        assert best_path(gains, costs).tolist() == paths[totals.argmax()].tolist()


# Real speech. None of these corpora is in the models' training.


@pytest.fixture(scope="module")
def sentences(corpora):
    """Sixteen people on one microphone. The two sentences that all of them read are left out."""
    folders = sorted(corpora.glob("timit-sample/TRAIN/*/*"))
    return {folder.name: sorted(folder.glob("S[IX]*.WAV")) for folder in folders}


def read(path):
    return audio.read(path, RATE)


def error_rates(enrolment, tests):
    """False accepts and false rejects, with every test against every speaker."""
    backend = SpeakerRecognizer.ready()._roster.system.ready_made

    def rows(waveforms):
        return [backend.encode(torch.from_numpy(waveform)[:, None]) for waveform in waveforms]

    models = backend.enroll([torch.cat(rows(waveforms)) for waveforms in enrolment])
    is_accepted = torch.stack([backend(rows(waveforms), models)[..., 0] for waveforms in tests], 1)
    is_accepted = is_accepted >= backend.calibration.threshold()
    is_target = torch.eye(len(enrolment), dtype=torch.bool)
    return float(is_accepted[:, ~is_target].float().mean()), float(1 - is_accepted[:, is_target].float().mean())


@pytest.mark.parametrize(
    ("channel", "most_rejects"),
    [
        (lambda waveform, _: waveform, 0.1),
        (Telephone(), 0.5),
        (ColouredNoise(20, -3), 0.3),
        (lambda waveform, _: np.maximum(waveform, 0.5 * waveform), 0.6),
        (lambda waveform, _: waveform + 0.7 * np.roll(waveform, 90) + 0.5 * np.roll(waveform, 180), 0.3),
    ],
    ids=["clean", "telephone", "noise", "distortion", "echoes"],
)
def test_strangers_on_the_same_channel_stay_out(sentences, channel, most_rejects):
    heard = [[channel(read(path), RATE) for path in paths] for paths in sentences.values()]
    false_accepts, false_rejects = error_rates([own[:6] for own in heard], [own[6:] for own in heard])
    assert false_accepts <= 0.03
    assert false_rejects <= most_rejects


def test_strangers_who_say_the_same_words_stay_out(corpora):
    def speakers(part, step):
        segments = by_speaker(read_manifest(corpora / f"fsdd/{part}.csv", corpora / "fsdd"))
        return [[segment.read(RATE) for segment in own[::step]] for own in segments.values()]

    false_accepts, false_rejects = error_rates(speakers("enrol", 3), speakers("test", 10))
    assert false_accepts <= 0.03
    assert false_rejects < 0.8


def test_same_answers_as_grep_does_in_any_format(fgmm, sentences, tmp_path):
    ana, ben = (np.concatenate([read(path) for path in paths]) for paths in list(sentences.values())[:2])
    first = tmp_path / "a.m4a"
    first.write_bytes(encode(ana[: len(ana) // 2], "ipod", "aac", RATE))
    second = write(tmp_path / "b.wav", ana[len(ana) // 2 :])
    other = write(tmp_path / "c.wav", ben)
    assert [fgmm("same", first, file).code for file in (second, other, "none.wav")] == [0, 1, 2]
    answer = fgmm("same", first, other, "--json").json()
    assert answer == {"score": answer["score"], "accepted": False}


def test_a_timeline_names_the_enrolled_and_not_the_stranger(fgmm, sentences, tmp_path):
    ana, ben, stranger = (sentences[name] for name in list(sentences)[::6])
    recognizer = SpeakerRecognizer.ready(tmp_path / "voices")
    recognizer.enroll("Ana María", ana[:5])
    recognizer.enroll("<NA>", ben[:5])
    script = [("Ana María", ana[5:7]), (None, stranger[:2]), ("<NA>", ben[5:8]), ("Ana María", ana[7:])]
    parts = [np.concatenate([read(path) for path in paths]) for _, paths in script]
    meeting = write(tmp_path / "team meeting.wav", np.concatenate(parts))
    ends = np.cumsum([len(part) / RATE for part in parts])

    turns = fgmm("timeline", tmp_path / "voices", meeting, "--json").json()
    moments = np.concatenate([np.arange(turn["start"], turn["end"], 0.01) for turn in turns])
    answers = [turn["speaker"] for turn in turns for _ in np.arange(turn["start"], turn["end"], 0.01)]
    truths = [script[index][0] for index in np.searchsorted(ends, moments)]
    assert len(moments) / 100 > 0.8 * ends[-1]
    assert np.mean([answer == truth for answer, truth in zip(answers, truths, strict=True)]) > 0.9

    lines = [line.split() for line in fgmm("timeline", tmp_path / "voices", meeting).ok().out.splitlines()]
    assert {(len(line), *line[:3]) for line in lines} == {(10, "SPEAKER", "team%20meeting", "1")}
    assert {line[7] for line in lines} == {"Ana%20María", "%3CNA>", "<NA>"}
    assert [float(line[3]) + float(line[4]) for line in lines] == pytest.approx([turn["end"] for turn in turns])
    fgmm("timeline", tmp_path / "voices", write(tmp_path / "silence.wav", np.zeros(RATE))).refused("not speech")


def test_ready_large_stands_alone_too(sentences, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    try:
        recognizer = SpeakerRecognizer.ready(tmp_path / "voices", "ready_large")
    except InputError as error:
        if "could not download" not in str(error):
            raise
        pytest.skip("wav2vec 2.0 cannot be downloaded")
    ana, ben = list(sentences.values())[:2]
    recognizer.enroll("ana", ana[:5])
    monkeypatch.setattr("fgmm_plugin.frontend.wav2vec2.fetch_network", None)
    reopened = SpeakerRecognizer.ready(shutil.move(tmp_path / "voices", tmp_path / "moved"))
    assert json.loads((tmp_path / "moved/model.json").read_text())["backends"][0]["weights"][-1] == "ready_large"
    assert [bool(answer) for answer in reopened.verify("ana", [ana[5], ben[5]])] == [True, False]


def test_audio_that_any_stranger_would_match_is_not_enrolled(fgmm, sentences, tmp_path):
    speech = np.concatenate([read(path) for path in next(iter(sentences.values()))[:3]])
    limit = 0.03 * abs(speech).max()
    recognizer = SpeakerRecognizer.ready()
    with pytest.raises(InputError, match="badly clipped"):
        recognizer.enroll("ana", speech.clip(-limit, limit))
    with pytest.raises(InputError, match=r"no sound above 2\.5 kHz"):
        recognizer.enroll("ana", soxr.resample(soxr.resample(speech, RATE, 4000), 4000, RATE))
    write(tmp_path / "data/ana/1.wav", speech.clip(-limit, limit))
    write(tmp_path / "data/ben/1.wav", speech[::-1])
    fgmm("run", "custom", "--data_folder", tmp_path / "data", "--output_folder", tmp_path / "out").refused("clipped")
