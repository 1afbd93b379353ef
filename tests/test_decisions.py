"""Strangers stay out, with any number of speakers and on any channel, and no rejection reads as a yes."""

import io
import shutil
from types import SimpleNamespace

import av
import numpy as np
import pytest
import scipy.signal
import soxr
import torch
from cachetools import cached
from helpers import ROOT, results, say, write
from recordings import with_lames_delay

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.data.conditions import ColouredNoise, Telephone
from fgmm_plugin.data.manifests import read_manifest, write_manifest
from fgmm_plugin.data.segments import by_speaker
from fgmm_plugin.frontend.silero import holds_speech
from fgmm_plugin.inference.hearing import Hearing
from fgmm_plugin.system import witness

RATE = 16000
# Synthetic voices differ in few ways, so any one has near twins. The promised rate is held on real speech, below.
MOST_SYNTHETIC_STRANGERS = 0.1
CHANNELS = {
    "telephone": Telephone(),
    "upsampled": lambda waveform, _: soxr.resample(soxr.resample(waveform, RATE, 8000), 8000, RATE),
    "noise": ColouredNoise(5, 0),
}


@pytest.fixture(scope="module", autouse=True)
def hear_each_recording_once():
    """The same recordings meet many models here, and what no model changes would take most of the time."""

    def samples(hearing, clip):
        return hearing.rate, hearing.decode(clip).waveforms[0].tobytes()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Hearing, "sound", cached({}, key=samples)(Hearing.sound))
        patch.setattr(
            "fgmm_plugin.inference.hearing.holds_speech",
            cached({}, key=lambda waveform, rate: (waveform.numpy().tobytes(), rate))(holds_speech),
        )
        patch.setattr(witness, "_encode", cached({}, key=lambda waveform: waveform.tobytes())(witness._encode))
        yield


@pytest.fixture(scope="module")
def strangers():
    return [say(voice, 2) for voice in range(300, 380)]


def accepted(recognizer, names, tests, **options):
    return np.mean([bool(result) for name in names for result in recognizer.verify(name, tests, **options)])


def system_of(trained, voices, folder, speakers, background=0, **settings):
    for part, names in {"enrol": range(speakers), "test": range(speakers)}.items():
        for number in names:
            shutil.copytree(voices / part / f"voice{number:02d}", folder / "data" / part / f"voice{number:02d}")
    for number in range(background):
        write(folder / f"data/background/other{number}/0.wav", say(500 + number, 7))
    run = trained(data_folder=folder / "data", **settings)
    return SpeakerRecognizer.from_hparams(shutil.copytree(run / "model", folder / "model"))


@pytest.mark.parametrize(("speakers", "background"), [(2, 0), (3, 0), (2, 5), (1, 30)])
def test_few_speakers_keep_strangers_out_and_let_themselves_in(
    trained, voices, tmp_path, strangers, speakers, background
):
    recognizer = system_of(trained, voices, tmp_path, speakers, background)
    assert accepted(recognizer, recognizer.speakers, strangers) <= MOST_SYNTHETIC_STRANGERS
    assert np.mean([bool(answer) for answer in recognizer.identify(strangers)]) <= MOST_SYNTHETIC_STRANGERS
    own_attempts = [[say(voice, 4, take=take) for take in range(6)] for voice in range(speakers)]
    assert np.mean([accepted(recognizer, [f"voice0{v}"], own) for v, own in enumerate(own_attempts)]) >= 0.5


def test_removing_all_but_two_speakers_lets_no_stranger_in(trained, voices, tmp_path, strangers):
    recognizer = system_of(trained, voices, tmp_path, 6)
    for name in recognizer.speakers[2:]:
        recognizer.remove(name)
    assert accepted(recognizer, recognizer.speakers, strangers) <= MOST_SYNTHETIC_STRANGERS
    recognizer.remove("voice01")
    with pytest.raises(InputError, match="at least two must be enrolled"):
        recognizer.verify("voice00", say(0))


def test_a_stored_two_speaker_model_keeps_strangers_out():
    recognizer = SpeakerRecognizer.from_hparams(ROOT / "tests/data/format-1/two_speakers")
    others = [say(voice, 2, 8000) for voice in range(300, 420)]
    assert accepted(recognizer, recognizer.speakers, others) <= MOST_SYNTHETIC_STRANGERS
    assert accepted(recognizer, ["voice00"], [say(0, 4, 8000, take) for take in range(6)]) >= 0.5


