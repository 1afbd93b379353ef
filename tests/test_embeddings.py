import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, TINY_NETWORK, results, say, scores
from scipy.stats import multivariate_normal
from speechbrain.inference.classifiers import EncoderClassifier
from speechbrain.lobes.features import Fbank
from speechbrain.processing.features import InputNormalization
from speechbrain.utils.checkpoints import torch_save

from fgmm_plugin import FGMM, InputError, SpeakerRecognizer
from fgmm_plugin.backends import PLDA, EmbeddingBackend, IVector, brain, check_backend
from fgmm_plugin.backends.subspace import BaumWelchStatistics, factor_posterior, gram_matrices, train_loadings
from fgmm_plugin.config.settings import Settings
from fgmm_plugin.frontend import Cepstra, Waveform


def backend(name, **overrides):
    return Settings.compose("custom", {"data_folder": ".", "backend": str(name)} | overrides).build("model")


def assert_inference_matches(folder, voices, **options):
    recognizer = SpeakerRecognizer.from_hparams(folder / "model", **options)
    for (speaker, test), expected in list(scores(folder).items())[::50]:
        assert recognizer.verify(speaker, voices / "test" / test).score == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["gmm", "fgmm", "t2_um", "t2_uv", "fcm", "gk"])
def test_back_ends_keep_the_contract(name):
    check_backend(lambda: backend(name, n_components=8))


def test_the_example_back_end_keeps_the_contract():
    check_backend(lambda: backend(ROOT / "examples/vq.yaml"))


def test_ivectors_on_a_fuzzy_ubm_with_plda_keep_the_contract():
    check_backend(lambda: EmbeddingBackend(IVector(FGMM(8), rank=12), "plda", frontend=Cepstra()))


def test_the_contract_check_finds_state_that_is_not_saved():
    class Forgetful(type(backend(ROOT / "examples/vq.yaml"))):
        def declare(self, *names):
            self.spread = torch.empty(0)  # a plain attribute

    with pytest.raises(AssertionError, match="must be in buffers"):
        check_backend(lambda: Forgetful(frontend=Cepstra()))


def test_a_third_party_back_end_runs_and_needs_trust(trained, voices):
    folder = trained(ROOT / "examples/vq.yaml")
    assert results(folder)["eer"] < 0.25
    with pytest.raises(InputError, match="trust=True"):
        SpeakerRecognizer.from_hparams(folder / "model")
    assert_inference_matches(folder, voices, trust=True)


def test_plda_scores_are_the_two_covariance_likelihood_ratio():
    torch.manual_seed(0)
    speakers = torch.arange(30).repeat(6)
    vectors, plda = (torch.randn(30, 8)[speakers] + 0.5 * torch.randn(180, 8)).double(), PLDA(5)
    plda.fit(vectors, speakers)
    x, between = plda.project(vectors[:3]), np.diag(plda.between)
    total = between + np.eye(5)
    same, alone = (
        multivariate_normal(cov=np.block([[total, between], [between, total]])),
        multivariate_normal(cov=total),
    )
    expected = [[same.logpdf(np.r_[a, b]) - alone.logpdf(a) - alone.logpdf(b) for b in x] for a in x]
    np.testing.assert_allclose(plda(x, x), expected, atol=1e-9)


