"""Supervectors and the parts of a ready model, against the formulas written out."""

import numpy as np
import pytest
import torch
from fgmm_plugin.recipes.ready import channels, corpora, train, trials, views
from helpers import results, say
from scipy.spatial.distance import cdist
from sklearn.linear_model import QuantileRegressor

from fgmm_plugin import GMM
from fgmm_plugin.backends import Supervector, SupervectorBackend, TrainingSet, View, supervector
from fgmm_plugin.backends.quantised import Quantised
from fgmm_plugin.backends.view import Embedded
from fgmm_plugin.frontend import Cepstra
from fgmm_plugin.frontend.traits import N_TOTALS, N_TRAITS, NAMES, Traits
from fgmm_plugin.runtime.stateful import save_tensors
from fgmm_plugin.scoring import novelty, quality_fusion
from fgmm_plugin.scoring.quality_fusion import Comparisons, QualityFusion, Side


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

    encoder.limit = 2
    limited = np.tanh(shifts / (2 * np.sqrt(np.mean(shifts**2))))
    assert encoder(frames).numpy() == pytest.approx(limited / np.linalg.norm(limited), abs=1e-4)


def test_short_slopes_are_central_differences_and_even_dynamics_scale_them():
    waveform = torch.from_numpy(say(0))
    static, slopes = Cepstra(4, c0=True, deltas=1, delta_frames=3)(waveform, 16000).chunk(2, dim=1)
    assert torch.allclose(slopes[1:-1], (static[2:] - static[:-2]) / 2, atol=1e-4)
    even = Cepstra(4, c0=True, deltas=1, delta_frames=3, even_dynamics=True)(waveform, 16000)
    assert torch.equal(even[:, 1:5], static[:, 1:])
    assert [float(part.std()) for part in (even[:, 0], even[:, 5], even[:, 6:])] == pytest.approx([1, 1, 1], abs=0.12)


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


def test_steadiness_is_what_a_recordings_windows_share_over_what_they_do_not():
    """Windows of 2 s share a part whose squared length is 0.6, beside noise of 1."""
    torch.manual_seed(0)
    size = 20_000
    windows = torch.nn.functional.normalize(0.6**0.5 * torch.randn(size) + torch.randn(20, size))
    row = torch.cat([2 * windows.sum(0), 20 * torch.tensor([2.0, 4.0, 4.0])])
    view = View(SupervectorBackend(GMM(4)))
    view.cohort.store(torch.randn(40, size))
    side = Side.of(torch.ones(1, N_TOTALS), [Embedded.of(view.enroll(row[None])).measures])
    assert float(side.seconds) == 40
    assert float(side.steadiness) == pytest.approx(0.6 / 2, rel=0.05)


def test_novelty_is_scipys_mahalanobis_distance():
    torch.manual_seed(0)
    ordinary = Traits(5 * torch.cat([torch.ones(400, 1), 3 * torch.randn(400, N_TOTALS - 1)], 1))
    measure = novelty.Novelty(novelty.TELEPHONE_BANDS)
    measure.fit(ordinary)
    profiles = ordinary.profile(novelty.TELEPHONE_BANDS).double().numpy()
    precision = np.linalg.inv(np.cov(profiles.T) + np.eye(profiles.shape[1]))
    squares = cdist(profiles, profiles.mean(0)[None], "mahalanobis", VI=precision)[:, 0] ** 2
    assert measure(ordinary).numpy() == pytest.approx(np.log(squares / squares.mean()), abs=1e-6)


def test_quantile_regression_is_scikit_learns():
    random = np.random.default_rng(0)
    terms = np.c_[np.ones(1500), random.random((1500, 2))]
    values = terms @ [1, 2, -1] + random.standard_normal(1500)
    found = quality_fusion._regress_quantile(torch.from_numpy(terms), torch.from_numpy(values), 0.9, n_free=3)
    expected = QuantileRegressor(quantile=0.9, alpha=0, fit_intercept=False).fit(terms, values).coef_
    assert found.numpy() == pytest.approx(expected, abs=0.1)