@pytest.mark.parametrize(
    ("channel", "cause"), [("telephone", "no sound"), ("upsampled", "no sound"), ("noise", "noisier")]
)
def test_enrolment_on_another_channel_is_refused_with_its_cause(model, channel, cause):
    recognizer = SpeakerRecognizer.from_hparams(model)
    unlike = CHANNELS[channel](say(70, 6), RATE)
    with pytest.raises(InputError, match=f"{cause}.*fgmm run custom"):
        recognizer.enroll("ana", unlike)
    with pytest.raises(InputError, match=f"waveform 5: .*{cause}"):
        recognizer.enroll("ana", [*(say(70, 6, take=take) for take in range(1, 6)), unlike])
    with pytest.raises(InputError, match=cause):
        recognizer.verify_files(unlike, CHANNELS[channel](say(71, 6), RATE))
    assert "ana" not in recognizer.speakers


def test_a_telephone_test_is_refused_unless_the_back_end_allows_for_it(trained):
    call = Telephone()(say(0, 4), RATE)
    with pytest.raises(InputError, match=r"no sound.*--backend t2_masked"):
        SpeakerRecognizer.from_hparams(trained() / "model").verify("voice00", call)
    assert results(trained(conditions="telephone"))["false_accept_rate"] <= 0.01
    assert SpeakerRecognizer.from_hparams(trained("t2_masked") / "model").identify(call).nearest == "voice00"


def test_a_system_trained_on_the_telephone_takes_newcomers_on_it(trained, tmp_path, strangers):
    for voice in range(5):
        for take in range(4):
            write(tmp_path / f"data/{voice}/{take}.wav", Telephone()(say(voice, 3, take=take), RATE))
    recognizer = SpeakerRecognizer.from_hparams(
        shutil.copytree(trained(data_folder=tmp_path / "data") / "model", tmp_path / "m")
    )
    recognizer.enroll("ana", [Telephone()(say(70, 3, take=take), RATE) for take in range(5)])
    assert accepted(recognizer, ["ana"], [Telephone()(say(70, 4, take=take), RATE) for take in range(5, 11)]) >= 0.5
    assert (
        accepted(recognizer, ["ana"], [Telephone()(stranger, RATE) for stranger in strangers])
        <= MOST_SYNTHETIC_STRANGERS
    )


def test_a_recipes_one_speaker_on_the_telephone_is_refused_and_the_others_are_not(trained, voices, tmp_path):
    data = shutil.copytree(voices, tmp_path / "data")
    for take in range(4):
        write(data / f"enrol/voice00/{take}.wav", Telephone()(say(0, take=take), RATE))
    recognizer = SpeakerRecognizer.from_hparams(trained(data_folder=data) / "model")
    with pytest.raises(InputError, match=r"'voice00' is unlike the others.*no sound"):
        recognizer.verify("voice00", say(300))
    assert recognizer.verify("voice01", say(1, 6)).threshold == results(trained(data_folder=data))["threshold"]


def test_peers_raise_the_threshold_on_a_channel_that_was_let_through(model, monkeypatch, strangers):
    monkeypatch.setattr("fgmm_plugin.system.channels.MISSING_BAND_DB", 200)
    monkeypatch.setattr("fgmm_plugin.system.channels.Channels._distance", lambda *_, **__: 1.0)
    monkeypatch.setattr("fgmm_plugin.system.safeguards.peers.SAME_PERSON_FRACTION", 2.0)
    recognizer = SpeakerRecognizer.from_hparams(model)
    names = [f"caller{voice}" for voice in range(70, 76)]
    for voice, name in enumerate(names, 70):
        recognizer.enroll(name, Telephone()(say(voice, 8), RATE))
    answers = [
        answer for name in names[:2] for answer in recognizer.verify(name, [Telephone()(s, RATE) for s in strangers])
    ]
    system_threshold = recognizer.verify("voice00", say(0)).threshold
    assert np.mean([answer.score >= system_threshold for answer in answers]) > 0.3
    assert np.mean([answer.accepted for answer in answers]) <= MOST_SYNTHETIC_STRANGERS


def test_one_person_under_two_names_is_accepted_as_both(model):
    recognizer = SpeakerRecognizer.from_hparams(model)
    for name, takes in {"ana": range(4), "ana at home": range(4, 8)}.items():
        recognizer.enroll(name, [say(70, 4, take=take) for take in takes])
    assert accepted(recognizer, ["ana", "ana at home"], [say(70, 6, take=take) for take in range(8, 12)]) >= 0.75


