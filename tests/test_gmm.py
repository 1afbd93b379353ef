import numpy as np
import pytest
import torch
from helpers import clusters
from sklearn.mixture import GaussianMixture

from fgmm_plugin import FGMM, GMM, InputError
from fgmm_plugin.mixture import product

TYPES = ["diag", "full", "tied", "spherical"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("dtype", "offset", "tolerance"), [("float64", 0, 1e-8), ("float32", 3000, 2e-3)])
@pytest.mark.parametrize("iterations", [1, 6])
def test_em_matches_scikit_learn_from_the_same_start(kind, dtype, offset, tolerance, iterations):
    x = (clusters() + offset).astype(dtype)
    precisions = {
        "diag": np.ones((4, 5)),
        "full": np.tile(np.eye(5), (4, 1, 1)),
        "tied": np.eye(5),
        "spherical": np.ones(4),
    }
    start = {"weights_init": np.full(4, 0.25), "means_init": x[:4].astype(float), "precisions_init": precisions[kind]}
    settings = {"n_components": 4, "covariance_type": kind, "max_iter": iterations, "tol": 0, **start}
    ours, theirs = GMM(**settings).fit(x), GaussianMixture(reg_covar=0, **settings).fit(x.astype(float))
    for name in ("weights_", "means_", "covariances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=tolerance)
    np.testing.assert_allclose(ours.score_samples(x), theirs.score_samples(x.astype(float)), atol=10 * tolerance)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x.astype(float)), atol=10 * tolerance)
    assert ours.n_iter_ == iterations


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "split"])
def test_every_start_is_repeatable_and_reaches_scikit_learns_likelihood(kind, start):
    x = clusters().astype("float32")
    first, again = (GMM(5, kind, init_params=start, random_state=3).fit(x) for _ in range(2))
    np.testing.assert_array_equal(first.means_, again.means_)
    assert (np.diff(first.objective_history_) < 1e-5).all()
    assert first.score(x) > GaussianMixture(4, covariance_type=kind, random_state=0).fit(x).score(x) - 0.1


def test_another_seed_gives_another_model():
    assert not np.allclose(*(GMM(8, random_state=seed).fit(clusters()).means_ for seed in (0, 1)))


@pytest.mark.parametrize("estimator", [GMM, FGMM])
@pytest.mark.parametrize("kind", TYPES)
def test_floors_hold_on_repeated_frames_and_a_constant_feature(estimator, kind):
    x = np.repeat(clusters(12), 30, 0)
    x[:, 0] = 7
    model = estimator(10, kind, variance_floor=0.01, weight_floor=1e-3).fit(x)
    assert np.isfinite(model.score_samples(x)).all()
    assert model.weights_.min() > 0.99e-3
    assert (model.mixture_.variances.numpy()[:, 1:].mean(1) >= 0.0099 * x.var(0)[1:].min()).all()


@pytest.mark.parametrize("parts", ["m", "mw", "mv", "mwv"])
def test_map_adaptation_matches_reynolds_equations(parts):
    ubm, x = GMM(4).fit(clusters()), clusters(60) + 0.5
    shares = ubm.predict_proba(x)
    counts = shares.sum(0)[:, None]
    alpha = counts / (counts + 16)
    means = alpha * (shares.T @ x) / counts + (1 - alpha) * ubm.means_
    variances = alpha * (shares.T @ x**2) / counts + (1 - alpha) * (ubm.covariances_ + ubm.means_**2) - means**2
    weights = (alpha * counts / len(x) + (1 - alpha) * ubm.weights_[:, None])[:, 0]
    adapted = ubm.adapt(x, 16, parts)
    np.testing.assert_allclose(adapted.means_, means, atol=1e-9)
    np.testing.assert_allclose(adapted.covariances_, variances if "v" in parts else ubm.covariances_, atol=1e-9)
    np.testing.assert_allclose(adapted.weights_, weights / weights.sum() if "w" in parts else ubm.weights_, atol=1e-9)


@pytest.mark.parametrize("estimator", [GMM, FGMM])
def test_training_resumes_to_the_same_model(estimator):
    states, x = [], clusters().astype("float32")
    whole = estimator(8, max_iter=9, tol=0).fit(x, on_iteration=lambda state: states.append(dict(state)))
    np.testing.assert_array_equal(estimator(8, max_iter=9, tol=0).fit(x, resume=states[3]).means_, whole.means_)


def test_tensors_give_tensors_and_inputs_are_left_alone():
    x = torch.from_numpy(clusters()).float()
    original = x.clone()
    assert isinstance(GMM(3).fit(x).score_samples(x), torch.Tensor)
    assert x.equal(original)


@pytest.mark.parametrize("shape", [(512, 81, 2048), (64, 2048, 41), (3, 5, 7)])
def test_the_private_product_agrees_with_the_public_one(shape):
    torch.manual_seed(0)
    left, right = torch.randn(shape[:2]), torch.randn(shape[1:])
    torch.testing.assert_close(product.product(left, right), left @ right, atol=1e-3, rtol=1e-4)


def test_the_public_product_takes_over_where_the_private_one_is_missing(monkeypatch):
    def missing(*_):
        raise AttributeError

    monkeypatch.setattr(product, "_onednn", missing)
    monkeypatch.setattr(product, "_onednn_is_faster", product._onednn_is_faster.__wrapped__)
    assert product.product(torch.ones(512, 64), torch.ones(64, 512)).eq(64).all()


@pytest.mark.parametrize(
    ("settings", "frames", "cause"),
    [
        ({"n_components": 0}, clusters(), "n_components"),
        ({"covariance_type": "round"}, clusters(), "covariance_type"),
        ({"n_components": 9}, clusters(8), "too few"),
        ({}, np.full((9, 2), np.nan), "NaN"),
        ({}, np.zeros(9), "shape"),
        ({"n_components": 2, "means_init": np.zeros((3, 5))}, clusters(), "means_init"),
    ],
)
def test_mistakes_are_named(settings, frames, cause):
    with pytest.raises(InputError, match=cause):
        GMM(**settings).fit(frames)
