import warnings

import numpy as np
import pytest
import torch
from helpers import clusters
from sklearn.mixture import GaussianMixture
from torch.utils._python_dispatch import TorchDispatchMode

from fgmm_plugin import FCM, FGMM, GMM, InputError
from fgmm_plugin.mixture import ConvergenceWarning, product

pytestmark = pytest.mark.filterwarnings("ignore::fgmm_plugin.mixture.ConvergenceWarning")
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
@pytest.mark.parametrize("method", ["stepwise", "kmeans", "k-means++", "random", "split"])
def test_every_initialisation_is_repeatable_and_reaches_scikit_learns_likelihood(kind, method):
    x = clusters().astype("float32")
    first, again = (GMM(4, kind, tol=1e-4, init_params=method, random_state=3).fit(x) for _ in range(2))
    np.testing.assert_array_equal(first.means_, again.means_)
    assert (np.diff(first.objective_history_) < 1e-5).all()
    best = GaussianMixture(4, covariance_type=kind, tol=1e-4, n_init=3, random_state=0).fit(x)
    other = GMM(4, kind, tol=1e-4, init_params=method, random_state=4).fit(x)  # one seed may find a local optimum
    assert max(first.score(x), other.score(x)) == pytest.approx(best.score(x), abs=0.005)


@pytest.mark.parametrize("method", ["stepwise", "kmeans", "k-means++", "split"])
def test_initialisation_alone_finds_separate_clusters(method):
    centres = np.array([[0, 0], [30, 10], [60, 70], [90, 60]])
    x = np.repeat(centres, 200, 0) + np.random.default_rng(0).standard_normal((800, 2))
    means = GMM(4, max_iter=0, init_params=method).fit(x).means_
    np.testing.assert_allclose(means[means[:, 0].argsort()], centres, atol=0.3)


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
    responsibilities = ubm.predict_proba(x)
    counts = responsibilities.sum(0)[:, None]
    alpha = counts / (counts + 16)
    means = alpha * (responsibilities.T @ x) / counts + (1 - alpha) * ubm.means_
    variances = (
        alpha * (responsibilities.T @ x**2) / counts + (1 - alpha) * (ubm.covariances_ + ubm.means_**2) - means**2
    )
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


@pytest.fixture
def on_amd(monkeypatch, tmp_path):
    (tmp_path / "cpuinfo").write_text("vendor_id\t: AuthenticAMD\n")
    monkeypatch.setattr(product, "CPU_INFO", tmp_path / "cpuinfo", raising=False)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(product, "_onednn_is_faster", product._onednn_is_faster.__wrapped__)


class Operations(TorchDispatchMode):
    """Records the name of each operation, and the size of the largest result."""

    def __init__(self):
        super().__init__()
        self.names, self.sizes = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        self.names.append(operation.__name__)
        if isinstance(result, torch.Tensor) and not operation.is_view:
            self.sizes.append(result.numel())
        return result


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize(("rows", "inner", "columns"), [(512, 81, 2048), (64, 2048, 41)])
def test_large_products_on_amd_go_through_onednn_on_any_torch(on_amd, monkeypatch, rows, inner, columns):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)  # as in our oldest torch
    torch.manual_seed(0)
    left, right = torch.randn(rows, inner), torch.randn(inner, columns)
    with Operations() as operations:
        found = product.product(left, right)
    assert operations.names[-1].startswith("_linear_pointwise")
    np.testing.assert_allclose(found, left.double() @ right.double(), atol=1e-3)


@pytest.mark.parametrize("capability", ["AVX2", "AVX512"])
def test_weighted_sums_are_the_same_by_either_route(on_amd, monkeypatch, capability):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    torch.manual_seed(0)
    weights, values = torch.rand(64, 2048), torch.randn(41, 2048)
    np.testing.assert_allclose(product.weighted_sums(weights, values), weights.double() @ values.double().T, atol=1e-3)


def test_the_public_product_takes_over_where_the_private_one_is_missing(on_amd, monkeypatch):
    attempts = []

    def missing(*arguments):
        attempts.append(arguments)
        raise AttributeError

    monkeypatch.setattr(product, "_onednn", missing)
    assert product.product(torch.ones(512, 64), torch.ones(64, 512)).eq(64).all()
    assert attempts


def test_predict_never_holds_a_value_for_each_frame_and_component():
    x = clusters(40_000, 2).astype("float32")
    model = GMM(128, max_iter=0).fit(x[:2000])
    with Operations() as operations:
        labels = model.predict(x)
    assert max(operations.sizes) < 40_000 * 128 / 4
    with Operations() as operations:
        responsibilities = model.predict_proba(x)
    assert operations.sizes.count(40_000 * 128) == 1
    np.testing.assert_array_equal(labels, responsibilities.argmax(1))
    np.testing.assert_array_equal(labels[-500:], model.predict(x[-500:]))


