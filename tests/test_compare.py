import csv
import re
import shutil

import numpy as np
import pytest
from helpers import results, say, write
from matplotlib.figure import Figure

from fgmm_plugin import GMM
from fgmm_plugin.experiment import Experiment
from fgmm_plugin.report.spreadsheets import to_csv


def table(folder, name="results.csv"):
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def compare(fgmm, voices, cache, tmp_path):
    common = ("--data_folder", voices, "--output_folder", tmp_path, "--cache_folder", cache, "--components", 16)
    return lambda *arguments: fgmm("compare", "custom", *common, *arguments)


@pytest.fixture
def no_report(monkeypatch):
    """Plots are named, but not drawn."""
    for plot in ("curves.det", "curves.distributions", "curves.training", "trends.against_setting"):
        monkeypatch.setattr(f"fgmm_plugin.report.{plot}", lambda *_: Figure())
    monkeypatch.setattr("fgmm_plugin.report.figures.save", lambda _, path, *others: write(path, [0.0], format="WAV"))


def test_a_sweep_gives_each_runs_figures_with_verdicts(compare, trained, tmp_path):
    noise = write(tmp_path / "noises/hum.wav", np.sin(np.arange(9000) / 5) / 2).parent
    conditions = f"clean,white:20,white:0,pink:5,noise:5:{noise},telephone,short:0.5"
    sweep = ("--backends", "gmm,t2_uv", "--components", "4,16", "--seeds", "0,1", "--conditions", conditions)
    done = compare(*sweep, "--score_files", trained("fcm") / "scores.txt").ok()
    rows = {(row["system"], row["condition"]): row for row in table(tmp_path)}
    assert len(rows) == 2 * 2 * 7 + 1
    row = rows["t2_uv 16", "clean"]
    assert float(row["eer"]) == pytest.approx(
        np.mean([results(trained("t2_uv", **s))["eer"] for s in ({}, {"seed": 1})])
    )
    assert float(row["eer_difference"]) == pytest.approx(float(row["eer"]) - float(rows["gmm 16", "clean"]["eer"]))
    assert (row["baseline"], row["eer_verdict"]) == ("gmm 16", "no detectable difference")
    assert float(rows["gmm 16", "white:0"]["eer_low"]) > float(rows["gmm 16", "clean"]["eer"])
    assert float(rows[str(trained("fcm") / "scores.txt"), "clean"]["eer"]) == results(trained("fcm"))["eer"]
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == len(list(tmp_path.glob("plots/*.pdf"))) == 5
    assert not re.search(r"https?://|<script|<link", page)
    assert "synthetic" in page
    assert "synthetic" in done.out


def test_an_interrupted_sweep_resumes_and_shares_its_ubm(compare, no_report, tmp_path, monkeypatch):
    starts = []
    trainings = []
    start = GMM._initialise
    train = Experiment.train

    def interruptible(*arguments):
        trainings.append(1)
        if len(trainings) == 3:
            raise KeyboardInterrupt
        return train(*arguments)

    monkeypatch.setattr(GMM, "_initialise", lambda *arguments: (starts.append(1), start(*arguments)))
    monkeypatch.setattr(Experiment, "train", interruptible)
    sweep = ("--backends", "gmm,t2_um,t2_uv", "--seed", 7)
    compare(*sweep).refused("interrupted")
    compare(*sweep).ok()
    assert (len(trainings), len(starts), len(table(tmp_path))) == (4, 1, 3)
    printed = compare(*sweep, "--t2_um.k", "0.1,0.9").ok().out
    assert printed.startswith("Systems: 4 (1 of gmm, 2 of t2_um, 1 of t2_uv).")
    assert (len(trainings), len(starts)) == (6, 1)
    assert [row["k"] for row in table(tmp_path)] == ["", "0.1", "0.9", ""]
    assert (tmp_path / "plots/error_against_k.png").exists()


def test_each_system_hears_its_own_rate(compare, no_report, trained, tmp_path):
    compare("--backends", "gmm", "--frontend", "mfcc,tran").ok()
    assert float(table(tmp_path)[1]["cllr"]) == pytest.approx(results(trained(frontend="tran"))["cllr"])


def test_systems_on_other_trials_are_not_paired(fgmm, voices, tmp_path):
    few = shutil.copytree(voices / "test", tmp_path / "few", ignore=shutil.ignore_patterns("voice00"))
    (tmp_path / "mine.yaml").write_text(f"test_list: [test, '{few}']\nbackends: [gmm]")
    done = fgmm("compare", tmp_path / "mine.yaml", "--data_folder", voices, "--output_folder", tmp_path / "out")
    done.refused("few has other trials")


