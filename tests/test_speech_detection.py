import warnings

import numpy as np
import pytest
import torch
from helpers import results, say
from scipy import signal
from sounds import non_speech

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.data import audio
from fgmm_plugin.data.conditions import ColouredNoise
from fgmm_plugin.data.inputs import as_clip
from fgmm_plugin.frontend import Cepstra, EnergyGate, SileroVAD, silero
from fgmm_plugin.frontend.articulation import may_be_a_person
from fgmm_plugin.frontend.beeps import without_steady_beeps
from fgmm_plugin.runtime.workers import one_thread

RATE = 16000


def tone(hertz, length):
    return np.sin(2 * np.pi * hertz * np.arange(length, dtype="float32") / RATE)


def disturbed(speech):
    return {
        "hum": speech + 2 * speech.std() * (tone(50, len(speech)) + 0.3 * tone(150, len(speech))),
        "beep": np.r_[tone(1000, RATE), speech / 100],
        "noise": ColouredNoise(5, -3)(speech, RATE),
        "faint": speech / 1e4,
        "late": np.r_[np.zeros(70 * RATE, "float32"), speech],
    }


def test_probabilities_are_those_of_the_makers_runner(monkeypatch):
    monkeypatch.setattr(silero, "WINDOWS_AT_ONCE", 20)
    samples = torch.from_numpy(np.r_[say(0), non_speech(RATE, 1)["white noise"]])
    with one_thread(), warnings.catch_warnings(action="ignore"):
        from silero_vad import load_silero_vad

        expected = load_silero_vad().audio_forward(samples[None], RATE)[0]
    assert expected.min() < 0.1 < 0.9 < expected.max()
    torch.testing.assert_close(silero.speech_probabilities(samples), expected, atol=1e-3, rtol=0)


def test_disturbed_speech_is_scored_and_enrolled(model):
    recognizer = SpeakerRecognizer.from_hparams(model)
    versions = disturbed(say(3, 4))
    assert all(np.isfinite(answer.score) for answer in recognizer.verify("voice03", list(versions.values())))
    assert recognizer.verify("voice03", versions["beep"]).score == pytest.approx(
        recognizer.verify("voice03", say(3, 4)).score, abs=0.5
    )
    recognizer.enroll("over hum", versions["hum"])
    recognizer.enroll("ana", [*(say(3, 4, take=take) for take in range(1, 5)), versions["hum"], versions["beep"]])
    assert "ana" in recognizer.speakers


def loud_signals():
    seconds = np.arange(RATE // 2) / RATE
    keys = [tone(low, 1280) + tone(high, 1280) for low, high in [(697, 1209), (852, 1336), (941, 1477)]]
    return {
        "keypad": np.concatenate([np.pad(key, (0, 1000)) for key in keys]),
        "ringing": tone(440, RATE) + tone(480, RATE),
        **{f"square, {hertz} Hz": signal.square(2 * np.pi * hertz * seconds) for hertz in (200, 440, 1000)},
    }


def test_loud_signals_that_are_no_pure_tones_are_muted(model):
    recognizer = SpeakerRecognizer.from_hparams(model)
    speech = say(3, 4)
    expected = recognizer.verify("voice03", speech).score
    for name, sound in loud_signals().items():
        score = recognizer.verify("voice03", np.r_[sound / 2, speech / 100]).score
        assert score == pytest.approx(expected, abs=0.5), name
        with pytest.raises(InputError, match="not speech"):
            recognizer.verify("voice03", np.r_[sound / 2, non_speech(RATE, 1)["pink noise"] / 100])


def test_real_words_hold_no_beeps_and_clipping_is_named_if_it_hides_them(corpora, model):
    hearing = SpeakerRecognizer.from_hparams(model)._hearing
    causes = []
    for path in sorted(corpora.glob("fsdd/recordings/*_0.wav")):
        word = torch.from_numpy(audio.read(path, RATE))
        assert without_steady_beeps(word, RATE) is word
        limit = 0.03 * word.abs().max()
        if not silero.holds_speech(word.clamp(-limit, limit), RATE):
            try:
                hearing.speech(as_clip(word.clamp(-limit, limit), RATE))
                causes.append("")
            except InputError as error:
                causes.append(str(error))
    assert "" in causes
    assert all("badly clipped" in cause for cause in causes if cause)


def test_a_short_word_straight_after_a_loud_beep_is_speech(corpora, model):
    hearing = SpeakerRecognizer.from_hparams(model)._hearing
    shortest = sorted(corpora.glob("fsdd/recordings/*.wav"), key=lambda path: (path.stat().st_size, path))[:40]
    words = [audio.read(path, RATE) for path in shortest]
    n_refused = 0
    for word in words:
        try:
            hearing.speech(as_clip(np.r_[30 * word.std() * np.sign(tone(440, RATE)), word], RATE))
        except InputError:
            n_refused += 1
    assert n_refused <= 5


def test_one_steady_vowel_does_not_pass_for_the_synthetic_voices(model):
    recognizer = SpeakerRecognizer.from_hparams(model)
    with pytest.raises(InputError, match="too short to tell"):
        recognizer.enroll("ana", say(3, 0.3))
    assert not any(may_be_a_person(torch.from_numpy(say(voice, 1)), RATE) for voice in range(20))


def test_disturbed_real_words_are_speech(corpora):
    words = [audio.read(path, RATE) for path in sorted(corpora.glob("fsdd/recordings/*_0.wav"))]
    versions = [version for word in words for name, version in disturbed(word).items() if name != "late"]
    assert sum(not silero.holds_speech(torch.from_numpy(version).float(), RATE) for version in versions) <= 2


def test_the_detector_drops_loud_noise_that_an_energy_gate_keeps():
    speech = say(0, 2)
    waveform = torch.from_numpy(np.r_[speech, non_speech(RATE, 3)["pink noise"]])
    n_speech = len(Cepstra(vad=EnergyGate())(torch.from_numpy(speech), RATE))
    assert len(Cepstra(vad=EnergyGate())(waveform, RATE)) > n_speech + 250
    assert len(Cepstra(vad=SileroVAD())(waveform, RATE)) == pytest.approx(n_speech, abs=30)
    assert len(Cepstra(vad=SileroVAD())(torch.zeros(RATE), RATE)) == 0


def test_the_detector_serves_a_recipe_and_its_stored_model(trained):
    folder = trained(vad="silero")
    assert results(folder)["eer"] < 0.2
    assert SpeakerRecognizer.from_hparams(folder / "model").identify(say(0, 6)).nearest == "voice00"


def test_a_default_recipe_does_not_load_the_network(fgmm, voices, tmp_path, monkeypatch):
    monkeypatch.setattr(silero, "_network", lambda: pytest.fail("the network was loaded"))
    fgmm("run", "custom", "--data_folder", voices / "enrol", "--output_folder", tmp_path, "--n_components", 4).ok()
