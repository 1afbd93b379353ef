from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import say, scores
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from fgmm_plugin import GMM, T2FGMM, InputError, SpeakerRecognizer
from fgmm_plugin.backends import MaskedBackend, TrainingSet, check_backend
from fgmm_plugin.config.settings import Settings
from fgmm_plugin.data.conditions import ColouredNoise, Narrowband, Telephone, parse_condition
from fgmm_plugin.data.manifests import write_manifest
from fgmm_plugin.frontend import Cepstra, IntervalBands
from fgmm_plugin.mixture import Mixture
from fgmm_plugin.mixture.intervals import MAX_RESIDUAL, Cells, IntervalMixture

RATE = 16000
WHITE = ColouredNoise(10, 0)


@pytest.fixture
def mixture():
    random = np.random.default_rng(0)
    parameters = random.dirichlet(np.ones(6)), random.normal(3, 2, (6, 7)), random.uniform(0.3, 3, (6, 7))
    return Mixture(*map(torch.from_numpy, parameters))


@pytest.fixture
def cells():
    """More frames than a chunk holds. Half the cells are points, and the last feature was not heard."""
    random = np.random.default_rng(1)
    lowest = random.normal(2, 3, (600, 7))
    highest = lowest + random.uniform(0.1, 5, lowest.shape) * random.integers(2, size=lowest.shape)
    heard = np.ones_like(lowest)
    heard[:, -1] = 0
    return Cells(*(torch.from_numpy(values).float() for values in (lowest, lowest, highest, heard)))


def naive_residuals(mixture, cells, k):
    """To the farthest and the nearest point of each widened interval, in standard deviations, [2, T, C, D]."""
    means, deviations = mixture.means.numpy(), mixture.variances.sqrt().numpy()
    low = (cells.lowest.double().numpy()[:, None] - means) / deviations - k
    high = (cells.highest.double().numpy()[:, None] - means) / deviations + k
    return np.stack([np.where(abs(low) > abs(high), low, high), np.clip(0, low, high)])


def naive_memberships(mixture, cells, k):
    log_densities = norm.logpdf(naive_residuals(mixture, cells, k)) - np.log(mixture.variances.numpy()) / 2
    return log_densities.sum(-1) + np.log(mixture.weights.numpy())


def analyse(waveform, rate=RATE, **settings):
    return IntervalBands(**settings).analyse(torch.from_numpy(waveform), rate)


def features(voice, seconds, condition=None, take=0, **settings):
    waveform = say(voice, seconds, take=take)
    return IntervalBands(**settings)(torch.from_numpy(condition(waveform, RATE) if condition else waveform), RATE)


def make(fuzzy=False, intervals=True):
    estimator = T2FGMM(32, k=0.0, max_iter=5, variance_floor=0.01, fuzzy=fuzzy, random_state=0)
    return MaskedBackend(estimator, frontend=IntervalBands(intervals=intervals))


def fitted(intervals):
    backend = make(intervals=intervals)
    voices = range(10, 30)
    backend.fit(TrainingSet([features(voice, 5) for voice in voices], list(map(str, voices))))
    return backend


@pytest.fixture(scope="module")
def backend():
    return fitted(intervals=True)


@pytest.fixture(scope="module")
def ablation():
    return fitted(intervals=False)


def ranking_errors(backend, enrolled_under, tested_under):
    """The share of impostors' models that outscore the right one."""
    voices, intervals = range(10), backend.frontend.intervals
    models = backend.enroll([features(voice, 8, enrolled_under, intervals=intervals) for voice in voices])
    found = backend([features(voice, 3, tested_under, 1, intervals=intervals) for voice in voices], models).mean(-1)
    return int((found > found.diagonal()[:, None]).sum()) / 90


@pytest.mark.parametrize("k", [0.0, 0.4])
def test_bounds_match_a_naive_oracle(mixture, cells, k):
    intervals = IntervalMixture(mixture, k)
    expected = naive_memberships(mixture, cells, k)
    np.testing.assert_allclose(intervals.log_memberships(cells).mT, expected, rtol=1e-4)
    np.testing.assert_allclose(intervals.mean_bounds(cells.as_frames()), logsumexp(expected, -1).mean(1), rtol=1e-5)

    bank = intervals.bank
    arguments = bank.table[0], (cells.centres - bank.basis.origin.float()).T, cells.half_widths.T
    torch.testing.assert_close(bank.tensor_distances(*arguments), bank.bounds(*arguments), rtol=1e-4, atol=1e-4)


