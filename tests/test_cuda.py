"""A real GPU against the CPU. All of these skip without one; test_devices.py has what a CPU can show."""

import numpy as np
import pytest
import torch
from helpers import clusters
from test_devices import BACKENDS, train_and_score

from fgmm_plugin import FCM, FGMM, GMM, T2FGMM, GustafsonKessel
from fgmm_plugin.mixture.intervals import Cells, IntervalMixture

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU"),
    pytest.mark.filterwarnings("ignore::fgmm_plugin.mixture.ConvergenceWarning"),
]


def frames(count, features=12):
    return torch.from_numpy(clusters(count, features, centres=10)).float()


@pytest.mark.parametrize("estimator", [GMM, FGMM, FCM, GustafsonKessel])
def test_steps_from_one_start_match_the_cpus(estimator):
    x = frames(5000)
    start = {"weights_init": np.full(8, 1 / 8), "means_init": x[:8], "precisions_init": np.ones((8, 12))}
    on_cpu, on_gpu = (estimator(8, "diag", 3, tol=0, **start).fit(x.to(device)) for device in ("cpu", "cuda"))
    assert on_gpu.mixture_.means.device.type == "cuda"
    np.testing.assert_allclose(on_gpu.means_, on_cpu.means_, atol=1e-3)
    np.testing.assert_allclose(on_gpu.covariances_, on_cpu.covariances_, rtol=1e-3)


@pytest.mark.parametrize("count", [2000, 30_000])
def test_a_default_fit_is_repeatable_and_as_likely_as_the_cpus(count):
    x = frames(count)
    first, again = (GMM(10, device="cuda").fit(x) for _ in range(2))
    np.testing.assert_array_equal(first.means_, again.means_)
    assert first.score(x) == pytest.approx(GMM(10).fit(x).score(x), abs=0.05)


def test_mixtures_trained_together_are_as_likely_as_alone():
    sets = frames(3000).to("cuda").split([500, 1000, 1500])
    for together, x in zip(FGMM(6).fit_each(sets), sets, strict=True):
        assert together.score(x) == pytest.approx(FGMM(6).fit(x).score(x), abs=1e-2)


@pytest.mark.parametrize("uncertainty", ["mean", "variance"])
@pytest.mark.parametrize("count", [100, 5000], ids=["eager", "compiled"])
def test_type2_bounds_match_the_cpus(uncertainty, count):
    x = frames(5000)
    on_cpu = T2FGMM(64, uncertainty=uncertainty, max_iter=1).fit(x)
    on_gpu = T2FGMM(64, uncertainty=uncertainty, max_iter=1, device="cuda").fit(x, resume=on_cpu.state_)
    torch.testing.assert_close(on_gpu.score_bounds(x[:count]), on_cpu.score_bounds(x[:count]), atol=1e-2, rtol=1e-4)


def test_interval_statistics_match_the_cpus():
    x = frames(1200, 40)
    mixture = GMM(64, max_iter=1, variance_floor=0.01).fit(x).mixture_
    cells = Cells(x, x - x.clamp(min=0), x, torch.ones_like(x)).as_frames()
    on_cpu, on_gpu = (IntervalMixture(mixture.to(device), 0.2).statistics(cells, 64, 4) for device in ("cpu", "cuda"))
    torch.testing.assert_close(on_gpu.residuals.cpu(), on_cpu.residuals, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("name", [name for name in BACKENDS if name != "network"])
def test_back_ends_give_the_cpus_scores(name):
    on_cpu, on_gpu = (train_and_score(BACKENDS[name]().to(device)) for device in ("cpu", "cuda"))
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=0.02, rtol=0.02)
