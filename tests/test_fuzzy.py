import os
import subprocess
import sys

import numpy as np
import oracles
import pytest
import torch
from helpers import clusters
from scipy.special import softmax

from fgmm_plugin import FCM, FGMM, GMM, T2FGMM, GustafsonKessel, InputError
from fgmm_plugin.mixture import CollapseWarning

pytestmark = pytest.mark.filterwarnings("ignore::fgmm_plugin.mixture.ConvergenceWarning")
PRECISIONS = [("float64", 0, 1e-8), ("float32", 3000, 2e-3)]


def one_step(estimator, x, **settings):
    """The model after one iteration, and the start that it took."""
    full = settings.get("covariance_type") == "full"
    start = np.array([0.1, 0.2, 0.3, 0.4]), x[:4] + np.float64(0.1), np.linspace(1, 4, 20).reshape(4, 5)
    precisions = np.stack([np.diag(1 / v) for v in start[2]]) if full else 1 / start[2]
    given = {"weights_init": start[0], "means_init": start[1], "precisions_init": precisions}
    return estimator(4, max_iter=1, **given, **settings).fit(x), start


def assert_parameters(model, expected, tolerance):
    for found, wanted in zip((model.weights_, model.means_, model.covariances_), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=tolerance)


@pytest.mark.parametrize("distance", ["paper", "unit_free"])
@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize(("dtype", "offset", "tolerance"), PRECISIONS)
def test_fgmm_matches_the_equations(distance, kind, dtype, offset, tolerance):
    frames = (clusters() + offset).astype(dtype)
    model, start = one_step(FGMM, frames, m=1.05, distance=distance, covariance_type=kind)
    x = frames.astype(float)
    d2 = oracles.distances(x, *start) - (distance == "unit_free") * 0.5 * np.log(2 * np.pi * 0.01 * x.var(0)).sum()
    weights = oracles.memberships(d2, 1.05) ** 1.05
    assert_parameters(model, oracles.update(x, weights, kind == "full"), tolerance)
    assert model.objective_history_[0] == pytest.approx((weights * d2).sum() / len(x), abs=tolerance)


def test_entropy_memberships_are_a_softmax():
    x = clusters()
    model, start = one_step(FGMM, x, membership="entropy", temperature=1.5)
    assert_parameters(model, oracles.update(x, softmax(-oracles.distances(x, *start) / 1.5, 1)), 1e-8)


def test_the_noise_cluster_is_one_more_distance():
    x = clusters()
    model, start = one_step(FGMM, x, membership="noise", m=1.1, distance="paper", noise_quantile=0.9)
    d2 = oracles.distances(x, *start)
    weights = oracles.memberships(np.c_[d2, np.full(len(x), np.quantile(d2.min(1), 0.9))], 1.1)[:, :-1] ** 1.1
    assert_parameters(model, oracles.update(x, weights), 1e-8)


def test_fuzzy_c_means_matches_the_equations():
    x = clusters()
    model, (_, means, _) = one_step(FCM, x, m=1.5)
    weights = oracles.memberships(((x[:, None] - means) ** 2).sum(-1), 1.5) ** 1.5
    np.testing.assert_allclose(model.means_, oracles.update(x, weights)[1], atol=1e-8)
    d2 = ((x[:, None] - model.means_) ** 2).sum(-1)
    np.testing.assert_allclose(-model.score_samples(x), (oracles.memberships(d2, 1.5) ** 1.5 * d2).sum(1), atol=1e-8)


def test_gustafson_kessel_matches_the_equations():
    x = clusters()
    model, (_, means, variances) = one_step(GustafsonKessel, x, m=1.5, covariance_type="full")
    d2 = ((x[:, None] - means) ** 2 / variances).sum(-1) * variances.prod(1) ** (1 / 5)
    assert_parameters(model, oracles.update(x, oracles.memberships(d2, 1.5) ** 1.5, full=True), 1e-8)


@pytest.mark.filterwarnings("ignore::fgmm_plugin.mixture.CollapseWarning")
@pytest.mark.parametrize("seed", range(40))
def test_the_objective_never_rises(seed):
    random = np.random.default_rng(seed)
    kinds = [(FGMM, {"membership": name}) for name in ("fuzzy", "noise", "entropy")] + [
        (FCM, {}),
        (GustafsonKessel, {}),
    ]
    estimator, settings = kinds[seed % 5]
    kind = "full" if estimator is GustafsonKessel else str(random.choice(["diag", "full", "tied", "spherical"]))
    x = clusters(400, random.integers(2, 9), seed=seed) * 10 ** random.uniform(-2, 2)
    model = estimator(int(random.integers(2, 9)), kind, 15, 0, seed, m=random.uniform(1.01, 2), **settings).fit(x)
    history = model.objective_history_
    assert (np.diff(history) <= 1e-9 * np.abs(history[1:])).all()


