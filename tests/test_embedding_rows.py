"""An utterance's embeddings are the same alone and among others, and an excerpt holds as many as a short test."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fgmm_plugin import GMM
from fgmm_plugin.backends import SupervectorBackend, TrainingSet
from fgmm_plugin.frontend import speech
from fgmm_plugin.system.safeguards.excerpts import excerpt_scores


def trained_backend(seed):
    torch.manual_seed(seed)
    backend = SupervectorBackend(GMM(4), n_coarse=2, n_spreads=3, rank=2, window_frames=50)
    backend.fit(TrainingSet([torch.randn(100, 6) + torch.randn(6) for _ in range(6)], list("aabbcc")))
    return backend


def test_utterances_encoded_together_get_what_each_gets_alone(monkeypatch):
    monkeypatch.setattr(speech, "ENCODED_AT_ONCE", 3)
    backend = trained_backend(0)
    lengths = [120, 0, 7, 0, 0, 0, 500]
    samples = [np.random.default_rng(length).standard_normal(6 * length, "float32") for length in lengths]
    together = speech.Waveforms(samples, 16000).encode(lambda waveform, _: waveform.view(-1, 6), backend.encode_all)
    assert [len(embeddings) for embeddings in together] == [3, 0, 1, 0, 0, 0, 10]
    for index in np.flatnonzero(lengths):
        torch.testing.assert_close(together[index], backend.encode(torch.from_numpy(samples[index]).view(-1, 6)))


def test_a_backend_that_has_encoded_follows_the_state_that_it_loads():
    used, other = trained_backend(0), trained_backend(1)
    frames = torch.randn(40, 6)
    used.encode(frames)
    used.load_state_dict(other.state_dict())
    torch.testing.assert_close(used.encode(frames), other.encode(frames))


@pytest.mark.parametrize(("is_closed_set", "n_embeddings"), [(True, 1), (False, 10)])
def test_beside_frames_a_closed_sets_excerpt_is_one_embedding(is_closed_set, n_embeddings):
    """The stand-in system's score is an excerpt's number of frames, plus a thousand for each embedding."""
    system = SimpleNamespace(
        branches=[SimpleNamespace(backend=SimpleNamespace(encode=encode)) for encode in (None, torch.clone)],
        is_closed_set=is_closed_set,
        frame_branch=0,
        branch_scores=lambda features, *_: torch.tensor([list(map(len, excerpts)) for excerpts in features]).T,
        fusion=lambda lengths: lengths @ torch.tensor([1, 1000]),
    )
    speaker = SimpleNamespace(features=[torch.zeros(6000, 2), torch.zeros(40, 2)])
    scores = excerpt_scores(system, [speaker], SimpleNamespace(names=["ana"]))
    assert scores.eq(250 + 1000 * n_embeddings).all()