def test_any_frame_within_the_intervals_lies_between_the_bounds(mixture, cells):
    lower, upper = IntervalMixture(mixture).log_memberships(cells).logsumexp(1)
    random = torch.Generator().manual_seed(0)
    for _ in range(20):
        frames = cells.lowest.lerp(cells.highest, torch.rand(cells.lowest.shape, generator=random))
        plain = logsumexp(naive_memberships(mixture, replace(cells, lowest=frames, highest=frames), 0)[0], -1)
        assert (lower.numpy() <= plain + 1e-3).all()
        assert (plain <= upper.numpy() + 1e-3).all()


@pytest.mark.parametrize("k", [0.0, 0.4])
def test_statistics_match_a_naive_oracle(mixture, cells, k):
    is_interval = (cells.highest > cells.lowest).double().numpy()
    evidence = naive_memberships(mixture, cells, k)[1] + is_interval @ np.log(mixture.variances.numpy().T) / 2
    is_top = evidence >= np.sort(evidence)[:, [-3]]
    shares = softmax(np.where(is_top, evidence / 2, -np.inf), 1)
    weights = shares[..., None] * cells.heard.numpy()[:, None]
    residuals = naive_residuals(mixture, cells, k).clip(-MAX_RESIDUAL, MAX_RESIDUAL)
    expected = np.concatenate([(weights * (residuals != 0)).sum(1), (weights * residuals).sum(1)])

    intervals = IntervalMixture(mixture, k)
    found = intervals.statistics(cells.as_frames(), top=3, temperature=2)
    np.testing.assert_allclose(torch.cat([found.counts, found.residuals]), expected, atol=2e-3)
    by_tensors = intervals.tensor_sums(cells, torch.arange(6).expand(600, 6), torch.from_numpy(shares).float())
    np.testing.assert_allclose(by_tensors.transpose(0, 1), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("condition", "first", "last"),
    [
        (ColouredNoise(35, 0), (0, 250), (6900, 8000)),
        (WHITE, (0, 250), (6900, 8000)),
        (Telephone(), (300, 520), (2600, 3600)),
        (Narrowband(), (0, 250), (3000, 3900)),
    ],
)
def test_the_band_is_detected(condition, first, last):
    """A high voice leaves the lowest bands as empty as a filter does, and a dull one the highest."""
    for voice in range(4):
        cells = Cells.of(features(voice, 2, condition))
        is_heard = cells.heard[0] > 0
        centres = IntervalBands().band_centres(RATE)[is_heard]
        assert first[0] < centres[0] < first[1]
        assert last[0] < centres[-1] < last[1]
        assert (cells.half_widths[:, ~is_heard] > 5).all()


