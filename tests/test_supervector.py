"""Supervectors and the parts of a ready model, against the formulas written out."""

import numpy as np
import pytest
import torch
from fgmm_plugin.recipes.ready import corpora, train, trials, views
from helpers import results, say
from sklearn.linear_model import QuantileRegressor

from fgmm_plugin import GMM
from fgmm_plugin.backends import Supervector, SupervectorBackend, TrainingSet, View, supervector
from fgmm_plugin.backends.quantised import Quantised
from fgmm_plugin.backends.view import Embedded
from fgmm_plugin.frontend import Cepstra
from fgmm_plugin.frontend.traits import N_TRAITS, NAMES, Traits
from fgmm_plugin.runtime.stateful import save_tensors
from fgmm_plugin.scoring import quality_fusion
from fgmm_plugin.scoring.quality_fusion import QualityFusion


def test_a_supervector_is_the_formula_frame_by_frame():
    torch.manual_seed(0)
    utterances = [torch.randn(400, 6) + torch.randn(6) for _ in range(12)]
    encoder = Supervector(GMM(4, random_state=0), n_coarse=2, n_spreads=3, rank=2)
    encoder.fit(TrainingSet(utterances, list("aabbccddeeff")))
    frames = utterances[0][:50]

    weights = encoder.ubm.estimator.predict_proba(frames[:, [0, 1, 3, 4]].numpy())
    z = ((frames[:, None] - encoder.means) / encoder.deviations).double().numpy()
    described = np.concatenate([z, supervector.SPREAD_WEIGHT * (z[..., :3] ** 2 - 1)], 2)
    sums = np.einsum("tc,tcd->cd", weights, described).ravel()
    counts = np.repeat(weights.sum(0), 9)
    loadings = encoder.loadings().double().numpy().reshape(-1, 2)
    discounted = loadings.T * supervector.RELEVANCE / (counts + supervector.RELEVANCE)
    factors = np.linalg.solve(np.eye(2) + discounted * counts @ loadings, discounted @ sums)
    shifts = (sums - counts * (loadings @ factors)) / (counts + supervector.RELEVANCE) ** supervector.EXPONENT
    assert encoder(frames).numpy() == pytest.approx(shifts / np.linalg.norm(shifts), abs=1e-4)


def test_supervectors_tell_voices_apart(trained):
    assert results(trained("supervector"))["eer"] < 0.15


def test_c0_follows_the_level_but_not_the_gain():
    waveform = torch.randn(32000, generator=torch.Generator().manual_seed(0))
    plain, with_c0 = Cepstra()(waveform, 16000), Cepstra(c0=True)(waveform, 16000)
    assert torch.equal(with_c0[:, 1:], plain)
    assert torch.allclose(Cepstra(c0=True)(waveform / 8, 16000), with_c0, atol=1e-3)
    louder = Cepstra(c0=True)(torch.cat([waveform, 2 * waveform]), 16000)[:, 0]
    assert float(louder[210:390].mean() - louder[10:190].mean()) == pytest.approx(np.log(4) * 40**0.5, rel=0.02)


def test_a_quantised_matrix_is_close_and_follows_its_state():
    matrix = torch.randn(5, 300, generator=torch.Generator().manual_seed(0)) * torch.logspace(-3, 3, 5)[:, None]
    stored, loaded = Quantised(), Quantised()
    stored.store(matrix)
    loaded.store(torch.ones(2, 2))
    loaded()
    loaded.load_state_dict(stored.state_dict())
    assert ((loaded() - matrix).norm(dim=1) / matrix.norm(dim=1)).max() < 0.01


def test_steadiness_finds_a_shared_channel_and_takes_its_part_off_the_cosine():
    """Windows of 2 s are a channel, a voice and noise, whose squared lengths are 0.4, 0.2 and 1."""
    torch.manual_seed(0)
    size = 20_000
    channel = 0.4**0.5 * torch.randn(size)

    def row(n_windows):
        windows = torch.nn.functional.normalize(channel + 0.2**0.5 * torch.randn(size) + torch.randn(n_windows, size))
        return torch.cat([2 * windows.sum(0), n_windows * torch.tensor([2.0, 4.0, 4.0])])

    view = View(SupervectorBackend(GMM(4)))
    view.cohort.store(torch.randn(40, size))
    view.usual_steadiness = torch.tensor(0.2 / 2)
    first, second = (Embedded.of(view.enroll(row(n_windows)[None])) for n_windows in (20, 6))
    assert float(first.steadiness) == pytest.approx(0.6 / 2, rel=0.05)
    cosine = float(first.directions @ second.directions.T)
    assert cosine > 0.5
    assert float(view._channel_cosines(first, second)) == pytest.approx(1.25 * cosine, rel=0.05)


