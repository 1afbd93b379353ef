import numpy as np
import pytest
import torch
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from sklearn.metrics import roc_curve
from speechbrain.utils.metric_stats import EER

from fgmm_plugin import InputError, metrics


def sample(seed):
    """Odd seeds are rounded, so that many scores tie."""
    random = np.random.default_rng(seed)
    classes = random.normal(2, 1.5, random.integers(20, 300)), random.normal(-1, 1, random.integers(20, 900))
    return [scores.round(0 if seed % 2 else 9) for scores in classes]


@pytest.mark.parametrize("seed", range(12))
def test_metrics_match_independent_ones(seed):
    targets, others = sample(seed)
    accepts, hits, _ = roc_curve([1] * len(targets) + [0] * len(others), np.r_[targets, others])
    assert metrics.eer(targets, others)[0] == pytest.approx(np.interp(0, accepts - (1 - hits), accepts))
    for prior in (0.01, 0.5, 0.99):
        value, threshold = metrics.min_dcf(targets, others, prior)
        assert value == pytest.approx((prior * (1 - hits) + (1 - prior) * accepts).min() / min(prior, 1 - prior))
        assert value == pytest.approx(metrics.dcf((targets < threshold).mean(), (others >= threshold).mean(), prior))
    ours = [function(targets, others) for function in (metrics.rocch_eer, metrics.cllr, metrics.min_cllr)]
    assert ours == pytest.approx(tarnon_2_eer_cllr_mincllr(targets, others), abs=1e-5)


def test_eer_and_its_threshold_agree_with_speechbrain():
    targets, others = map(torch.from_numpy, sample(0))
    assert metrics.eer(targets, others) == pytest.approx(EER(targets, others), abs=0.02)


@pytest.mark.parametrize(
    ("targets", "others", "expected"), [([2, 3], [0, 1], 0), ([0, 1], [2, 3], 1), ([1], [1, 1], 0.5)]
)
def test_extremes(targets, others, expected):
    assert metrics.eer(targets, others)[0] == expected
    assert metrics.min_dcf(targets, others)[0] == (expected > 0)


@pytest.mark.parametrize("function", [metrics.eer, metrics.min_dcf, metrics.cllr, metrics.min_cllr, metrics.rocch_eer])
@pytest.mark.parametrize(("targets", "others"), [([], [1]), ([1], []), ([np.nan], [1]), ([1], [-np.inf])])
def test_one_class_or_a_non_finite_score_is_an_error(function, targets, others):
    with pytest.raises(InputError):
        function(targets, others)
