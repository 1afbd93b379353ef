"""Supervectors and the parts of a ready model, against the formulas written out."""

import numpy as np
import pytest
import torch
from helpers import results, say
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist

from fgmm_plugin import GMM
from fgmm_plugin.backends import (
    CovarianceSupervector,
    SessionView,
    Supervector,
    SupervectorBackend,
    TrainingSet,
    View,
    covariances,
    supervector,
)
from fgmm_plugin.backends.quantised import Quantised
from fgmm_plugin.backends.view import CHANCE_MARK
from fgmm_plugin.frontend import Cepstra
from fgmm_plugin.frontend.quality import Quality, measure_quality
from fgmm_plugin.frontend.traits import N_TOTALS, RIPPLE_FIRST_BIN, Traits
from fgmm_plugin.scoring import novelty
from fgmm_plugin.scoring.comparisons import Side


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


def test_covariance_statistics_are_the_formula_frame_by_frame():
    torch.manual_seed(0)
    utterances = [torch.randn(covariances.FRAMES_AT_ONCE, 4) @ torch.randn(4, 4) + torch.randn(4) for _ in range(4)]
    encoder = CovarianceSupervector(GMM(3, random_state=0), n_coarse=1, rank=2, session_frames=len(utterances[0]))
    encoder.fit(TrainingSet(utterances, list("aabb")))

    def weights_and_centred(frames):
        return encoder.ubm.estimator.predict_proba(frames[:, [0, 2]].numpy()), (frames - frames.mean(0)).numpy()

    all_weights, all_frames = map(np.concatenate, zip(*map(weights_and_centred, utterances), strict=True))
    scales = torch.cat(utterances).std(0).numpy()
    weights, frames = weights_and_centred(utterances[0][:60])
    statistics = encoder._statistics([utterances[0][:60]])
    for component in range(3):
        mean = np.average(all_frames, 0, all_weights[:, component])
        covariance = np.cov((all_frames / scales).T, aweights=all_weights[:, component], bias=True)
        z = (frames - mean) / scales @ fractional_matrix_power(covariance + covariances.RIDGE * np.eye(4), -0.5)
        products = (z[:, :, None] * z[:, None] - np.eye(4)) / np.sqrt(1 + np.eye(4))
        expected = weights[:, component] @ np.c_[z, products[:, *np.triu_indices(4)]]
        assert statistics.first_order[0, component].numpy() == pytest.approx(expected, abs=0.01)
    assert statistics.occupancies[0].numpy() == pytest.approx(weights.sum(0), abs=1e-3)


def test_a_session_is_long_only_where_its_factors_are_unusual():
    torch.manual_seed(0)
    view = SessionView(SupervectorBackend(GMM(4), rank=3))
    view.cohort.store(torch.randn(40, 10))

    def rows(factors):
        return 2 * torch.cat([torch.randn(len(factors), 10), factors, torch.ones(len(factors), 3)], 1)

    ordinary = rows(torch.randn(2000, 3) * torch.tensor([1.0, 1.0, 3.0]) + 5)
    view.fit_sessions(ordinary)
    view.fault_directions.store(torch.randn(2, 10))
    assert float(view.unpack(view.enroll(ordinary)).sessions.square().sum(1).mean()) == pytest.approx(1, abs=0.06)
    moved = view.unpack(view.enroll(rows(5 + 3 * torch.eye(3)))).sessions
    assert moved.square().sum(1).tolist() == pytest.approx([3, 3, 1 / 3], rel=0.15)


def test_only_a_recording_with_a_fault_bears_its_mark():
    torch.manual_seed(0)
    size = 20_000
    view = SessionView(SupervectorBackend(GMM(4), rank=2))
    view.cohort.store(torch.randn(40, size))
    faults = 0.3 * torch.randn(2, size)

    def rows(vectors):
        return torch.cat([vectors, torch.randn(len(vectors), 2), torch.ones(len(vectors), 3)], 1)

    voices = torch.randn(50, size)
    view.fit_sessions(rows(voices))
    view.fit_marks(rows(voices), [rows(voices + fault) for fault in faults])
    newcomer = torch.randn(size)
    marks = view.unpack(view.enroll(rows(torch.stack([newcomer, *(newcomer + faults)])))).marks
    plain = 0.3 / np.hypot(1, 0.3) - CHANCE_MARK
    assert marks.numpy() == pytest.approx(np.array([[0, 0], [plain, 0], [0, plain]]), abs=0.02)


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
    side = Side.of(torch.ones(1, N_TOTALS), [view.unpack(view.enroll(row[None])).measures])
    assert float(side.seconds) == 40
    assert float(side.steadiness) == pytest.approx(0.6 / 2, rel=0.05)


def test_ripple_is_the_fine_part_of_a_channels_response():
    """On white noise, whose own spectrum has none."""
    noise = torch.randn(160_000, generator=torch.Generator().manual_seed(0))
    echoed = noise + 0.7 * noise.roll(64)
    plain, combed = (Traits.of(Quality(measure_quality(x, 16000)), x).ripple.numpy() for x in (noise, echoed))
    window = torch.hann_window(512).numpy()
    overlap = window[64:] @ window[:-64] / (window @ window)
    bins = RIPPLE_FIRST_BIN + np.arange(-8, len(plain) + 8)
    response = 10 * np.log10(1 + 0.7**2 + 2 * 0.7 * overlap * np.cos(2 * np.pi * bins * 64 / 512))
    assert combed == pytest.approx(response[8:-8] - np.convolve(response, np.ones(17) / 17, "valid"), abs=1)
    assert abs(plain).max() < 1


def test_novelty_is_scipys_mahalanobis_distance():
    torch.manual_seed(0)
    ordinary = Traits(5 * torch.cat([torch.ones(400, 1), 3 * torch.randn(400, N_TOTALS - 1)], 1))
    measure = novelty.Novelty(novelty.TELEPHONE_BANDS)
    measure.fit(ordinary)
    profiles = ordinary.profile(novelty.TELEPHONE_BANDS).double().numpy()
    precision = np.linalg.inv(np.cov(profiles.T) + np.eye(profiles.shape[1]))
    squares = cdist(profiles, profiles.mean(0)[None], "mahalanobis", VI=precision)[:, 0] ** 2
    assert measure(ordinary).numpy() == pytest.approx(np.log(squares / squares.mean()), abs=1e-6)
