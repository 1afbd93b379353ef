"""What makes training fast must not change what it means: the start, threads, stacks and mixed precision."""

import numpy as np
import oracles
import pytest
import torch
from helpers import clusters
from scipy.special import logsumexp, softmax

from fgmm_plugin import FCM, FGMM, GMM, T2FGMM, GustafsonKessel, InputError
from fgmm_plugin.mixture import ConvergenceWarning, Mixture, moments
from fgmm_plugin.mixture.resizing import merge_down_to
from fgmm_plugin.mixture.scoring import mean_scores
from fgmm_plugin.mixture.statistics import Accumulator

pytestmark = [
    pytest.mark.filterwarnings("ignore::fgmm_plugin.mixture.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::fgmm_plugin.mixture.CollapseWarning"),
]


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def assert_same_model(found, expected, tolerance):
    assert found.state_.keys() == expected.state_.keys()
    for name, value in expected.state_.items():
        np.testing.assert_allclose(found.state_[name], value, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("estimator", "kind"), [(GMM, "diag"), (GMM, "full"), (FGMM, "diag")])
def test_the_number_of_threads_changes_no_bit(threads, estimator, kind):
    x = clusters(20_000, centres=12).astype("float32")
    models = []
    for count in (1, 3):
        threads(count)
        models.append(estimator(12, kind, max_iter=2).fit(x))
        assert torch.get_num_threads() == count
    assert_same_model(*models, tolerance=0)


def test_the_number_of_threads_changes_no_score(threads):
    x = torch.from_numpy(clusters(9000)).float()
    model = T2FGMM(64, init_params="k-means++", max_iter=0).fit(x[:1000])
    many = model.bank(Mixture.stack([model.adapt(part).mixture_ for part in x.split(200)]))
    found = []
    for count in (1, 3):
        threads(count)
        scores = [model.score_bounds(x), mean_scores(many, x[:1500].split(400)), mean_scores(many, [x[:300]])]
        found.append([*scores, model.statistics(x.split(3000)).sums, model.score(x)])
        assert torch.get_num_threads() == count
    torch.testing.assert_close(*found, atol=0, rtol=0)


