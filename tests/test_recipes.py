import io
import os
import shutil
import sys
from contextlib import redirect_stdout

import numpy as np
import pytest
from fgmm_plugin.recipes.TI46.ti46_prepare import prepare_ti46
from fgmm_plugin.recipes.TIMIT.timit_prepare import prepare_timit
from helpers import ROOT, results, run_script, say, scores, snapshot, write

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.data.segments import by_speaker
from fgmm_plugin.data.synthetic import write_corpus

SENTENCES = ["SA1", "SA2", "SI1", "SI2", "SI3", "SX1", "SX2", "SX3", "SX4", "SX5"]


@pytest.mark.parametrize("backend", ["gmm", "fgmm", "t2_um", "t2_uv", "fcm", "gk"])
def test_each_mixture_recognises_synthetic_voices(trained, backend):
    folder = trained(backend)
    found = results(folder)
    assert (found["n_target"], found["n_nontarget"], found["n_no_speech"]) == (36, 180, 0)
    assert found["eer"] < 0.2
    assert found["identification_error"] < 0.3
    assert found["data"] == "synthetic voices"
    assert all((folder / name).stat().st_size for name in ("det.png", "log.txt", "prepared/enrol.csv"))
    assert backend == "gmm" or scores(folder) != scores(trained())


@pytest.mark.parametrize("norm", ["none", "posterior", "z", "t", "as"])
def test_each_normalisation(trained, norm):
    found = results(trained(score_norm=norm))
    assert (found["score_norm"], found["closed_set"]) == (norm, norm == "posterior")
    assert found["eer"] < 0.25


def test_best_is_level_with_gmm_on_clean_voices_and_beats_it_in_noise(trained, tmp_path):
    write_corpus(tmp_path, speakers=6, background=12, tests=30)
    settings = {"data_folder": tmp_path, "conditions": "clean,white:10"}
    plain, best = (results(trained(name, **settings)) for name in ("gmm", "best"))
    assert best["eer"] <= plain["eer"] + 5 / 180  # five of the target trials
    assert best["other_conditions"][0]["eer"] < 0.6 * plain["other_conditions"][0]["eer"]


def test_the_demo_says_that_it_is_synthetic_and_makes_errors(fgmm, tmp_path):
    assert "synthetic" in fgmm("demo", "--output_folder", tmp_path).ok().out
    assert 0 < results(tmp_path)["eer"] < 0.15


@pytest.mark.parametrize("backend", ["t2_uv", "gmm+fcm"])
def test_saved_settings_rerun_to_the_same_scores_and_can_be_changed(fgmm, trained, tmp_path, backend):
    rerun = (
        "run",
        trained(backend) / "hyperparams.yaml",
        "--output_folder",
        tmp_path,
        "--cache_folder",
        tmp_path / "c",
    )
    fgmm(*rerun).ok()
    assert scores(tmp_path) == scores(trained(backend))
    fgmm(*rerun, "--backend", "fgmm").ok()
    assert scores(tmp_path) == scores(trained("fgmm"))


def test_nothing_is_fitted_on_the_tests(trained, voices, tmp_path):
    data = shutil.copytree(voices, tmp_path / "data")
    for path in data.glob("test/*/[1-5].wav"):
        path.unlink()
    fewer, every = trained("t2_uv", data_folder=data), trained("t2_uv")
    assert (fewer / "model/system.safetensors").read_bytes() == (every / "model/system.safetensors").read_bytes()


