import warnings

import numpy as np
import oracles
import pytest
import torch
from helpers import clusters
from speechbrain.lobes.models.Xvector import Xvector

from fgmm_plugin import GMM, T2FGMM
from fgmm_plugin.backends import (
    EmbeddingBackend,
    IVector,
    MixtureBackend,
    SessionBackend,
    TrainedNetwork,
    TrainingSet,
    Type2Backend,
    brain,
    ubm,
)
from fgmm_plugin.backends.subspace import BaumWelchStatistics
from fgmm_plugin.frontend import store
from fgmm_plugin.mixture import training
from fgmm_plugin.runtime.cache import Cache
from fgmm_plugin.runtime.files import digest


def fitted(backend):
    torch.manual_seed(0)
    frames = torch.from_numpy(clusters(6000, 8, 12)).float()
    backend.fit(TrainingSet([frames], ["all"]))
    speakers = [part + 0.3 * torch.randn(8) for part in frames.split(1000)]
    return backend, speakers, [part[: 30 + 150 * i] for i, part in enumerate(speakers)]


@pytest.mark.parametrize("adapt", ["m", "mwv"])
def test_all_speakers_together_score_as_each_alone(adapt):
    backend, speakers, tests = fitted(MixtureBackend(GMM(12), adapt))
    base = backend.ubm.estimator
    expected = [
        [base.adapt(speaker, 16, adapt).score(test) - base.score(test) for speaker in speakers] for test in tests
    ]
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
    model = base.adapt(speakers[0])
    counts = base.predict_proba(speakers[0]).sum(0).numpy()
    k = 0.5 * np.sqrt(16 / (counts[:, None] + 16))
    frames = tests[1].double().numpy()
    expected = oracles.bounds(frames, model.weights_, model.means_, model.covariances_, "mean", k).mean(0)
    np.testing.assert_allclose(
        backend(tests, backend.enroll(speakers))[1, 0], expected - base.score(tests[1]), atol=1e-4
    )


def test_session_scores_match_the_joint_gaussian():
    backend, speakers, tests = fitted(SessionBackend(GMM(12), rank=3))
    loadings, models = backend.loadings.flatten(0, 1).double(), backend.enroll(speakers)

    def statistics(frames):
        found = BaumWelchStatistics.of(backend.ubm.estimator, [frames])
        return found.occupancies[0].repeat_interleave(8).double().diag(), found.first_order.flatten().double()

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
    cache = Cache(tmp_path)
    shards = [store.Shard(cache, digest(number)) for number in range(3)]
    for shard, part in zip(shards, frames.split(2100), strict=True):
        shard.write(part.split(333))
    monkeypatch.setattr(store, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(ubm, "CHECKPOINT_SECONDS", -1)
    data, steps, maximise = TrainingSet(store.Utterances(shards), ["all"], cache=cache), [], training.maximise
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
    np.testing.assert_array_equal(resumed.estimator.means_, estimator.fit(frames, warn_at_max_iter=False).means_)


def background(**options):
    utterances = torch.from_numpy(clusters(4800)).float().split(200)
    return TrainingSet(utterances, [str(index // 2) for index in range(24)], **options)


@pytest.mark.parametrize("adapt", ["m", "none"])
def test_a_back_end_that_stops_early_reports_it_without_a_warning(adapt):
    backend, speech = MixtureBackend(GMM(12, max_iter=2, tol=1e-9), adapt), background()
    with warnings.catch_warnings(action="error"):
        backend.fit(speech)
        backend.enroll(speech.utterances[:2])
    assert backend.summary()["converged"] is False


@pytest.mark.parametrize(("rank", "is_background"), [(0, True), (3, False)])
@pytest.mark.parametrize("adapt", ["auto", "m"])
def test_with_no_sessions_to_learn_a_session_back_end_is_a_plain_one_also_once_saved(rank, is_background, adapt):
    def make():
        return SessionBackend(GMM(4, max_iter=2), rank, adapt=adapt)

    speech = background(is_background=is_background)
    plain, session, restored = MixtureBackend(GMM(4, max_iter=2), adapt, relevance=8), make(), make()
    plain.fit(speech)
    session.fit(speech)
    restored.load_state_dict(session.state_dict())
    utterances = speech.utterances[:3]
    assert restored(utterances, restored.enroll(utterances)).equal(plain(utterances, plain.enroll(utterances)))
    assert bool(restored.plain.has_background) is is_background


DAMAGE = {
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:-100] + bytes(64) + content[-36:],
}


def tiny_network():
    torch.manual_seed(0)
    network = Xvector(in_channels=5, tdnn_channels=[4] * 5, lin_neurons=4)
    return EmbeddingBackend(TrainedNetwork(network, epochs=3, steps=2, batch_size=4, crop_frames=20))


def tiny_ivector():
    return EmbeddingBackend(IVector(GMM(4, max_iter=3), rank=3, iterations=1))


def trained_state(make, folder):
    backend = make()
    with Cache(folder) as cache:
        backend.fit(background(cache=cache))
    return backend.state_dict()


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("make", "kind"), [(tiny_ivector, "ubm"), (tiny_ivector, "embeddings"), (tiny_network, "network")]
)
def test_a_damaged_checkpoint_is_recomputed(tmp_path, make, kind, damage):
    expected = trained_state(make, tmp_path)
    (path,) = tmp_path.glob(f"{kind}-*")
    damaged = DAMAGE[damage](path.read_bytes())
    path.write_bytes(damaged)
    torch.testing.assert_close(trained_state(make, tmp_path), expected, atol=0, rtol=0)
    assert path.read_bytes() != damaged


@pytest.mark.parametrize(("epoch_saved", "epochs_resumed"), [(1, [1, 2, 3]), (2, [2, 3]), (3, [3])])
def test_a_network_resumes_after_dying_while_it_saves(tmp_path, monkeypatch, epoch_saved, epochs_resumed):
    expected = trained_state(tiny_network, tmp_path / "whole")
    epochs, start_epoch = [], brain.SpeakerBrain.on_stage_start

    def die(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as dying:

        def start_and_doom(self, stage, epoch):
            start_epoch(self, stage, epoch)
            if epoch == epoch_saved:
                # The checkpoint's bytes are written, but it is never put in place.
                dying.setattr("pathlib.Path.replace", die)

        dying.setattr(brain.SpeakerBrain, "on_stage_start", start_and_doom)
        with pytest.raises(KeyboardInterrupt):
            trained_state(tiny_network, tmp_path / "killed")

    def start_and_count(self, stage, epoch):
        epochs.append(epoch)
        start_epoch(self, stage, epoch)

    monkeypatch.setattr(brain.SpeakerBrain, "on_stage_start", start_and_count)
    torch.testing.assert_close(trained_state(tiny_network, tmp_path / "killed"), expected, atol=0, rtol=0)
    assert epochs == epochs_resumed