def test_no_rejection_reads_as_a_yes(model):
    recognizer = SpeakerRecognizer.from_hparams(model)
    own = say(2, 8)
    stranger = say(300, 8)
    assert recognizer.verify("voice02", own)
    assert not recognizer.verify("voice02", stranger)
    assert recognizer.identify(own, false_accept_rate=0.2)
    assert not recognizer.identify(stranger)
    assert recognizer.verify("voice02", [own, own])
    assert not recognizer.verify("voice02", [own, stranger])
    assert not recognizer.verify_files(own, stranger)
    _, is_accepted = recognizer.verify("voice02", torch.from_numpy(stranger).expand(2, -1))
    assert is_accepted is False


def test_exit_statuses_are_greps(fgmm, model, tmp_path):
    own = write(tmp_path / "calls/own.wav", say(2, 8))
    stranger = write(tmp_path / "calls/stranger.wav", say(300, 8))
    identify = ("identify", model, "--false_accept_rate", 0.2)
    assert [fgmm("verify", model, "voice02", file).code for file in (own, stranger, "none.wav")] == [0, 1, 2]
    assert [fgmm(*identify, files).code for files in (own, stranger, own.parent, "none.wav")] == [0, 1, 1, 2]
    assert [answer["speaker"] for answer in fgmm(*identify, own.parent, "--json").json()] == ["voice02", None]
    assert fgmm("verify", model, "voice02", stranger, "--json").json()["accepted"] is False
    fgmm("verify", model, "voice02", own.parent).refused("a folder")


def test_embeddings_with_no_background_are_not_normalised_among_the_speakers(trained, voices):
    assert results(trained("ivector", data_folder=voices / "enrol", ivector_rank=8))["score_norm"] == "none"


def as_mp3(waveform):
    content = io.BytesIO()
    with av.open(content, "w", format="mp3") as file:
        stream = file.add_stream("libmp3lame", rate=RATE, layout="mono", bit_rate=64000)
        frame = av.AudioFrame.from_ndarray(waveform[None], format="flt", layout="mono")
        frame.sample_rate = RATE
        file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return with_lames_delay(content.getvalue())


@pytest.fixture(scope="module")
def an4(corpora):
    lists = {part: read_manifest(corpora / f"an4/{part}.csv", corpora / "an4") for part in ("enrol", "test")}
    return {part: by_speaker(segments) for part, segments in lists.items()}


def test_codecs_and_resamplers_barely_move_a_real_score(trained, corpora, an4):
    recognizer = SpeakerRecognizer.from_hparams(trained(data_folder=corpora / "an4", n_components=64) / "model")
    moves = {"mp3": [], "48 kHz": []}
    for name, tests in list(an4["test"].items())[:20]:
        waveform = tests[0].read(RATE)
        score = recognizer.verify(name, waveform).score
        moves["mp3"].append(recognizer.verify(name, as_mp3(waveform)).score - score)
        moves["48 kHz"].append(recognizer.verify(name, soxr.resample(waveform, RATE, 48000), 48000).score - score)
    assert np.abs(moves["mp3"]).mean() < 0.4
    assert np.abs(moves["48 kHz"]).max() < 0.1


@pytest.mark.parametrize(("speakers", "background"), [(2, 0), (5, 0), (2, 6), (1, 30)])
def test_few_real_speakers_keep_strangers_out_and_let_themselves_in(
    trained, corpora, an4, tmp_path, speakers, background
):
    others = list(by_speaker(read_manifest(corpora / "an4/background.csv", corpora / "an4")).values())
    false_accepts = []
    false_rejects = []
    for first in (0, 10, 20):
        names = list(an4["enrol"])[first : first + speakers]
        data = tmp_path / str(first)
        for part, segments in an4.items():
            write_manifest(data / f"{part}.csv", [segment for name in names for segment in segments[name]])
        if background:
            write_manifest(data / "background.csv", [s for segments in others[:background] for s in segments])
        run = trained(data_folder=data, n_components=64)
        strangers = [tests[0].read(RATE) for name, tests in an4["test"].items() if name not in names]
        false_accepts.append(accepted(SpeakerRecognizer.from_hparams(run / "model"), names, strangers))
        false_rejects.append(results(run)["false_reject_rate"])
    assert np.mean(false_accepts) <= 0.03
    # These tests are one second long.
    assert np.mean(false_rejects) < 0.75


def test_real_people_are_not_enrolled_among_synthetic_voices(model, an4):
    recognizer = SpeakerRecognizer.from_hparams(model)
    messages = []
    for name, segments in an4["enrol"].items():
        try:
            recognizer.enroll(name, [segment.read(RATE) for segment in segments])
        except InputError as error:
            messages.append(str(error))
    assert len(messages) == len(an4["enrol"])
    assert all("trained on synthetic voices" in text and "fgmm run custom" in text for text in messages)