def test_quantile_regression_is_scikit_learns():
    random = np.random.default_rng(0)
    terms = np.c_[np.ones(3000), random.random((3000, 2))]
    values = terms @ [1, 2, -1] + random.standard_normal(3000)
    found = quality_fusion._regress_quantile(torch.from_numpy(terms), torch.from_numpy(values), 0.9)
    expected = QuantileRegressor(quantile=0.9, alpha=0, fit_intercept=False).fit(terms, values).coef_
    assert found.numpy() == pytest.approx(expected, abs=0.1)


def test_fusion_holds_the_rate_in_each_condition_and_ignores_wide_views_on_a_telephone():
    torch.manual_seed(0)
    count = 30_000
    is_target = torch.arange(count) % 10 == 0
    is_narrow, is_noisy = torch.rand(2, count) < 0.3
    totals = torch.zeros(count, N_TRAITS)
    totals[:, 0] = 5
    totals[:, 1 + NAMES.index("narrow")] = 5 * is_narrow
    totals[:, 1 + NAMES.index("noisy")] = 5 * is_noisy
    scores = torch.randn(count, 2) + (3 * is_target + 2 * is_noisy)[:, None]
    scores[is_narrow, 0] = 100 * torch.rand(int(is_narrow.sum()))

    fusion = QualityFusion([True, False])
    fusion.fit(scores, Traits(totals), Traits(totals), is_target)
    is_accepted = fusion(scores, Traits(totals), Traits(totals)) > 0
    for group in (is_narrow, is_noisy, ~is_narrow & ~is_noisy):
        assert float(is_accepted[group & ~is_target].float().mean()) == pytest.approx(0.01, abs=0.005)
        assert is_accepted[group & is_target].float().mean() > 0.6


def test_the_training_recipe_calibrates_on_voices_that_each_view_never_heard(monkeypatch, tmp_path):
    monkeypatch.setattr(trials, "CHANNELS_EACH", 1)
    monkeypatch.setattr(views, "PIECES_PER_ROOT_SECOND", 0)
    voices = []
    for number, corpus in enumerate(4 * list(corpora.LAYOUTS)):
        lengths = [13, 8] if corpus == corpora.DEV_READERS else [22]
        voices.append(corpora.Voice(corpus, str(number), [say(number, s, take=s) for s in lengths]))
    noises = (np.random.default_rng(0).standard_normal(16000, np.float32),)
    folds = trials.make_folds(voices, noises)
    material = views.Material.draw(voices, noises, is_wide=True)
    for fold in folds:
        kept = material.without(fold.leaves_out)
        assert {piece.voice for piece in kept.pieces + kept.cohort}.isdisjoint(s.voice for s in fold.sittings)

    view = View(SupervectorBackend(GMM(8, random_state=0), rank=4, frontend=Cepstra(c0=True, deltas=1)))
    scores = train.cross_fit(view, material, folds)
    described = train.describe_trials(folds)
    assert scores[described["is_target"]].mean() > scores[~described["is_target"]].mean() + 2

    save_tensors(tmp_path / "trials.safetensors", described)
    save_tensors(tmp_path / "only.safetensors", view.learnt_state() | {"scores": scores})
    backend = train.ReadyBackend({"only": view}, [tmp_path / "mine.safetensors"])
    save_tensors(tmp_path / "mine.safetensors", train.calibrate(backend, tmp_path, {"only"}))
    backend.fit()
    own, again, other = (
        backend.encode(torch.from_numpy(say(v, 6, take=t))[:, None]) for v, t in [(50, 0), (50, 1), (51, 0)]
    )
    same, different = backend([again, other], backend.enroll([own])).flatten()
    assert same > different
