"""The recipe that trains the ready models, on made-up trials and synthetic voices."""

import numpy as np
import torch
from fgmm_plugin.recipes.ready import channels, corpora, train, trials, views
from fgmm_plugin.recipes.ready.fusion import train_fusion
from fgmm_plugin.recipes.ready.trials import Labels, Role, Setting
from helpers import say

from fgmm_plugin import GMM
from fgmm_plugin.backends import SessionView, SupervectorBackend
from fgmm_plugin.frontend import Cepstra
from fgmm_plugin.frontend.traits import N_TOTALS, N_TRAITS, NAMES, PROFILE, Traits
from fgmm_plugin.runtime.stateful import save_tensors
from fgmm_plugin.scoring.comparisons import Comparisons, Side
from fgmm_plugin.scoring.quality_fusion import QualityFusion


def test_fusion_keeps_strangers_out_on_each_channel_and_true_speakers_in():
    """Each channel raises all scores on it, and shows in another way."""
    torch.manual_seed(0)
    count = 14_000
    is_target = torch.arange(count) % 6 == 0
    channel = torch.arange(count) % 7
    is_plain, is_narrow, is_noisy, is_novel, has_odd_session, is_marked, moves_one_view = (
        channel == torch.arange(7)[:, None]
    )
    per_second = torch.zeros(count, N_TOTALS)
    per_second[:, 0] = 1
    per_second[:, 1 + NAMES.index("narrow")] = is_narrow
    per_second[:, 1 + NAMES.index("noisy")] = is_noisy
    per_second[:, N_TRAITS:] = torch.randn(count, N_TOTALS - N_TRAITS)
    per_second[:, PROFILE.stop - 1] += 40 * is_novel
    shifts = 4 * is_target + 2 * is_noisy + 3 * is_novel + 2 * has_odd_session + 2 * is_marked
    cosines = 0.03 * (torch.randn(count, 3) + shifts[:, None])
    cosines[is_narrow, :2] = torch.rand(int(is_narrow.sum()), 2)
    cosines[moves_one_view, 1] += 0.5
    side = Side.of(5 * per_second, [torch.tensor([5.0, 1, 5, 0, 1]).expand(count, -1)] * 3)
    sessions, marks = (shared[:, None] * torch.ones(3) for shared in (has_odd_session, is_marked))
    comparisons = Comparisons(cosines, sessions, marks, side, side, torch.ones(3))
    roles = torch.where(is_target, Role.SAME_DAY, Role.HARD_STRANGER)
    labels = Labels(
        roles,
        torch.where(is_plain, Setting.AS_RECORDED, Setting.HEARD),
        channel,
        torch.arange(count) // 42 * 7 + channel,
    )

    fusion = QualityFusion([True, True, False])
    for novelty in (fusion.wide_novelty, fusion.narrow_novelty):
        novelty.fit(Traits(5 * per_second[is_plain]))
    train_fusion(fusion, comparisons, labels)
    is_accepted = fusion(comparisons) > 0
    for number in range(7):
        assert is_accepted[(channel == number) & ~is_target].float().mean() < 0.015, number
        assert is_accepted[(channel == number) & is_target].float().mean() > 0.8, number


def test_every_fault_changes_the_sound_and_keeps_the_speech():
    waveform = say(0, 2)[:32000]
    noises = (np.random.default_rng(0).standard_normal(16000, np.float32),)
    plain = channels.draw_channel(set(), noises, np.random.default_rng(0))(waveform)
    for fault in channels.FAULTS:
        changed = channels.draw_channel({fault}, noises, np.random.default_rng(0))(waveform)
        levels = [samples[: len(waveform)].reshape(-1, 3200).std(1) for samples in (plain, changed)]
        assert abs(changed[: len(waveform)] - plain).max() > 1e-4, fault
        assert np.corrcoef(*levels)[0, 1] > 0.3, fault


def test_the_training_recipe_calibrates_on_voices_that_each_view_never_heard(monkeypatch, tmp_path):
    monkeypatch.setattr(trials, "ROUNDS", 1)
    monkeypatch.setattr(trials, "COMMON_FAULTS", ())
    monkeypatch.setattr(trials, "ODD_FAULTS", ("bent", "rough"))
    monkeypatch.setattr(trials, "STRANGERS_EACH", 2)
    monkeypatch.setattr(trials, "READERS_EACH", 1)
    monkeypatch.setitem(channels.ODDS, "bent", 10.0)
    monkeypatch.setattr(views, "PIECES_PER_ROOT_SECOND", 0)
    monkeypatch.setattr(views, "MIN_PIECES", 2)
    monkeypatch.setattr(views, "OTHER_MARKED_FAULTS", ())
    voices = []
    for number, corpus in enumerate(4 * list(corpora.LAYOUTS)):
        lengths = {corpora.DEV_READERS: [13, 8], corpora.READERS: [8]}.get(corpus, [21])
        voices.append(corpora.Voice(corpus, str(number), [say(number, s, take=s) for s in lengths]))
    noises = (np.random.default_rng(0).standard_normal(16000, np.float32),)
    folds = trials.make_folds(voices, noises)
    view = SessionView(SupervectorBackend(GMM(8, random_state=0), rank=4, frontend=Cepstra(c0=True, deltas=1)))
    trained_on = []
    fit = view.backend.fit
    monkeypatch.setattr(view.backend, "fit", lambda training: [trained_on.append(training), fit(training)])

    trainer = views.ViewTrainer(view, views.Material.draw(voices, noises))
    scored = train.cross_fit(trainer, folds)
    faults_of = {id(frames): piece.faults for frames, piece in zip(trainer.frames, trainer.pieces, strict=True)}
    for fold, training in zip(folds, trained_on, strict=True):
        assert set(training.speakers).isdisjoint(sitting.voice.name for sitting in fold.sittings)
    assert [any("bent" in faults_of[id(frames)] for frames in one.utterances) for one in trained_on] == [False, True]
    described = train.joined([fold.describe() for fold in folds])
    is_target = torch.isin(described["roles"], torch.tensor([Role.SAME_DAY, Role.ANOTHER_DAY]))
    targets, others = scored["cosines"][is_target], scored["cosines"][~is_target]
    assert targets.mean() > others.mean() + others.std()

    for name, stage in {"trials": described, "only.trials": scored, "only": view.learnt_state()}.items():
        save_tensors(tmp_path / f"{name}.safetensors", stage)
    backend = train.ReadyBackend({"only": view}, [tmp_path / "mine.safetensors"])
    train.calibrate(backend, tmp_path, None)
    save_tensors(tmp_path / "mine.safetensors", train.learnt_state(backend, tmp_path, {"only"}))
    backend.fit()
    first, second = (
        [backend.encode(torch.from_numpy(say(voice, 6, take=take))[:, None]) for voice in range(50, 56)]
        for take in range(2)
    )
    ratios = backend(second, backend.enroll(first))[..., 0]
    assert ratios.diagonal().mean() > ratios.mean() + 0.5 * ratios.std()
