import numpy as np
import oracles
import pytest
import torch
from helpers import clusters

from fgmm_plugin import GMM, T2FGMM
from fgmm_plugin.backends import MixtureBackend, SessionBackend, TrainingSet, Type2Backend, ubm
from fgmm_plugin.backends.subspace import Offsets
from fgmm_plugin.frontend import store
from fgmm_plugin.mixture import training


def fitted(backend):
    torch.manual_seed(0)
    frames = torch.from_numpy(clusters(6000, 8, 12)).float()
    backend.fit(TrainingSet([frames], ["all"]))
    speakers = [part + 0.3 * torch.randn(8) for i, part in enumerate(frames.split(1000))]
    return backend, speakers, [part[: 30 + 150 * i] for i, part in enumerate(speakers)]


@pytest.mark.parametrize("adapt", ["m", "mwv"])
def test_all_speakers_together_score_as_each_alone(adapt):
    backend, speakers, tests = fitted(MixtureBackend(GMM(12), adapt))
    base = backend.ubm.estimator
    expected = [[base.adapt(own, 16, adapt).score(test) - base.score(test) for own in speakers] for test in tests]
    np.testing.assert_allclose(backend(tests, backend.enroll(speakers))[..., 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "estimator", "scoring", "tolerance"),
    [
        (MixtureBackend, GMM(12), {"scoring": "top", "top": 12}, 1e-4),
        (MixtureBackend, GMM(12), {"scoring": "top", "top": 3}, 0.01),
        (MixtureBackend, GMM(12), {"scoring": "linear"}, 0.05),
        (Type2Backend, T2FGMM(12), {"scoring": "top", "top": 12}, 1e-4),
        (Type2Backend, T2FGMM(12, uncertainty="variance", k=0.8), {"scoring": "top", "top": 12}, 1e-4),
    ],
)
def test_fast_scoring_is_close_to_exact(kind, estimator, scoring, tolerance):
    (exact, speakers, tests), (fast, _, _) = fitted(kind(estimator)), fitted(kind(estimator, **scoring))
    models = exact.enroll(speakers)
    np.testing.assert_allclose(fast(tests, models), exact(tests, models), atol=tolerance)


def test_uncertainty_from_counts_is_each_means_standard_error():
    backend, speakers, tests = fitted(Type2Backend(T2FGMM(12, k=0.5), k_from_counts=True))
    base = backend.ubm.estimator
    own, counts = base.adapt(speakers[0]), base.predict_proba(speakers[0]).sum(0).numpy()
    k = 0.5 * np.sqrt(16 / (counts[:, None] + 16))
    expected = oracles.bounds(tests[1].double().numpy(), own.weights_, own.means_, own.covariances_, "mean", k).mean(0)
    np.testing.assert_allclose(
        backend(tests, backend.enroll(speakers))[1, 0], expected - base.score(tests[1]), atol=1e-4
    )


def test_session_scores_match_the_joint_gaussian():
    backend, speakers, tests = fitted(SessionBackend(GMM(12), rank=3))
    loadings, models = backend.loadings.flatten(0, 1).double(), backend.enroll(speakers)

    def statistics(frames):
        offsets = Offsets.of(backend.ubm.estimator, [frames])
        return offsets.counts[0].repeat_interleave(8).double().diag(), offsets.sums.flatten().double()

    counts, sums = statistics(speakers[0])
    prior = torch.eye(96) / 8 + loadings @ loadings.T
    shift = torch.linalg.solve(torch.eye(96) + counts @ prior, sums) / 8
    np.testing.assert_allclose(models[0].flatten(), shift, atol=1e-3)
    counts, sums = statistics(tests[2])
    whiten = torch.linalg.inv(torch.eye(96) + counts @ loadings @ loadings.T)
    expected = shift @ whiten @ sums / (shift @ whiten @ counts @ shift * len(tests[2])).sqrt()
    assert float(backend(tests, models)[2, 0, 0]) == pytest.approx(float(expected), abs=1e-3)


def test_a_ubm_streams_from_disk_and_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    frames = torch.from_numpy(clusters(6000, 8, 12)).float()
    parts = [store.Part(tmp_path, str(number)) for number in range(3)]
    for part, own in zip(parts, frames.split(2100), strict=True):
        part.write(own.split(333))
    monkeypatch.setattr(store, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(ubm, "CHECKPOINT_SECONDS", -1)
    data, steps, maximise = TrainingSet(store.Utterances(parts), ["all"], folder=tmp_path), [], training.maximise
    estimator = GMM(12, max_iter=9, tol=0, init_params="random")

    def interruptible(*arguments):
        steps.append(1)
        if len(steps) == 5:
            raise KeyboardInterrupt
        return maximise(*arguments)

    monkeypatch.setattr(training, "maximise", interruptible)
    with pytest.raises(KeyboardInterrupt):
        ubm.UBM(estimator).fit(data)
    (resumed := ubm.UBM(estimator)).fit(data)
    assert len(steps) == 9 + 1
    np.testing.assert_array_equal(resumed.estimator.means_, estimator.fit(frames).means_)
