"""Back-ends that a user's own script saved with release 0.1 and SpeechBrain's Checkpointer.

That release made tests/data/checkpoint-0.1, and its scores, from synthetic frames. Never remake it.
"""

import pytest
import torch
from helpers import ROOT
from safetensors.torch import load_file
from speechbrain.utils.checkpoints import Checkpointer

from fgmm_plugin import GMM, T2FGMM
from fgmm_plugin.backends import EmbeddingBackend, IVector, MixtureBackend, SessionBackend, Type2Backend
from fgmm_plugin.scoring import Scorer

SAVED = ROOT / "tests/data/checkpoint-0.1"
BACKENDS = {
    "gmm": lambda: MixtureBackend(GMM(4)),
    "gmm_without_background": lambda: MixtureBackend(GMM(4)),
    "t2_uv": lambda: Type2Backend(T2FGMM(4, uncertainty="variance", k=0.9)),
    "session": lambda: SessionBackend(GMM(4), rank=2),
    "ivector": lambda: EmbeddingBackend(IVector(GMM(4), rank=3)),
}


@pytest.mark.parametrize("name", BACKENDS)
def test_a_back_end_checkpointed_by_release_0_1_scores_as_it_did(name):
    backend = BACKENDS[name]()
    scorer = Scorer(score_norm="t")
    checkpointer = Checkpointer(SAVED, {name: backend, "scorer": scorer})
    assert checkpointer.recover_if_possible() is not None

    stored = load_file(SAVED / "scores.safetensors")
    encode = backend.encode or (lambda frames: frames)
    tests = [encode(frames) for frames in stored["tests"]]
    models = backend.enroll([encode(frames) for frames in stored["enrolment"]])
    raw = backend(tests, models)
    torch.testing.assert_close(raw, stored[f"{name}.raw"], atol=1e-3, rtol=0)
    torch.testing.assert_close(scorer(raw, test_cohort=raw), stored[f"{name}.normalised"], atol=1e-2, rtol=0)
