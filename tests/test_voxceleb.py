"""The VoxCeleb recipe, on synthetic voices in the downloads' layout."""

import shutil

import pytest
import torch
from fgmm_plugin.recipes.VoxCeleb.voxceleb_prepare import prepare_voxceleb
from helpers import results, say, scores, write
from recordings import encode

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.data.segments import by_speaker
from fgmm_plugin.data.trial_lists import read_trials
from fgmm_plugin.evaluation.scores import read_scores
from fgmm_plugin.runtime.disk_rows import DiskRows
from fgmm_plugin.system import branch, passing_models

UTTERANCES = ["-x6uYq_31kE/00001", "-x6uYq_31kE/00002", "8jEAjG6SegY/00001"]
TESTED = [f"id{speaker}/{utterance}.wav" for speaker in (10270, 10271, 10272) for utterance in UTTERANCES]
VOX1_DEV = ["id10001", "id10002", "id10003"]
VOX2_DEV = ["id00012", "id00015", "id00016"]
PAIRS = [(a, b) for a in TESTED for b in TESTED if a < b]
LINES = [f"{int(a[:7] == b[:7])} {a} {b}" for a, b in [*PAIRS, PAIRS[0], PAIRS[0], PAIRS[5]]]


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voxceleb")
    for voice, speaker in enumerate(["id10270", "id10271", "id10272", *VOX1_DEV, *VOX2_DEV]):
        for take, utterance in enumerate(UTTERANCES):
            waveform = say(voice, 1, take=take)
            if speaker in VOX2_DEV:
                path = folder / f"vox2/dev/aac/{speaker}/{utterance}.m4a"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(encode(waveform, "ipod", "aac", 16000))
            else:
                write(folder / f"vox1/wav/{speaker}/{utterance}.wav", waveform)
    (folder / "veri_test2.txt").write_text("\n".join(LINES) + "\n")
    return folder


@pytest.fixture
def run(fgmm, download, cache):
    def call(output, *options):
        folders = ("--data_folder", download, "--output_folder", output, "--cache_folder", cache)
        return fgmm("run", "voxceleb", *folders, "--n_components", 8, *options)

    return call


def with_lines(folder, lines):
    (folder / "list.txt").write_text("\n".join(lines))
    return folder / "list.txt"


def test_every_line_is_scored_in_order_whether_the_models_are_kept_or_not(fgmm, run, download, tmp_path, monkeypatch):
    kept, passing = tmp_path / "kept", tmp_path / "passing"
    assert "3 of the trials repeat" in run(kept).ok().err
    written = [line.split() for line in (kept / "scores.txt").read_text().splitlines()]
    assert [f"{label} {model} {test}" for model, test, label, _ in written] == LINES
    found = results(kept)
    assert (found["n_target"], found["n_nontarget"], found["data"]) == (9 + 2, 27 + 1, "VoxCeleb1-O (cleaned)")
    assert found["eer"] < 0.35
    for options in ((), ("--trials", download / "veri_test2.txt")):
        assert fgmm("evaluate", kept / "scores.txt", *options, "--json").json()["eer"] == found["eer"]

    monkeypatch.setattr(passing_models, "MAX_STORED_UTTERANCES", 8)
    monkeypatch.setattr(passing_models, "MODELS_AT_ONCE", 4)
    for sparse_below in (0, 1):
        monkeypatch.setattr(branch, "SPARSE_BELOW", sparse_below)
        run(passing).ok()
        assert scores(passing) == pytest.approx(scores(kept), abs=1e-3)
    assert SpeakerRecognizer.from_hparams(kept / "model").speakers == TESTED
    run(passing, "--score_norm", "posterior").refused("against all 9 models")


@pytest.mark.parametrize(
    ("train_on", "speakers"), [("all", VOX2_DEV + VOX1_DEV), ("vox1", VOX1_DEV), ("vox2", VOX2_DEV), ("none", [])]
)
def test_the_background_is_of_speakers_in_no_trial_and_spread_over_their_videos(download, train_on, speakers):
    background = by_speaker(prepare_voxceleb(download, train_on=train_on, files_per_speaker=2).background)
    assert list(background) == speakers
    assert all(len({segment.id.split("/")[1] for segment in two}) == len(two) == 2 for two in background.values())


def test_a_list_may_name_m4a_files_as_wav(download, tmp_path):
    first, second = (f"id00012/{utterance}.wav" for utterance in UTTERANCES[1:])
    other = f"id00015/{UTTERANCES[0]}.wav"
    corpus = prepare_voxceleb(download, trial_list=with_lines(tmp_path, [f"1 {first} {second}", f"0 {first} {other}"]))
    assert [segment.recording.path.suffix for segment in corpus.test] == [".m4a"] * 3
    assert len(corpus.background) == 3 * 7


def test_a_copy_of_a_test_stays_in_the_trials_but_is_not_trained_on(download, tmp_path):
    wav = shutil.copytree(download, tmp_path / "data") / "vox1/wav"
    misfiled = f"id10001/{UTTERANCES[0]}.wav"
    for name in (TESTED[1], misfiled):
        shutil.copy(wav / TESTED[0], wav / name)
    corpus = prepare_voxceleb(tmp_path / "data", files_per_speaker=0)
    assert len(corpus.trials) == len(LINES)
    assert len(corpus.background) == 17
    assert misfiled not in [segment.id for segment in corpus.background]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"0 {TESTED[0]} id10999/8jEAjG6SegY/00001.wav", "lacks 1 of the 10 files"),
        (f"1 {TESTED[8]} {TESTED[0]}", "line 40: the label contradicts"),
        (f"0 {TESTED[0]} {TESTED[1]}", "line 40: .* repeats line 38 with another label"),
        (f"0 {TESTED[0]} ana.wav", "line 40: 'ana.wav' is not a VoxCeleb file"),
    ],
)
def test_a_bad_trial_is_named(download, tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        prepare_voxceleb(download, trial_list=with_lines(tmp_path, [*LINES, line]))


@pytest.mark.parametrize(("recipe", "name"), [("extended", "list_test_all2.txt"), ("hard", "list_test_hard2.txt")])
def test_a_missing_list_is_named(fgmm, download, tmp_path, recipe, name):
    fgmm("run", f"voxceleb/{recipe}", "--data_folder", download, "--output_folder", tmp_path).refused(name)


def test_a_repeated_trial_needs_one_score_or_equal_ones(tmp_path):
    trials = read_trials(with_lines(tmp_path, ["1 a a1", "0 b a1", "1 a a1"]))
    for lines in (["b a1 -1", "a a1 2"], ["a a1 2", "b a1 -1", "a a1 2"]):
        assert read_scores(with_lines(tmp_path, lines), trials).values.tolist() == [2, -1, 2]
    with pytest.raises(InputError, match=r"line 3: .* repeats line 1 with another score"):
        read_scores(with_lines(tmp_path, ["a a1 2", "b a1 -1", "a a1 3"]), trials)


def test_rows_on_disk_read_as_the_tensor_that_was_appended(tmp_path):
    table = torch.arange(42.0, dtype=torch.float64).view(7, 3, 2).mT
    rows = DiskRows(tmp_path)
    for part in table.split(3):
        rows.append(part)
        assert rows[:1].equal(table[:1])
    for index in (slice(None), slice(2, 5), torch.tensor([6, 0, 6])):
        assert rows[index].equal(table[index])
    with pytest.raises(IndexError):
        rows[torch.tensor([7])]
    assert not list(tmp_path.iterdir())
