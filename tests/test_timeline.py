import numpy as np

from fgmm_plugin import SpeakerRecognizer
from fgmm_plugin.data import audio
from fgmm_plugin.inference import core

RATE = 16000


def test_a_stranger_takes_no_name_from_a_neighbour_when_the_change_is_missed(corpora, monkeypatch):
    ana, stranger = (
        sorted(folder.glob("S[IX]*.WAV")) for folder in sorted(corpora.glob("timit-sample/TRAIN/*/*"))[:12:6]
    )
    recognizer = SpeakerRecognizer.ready()
    recognizer.enroll("ana", ana[:4])
    own, other = (np.concatenate([audio.read(path, RATE) for path in paths]) for paths in (ana[4:] * 2, stranger[:3]))
    meeting = np.r_[own, other]
    assert recognizer.identify(meeting).speaker == "ana"

    monkeypatch.setattr(core, "find_stretches", lambda cells, _: [cells])
    named, *_, last = recognizer.timeline(meeting)
    assert (named.speaker, last.speaker) == ("ana", None)
    assert abs(named.end - len(own) / RATE) < 3