def test_a_changed_file_is_not_served_from_the_cache_and_silence_is_rejected(trained, voices, tmp_path):
    before, data = scores(trained()), shutil.copytree(voices, tmp_path / "data")
    write(data / "test/voice00/0.wav", np.zeros(16000))
    folder = trained(data_folder=data)
    assert (results(folder)["n_no_speech"], results(folder)["n_target"]) == (1, 36)
    for trial, score in scores(folder).items():
        silent = trial[1] == "voice00/0.wav"
        assert score < min(before.values()) + 1 if silent else score == pytest.approx(before[trial], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--data_folder", "missing"], "no such data folder"),
        (["--data_folder", "empty"], "holds neither"),
        (["--backend", "gmmm"], "unknown backend 'gmmm'"),
        (["--n_component", "8"], "did you mean 'n_components'"),
        (["--n_components", "many"], "must be a number"),
        (["--n_components", "-1"], "n_components"),
        (["--score_norm", "x"], "score_norm"),
        (["--conditions", "loud"], "'loud'"),
        (["--device", "cuda:99"], "cuda:99"),
        (["--seed"], "needs a value"),
        (["--data_folder", "broken"], "0.wav: not readable"),
        (["--data_folder", "brief"], "'voice00' has too few frames"),
    ],
)
def test_a_mistake_gets_one_line_and_spoils_nothing(fgmm, trained, voices, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    if arguments[-1] in ("broken", "brief"):
        home = shutil.copytree(voices, tmp_path / arguments[-1]) / "enrol/voice00"
        shutil.rmtree(home)
        path = write(home / "0.wav", say(0)[3000:4500])
        if arguments[-1] == "broken":
            path.write_text("not audio")
    before = snapshot(output := shutil.copytree(trained(), tmp_path / "out"))
    fgmm("run", "custom", "--data_folder", voices, "--output_folder", output, *arguments).refused(cause)
    assert snapshot(output) == before


def test_a_rerun_keeps_speakers_who_were_enrolled_since(fgmm, trained, tmp_path):
    output = shutil.copytree(trained(), tmp_path / "out")
    SpeakerRecognizer.from_hparams(output / "model").enroll("ana", say(40))
    for _ in range(2):
        fgmm("run", output / "hyperparams.yaml", "--output_folder", output).ok()
    assert [path.name for path in output.glob("model.*")] == ["model.1"]
    assert "ana" in SpeakerRecognizer.from_hparams(output / "model.1").speakers


def test_tests_cut_from_the_enrolments_recordings_are_labelled(fgmm, tmp_path):
    lists = {"enrol": ["ID,wav,spk_id,start,stop"], "test": ["ID,wav,spk_id,start,stop"]}
    for voice in range(4):
        long = write(tmp_path / f"data/{voice}.wav", say(voice, 8))
        other = write(tmp_path / f"data/{voice}-other.wav", say(voice, 2, take=1))
        lists["enrol"].append(f"e{voice},{long},s{voice},0,96000")
        lists["test"] += [f"t{voice},{long},s{voice},96000,128000", f"o{voice},{other},s{voice},0,32000"]
    for name, lines in lists.items():
        (tmp_path / f"data/{name}.csv").write_text("\n".join(lines))
    options = ("--data_folder", tmp_path / "data", "--output_folder", tmp_path / "out", "--n_components", 8)
    printed = fgmm("run", "custom", *options).ok().out
    found = results(tmp_path / "out")
    assert found["n_same_recording_tests"] == 4
    assert "4 of the tests are cut from the same recordings" in found["same_recording_note"]
    for text in (printed, fgmm("compare", "custom", *options, "--backends", "gmm").ok().out):
        assert found["same_recording_note"] in text.replace("\n  ", " ")
    assert found["same_recording_note"] in (tmp_path / "out/report.html").read_text()


def test_tests_held_out_from_speaker_folders_are_labelled_and_listed_ones_are_not(trained, voices):
    assert "held out" in results(trained(data_folder=voices / "enrol"))["same_recording_note"]
    assert results(trained())["same_recording_note"] == ""


def test_babble_is_made_of_speakers_whom_nothing_was_trained_on(trained):
    plain, in_babble = results(trained()), results(trained(conditions="babble:5"))
    assert in_babble["training_speakers"] == plain["training_speakers"] - 6


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take only Unicode names")
def test_a_run_writes_into_a_folder_whose_name_is_not_utf_8(fgmm, trained, tmp_path):
    output = tmp_path / os.fsdecode(b"r\xe9sultats")
    with redirect_stdout(io.StringIO()):  # pytest's capture takes only UTF-8
        fgmm("run", trained() / "hyperparams.yaml", "--output_folder", output).ok()
    theirs = shutil.copy(output / "scores.txt", output / os.fsdecode(b"th\xe9.txt"))
    fgmm("evaluate", theirs, "--output_folder", output).ok()
    assert scores(output) == scores(trained())
    assert "th\\udce9.txt" in (output / "report.html").read_text()


def test_every_train_py_takes_the_steps_of_fgmm_run(trained, tmp_path):
    scripts = sorted({path.parents[1] / "train.py" for path in ROOT.glob("recipes/*/hparams/*.yaml")})
    assert len({script.read_text() for script in scripts}) == 1
    reference = trained(conditions="clean,white:10")
    run_script(scripts[0], reference / "hyperparams.yaml", f"--output_folder={tmp_path}")
    for name in ("scores.txt", "scores-1-white_10.txt", "model/system.safetensors"):
        assert (tmp_path / name).read_bytes() == (reference / name).read_bytes()


@pytest.mark.parametrize(("rates", "warns"), [((16000, 44100), False), ((8000, 16000), True)])
def test_only_a_file_that_lowers_the_rate_is_warned_of(fgmm, tmp_path, rates, warns):
    for voice, rate in enumerate(rates):
        write(tmp_path / f"data/{voice}/0.wav", say(voice, 4, rate), rate)
    options = ("--data_folder", tmp_path / "data", "--output_folder", tmp_path / "out", "--n_components", 2)
    assert ("all audio is used at" in fgmm("run", "custom", *options).ok().err) == warns


def test_speaker_folders_with_awkward_names(fgmm, voices, tmp_path):
    for source, name in zip(sorted(voices.glob("enrol/*")), ["José M", "007", "=a.b", "50%"], strict=False):
        shutil.copytree(source, tmp_path / "2024 #1/x=y" / name)
    fgmm("run", "custom", "--data_folder", tmp_path / "2024 #1/x=y", "--output_folder", tmp_path / "no").ok()
    assert results(tmp_path / "no")["backend"] == "ready"
    assert fgmm("speakers", tmp_path / "no/model", "--json").json() == ["007", "50%", "=a.b", "José M"]
    assert fgmm("evaluate", tmp_path / "no/scores.txt", "--json").json()["n_nontarget"] == 12


def test_ti46_in_its_layout(tmp_path):
    for voice, speaker in enumerate(["f1", "f2", "m1"]):
        tokens = [
            (prompt, session) for prompt in ("en", "er", "go", "ys", "03", "0a") for session in ("se", "s1", "s8")
        ]
        for take, (prompt, session) in enumerate(tokens):
            path = f"ti20/{'train' if session == 'se' else 'test'}/{speaker}/{prompt}{speaker}{session}t0.wav"
            write(tmp_path / (path.upper() if voice else path), say(voice, 1, 12500, take), 12500, format="NIST")
    (tmp_path / "ti20/test/f1/enf1s8t0.wav").unlink()
    assert [len(prepare_ti46(tmp_path, words=words).enrol) for words in ("commands", "digits", "both")] == [12, 3, 15]
    recipe = [ROOT / "recipes/TI46/train.py", ROOT / "recipes/TI46/hparams/paper.yaml", "--data_folder", tmp_path]
    options = ["--backend", "fgmm", "--n_components", "4", "--by", "sex", "--output_folder", tmp_path / "out"]
    run_script(*recipe, *options)
    found = results(tmp_path / "out")
    assert (found["n_target"], found["closed_set"], found["sample_rate"]) == (23, True, 12500)
    assert found["eer"] < 0.3
    assert {name: group["n_target"] for name, group in found["groups"].items()} == {"sex=f": 15, "sex=m": 8}


@pytest.fixture(scope="module")
def timit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("test")
    speakers = [f"TRAIN/DR1/FAA{letter}0" for letter in "ABCDEF"] + [
        "TRAIN/DR2/MAAA0",
        "TEST/DR1/FAAA1",
        "TEST/DR2/MAAB0",
    ]
    for voice, speaker in enumerate(speakers):
        for take, sentence in enumerate(SENTENCES):
            write(folder / speaker / f"{sentence}.WAV", say(voice, 0.6, take=take), format="NIST")
        write(folder / speaker / "SA1.WAV.wav", say(voice, 0.6))
    return folder


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({}, "faaa1 maab0"),
        ({"dialects": ["dr1"], "sex": "f", "n_speakers": 5}, "faaa0 faab0 faac0 faad0 faae0"),
        ({"dialects": [2]}, "maaa0 maab0"),
    ],
)
def test_timit_speakers_are_selected_and_the_rest_are_background(timit, selection, expected):
    corpus = prepare_timit(timit, **selection)
    assert list(corpus.models) == expected.split()
    assert (corpus.test[0].columns["sex"], corpus.test[0].columns["dialect"][:2]) == (expected[0], "dr")
    assert (len(corpus.enrol), len(corpus.test)) == (8 * len(corpus.models), 2 * len(corpus.models))
    assert (
        len(by_speaker(corpus.background).keys() | corpus.models.keys())
        == 9
        == len(corpus.background) // 10 + len(corpus.models)
    )


def test_timit_in_nltks_layout(timit, tmp_path):
    for speaker in timit.glob("TRAIN/*/*"):
        shutil.copytree(speaker, tmp_path / f"{speaker.parent.name}-{speaker.name}".lower())
    assert list(prepare_timit(tmp_path).models) == ["faaa0", "faac0", "faae0", "maaa0"]
    with pytest.raises(InputError, match="5 speakers are needed and 1 match"):
        prepare_timit(tmp_path, sex="m", n_speakers=5)


@pytest.mark.parametrize(
    ("recipe", "speakers", "norm"), [("timit/five_women", 5, "t"), ("timit/closed_set", 9, "posterior")]
)
def test_timit_hparams(fgmm, timit, tmp_path, recipe, speakers, norm):
    fgmm("run", recipe, "--data_folder", timit, "--output_folder", tmp_path, "--backend", "t2_uv").ok()
    found = results(tmp_path)
    assert (found["n_speakers"], found["score_norm"], found["backends"][0]["n_components"]) == (speakers, norm, 10)
