"""A verdict of "better" or "worse" must be one that a researcher can publish."""

import numpy as np
import pytest
from scipy.stats import ttest_1samp, ttest_rel

from fgmm_plugin.data.trials import Trials
from fgmm_plugin.evaluation import Comparison, Result, Row, Scores, measure
from fgmm_plugin.evaluation.comparison import HEADLINE, holm
from fgmm_plugin.naming import SystemName

NO_DIFFERENCE = "no detectable difference"


def all_pairs(n_speakers, tests_each):
    names = [f"s{number}" for number in range(n_speakers)]
    owners = np.repeat(names, tests_each).tolist()
    return Trials.all_pairs(names, [f"t{number}" for number in range(len(owners))], owners)


def compared(trials, systems):
    """The first system's scores are the baseline's."""
    rows = [
        Row(SystemName(f"system{number}"), [Result(Scores(trials, values))]) for number, values in enumerate(systems)
    ]
    return Comparison(rows, "system0")


def verdicts(comparison):
    return [comparison.verdict(row, metric) for row in comparison.rows[1:] for metric in HEADLINE]


def test_holms_adjustment():
    assert holm([0.04, 0.005, 0.03, 0.01, 0.9]) == pytest.approx([0.09, 0.025, 0.09, 0.04, 0.9])
    assert holm([0.6, 0.7]).tolist() == [1, 1]


def test_among_thirty_verdicts_luck_wins_none_and_a_real_gain_stands():
    trials = all_pairs(30, 10)
    random = np.random.default_rng(0)
    equal = [2 * trials.is_target + random.standard_normal(len(trials)) for _ in range(15)]
    comparison = compared(trials, [*equal, equal[0] + trials.is_target])
    baseline, *others = (row.measurement for row in comparison.rows[:-1])
    taken_alone = {other.difference(baseline, metric).verdict for other in others for metric in HEADLINE}
    assert taken_alone != {NO_DIFFERENCE}
    assert verdicts(comparison) == [NO_DIFFERENCE] * 28 + ["better"] * 2
    assert comparison.n_verdicts == 30


@pytest.mark.parametrize("order", [1, -1])
def test_a_system_at_chance_beats_nothing(order):
    trials = all_pairs(12, 30)
    at_chance = np.random.default_rng(0).standard_normal(len(trials))
    misled = at_chance - 0.5 * trials.is_target
    comparison = compared(trials, [misled, at_chance][::order])
    for metric in HEADLINE:
        difference = comparison.difference(comparison.rows[1], metric)
        assert difference.low * difference.high > 0
    assert verdicts(comparison) == [NO_DIFFERENCE] * 2


def test_a_system_at_chance_is_worse_than_one_that_works():
    trials = all_pairs(12, 30)
    at_chance = np.random.default_rng(0).standard_normal(len(trials))
    assert verdicts(compared(trials, [at_chance + 2 * trials.is_target, at_chance])) == ["worse"] * 2


def test_one_more_error_for_each_of_three_speakers_is_no_certainty():
    trials = all_pairs(3, 10)
    perfect = trials.is_target.astype(float)
    one_error_each = np.where(trials.tests % 10 == 0, 1 - perfect, perfect)
    comparison = compared(trials, [one_error_each, perfect])
    difference = comparison.difference(comparison.rows[1], "identification_error")
    assert difference.value == pytest.approx(-0.1)
    assert difference.high > 0
    assert difference.verdict == NO_DIFFERENCE


def test_with_one_speaker_the_interval_is_over_their_tests():
    owners = ["ana"] * 40 + [f"stranger{number}" for number in range(40)]
    trials = Trials.all_pairs(["ana"], [f"t{number}" for number in range(80)], owners)
    values = np.where(trials.is_target, 1.0, -1.0)
    values[:16] = -2
    measurement = measure([Scores(trials, values, 0, values >= 0)])
    found = measurement.estimate("false_reject_rate")
    expected = ttest_1samp(values[:40] < 0, 0).confidence_interval()
    assert (found.value, found.low, found.high) == pytest.approx((0.4, *expected), abs=0.03)
    assert measurement.results()["identification_error"] is None


def seeded_comparison(separations):
    """A system for each row of `separations`, with a seed for each column. All meet the same noise."""
    trials = all_pairs(30, 40)
    noise = np.random.default_rng(0).standard_normal(len(trials))
    rows = []
    for number, by_seed in enumerate(separations):
        results = [Result(Scores(trials, noise + separation * trials.is_target)) for separation in by_seed]
        rows.append(Row(SystemName(f"system{number}"), results))
    return Comparison(rows, "system0")


def test_many_speakers_do_not_make_up_for_few_seeds():
    comparison = seeded_comparison([[2.0, 2.0, 2.0], [2.25, 2.6, 3.0], [2.59, 2.6, 2.61]])
    baseline, unsteady, steady = comparison.rows
    eers = [[scores.ranking.tally.eer()[0] for scores in row.runs] for row in (baseline, unsteady)]
    over_seeds_alone = ttest_rel(*eers).pvalue
    assert over_seeds_alone > 0.05
    assert unsteady.measurement.difference(baseline.measurement, "eer").p_value >= over_seeds_alone
    assert [comparison.verdict(row, "eer") for row in (unsteady, steady)] == [NO_DIFFERENCE, "better"]


def test_lucky_seeds_do_not_lift_a_system_above_chance():
    comparison = seeded_comparison([[-0.5, -0.5], [0.2, 0.45]])
    lucky = comparison.rows[1]
    eers = [scores.ranking.tally.eer()[0] for scores in lucky.runs]
    assert ttest_1samp(eers, 0.5, alternative="less").pvalue > 0.05
    assert verdicts(comparison) == [NO_DIFFERENCE] * 2


def test_systems_may_have_different_numbers_of_seeds():
    assert verdicts(seeded_comparison([[2.0, 2.01], [3.0, 3.01, 2.99], [1.0]])) == ["better"] * 2 + ["worse"] * 2
