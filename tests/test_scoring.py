import numpy as np
import pytest
import torch
from fgmm_plugin.recipes.custom.custom_prepare import prepare_custom
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from fgmm_plugin.backends import EmbeddingBackend
from fgmm_plugin.backends.encoders import Encoder
from fgmm_plugin.data.segments import Coverage
from fgmm_plugin.data.trials import Trials
from fgmm_plugin.frontend import Cepstra
from fgmm_plugin.scoring import GLM, Calibration, Scorer
from fgmm_plugin.system.branch import Branch, LeftOut
from fgmm_plugin.system.development import plan_development
from fgmm_plugin.system.speakers import Models


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng([seed, *shape]).standard_normal(shape))


@pytest.mark.parametrize("norm", ["none", "z", "t", "s", "as", "posterior"])
def test_normalisations_match_their_definitions(norm):
    raw, by_test, by_model, lengths = normal(4, 3), normal(4, 9), normal(8, 3), torch.tensor([5, 50, 500, 5000])
    found = Scorer(norm, top=5)(raw[..., None], by_test[..., None], by_model[..., None], lengths)
    for (u, m), score in np.ndenumerate(raw.numpy()):
        cohorts = [np.sort(c)[-5 if norm == "as" else 0 :] for c in (by_test[u], by_model[:, m])]
        t, z = ((score - cohort.mean()) / cohort.std() for cohort in cohorts)
        posterior = score - logsumexp(np.delete(raw[u].numpy(), m) * int(lengths[u])) / int(lengths[u])
        assert found[u, m] == pytest.approx(
            {"none": score, "t": t, "z": z, "posterior": posterior}.get(norm, (t + z) / 2)
        )


def test_the_glm_is_logistic_regression():
    is_target = torch.arange(20000) % 4 == 0
    features = normal(20000, 2) + is_target[:, None] * torch.tensor([1.5, 0.7])
    glm, theirs = GLM(), LogisticRegression(C=1e9, class_weight="balanced").fit(features, is_target)
    glm.fit(features, is_target)
    np.testing.assert_allclose(glm(features), theirs.decision_function(features), atol=0.03)


def test_calibration_allows_for_length_and_its_threshold_holds_on_new_trials():
    is_target, seconds = torch.arange(40000) % 10 == 0, torch.where(torch.arange(40000) < 20000, 1.0, 6.0)
    gap, calibration = torch.where(seconds > 1, 4.0, 2.0), Calibration(0.01)
    calibration.fit(normal(40000) + gap * is_target, is_target, seconds, seconds.long())
    assert calibration(torch.tensor([1.0, 2.0]), torch.tensor([1.0, 6.0])).abs().max() < 0.5
    impostors = calibration(normal(50, 40000, seed=1), seconds)
    assert 0.002 < (impostors >= calibration.threshold()).double().mean() < 0.012
    for enrolled in (5, 50):
        assert (impostors[:enrolled].amax(0) >= calibration.threshold(models=enrolled)).double().mean() < 0.012


@pytest.mark.parametrize("layout", ["", "enrol"])
def test_development_trials_share_no_audio_with_tests_or_training(voices, layout):
    corpus = prepare_custom(voices / layout)
    plan, tested = plan_development(corpus, 200), Coverage(corpus.test)
    models = [segment for own in plan.models.values() for segment in own]
    assert not any(map(tested.sharing, plan.training + plan.tests + plan.impostor_tests + models))
    assert plan.tests
    assert not any(map(Coverage(plan.training + models).sharing, plan.tests))


def test_a_posterior_of_cosines_is_a_margin_and_stored_models_keep_theirs():
    """Development trials leave a speaker out, so a score must not depend on how many distant ones there are."""
    branch = Branch(EmbeddingBackend(Encoder(), "raw_cosine", frontend=Cepstra()), Scorer("posterior"))
    test = torch.tensor([[0.8, 0.6, 0, 0, 0]])

    def own_score(n_speakers):
        models = Models.without_statistics(torch.eye(5)[:n_speakers])
        trials = Trials.all_pairs(list("abcde")[:n_speakers], ["test"])
        return float(branch.score([test], models, trials, LeftOut.nobody(1))[0])

    assert [own_score(3), own_score(5)] == pytest.approx([0.2, 0.2], abs=1e-6)
    branch.load_state_dict({key: value for key, value in branch.state_dict().items() if key != "frames_per_row"})
    assert own_score(5) == pytest.approx(0.8 - np.log(np.exp(0.6) + 3), abs=1e-6)