def test_total_variability_recovers_a_planted_subspace():
    torch.manual_seed(0)
    planted, counts = torch.randn(6, 4, 2), 5 + 20 * torch.rand(600, 6)
    shifts = (planted @ torch.randn(2, 600)).permute(2, 0, 1)
    sums = counts[..., None] * shifts + counts[..., None].sqrt() * torch.randn(600, 6, 4)
    statistics = BaumWelchStatistics(counts, sums)
    found = train_loadings(statistics, 2, 10, 0)
    flat, truth = found.flatten(0, 1), planted.flatten(0, 1)
    assert (flat @ flat.T - truth @ truth.T).norm() < 0.15 * (truth @ truth.T).norm()
    expected = torch.linalg.solve(
        torch.eye(2) + flat.T * counts[0].repeat_interleave(4) @ flat, flat.T @ sums[0].flatten()
    )
    factors, _ = factor_posterior(statistics, found, gram_matrices(found))
    torch.testing.assert_close(factors[0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["xvector", "ecapa"])
def test_a_network_trains_and_resumes_to_the_same_scores(trained, voices, fgmm, tmp_path, monkeypatch, name):
    folder = trained(name, **TINY_NETWORK)
    first, last = results(folder)["backends"][0]["objective"]
    assert last < first
    assert results(folder)["eer"] < 0.35
    assert_inference_matches(folder, voices)
    epochs, start = [], brain.SpeakerBrain.on_stage_start

    def interruptible(self, stage, epoch):
        epochs.append(epoch)
        if len(epochs) == 2:
            raise KeyboardInterrupt
        start(self, stage, epoch)

    monkeypatch.setattr(brain.SpeakerBrain, "on_stage_start", interruptible)
    rerun = ("run", folder / "hyperparams.yaml", "--output_folder", tmp_path, "--cache_folder", tmp_path / "cache")
    fgmm(*rerun).refused("interrupted")
    fgmm(*rerun).ok()
    assert epochs == [1, 2, 2]
    assert scores(tmp_path) == pytest.approx(scores(folder), abs=1e-3)


@pytest.mark.parametrize("name", ["xvector_pretrained", "ecapa_pretrained"])
def test_a_folder_in_speechbrains_format_gives_speechbrains_embedding(trained, voices, tmp_path, name):
    sizes = {key: TINY_NETWORK[key] for key in ("channels", "embedding_size")} | {"n_mels": 24}
    network = backend(name, **sizes).encoder.network.eval()
    torch_save(network, tmp_path / "embedding_model.ckpt")
    folder = trained(name, source=tmp_path, **sizes)
    (tmp_path / "embedding_model.ckpt").unlink()
    assert_inference_matches(folder, voices)
    ours = SpeakerRecognizer.from_hparams(folder / "model").mods.system.branches[0].backend
    modules = {
        "compute_features": Fbank(n_mels=24),
        "mean_var_norm": InputNormalization(norm_type="sentence", std_norm=False),
        "embedding_model": network,
        "classifier": torch.nn.Identity(),
    }
    makers = EncoderClassifier(modules=modules, hparams={}, run_opts={"device": "cpu"})
    for waveform in awkward_recordings():
        (found,) = ours.encode(ours.frontend(waveform, 16000))
        torch.manual_seed(0)  # for the noise that its pooling adds
        torch.testing.assert_close(found, makers.encode_batch(waveform).flatten(), atol=1e-5, rtol=1e-4)


def awkward_recordings():
    """Whatever trimming, levelling or windowing would change: silence at the ends, an offset, gain and length."""
    speech = torch.from_numpy(say(0)).float()
    speech /= speech.abs().max()
    padded = torch.nn.functional.pad(speech, (12_000, 9_000))
    return [0.9 * padded, 0.003 * padded, 0.5 * speech + 0.1, 0.3 * padded.repeat(10)]


def test_resemblyzer_gives_its_makers_embedding():
    resemblyzer = pytest.importorskip("resemblyzer")
    ours, makers = backend("resemblyzer"), resemblyzer.VoiceEncoder("cpu", verbose=False)
    for waveform in awkward_recordings():
        (found,) = ours.encode(ours.frontend(waveform, 16000))
        expected = makers.embed_utterance(resemblyzer.preprocess_wav(waveform.numpy()))
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_by_default_the_waveform_is_still_trimmed_as_stored_models_expect():
    tone = torch.tensor([0.5, -0.5]).repeat(4000)
    padded = torch.nn.functional.pad(tone, (1600, 3200)) + 0.25
    torch.testing.assert_close(Waveform()(padded, 16000)[:, 0], tone)
    assert len(Waveform(as_recorded=True)(torch.full((16000,), 0.25), 16000)) == 0


def test_without_a_network_the_user_is_told_to_supply_a_folder(fgmm, voices, tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", unreachable)
    run = ("run", "custom", "--data_folder", voices, "--output_folder", tmp_path)
    fgmm(*run, "--backend", "xvector_pretrained").refused("could not download", "--source FOLDER")


@pytest.mark.parametrize("arguments", [["xvector"], ["ivector", "--comparer", "plda"]])
def test_too_few_background_speakers(fgmm, voices, tmp_path, arguments):
    run = ("run", "custom", "--data_folder", voices / "enrol", "--output_folder", tmp_path, "--backend")
    fgmm(*run, *arguments).refused("background speakers and there are 0")


def test_resemblyzer_runs_or_says_how_to_install_it(trained, voices, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="make resemblyzer"):
        patch.setitem(sys.modules, "resemblyzer", None)
        backend("resemblyzer")
    pytest.importorskip("resemblyzer")
    assert results(trained("resemblyzer"))["eer"] < 0.35
    assert_inference_matches(trained("resemblyzer"), voices)
