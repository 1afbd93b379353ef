"""Identifying among many gives what verifying against each of them would."""

import shutil

import pytest
from helpers import say

from fgmm_plugin import SpeakerRecognizer
from fgmm_plugin.inference import search


@pytest.mark.parametrize("backend", ["gmm", "t2_uv", "gmm+fcm"])
def test_the_nearest_is_exact_through_enrolments_and_removals(trained, tmp_path, monkeypatch, backend):
    monkeypatch.setattr(search, "FEW_SPEAKERS", 3)
    monkeypatch.setattr(search, "SHORTLIST", 2)
    model = shutil.copytree(trained(backend) / "model", tmp_path / "model")
    recognizer = SpeakerRecognizer.from_hparams(model)
    other = SpeakerRecognizer.from_hparams(model)
    test = say(2, 3)

    def nearest():
        answer = recognizer.identify(test)
        with monkeypatch.context() as patch:
            patch.setattr(search, "FEW_SPEAKERS", 100)
            expected = SpeakerRecognizer.from_hparams(model).identify(test)
        assert (answer.score, answer.threshold) == pytest.approx((expected.score, expected.threshold), abs=1e-3)
        return answer.nearest

    assert nearest() == "voice02"
    prepared = recognizer._roster.search()
    assert (prepared.screen is None) == ("+" in backend)
    other.enroll("voice02", say(30, 6), replace=True)
    assert nearest() != "voice02"
    recognizer.enroll("ana", say(2, 8, take=1))
    assert nearest() == "ana"
    other.remove("ana")
    assert nearest() != "ana"
    assert recognizer._roster.search().gallery is prepared.gallery
    assert recognizer._roster.gallery().names == recognizer.speakers