def test_one_failure_keeps_the_other_systems(compare, no_report, tmp_path):
    compare("--backends", "gmm,ivector,fgmm", "--ivector_rank", 1999).refused("ivector 16 failed", "too few")
    assert [row["backend"] for row in table(tmp_path)] == ["gmm", "fgmm"]
    assert "ivector 16 failed" in (tmp_path / "report.html").read_text()


def test_a_swept_value_need_only_suit_one_back_end(compare, no_report, tmp_path):
    done = compare("--backends", "t2_um,t2_uv", "--k", "0.1,0.5").ok()
    assert "t2_uv 16 k=0.1 is left out: k for an uncertain variance" in done.err
    assert [row["system"] for row in table(tmp_path)] == ["t2_um 16 k=0.1", "t2_um 16 k=0.5", "t2_uv 16 k=0.5"]
    compare("--backends", "t2_um,t2_uv", "--k", "0.5,9").refused("t2_um 16 k=9 failed", "t2_uv 16 k=9 failed")
    compare("--backends", "t2_um,t2_uv", "--k", "0.1,2").refused("t2_uv 16 k=0.1 failed", "t2_uv 16 k=2 failed")


@pytest.mark.parametrize(
    ("key", "value"), [("backends", "gmm,nope"), ("seeds", "nope"), ("nope", 1), ("baseline", "nope")]
)
def test_mistakes_are_caught_before_training(compare, monkeypatch, key, value):
    monkeypatch.delattr(Experiment, "train")
    compare(f"--{key}", value).refused("nope")


def test_a_papers_table_stands_beside_the_published_one(fgmm, no_report, voices, cache, tmp_path):
    folders = ("--data_folder", voices, "--output_folder", tmp_path, "--cache_folder", cache)
    printed = fgmm("compare", "timit", "--corpus", "custom", *folders).ok().out
    assert re.search(r"t2_uv 10 .* 13\.90", printed)
    assert "comparable only on that corpus" in printed


def test_names_stay_text_in_the_page_and_the_csv(fgmm, tmp_path):
    names = ["<img src=x>", "=1+1", "$\\bad{$", "李"]
    for voice, name in enumerate(names):
        for take in range(4):
            write(tmp_path / "data" / name / f"{take}.wav", say(voice, take=take))
    fgmm("compare", "custom", "--data_folder", tmp_path / "data", "--output_folder", tmp_path, "--backends", "gmm").ok()
    page = (tmp_path / "report.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert names[0] not in page
    assert {row["speaker"] for row in table(tmp_path, "speakers.csv")} == {*names, "'=1+1"} - {"=1+1"}
    assert to_csv([["-x", -1.5]]) == "'-x,-1.5\r\n"


def test_a_score_file_must_cover_the_trials(compare, trained, tmp_path):
    path = shutil.copy(trained() / "scores.txt", tmp_path / "theirs.txt")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[1:]))
    compare("--score_files", path).refused("theirs.txt", "no score for 1 of the trials")


@pytest.mark.parametrize("damage", ["truncated", "zeroed"])
def test_damaged_cached_scores_are_computed_again(compare, no_report, tmp_path, damage):
    sweep = ("--backends", "gmm", "--cache_folder", tmp_path / "cache")
    compare(*sweep).ok()
    (before,) = table(tmp_path)
    (entry,) = tmp_path.glob("cache/scores-*")
    content = entry.read_bytes()
    entry.write_bytes(content[:-800] if damage == "truncated" else content[:-800] + bytes(400) + content[-400:])
    for _ in ("recomputed", "cached"):
        compare(*sweep).ok()
        (after,) = table(tmp_path)
        assert all(after[key] == before[key] for key in before if not key.endswith("ing_seconds"))
    assert entry.read_bytes()[-800:-400] == content[-800:-400]


def test_distances_are_pointed_out(fgmm, trained, tmp_path):
    lines = map(str.split, (trained() / "scores.txt").read_text().splitlines())
    (tmp_path / "distances.txt").write_text("".join(f"{m} {t} {y} {-float(s)}\n" for m, t, y, s in lines))
    assert "negate" in fgmm("evaluate", tmp_path / "distances.txt").ok().err
    assert "negate" not in fgmm("evaluate", trained() / "scores.txt").ok().err


def test_one_speaker_gets_a_report(compare, no_report, voices, tmp_path):
    data = shutil.copytree(voices, tmp_path / "data", ignore=shutil.ignore_patterns("voice0[1-5]"))
    printed = compare("--data_folder", data, "--backends", "gmm,fgmm", "--components", "4,16").ok().out
    assert "trials of 1 speaker." in printed
    assert {(row["n_target"], row["identification_error"]) for row in table(tmp_path)} == {("6", "")}