def test_the_default_distance_ignores_the_unit():
    x = clusters()
    plain, small = (FGMM(4).fit(x * scale) for scale in (1, 1e-3))
    np.testing.assert_allclose(small.means_ * 1e3, plain.means_, atol=1e-5)
    assert small.m_ == pytest.approx(plain.m_)


def test_the_papers_distance_stops_where_it_turns_negative():
    with pytest.raises(InputError, match="feature scale"):
        FGMM(4, m=1.05, distance="paper").fit(clusters() / 100)


def test_a_collapse_is_reported_with_its_cause():
    with pytest.warns(CollapseWarning, match="m=2 shares"):
        FGMM(8, m=2.0).fit(clusters(features=20, centres=1))


@pytest.mark.parametrize(("uncertainty", "k"), [("mean", 0.5), ("mean", 3), ("variance", 0.3), ("variance", 0.8)])
@pytest.mark.parametrize("fuzzy", [False, True])
@pytest.mark.parametrize(("dtype", "offset", "tolerance"), PRECISIONS)
def test_type2_bounds_match_the_equations(uncertainty, k, fuzzy, dtype, offset, tolerance):
    x = (clusters() + offset).astype(dtype)
    model = T2FGMM(6, uncertainty=uncertainty, k=k, fuzzy=fuzzy).fit(x)
    np.testing.assert_array_equal(model.means_, (FGMM if fuzzy else GMM)(6).fit(x).means_)
    expected = oracles.bounds(x.astype(float), model.weights_, model.means_, model.covariances_, uncertainty, k)
    np.testing.assert_allclose(model.score_bounds(x), expected, atol=tolerance)
    np.testing.assert_allclose(model.interval_length(x), np.diff(expected)[:, 0], atol=2 * tolerance)
    assert (np.diff([expected[:, 0], model.score_samples(x), expected[:, 1]], axis=0) >= -tolerance).all()


@pytest.mark.parametrize(("uncertainty", "k"), [("mean", 0), ("variance", 1)])
def test_without_uncertainty_the_bounds_meet(uncertainty, k):
    x = clusters()
    model = T2FGMM(4, uncertainty=uncertainty, k=k).fit(x)
    np.testing.assert_allclose(model.score_bounds(x).T, [model.score_samples(x)] * 2, atol=1e-9)


@pytest.mark.parametrize("features", [1, 4, 7, 13])
def test_the_compiled_kernel_agrees_with_the_tensor_path(features):
    x = torch.from_numpy(clusters(features=features)).float()
    model = T2FGMM(5).fit(x)
    bank = model.interval_bank(model.mixture_[None])
    moments = bank.basis.expand(x, bank.dtype)
    compiled = torch.stack(list(bank.distances(bank.table[0], moments)))
    torch.testing.assert_close(
        compiled, bank.tensor_distances(bank.table[0], moments[1 : 1 + features]), atol=1e-3, rtol=1e-5
    )


@pytest.mark.parametrize("settings", [{"uncertainty": "variance", "k": 0}, {"k": -1}, {"covariance_type": "full"}])
def test_undefined_uncertainty_is_refused(settings):
    with pytest.raises(InputError, match="uncertain"):
        T2FGMM(2, **settings)


def test_a_type2_mixture_has_an_m_only_if_it_is_fuzzy():
    assert T2FGMM(2, fuzzy=True, m=1.03).fit(clusters()).m_ == 1.03
    with pytest.raises(AttributeError, match="fuzzy=True"):
        _ = T2FGMM(2).fit(clusters()).m_


THREADS_SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from fgmm_plugin import T2FGMM

x = np.random.default_rng(0).standard_normal((20_000, 12), dtype="float32")
model = T2FGMM(64, max_iter=0).fit(x[:1000])
alone = model.score_bounds(x)
with ThreadPoolExecutor(4) as pool:
    assert all(np.array_equal(bounds, alone) for bounds in pool.map(model.score_bounds, [x] * 16))
"""


def test_uncertain_means_run_in_threads_with_nowhere_to_cache(tmp_path):
    # Numba may cache only under a home that is a file. Permissions would not stop a test that runs as root.
    (tmp_path / "home").touch()
    environment = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator",
        "HOME": str(tmp_path / "home"),
        "XDG_CACHE_HOME": str(tmp_path / "home"),
    }
    done = subprocess.run([sys.executable, "-c", THREADS_SCRIPT], env=os.environ | environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