def packed_field(x):
    records = np.zeros(len(x), [("flag", "u1"), ("frame", x.dtype, x.shape[1])])
    records["frame"] = x
    return records["frame"]


LAYOUTS = {
    "reversed": lambda x: x[::-1].copy()[::-1],
    "reversed features": lambda x: x[:, ::-1].copy()[:, ::-1],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "column-major": np.asfortranarray,
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": packed_field,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "features"), [("float32", 5), ("float64", 1)])
def test_any_memory_layout_gives_the_same_model(layout, dtype, features):
    x = clusters(300, features).astype(dtype)
    odd = LAYOUTS[layout](x)
    plain, model = GMM(3).fit(x), GMM(3).fit(odd)
    np.testing.assert_array_equal(model.means_, plain.means_)
    np.testing.assert_array_equal(model.score_samples(odd), plain.score_samples(x))
    np.testing.assert_array_equal(model.predict(odd[:1]), plain.predict(x[:1]))
    np.testing.assert_array_equal(model.adapt(odd).means_, plain.adapt(x).means_)


@pytest.mark.parametrize("dtype", [">i2", "uint32", "float16", "longdouble", "object"])
def test_any_type_of_real_number_is_read(dtype):
    x = (10 * clusters(300) + 200).round()
    np.testing.assert_allclose(GMM(1).fit(x.astype(dtype)).means_[0], x.mean(0), atol=1e-3)


def with_outliers(x, size, count):
    """The first is far out in every feature, and the others each in one."""
    outliers = x[:count].copy()
    outliers[0] = size
    for index in range(1, count):
        outliers[index, index % x.shape[1]] = size * (-1) ** index * index
    return np.concatenate([x[:700], outliers, x[700:]])


@pytest.mark.filterwarnings("error::fgmm_plugin.mixture.CollapseWarning")
@pytest.mark.parametrize(("estimator", "kind"), [(GMM, "diag"), (GMM, "full"), (GMM, "spherical"), (FGMM, "diag")])
@pytest.mark.parametrize(("size", "count"), [(1e3, 1), (1e6, 1), (1e6, 2), (-1e6, 9), (1e12, 1)])
def test_outliers_cost_one_component_and_spoil_no_other(estimator, kind, size, count):
    x = clusters().astype("float32")
    clean = estimator(4, kind, variance_floor=0.01).fit(x)
    model = estimator(5, kind, variance_floor=0.01).fit(with_outliers(x, size, count))
    assert model.score(x) == pytest.approx(clean.score(x), abs=0.02)
    assert model.weights_.min() == pytest.approx(count / len(x), rel=0.1)


@pytest.mark.parametrize("estimator", [GMM, FGMM, FCM])
def test_an_outlier_that_the_initial_sample_misses(estimator):
    x = clusters(60_000).astype("float32")
    clean, model = estimator(4).fit(x), estimator(5).fit(with_outliers(x, 1e6, 1))
    assert model.score(x) == pytest.approx(clean.score(x), abs=0.02)


def test_heavy_tails_and_sparse_features_are_not_outliers():
    random = np.random.default_rng(0)
    x = np.c_[random.standard_t(4, 5000), random.exponential(size=5000), 40.0 * (random.random(5000) < 0.005)]
    np.testing.assert_allclose(GMM(2, variance_floor=0.01).fit(x).constraints_.variance_floor, 0.01 * x.var(0))


def test_reaching_max_iter_warns_unless_no_iteration_was_asked_for():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        GMM(8, max_iter=2, tol=1e-9).fit(clusters())
    with warnings.catch_warnings(action="error"):
        assert GMM(4).fit(clusters()).converged_
        GMM(8, max_iter=0).fit(clusters())


@pytest.mark.parametrize(
    ("settings", "frames", "cause"),
    [
        ({"n_components": 0}, clusters(), "n_components"),
        ({"covariance_type": "round"}, clusters(), "covariance_type"),
        ({"n_components": 9}, clusters(8), "too few"),
        ({}, np.full((9, 2), np.nan), "NaN"),
        ({}, np.zeros(9), "shape"),
        ({}, [[1.0, 2.0], [3.0]], "unequal lengths"),
        ({}, np.full((9, 2), "a"), "real numbers"),
        ({}, np.full((9, 2), 1j), "real numbers"),
        ({"n_components": 2, "means_init": np.zeros((3, 5))}, clusters(), "means_init"),
    ],
)
def test_mistakes_are_named(settings, frames, cause):
    with pytest.raises(InputError, match=cause):
        GMM(**settings).fit(frames)
