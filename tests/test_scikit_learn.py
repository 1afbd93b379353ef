"""The estimators among scikit-learn's tools, and the methods that they share with its `GaussianMixture`."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import clusters
from scipy.stats import chisquare, kstest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fgmm_plugin import FCM, FGMM, GMM, T2FGMM, GustafsonKessel, InputError

pytestmark = [
    pytest.mark.filterwarnings("ignore::fgmm_plugin.mixture.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::fgmm_plugin.mixture.CollapseWarning"),
]
ESTIMATORS = [GMM, FGMM, T2FGMM, FCM, GustafsonKessel]
TYPES = ["diag", "full", "tied", "spherical"]
EXCEPTIONS = {"check_do_not_raise_errors_in_init_or_set_params": "the constructor refuses a bad setting at once"}


def twin_of(model):
    """scikit-learn's estimator with the same parameters."""
    twin = GaussianMixture(model.n_components, covariance_type=model.covariance_type)
    twin.weights_, twin.means_, twin.covariances_ = model.weights_, model.means_, model.covariances_
    if model.mixture_.full:
        twin.precisions_cholesky_ = np.linalg.cholesky(np.linalg.inv(model.covariances_))
    else:
        twin.precisions_cholesky_ = model.covariances_**-0.5
    return twin


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learns_checks_pass_but_for_the_listed_exception(estimator):
    checks = check_estimator(estimator(2, max_iter=5), on_fail=None, on_skip=None)
    failures = {check["check_name"]: check["exception"] for check in checks if check["status"] == "failed"}
    assert failures.keys() == EXCEPTIONS.keys(), failures
    assert "check_sample_weight_equivalence_on_dense_data" in {check["check_name"] for check in checks}


def test_the_estimators_do_not_import_scikit_learn():
    script = "import sys, fgmm_plugin; fgmm_plugin.GMM().fit([[0.0], [1.0]]); sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_pipeline_is_its_steps_and_passes_weights_on():
    x = clusters(400)
    weights = np.arange(400) % 3
    scaled = StandardScaler().fit_transform(x)
    pipeline = make_pipeline(StandardScaler(), FGMM(4))
    with pytest.raises(NotFittedError):
        pipeline.predict(x)
    alone = FGMM(4).fit(scaled, sample_weight=weights)
    np.testing.assert_array_equal(pipeline.fit_predict(x, fgmm__sample_weight=weights), alone.predict(scaled))
    assert pipeline.score(x) == alone.score(scaled)


def test_a_grid_search_finds_what_scikit_learns_own_mixture_finds():
    x = clusters(600)
    grid = {"n_components": [1, 2, 4]}
    settings = {"covariance_type": "diag", "n_init": 8, "tol": 1e-4, "random_state": 0}
    ours = GridSearchCV(GMM(**settings), grid, cv=2).fit(x)
    theirs = GridSearchCV(GaussianMixture(**settings), grid, cv=2).fit(x)
    assert ours.best_params_ == theirs.best_params_ == {"n_components": 4}
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=0.01)


@pytest.mark.filterwarnings("ignore")
def test_a_bad_combination_costs_a_grid_search_only_its_own_score():
    search = GridSearchCV(T2FGMM(2), {"uncertainty": ["mean", "variance"], "k": [0.5, 2]}, cv=2).fit(clusters(200))
    failed = np.array(search.cv_results_["params"])[np.isnan(search.cv_results_["mean_test_score"])]
    assert failed.tolist() == [{"k": 2, "uncertainty": "variance"}]


def test_a_clone_has_the_settings_and_not_the_fit():
    copy = clone(FGMM(3, m=1.05, n_init=2).fit(clusters(100)))
    assert copy.get_params() == FGMM(3, m=1.05, n_init=2).get_params()
    with pytest.raises(NotFittedError):
        copy.score(clusters(100))
    with pytest.raises(InputError, match="did you mean 'n_components'"):
        copy.set_params(n_component=2)