def test_an_error_in_a_thread_reaches_the_caller_and_leaves_torch_as_it_was(threads):
    threads(2)
    sets = [clusters(100), clusters(100, 3), np.full((100, 4), np.nan)]
    with pytest.raises(InputError, match="NaN"):
        GMM(2).fit_each(sets)
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize("kind", ["diag", "full", "tied", "spherical"])
@pytest.mark.parametrize("n_frames", [2000, 20_000])
def test_the_stepwise_start_is_nearly_a_trained_mixture(kind, n_frames):
    """The oracle is EM from the true means. The frames come cluster by cluster, as speech comes speaker by speaker."""
    random = np.random.default_rng(0)
    centres = random.normal(0, 3, (12, 6))
    x = (centres[np.arange(n_frames) * 12 // n_frames] + random.standard_normal((n_frames, 6))).astype("float32")
    best = GMM(12, kind, means_init=centres, tol=1e-5).fit(x).score(x)
    # One seed may find a local optimum.
    assert GMM(12, kind, max_iter=0, n_init=4).fit(x).score(x) == pytest.approx(best, abs=0.02)


def test_full_passes_after_the_stepwise_start_are_exact_em():
    x = clusters(20_000, centres=20)
    start = GMM(10, max_iter=0).fit(x)
    model = GMM(10, max_iter=1).fit(x)
    d2 = oracles.distances(x, start.weights_, start.means_, start.covariances_)
    np.testing.assert_allclose(model.means_, oracles.update(x, softmax(-d2, 1))[1], atol=1e-9)
    assert model.objective_history_[0] == pytest.approx(-logsumexp(-d2, 1).mean())


def test_merging_takes_twins_and_the_starved_and_spares_a_rare_far_component():
    random = np.random.default_rng(0)
    x = torch.from_numpy(np.r_[random.normal(0, 1, 3000), random.normal(8, 1, 1000), random.normal(60, 1, 3)][:, None])
    parts = {
        "twin": (0.375, -0.1),
        "other twin": (0.375, 0.1),
        "far": (1e-3, 60),
        "plain": (0.249, 8),
        "starved": (1e-6, 11),
    }
    weights, means = torch.tensor(list(parts.values()), dtype=torch.float64).T
    merged = merge_down_to(3, Mixture(weights, means[:, None], torch.ones_like(means[:, None])), x)
    order = merged.means[:, 0].argsort()
    np.testing.assert_allclose(merged.weights[order], [0.75, 0.249, 1e-3], atol=1e-5)
    np.testing.assert_allclose(merged.means[order, 0], [0, 8, 60], atol=1e-4)
    np.testing.assert_allclose(merged.covariances[order, 0], [1.01, 1, 1], atol=1e-4)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_a_narrow_component_is_exact_while_the_others_stay_in_float32(kind):
    x = clusters(3000)
    x[:200] = 4 + 0.005 * np.random.default_rng(0).standard_normal((200, 5))
    x = x.astype("float32")
    start = GMM(8, kind).fit(x.astype(float))
    rule = start.training_rule()
    basis = moments.Basis.about(start.centre_, kind == "full")
    accumulator = Accumulator(rule.distance(start.mixture_), rule.membership, basis, torch.float32)
    assert accumulator.dtype == torch.float32 and accumulator.has_narrow

    precisions = np.linalg.inv(start.covariances_) if kind == "full" else 1 / start.covariances_
    model = GMM(8, kind, 1, weights_init=start.weights_, means_init=start.means_, precisions_init=precisions).fit(x)
    d2 = oracles.distances(x.astype(float), start.weights_, start.means_, start.covariances_)
    _, means, covariances = oracles.update(x.astype(float), softmax(-d2, 1), kind == "full")
    np.testing.assert_allclose(model.means_, means, atol=1e-4)
    variances = covariances.diagonal(axis1=1, axis2=2) if kind == "full" else covariances
    np.testing.assert_allclose(model.mixture_.variances, variances, rtol=1e-3)
    assert model.objective_history_[0] == pytest.approx(-logsumexp(-d2, 1).mean(), abs=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [
        *(GMM(4, kind, variance_floor=0.05) for kind in ("diag", "full", "tied", "spherical")),
        GMM(4, init_params="random", max_iter=12),
        GMM(4, "full", init_params="kmeans", max_iter=1),
        GMM(4, weights_init=[0.1, 0.2, 0.3, 0.4], max_iter=1),
        GMM(4, n_init=2),
        GMM(4, max_iter=0),
        FGMM(4),
        FGMM(4, membership="noise", distance="paper"),
        T2FGMM(4, fuzzy=True, membership="entropy"),
        FCM(4, norm="diagonal"),
        GustafsonKessel(4),
    ],
)
def test_mixtures_trained_together_are_those_trained_alone(threads, estimator):
    threads(2)
    sets = [(1 + seed) * clusters(count, seed=seed) + 100 * seed for seed, count in enumerate((150, 400, 40, 300))]
    sets[3][7] = 1e7
    sets.append(clusters(100, 3))
    for together, frames in zip(estimator.fit_each(sets), sets, strict=True):
        assert type(together) is type(estimator)
        assert_same_model(together, type(estimator)(**estimator.get_params()).fit(frames), 1e-6)
    assert not hasattr(estimator, "state_")


def test_a_stack_in_float32_keeps_a_narrow_component_of_one_of_its_mixtures():
    sets = [clusters(500, seed=seed).astype("float32") for seed in range(3)]
    sets[1][:50] = 9
    for together, frames in zip(GMM(5).fit_each(sets), sets, strict=True):
        assert together.score(frames) == pytest.approx(GMM(5).fit(frames).score(frames), abs=1e-3)


def test_training_together_warns_and_refuses_as_training_alone_does():
    assert GMM(4).fit_each([]) == []
    with pytest.warns(ConvergenceWarning):
        GMM(4, max_iter=1).fit_each([clusters(100)] * 2)
    with pytest.raises(InputError, match="3 frames are too few"):
        GMM(4).fit_each([clusters(100), clusters(3)])
