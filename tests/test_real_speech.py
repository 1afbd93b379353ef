"""On the open corpora, in the folder that FGMM_CORPORA names: an4, fsdd, librispeech and timit-sample."""

import numpy as np
import pytest
import soundfile
from helpers import results, scores
from sounds import non_speech

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.config.settings import Settings
from fgmm_plugin.data import audio

# Identification error and EER of scikit-learn's GMM on SpeechBrain's MFCC. Seeds move them by up to two points.
BASELINES = {"fsdd": (0.0281, 0.0156), "an4": (0.0667, 0.0369), "librispeech": (0.1845, 0.1207)}


@pytest.mark.parametrize("name", BASELINES)
def test_gmm_is_level_with_scikit_learn(trained, corpora, name):
    seeds = [{}, {"seed": 1}, {"seed": 2}] if name == "fsdd" else [{}]
    runs = [results(trained(data_folder=corpora / name, n_components=64, **seed)) for seed in seeds]
    assert np.mean([run["identification_error"] for run in runs]) < BASELINES[name][0] + 0.02
    assert np.mean([run["eer"] for run in runs]) < BASELINES[name][1] + 0.01
    assert runs[0]["false_accept_rate"] < 0.02
    assert runs[0]["n_no_speech"] <= 2


@pytest.mark.parametrize("name", BASELINES)
def test_prepare_scripts_rebuild_the_protocols(corpora, name):
    ours, listed = (
        Settings.compose(recipe, {"data_folder": "."}).build("prepare")(corpora / name) for recipe in (name, "custom")
    )
    assert ours.key == listed.key


@pytest.mark.parametrize("backend", ["fgmm", "t2_um"])
def test_the_timit_recipe_on_the_sample(fgmm, corpora, tmp_path, backend):
    fgmm(
        "run", "timit", "--data_folder", corpora / "timit-sample", "--output_folder", tmp_path, "--backend", backend
    ).ok()
    found = results(tmp_path)
    assert (found["n_target"], found["training_speakers"]) == (16, 8)
    assert found["eer"] < 0.15


def test_an_mp3_segment_is_a_slice_of_the_whole(corpora):
    path = corpora / "librispeech/dev-clean/84/121550/84-121550-0005.mp3"
    whole = soundfile.read(path, dtype="float32")[0]
    start = len(whole) // 2 - 16000
    np.testing.assert_allclose(
        next(audio.read_spans(path, [(start, start + 32000)], 16000)), whole[start : start + 32000], atol=1e-5
    )


def test_inference_on_real_speech(trained, corpora):
    folder = trained(data_folder=corpora / "fsdd", n_components=64)
    recognizer = SpeakerRecognizer.from_hparams(folder / "model")
    for (speaker, test), expected in list(scores(folder).items())[::499]:
        assert recognizer.verify(speaker, corpora / f"fsdd/recordings/{test}.wav").score == pytest.approx(
            expected, abs=1e-3
        )
    for sound in non_speech(8000).values():
        with pytest.raises(InputError, match="not speech"):
            recognizer.identify(sound)