@pytest.mark.parametrize("estimator", [GMM, FGMM, FCM])
@pytest.mark.parametrize("kind", TYPES)
def test_information_criteria_match_scikit_learn(estimator, kind):
    x = clusters(300)
    model = estimator(3, kind, max_iter=2).fit(x[:200])
    assert model.bic(x) == pytest.approx(twin_of(model).bic(x), rel=1e-10)
    assert model.aic(x) == pytest.approx(twin_of(model).aic(x), rel=1e-10)


@pytest.mark.parametrize("kind", TYPES)
def test_samples_follow_the_mixture(kind):
    model = GMM(3, kind).fit(clusters(300) @ np.triu(np.ones((5, 5))))
    frames, components = model.sample(6000)
    assert chisquare(np.bincount(components), 6000 * model.weights_).pvalue > 1e-3
    covariances = model.mixture_.covariances if model.mixture_.full else model.mixture_.covariances.diag_embed()
    offsets = frames - model.means_[components]
    squares = np.einsum("ti,tij,tj->t", offsets, np.linalg.inv(covariances)[components], offsets)
    assert kstest(squares, "chi2", [5]).pvalue > 1e-3
    np.testing.assert_array_equal(model.sample(6000)[0], frames)


def test_fit_predict_gives_scikit_learns_labels():
    x = clusters(300)
    model = GMM(4)
    np.testing.assert_array_equal(model.fit_predict(x), twin_of(model).predict(x))


@pytest.mark.parametrize("estimator", [GMM, FGMM, T2FGMM])
def test_more_starts_never_lower_the_score_and_reach_scikit_learns(estimator):
    x = clusters(400, 2, centres=9)
    one, five = (
        np.array([estimator(7, random_state=seed, n_init=count).fit(x).score(x) for seed in range(3)])
        for count in (1, 5)
    )
    assert (five >= one).all() and (five > one).any()
    theirs = GaussianMixture(7, covariance_type="diag", n_init=5, random_state=0).fit(x).score(x)
    assert five == pytest.approx(theirs, abs=0.05)


@pytest.mark.parametrize(
    ("estimator", "settings", "n_frames"),
    [
        *((estimator, {}, 300) for estimator in ESTIMATORS),
        *((GMM, {"covariance_type": kind}, 300) for kind in TYPES[1:]),
        *((GMM, {"init_params": method}, 300) for method in ("kmeans", "k-means++", "random", "split")),
        (GMM, {"n_init": 2}, 300),
        (GMM, {"n_components": 10}, 12_000),
    ],
)
def test_whole_weights_give_the_model_of_repeated_frames(estimator, settings, n_frames):
    x = clusters(n_frames)
    weights = np.random.default_rng(0).integers(4, size=n_frames)
    repeated = x.repeat(weights, 0)
    x[weights == 0] = np.nan
    model = estimator(**{"n_components": 4, "max_iter": 5} | settings).fit(x, sample_weight=weights)
    oracle = estimator(**{"n_components": 4, "max_iter": 5} | settings).fit(repeated)
    for name in ("weights_", "means_", "covariances_", "objective_history_"):
        np.testing.assert_allclose(getattr(model, name), getattr(oracle, name), atol=1e-8)
    assert model.score(x, sample_weight=weights) == pytest.approx(oracle.score(repeated), abs=1e-8)


@pytest.mark.parametrize("scale", [1e-30, 0.01, 1, 1e30])
def test_weights_of_any_scale_give_the_weighted_mean_and_variance(scale):
    x = torch.from_numpy(clusters(200))
    weights = np.random.default_rng(0).exponential(scale, 200)
    model = GMM(1, "full").fit(x, sample_weight=weights)
    np.testing.assert_allclose(model.means_[0], np.average(x, 0, weights), atol=1e-9)
    np.testing.assert_allclose(model.covariances_[0], np.cov(x.T, aweights=weights / scale, ddof=0), atol=1e-9)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1, 1], "one value for each"), ([1, -1, 1], "negative"), ([1, np.nan, 1], "finite"), ([0, 0, 0], "zero")],
)
def test_bad_weights_are_named(weights, cause):
    with pytest.raises(InputError, match=cause):
        GMM().fit(clusters(3), sample_weight=weights)