def test_fusion_holds_the_rate_in_each_condition_and_ignores_wide_views_on_a_telephone():
    torch.manual_seed(0)
    count = 30_000
    is_target = torch.arange(count) % 10 == 0
    is_narrow, is_noisy, is_novel = torch.rand(3, count) < 0.3
    per_second = torch.zeros(count, N_TOTALS)
    per_second[:, 0] = 1
    per_second[:, 1 + NAMES.index("narrow")] = is_narrow
    per_second[:, 1 + NAMES.index("noisy")] = is_noisy
    per_second[:, N_TRAITS:] = torch.randn(count, N_TOTALS - N_TRAITS)
    per_second[:, -1] += 40 * is_novel
    cosines = torch.randn(count, 2) + (4 * is_target + 2 * is_noisy + 3 * is_novel)[:, None]
    cosines[is_narrow, 0] = 100 * torch.rand(int(is_narrow.sum()))
    side = Side.of(5 * per_second, [torch.ones(count, 5)] * 2)
    trials = Comparisons(cosines, side, side, torch.ones(2))

    fusion = QualityFusion([True, False])
    fusion.fit(trials, is_target, ~is_target, Traits(5 * per_second[~is_novel]))
    is_accepted = fusion(trials) > 0
    for group in (is_narrow, is_noisy, is_novel, ~is_narrow & ~is_noisy & ~is_novel):
        assert float(is_accepted[group & ~is_target].float().mean()) == pytest.approx(0.01, abs=0.005)
        assert is_accepted[group & is_target].float().mean() > 0.6


def test_every_fault_changes_the_sound_and_keeps_the_speech():
    waveform = say(0, 2)[:32000]
    noises = (np.random.default_rng(0).standard_normal(16000, np.float32),)
    plain = channels.draw_channel(set(), noises, np.random.default_rng(0))(waveform)
    for fault in channels.FAULTS:
        changed = channels.draw_channel({fault}, noises, np.random.default_rng(0))(waveform)
        levels = [samples[: len(waveform)].reshape(-1, 3200).std(1) for samples in (plain, changed)]
        assert abs(changed[: len(waveform)] - plain).max() > 1e-4, fault
        assert np.corrcoef(*levels)[0, 1] > 0.3, fault


def test_the_training_recipe_calibrates_on_voices_that_each_view_never_heard(monkeypatch, tmp_path):
    monkeypatch.setattr(trials, "N_CHANNELS", 1)
    monkeypatch.setattr(views, "PIECES_PER_ROOT_SECOND", 0)
    monkeypatch.setattr(views, "MIN_PIECES", 2)
    voices = []
    for number, corpus in enumerate(4 * list(corpora.LAYOUTS)):
        lengths = {corpora.DEV_READERS: [13, 8], corpora.READERS: [8]}.get(corpus, [21])
        voices.append(corpora.Voice(corpus, str(number), [say(number, s, take=s) for s in lengths]))
    noises = (np.random.default_rng(0).standard_normal(16000, np.float32),)
    folds = trials.make_folds(voices, noises)
    view = View(SupervectorBackend(GMM(8, random_state=0), rank=4, frontend=Cepstra(c0=True, deltas=1)))
    trained_on = []
    fit = view.backend.fit
    monkeypatch.setattr(view.backend, "fit", lambda training: [trained_on.append(training.speakers), fit(training)])

    scored = train.cross_fit(views.ViewTrainer(view, views.Material.draw(voices, noises)), folds)
    for fold, speakers in zip(folds, trained_on, strict=True):
        assert set(speakers).isdisjoint(sitting.voice.name for sitting in fold.sittings)
    described = train.joined([fold.describe() for fold in folds])
    targets, others = scored["cosines"][described["is_target"]], scored["cosines"][~described["is_target"]]
    assert targets.mean() > others.mean() + others.std()

    for name, stage in {"trials": described, "only.trials": scored, "only": view.learnt_state()}.items():
        save_tensors(tmp_path / f"{name}.safetensors", stage)
    backend = train.ReadyBackend({"only": view}, [tmp_path / "mine.safetensors"])
    save_tensors(tmp_path / "mine.safetensors", train.calibrate(backend, tmp_path, {"only"}))
    backend.fit()
    first, second = (
        [backend.encode(torch.from_numpy(say(voice, 6, take=take))[:, None]) for voice in range(50, 56)]
        for take in range(2)
    )
    ratios = backend(second, backend.enroll(first))[..., 0]
    assert ratios.diagonal().mean() > ratios.mean() + 0.5 * ratios.std()
