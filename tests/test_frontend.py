import numpy as np
import pytest
import torch
import torchaudio
from helpers import say, write
from scipy.fft import dct
from scipy.stats import norm, rankdata

from fgmm_plugin import InputError
from fgmm_plugin.config.settings import Settings
from fgmm_plugin.data import audio
from fgmm_plugin.data.conditions import parse_condition
from fgmm_plugin.data.segments import Segment
from fgmm_plugin.frontend import Cepstra, EnergyGate, EnergyZcrVAD, NoiseMask, RabinerSambur, speech
from fgmm_plugin.runtime.cache import Cache

RATE = 16000
VADS = [EnergyGate(), EnergyZcrVAD(), RabinerSambur()]


def features(frontend, waveform, rate=RATE):
    return frontend(torch.as_tensor(waveform, dtype=torch.float32), rate).numpy()


def test_trans_front_end_matches_a_naive_transcription():
    frontend = Settings.compose("ti46", {"data_folder": ".", "vad": "null"}).build("features")
    waveform = say(0, 1, 12500)[:12000] + np.random.default_rng(0).normal(0, 0.01, 12000)
    frames = np.stack([waveform[start : start + 256] for start in range(0, len(waveform) - 255, 100)])
    frames -= frames.mean(1, keepdims=True)
    power = np.abs(np.fft.rfft((frames - 0.9 * np.c_[frames[:, 0], frames[:, :-1]]) * np.hamming(256))) ** 2
    edges = 700 * (10 ** (55 * np.arange(48) / 2595) - 1)
    bank = np.stack([np.interp(np.fft.rfftfreq(256, 1 / 12500), edges[i : i + 3], [0, 1, 0]) for i in range(46)], 1)
    expected = dct(np.log(power @ bank), norm="ortho")[:, 1:21]
    np.testing.assert_allclose(features(frontend, waveform, 12500), expected, atol=0.02)


def test_lfcc_with_energy_and_c0_matches_a_naive_transcription():
    settings = {"data_folder": ".", "frontend": "lfcc", "vad": "null", "energy": True, "c0": True}
    frontend = Settings.compose("custom", settings).build("features")
    waveform = say(0, 1)[:12000] + np.random.default_rng(0).normal(0, 0.01, 12000)
    frames = np.stack([waveform[start : start + 400] for start in range(0, len(waveform) - 399, 160)])
    frames -= frames.mean(1, keepdims=True)
    power = np.abs(np.fft.rfft((frames - 0.97 * np.c_[frames[:, 0], frames[:, :-1]]) * np.hamming(400), 512)) ** 2
    edges = np.linspace(0, 7000, 42)
    bank = np.stack([np.interp(np.fft.rfftfreq(512, 1 / RATE), edges[i : i + 3], [0, 1, 0]) for i in range(40)], 1)
    expected = np.c_[np.log((power @ bank).sum(1)), dct(np.log(power @ bank), norm="ortho")[:, :21]]
    expected[:, :2] -= expected[:, :2].mean(0)
    assert frontend.n_features == 22
    np.testing.assert_allclose(features(frontend, waveform / 100), expected, atol=0.02)


@pytest.mark.parametrize("seconds", [0.4, 2])
@pytest.mark.parametrize("method", ["sliding_mean", "sliding_mean_variance"])
def test_sliding_normalisation_is_kaldis(method, seconds):
    plain = torch.from_numpy(features(Cepstra(), say(0, seconds))).double()
    expected = torchaudio.functional.sliding_window_cmn(plain, 100, center=True, norm_vars="variance" in method)
    found = features(Cepstra(normalise=method, normalise_seconds=1), say(0, seconds))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("seconds", [0.4, 12])
def test_warping_gives_the_normal_quantile_of_each_rank(seconds):
    plain = features(Cepstra(), say(0, seconds))
    found = features(Cepstra(normalise="warp", normalise_seconds=1.01), say(0, seconds))
    for frame in [*range(0, len(plain), 37), len(plain) - 1]:
        start = max(0, min(frame - 50, len(plain) - 101))
        ranks = rankdata(plain[start : start + 101], axis=0)
        np.testing.assert_allclose(found[frame], norm.ppf((ranks[frame - start] - 0.5) / len(ranks)), atol=1e-4)


@pytest.mark.parametrize("vad", VADS)
def test_gain_offset_and_channels_change_nothing(vad):
    frontend, waveform = Cepstra(deltas=2, vad=vad), say(1)
    expected = features(frontend, waveform)
    assert expected.shape[1] == 60
    for changed in (waveform / 500, waveform + 0.2, np.c_[1.5 * waveform, 0.5 * waveform]):
        np.testing.assert_allclose(features(frontend, changed), expected, atol=0.02)


def test_audio_at_another_rate_is_resampled():
    frontend, waveform = Cepstra(sample_rate=8000, f_max=3500), say(1)
    doubled = np.fft.irfft(np.fft.rfft(waveform), 2 * len(waveform))
    assert np.abs(features(frontend, doubled, 32000) - features(frontend, waveform)).mean() < 0.01


def test_mean_and_variance_normalisation():
    found = features(Cepstra(normalise="mean_variance", vad=EnergyGate()), say(2))
    np.testing.assert_allclose([found.mean(0), found.std(0) - 1], 0, atol=1e-4)