def test_a_woman_after_training_on_men_is_not_every_woman(trained, corpora, an4, tmp_path, caplog):
    for part in ("background", "enrol", "test"):
        segments = read_manifest(corpora / f"an4/{part}.csv", corpora / "an4")
        write_manifest(tmp_path / f"{part}.csv", [segment for segment in segments if segment.speaker[0] == "m"])
    run = trained(data_folder=tmp_path, n_components=64)
    recognizer = SpeakerRecognizer.from_hparams(shutil.copytree(run / "model", tmp_path / "model"))
    women = [name for name in an4["enrol"] if name[0] == "f"]
    answers = []
    for name in women:
        recognizer.enroll("ana", [segment.read(RATE) for segment in an4["enrol"][name]], replace=True)
        answers += recognizer.verify("ana", [an4["test"][other][0].read(RATE) for other in women if other != name])
    assert np.mean([answer.score >= results(run)["threshold"] for answer in answers]) > 0.3
    assert np.mean([answer.accepted for answer in answers]) <= 0.03
    assert "no background speaker has a voice as high" in caplog.text


def test_people_from_another_corpus_are_refused_or_told_apart(trained, corpora, tmp_path):
    run = trained(data_folder=corpora / "an4", n_components=64)
    recognizer = SpeakerRecognizer.from_hparams(shutil.copytree(run / "model", tmp_path / "model"))
    sentences = {folder.name: sorted(folder.glob("*.WAV")) for folder in corpora.glob("timit-sample/TRAIN/*/*")}
    rates = []
    for name, files in sentences.items():
        try:
            recognizer.enroll("newcomer", files[:8], replace=True)
        except InputError as error:
            assert "unlike those of the model's training speech" in str(error)
            continue
        rates.append(
            accepted(recognizer, ["newcomer"], [others[9] for who, others in sentences.items() if who != name])
        )
    assert sum(rates) / len(sentences) <= 0.03


@pytest.fixture(scope="module")
def lone_newcomers(trained, corpora, an4, tmp_path_factory):
    """False accepts and rejects of people who are enrolled one at a time in a model of one microphone."""
    data = tmp_path_factory.mktemp("an4")
    names = list(an4["enrol"])
    write_manifest(data / "background.csv", read_manifest(corpora / "an4/background.csv", corpora / "an4"))
    for part, segments in an4.items():
        write_manifest(data / f"{part}.csv", [segment for name in names[12:] for segment in segments[name]])
    model = shutil.copytree(trained(data_folder=data, n_components=64) / "model", data / "model")

    def rates(channel):
        recognizer = SpeakerRecognizer.from_hparams(model)
        tests = {name: [channel(test.read(RATE)) for test in an4["test"][name][:3]] for name in names[:12]}
        strangers, true_speakers = [], []
        for name, own in tests.items():
            recognizer.enroll("ana", [channel(segment.read(RATE)) for segment in an4["enrol"][name]], replace=True)
            strangers += recognizer.verify("ana", [theirs[0] for other, theirs in tests.items() if other != name])
            true_speakers += recognizer.verify("ana", own)
        return np.mean(list(map(bool, strangers))), 1 - np.mean(list(map(bool, true_speakers)))

    return rates


def low_passed(waveform):
    return scipy.signal.sosfilt(scipy.signal.butter(8, 6000, fs=RATE, output="sos"), waveform).astype(np.float32)


def test_the_witness_keeps_out_strangers_who_share_a_filter_that_the_channel_check_misses(lone_newcomers):
    false_accepts, false_rejects = lone_newcomers(low_passed)
    assert false_accepts <= 0.03
    assert false_rejects < 0.8


def test_those_strangers_stay_out_when_an_upgrade_outdates_the_voiceprints(lone_newcomers, monkeypatch):
    outdated = SimpleNamespace(is_current=lambda _: False)
    monkeypatch.setattr("fgmm_plugin.system.safeguards.safeguards.witness", outdated)
    false_accepts, _ = lone_newcomers(low_passed)
    assert false_accepts <= 0.03


def test_a_lone_newcomer_on_the_training_channel_gets_in_and_strangers_do_not(lone_newcomers):
    false_accepts, false_rejects = lone_newcomers(lambda waveform: waveform)
    assert false_accepts <= 0.03
    assert false_rejects < 0.3