def test_intervals_hold_the_clean_speech_and_points_are_near_it():
    waveform = np.pad(say(0, 3), RATE // 2)
    clean, _ = analyse(waveform)
    noisy, is_speech = analyse(WHITE(waveform, RATE))
    truth = clean.estimates[is_speech]
    noisy = Cells.of(noisy.as_frames()[is_speech])
    is_point = noisy.half_widths == 0
    assert 0.1 < is_point.float().mean() < 0.6
    assert (noisy.estimates - truth)[is_point].abs().median() < 0.3
    is_within = (noisy.lowest <= truth + 1e-4) & (truth <= noisy.highest)
    assert is_within[~is_point].float().mean() > 0.85
    assert not is_speech[:40].any()


def test_more_noise_leaves_fewer_points():
    shares = []
    for snr in (40, 20, 5):
        cells, _ = analyse(ColouredNoise(snr, 0)(say(1), RATE))
        assert (cells.lowest <= cells.estimates).all()
        assert (cells.estimates <= cells.highest).all()
        shares.append(float((cells.half_widths == 0).float().mean()))
    assert shares[0] > shares[1] + 0.1 > shares[2] + 0.2


def test_digital_silence_does_not_hide_the_noise():
    noisy = WHITE(say(0, 4), RATE)
    plain, padded = (Cells.of(IntervalBands()(torch.from_numpy(np.pad(noisy, n)), RATE)) for n in (0, RATE))
    assert float(padded.half_widths.mean()) == pytest.approx(float(plain.half_widths.mean()), rel=0.1)


@pytest.mark.parametrize("gain", [1e-4, 3e4])
def test_gain_changes_nothing(gain):
    waveform = torch.from_numpy(WHITE(say(0), RATE))
    torch.testing.assert_close(
        IntervalBands()(gain * waveform, RATE), IntervalBands()(waveform, RATE), atol=1e-2, rtol=0
    )


def test_the_ablation_has_the_same_estimates_as_points():
    cells, points = (Cells.of(features(0, 2, WHITE, intervals=intervals)) for intervals in (True, False))
    assert points.estimates.equal(cells.estimates)
    assert points.lowest.equal(cells.estimates)
    assert points.highest.equal(cells.estimates)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_odd_audio_gives_finite_scores_or_no_frames(backend, rate):
    for nothing in (torch.zeros(rate), torch.ones(10), torch.zeros(0)):
        assert IntervalBands()(nothing, rate).shape == (0, 192)
    click = torch.zeros(rate)
    click[rate // 2] = 1
    odd = [torch.sin(0.3 * torch.arange(rate)), click, torch.from_numpy(say(0, 1, rate)[: rate // 25])]
    utterances = [IntervalBands()(waveform, rate) for waveform in odd]
    assert backend(utterances, backend.enroll(utterances)).isfinite().all()


@pytest.mark.parametrize("fuzzy", [False, True])
def test_the_contract_is_kept(fuzzy):
    check_backend(lambda: make(fuzzy))


@pytest.mark.parametrize("condition", [WHITE, Telephone(), Narrowband()])
def test_either_side_may_be_degraded(backend, ablation, condition):
    sides = [(None, condition), (condition, None)]
    errors = [ranking_errors(backend, *pair) for pair in sides]
    assert max(*errors, ranking_errors(backend, condition, condition)) < 0.1
    assert sum(errors) < sum(ranking_errors(ablation, *pair) for pair in sides) / 2


def test_a_removed_band_is_neither_enrolled_nor_scored(backend):
    narrow = features(0, 6, Telephone())
    is_removed = Cells.of(narrow).heard[0] == 0
    narrow_model, wide_model = backend.enroll([narrow, features(0, 6)])
    assert not narrow_model[:, is_removed].any()
    assert wide_model[:, is_removed].any()
    changed = wide_model + is_removed
    found = backend([narrow], torch.stack([wide_model, changed]))
    torch.testing.assert_close(found[:, 0], found[:, 1])


def test_the_channel_estimate_removes_a_tilt(backend):
    frames = features(0, 8)
    tilt = torch.cat([torch.linspace(-0.5, 0.5, 48).repeat(3), torch.zeros(48)])
    uncompensated = MaskedBackend(backend.ubm.template, channel_db=0, frontend=backend.frontend)
    uncompensated.load_state_dict(backend.state_dict())
    changes = [each.enroll([frames, frames + tilt]).diff(dim=0).norm() for each in (backend, uncompensated)]
    assert changes[0] < 0.9 * changes[1]


def test_a_stored_model_gives_the_recipes_scores_and_an_interval(trained, voices):
    folder = trained("t2_masked")
    recognizer = SpeakerRecognizer.from_hparams(folder / "model")
    for (speaker, test), expected in list(scores(folder).items())[::37]:
        assert recognizer.verify(speaker, voices / "test" / test).score == pytest.approx(expected, abs=1e-3)
    lower, upper = recognizer.verify("voice00", say(0)).interval
    narrow_lower, narrow_upper = recognizer.verify("voice00", Telephone()(say(0), RATE)).interval
    assert 0 < upper - lower < narrow_upper - narrow_lower


def test_strangers_are_kept_out_without_a_background(corpora, tmp_path, fgmm):
    corpus = Settings.compose("an4", {"data_folder": corpora / "an4"}).build("prepare")(corpora / "an4")
    names = list(corpus.models)[:3]
    write_manifest(tmp_path / "enrol.csv", [segment for name in names for segment in corpus.models[name]])
    write_manifest(tmp_path / "test.csv", [segment for segment in corpus.test if segment.speaker in names])
    fgmm("run", "custom", "--backend=t2_masked", "--data_folder", tmp_path, "--output_folder", tmp_path / "out").ok()
    recognizer = SpeakerRecognizer.from_hparams(tmp_path / "out/model")
    strangers = [segment.read(RATE) for segment in corpus.test if segment.speaker not in names][::8]
    assert np.mean([bool(result) for name in names for result in recognizer.verify(name, strangers)]) < 0.03


def test_unsuitable_parts_are_refused():
    with pytest.raises(InputError, match="IntervalBands"):
        MaskedBackend(T2FGMM(4), frontend=Cepstra())
    for estimator in (GMM(4), T2FGMM(4, uncertainty="variance")):
        with pytest.raises(InputError, match="uncertain means"):
            MaskedBackend(estimator, frontend=IntervalBands())
    with pytest.raises(InputError, match="frame_ms"), pytest.warns(UserWarning, match="filterbank"):
        analyse(say(0), n_bands=128, frame_ms=10)


def test_8khz_removes_the_upper_band_and_keeps_the_lower():
    condition = parse_condition("8khz", RATE, [])
    noise = np.random.default_rng(0).standard_normal(RATE + 1).astype(np.float32)
    narrow = condition(noise, RATE)
    assert narrow.shape == noise.shape
    before, after = (abs(np.fft.rfft(waveform * np.hanning(len(noise)))) for waveform in (noise, narrow))
    np.testing.assert_allclose(after[20:3400], before[20:3400], atol=0.02 * before.mean())
    assert after[4200:].max() < 1e-3 * before.mean()
    assert condition(noise, 8000) is noise