@pytest.mark.parametrize(("vad", "keeps_hiss"), list(zip(VADS, [True, False, True], strict=True)))
def test_each_detector_finds_its_part_of_a_word(vad, keeps_hiss):
    """Hum, a hiss from 0.65 s, a vowel from 0.8 to 1.3 s, hum."""
    time = np.arange(2 * RATE) / RATE
    hiss = np.random.default_rng(0).standard_normal(len(time)) * ((time > 0.65) & (time < 0.8))
    vowel = np.sin(2 * np.pi * 200 * time) * ((time >= 0.8) & (time < 1.3))
    level = 0.008 if isinstance(vad, RabinerSambur) else 0.05
    frontend, word = Cepstra(vad=vad), 0.006 * np.sin(2 * np.pi * 100 * time) + level * hiss + vowel
    grid = frontend.grid(RATE)
    waveform = torch.from_numpy(word).float()
    keep = vad.decide(vad.measure(next(grid.frames(waveform)), grid), grid, waveform).keep
    parts = [keep[:62], keep[66:77], keep[81:127], keep[132:]]
    assert [part.double().mean() for part in parts] == [0, keeps_hiss, 1, 0]


@pytest.mark.parametrize("vad", VADS)
def test_trimmed_audio_has_frames_and_silence_has_none(vad):
    frontend = Cepstra(vad=vad)
    assert len(features(frontend, say(0)[2500:4500])) >= 5
    assert all(len(features(frontend, nothing)) == 0 for nothing in (np.zeros(RATE), np.full(RATE, 0.3), say(0)[:99]))


@pytest.mark.parametrize(("colour", "slope"), [("white", 0), ("pink", -3)])
def test_noise_has_its_snr_and_colour(colour, slope):
    waveform, condition = say(0, 8), parse_condition(f"{colour}:10", RATE, [])
    noise = condition(waveform, RATE) - waveform
    np.testing.assert_array_equal(condition(waveform, RATE) - waveform, noise)
    assert 10 * np.log10(waveform.var() / noise.var()) == pytest.approx(10, abs=0.01)
    assert band_db(noise, 2000, 4000) - band_db(noise, 1000, 2000) == pytest.approx(slope, abs=0.3)


def test_the_telephone_band_and_shorter_tests():
    noise = np.random.default_rng(0).standard_normal(4 * RATE).astype("float32")
    heard = parse_condition("telephone", RATE, [])(noise, RATE)
    assert max(band_db(heard, 0, 150), band_db(heard, 5000, 8000)) < band_db(heard, 500, 3000) - 30
    np.testing.assert_array_equal(parse_condition("short:2", RATE, [])(noise, RATE), noise[RATE:-RATE])


def band_db(waveform, low, high):
    hertz = np.fft.rfftfreq(len(waveform), 1 / RATE)
    return 10 * np.log10((np.abs(np.fft.rfft(waveform))[(hertz >= low) & (hertz < high)] ** 2).mean())


@pytest.mark.parametrize("frontend", ["mfcc", "gayathri", "tran"])
def test_inspect_plots_each_detector(fgmm, voices, tmp_path, frontend):
    done = fgmm("inspect", voices / "test/voice00/0.wav", "--frontend", frontend, "-o", tmp_path / "vad.png").ok()
    assert "frames kept" in done.out
    assert (tmp_path / "vad.png").read_bytes().startswith(b"\x89PNG")


def test_inspect_takes_a_detector_by_name(fgmm, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 16000)
    write(tmp_path / "noise.wav", noise)
    command = ["inspect", tmp_path / "noise.wav", "-o", tmp_path / "vad.png"]
    assert fgmm(*command).ok().out.startswith("98 of 98 frames kept")
    assert fgmm(*command, "--vad", "silero").ok().out.startswith("0 of 98 frames kept")


def test_the_noise_mask_brings_noisy_speech_closer_to_clean():
    clean = say(0, 6)
    noisy = parse_condition("white:10", RATE, [])(clean, RATE)
    gaps = []
    for mask in (None, NoiseMask()):
        first, second = (features(Cepstra(preemphasis=0, vad=EnergyGate(), mask=mask), x) for x in (clean, noisy))
        gaps.append(np.linalg.norm(first.mean(0) - second.mean(0)) / np.linalg.norm(first.std(0)))
    assert gaps[1] < gaps[0] / 3


def test_worker_processes_give_the_same_frames_and_plain_errors(voices, tmp_path, monkeypatch):
    monkeypatch.setattr(speech, "WORKERS_FROM_SECONDS", 0)
    monkeypatch.setattr(speech, "SHARD_SECONDS", 7)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    segments = [Segment.whole("", "", path) for path in sorted(voices.glob("test/*/*.wav"))]
    stored = speech.StoredSpeech(segments, RATE, Cache(tmp_path))
    for segment, frames in zip(segments, stored.extract(Cepstra())[0], strict=True):
        np.testing.assert_allclose(frames, features(Cepstra(), audio.read(segment.recording.path, RATE)), atol=1e-3)
    broken = Segment.whole("", "", write(tmp_path / "nan.wav", np.full(999, np.nan), subtype="FLOAT"))
    with pytest.raises(InputError, match=r"^\S*nan.wav: holds NaN"):
        stored.of([*segments, broken]).extract(Cepstra(13))
