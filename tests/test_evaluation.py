import subprocess
import sys

import numpy as np
import pytest
from helpers import results

from benchmarks.coverage import SEPARATION, all_pairs, coverage, simulate
from fgmm_plugin import InputError, metrics
from fgmm_plugin.data.trial_lists import read_trials
from fgmm_plugin.evaluation import Scores, measure, read_scores

LINES = [("a", "a1", 1, 2.5), ("b", "a1", 0, -1.25), ("a", "b1", 0, 0.5), ("b", "b1", 1, 0.25), ("a", "b2", 0, -3.0)]
WORDS = ["nontarget", "target"]


def test_intervals_cover_the_truth():
    assert min(coverage(12, 60)) >= 0.87


def test_a_real_difference_is_found_and_none_is_invented():
    trials = all_pairs(30, 20)
    noise = simulate(trials, np.random.default_rng(0))
    weak, strong = (measure([Scores(trials, noise + gap * trials.is_target)]) for gap in (2.4, 2.7))
    verdicts = [a.difference(b, "eer").verdict for a, b in ((strong, weak), (weak, strong), (weak, weak))]
    assert verdicts == ["better", "worse", "no detectable difference"]
    # Their own intervals overlap: only the pairing tells them apart.
    assert strong.estimate("eer").high > weak.estimate("eer").low


def test_repeating_trials_does_not_narrow_an_interval():
    few, many = all_pairs(10, 10), all_pairs(10, 100)
    values = simulate(few, np.random.default_rng(0)) + SEPARATION * few.is_target
    repeated = values.reshape(-1, 10).repeat(10, 0).ravel()
    first, second = (measure([Scores(*pair)]).estimate("eer") for pair in ((few, values), (many, repeated)))
    assert (second.low, second.high) == pytest.approx((first.low, first.high), rel=0.1)


@pytest.mark.parametrize("speakers", [2, 7, 130])
def test_point_figures_are_exact(speakers):
    trials = all_pairs(speakers, 5)
    is_target = trials.is_target
    values = simulate(trials, np.random.default_rng(1)) * 2 + 4 * is_target
    found, targets, others = (
        measure([Scores(trials, values, 1.5, values >= 1.5)]).results(),
        values[is_target],
        values[~is_target],
    )
    expected = {
        "identification_error": (values.reshape(-1, speakers).argmax(1) != trials.test_speakers).mean(),
        "eer": metrics.eer(targets, others)[0],
        "cllr": metrics.cllr(targets, others),
        "actual_dcf": (targets < np.log(99)).mean() + 99 * (others >= np.log(99)).mean(),
        "false_accept_rate": (others >= 1.5).mean(),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert all(
        low <= found[name] + 1e-12 and found[name] <= high + 1e-12 for name, (low, high) in found["intervals"].items()
    )


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{m} {t} {l} {s}\n"),
        ("", "{m}\t{t}\t{s}\t{w}\r\n"),
        ("", "  {l}   {m} {t} {s} \n\n"),
        ("\ufeffMy scores,,,\nModel,Test,Label,Score\n", "{m},{t},{w},{s}\n,,,\n"),
        ("model;test;label;score\r\n", '"{m}";"{t}";{l};{comma}\r\n'),
    ],
)
def test_score_files_read_alike_however_they_are_saved(tmp_path, head, line):
    text = "".join(line.format(m=m, t=t, l=y, w=WORDS[y], s=s, comma=str(s).replace(".", ",")) for m, t, y, s in LINES)
    (tmp_path / "s").write_bytes((head + text).encode())
    scores = read_scores(tmp_path / "s")
    assert scores.values.tolist() == [line[3] for line in LINES]
    assert scores.trials.is_target.tolist() == [line[2] for line in LINES]
    assert scores.identification()[1].tolist() == [False, True]


@pytest.mark.parametrize(
    ("last", "cause"),
    [("b b2 1 nan", "line 6"), ("b b2 maybe 1", "line 6"), ("b b2 1", "line 6"), ("a a1 1 0.5", "repeats line 1")],
)
def test_a_bad_line_is_named(fgmm, tmp_path, last, cause):
    (tmp_path / "s").write_text("".join("{} {} {} {}\n".format(*line) for line in LINES) + last)
    fgmm("evaluate", tmp_path / "s").refused(cause)


def test_kaldi_scores_take_their_labels_from_a_trial_list(fgmm, tmp_path):
    (tmp_path / "s").write_text("".join(f"{m} {t} {s}\n" for m, t, _, s in reversed(LINES)))
    (tmp_path / "trials").write_text("".join(f"{m} {t} {WORDS[y]}\n" for m, t, y, _ in LINES))
    assert fgmm("evaluate", tmp_path / "s", "--trials", tmp_path / "trials", "--json").json()["eer"] == pytest.approx(
        1 / 3
    )


def test_evaluate_repeats_a_recipes_figures_and_plots_them(fgmm, trained, tmp_path):
    found = fgmm("evaluate", trained() / "scores.txt", "--json", "--output_folder", tmp_path).json()
    for name in ("identification_error", "eer", "min_dcf", "cllr", "n_target", "n_nontarget", "n_no_speech"):
        assert found[name] == pytest.approx(results(trained())[name])
    assert (tmp_path / "plots/det.pdf").read_bytes().startswith(b"%PDF")


def test_help_and_evaluate_do_not_import_torch(trained, tmp_path):
    for arguments in (["--help"], ["evaluate", trained() / "scores.txt", "--output_folder", tmp_path]):
        command = [sys.executable, "-X", "importtime", "-m", "fgmm_plugin", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "fgmm_plugin.cli" in imports
        assert " torch\n" not in imports


def saved(folder, head, line, lines=LINES, name="s"):
    rows = (line.format(i=i, m=m, t=t, l=y, w=WORDS[y], s=s) for i, (m, t, y, s) in enumerate(lines))
    (folder / name).write_text(head + "\n".join(rows))
    return folder / name


def as_lines(scores):
    trials = scores.trials
    return [(*trials.names(i), trials.is_target[i], scores.values[i]) for i in range(len(trials))]


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("test,model,label,score\n", "{t},{m},{l},{s}"),
        ("# LLR probe target enrol_id\n", "{s} {t} {w} {m}"),
        (",model,test,label,score\n", "{i},{m},{t},{l},{s}"),
        ('"model" "test" "label" "score"\n', '"{i}" "{m}" "{t}" {l} {s}'),
        ("Remarks;Test ID;Model ID;Score;Label\n", '"5"" away; loud";{t};{m};{s};{w}'),
        ("model test label score remarks\n", "{m} {t} {l} {s} a bad line"),
        ("a,test,label,plda\n", "{m},{t},{l},{s}"),
        ("# test scores for gmm\n", "{m} {t} {l} {s}"),
        ("Test scores of May\n", "{m} {t} {l} {s}"),
    ],
)
def test_titles_decide_and_other_columns_are_passed_over(tmp_path, head, line):
    assert as_lines(read_scores(saved(tmp_path, head, line))) == LINES


@pytest.mark.parametrize("line", ["{s} {m} {t} {l}", "{m} {t} {s} {w}", "{l} {s} {m} {t}", "{m} {t} {l} {s}"])
def test_a_numeric_id_is_not_taken_for_the_score(tmp_path, line):
    lines = [(str(ord(m)), str(int(t, 16)), y, s) for m, t, y, s in LINES]
    assert as_lines(read_scores(saved(tmp_path, "", line, lines))) == lines


def test_a_speaker_may_be_called_number_one(tmp_path):
    lines = [({"a": "#1", "b": "#2"}[m], t, y, s) for m, t, y, s in LINES]
    assert as_lines(read_scores(saved(tmp_path, "# 2 speakers, 1 try\n", "{m} {t} {l} {s}", lines))) == lines


@pytest.mark.parametrize(
    ("head", "line", "cause"),
    [
        ("", "{i}7 {i}2 {i}3 {w}", "column 1 or 3 could be the score.*titles"),
        ("", "{i} {m} {t} {l} {s}", "more columns.*titles"),
        ("model,test,label,score,llr\n", "{m},{t},{l},{s},{s}", "mean the same"),
        ("model,test,decision,score\n", "{m},{t},{l},{s}", "clearly the label"),
        ("model,test,start,label,score\n", "{m},{t},{i},{l},{s}", "'start'.*part of a recording"),
        ("model,test,label,score\n", "{m},{t},{s},{l}", "line 2: the label '2.5'"),
        ("#a b3 0 1.0\n", "{m} {t} {l} {s}", "line 1.*commented out"),
    ],
)
def test_an_ambiguous_score_file_is_refused(tmp_path, head, line, cause):
    with pytest.raises(InputError, match=cause):
        read_scores(saved(tmp_path, head, line))


def test_the_sides_of_a_call_are_two_tests(tmp_path):
    key = "modelid\tsegmentid\tside\ttargettype\n1001\tx\ta\ttarget\n1001\tx\tb\tnontarget\n"
    (tmp_path / "key").write_text(key)
    trials = read_trials(tmp_path / "key")
    for text in ("modelid segmentid side LLR\n1001 x B -2\n1001 x A 3\n", "1001 x_b -2\n1001 x_a 3\n"):
        (tmp_path / "s").write_text(text)
        assert as_lines(read_scores(tmp_path / "s", trials)) == [("1001", "x:A", 1, 3), ("1001", "x:B", 0, -2)]


@pytest.mark.parametrize(
    ("head", "line"),
    [("test,model,target\n", "{t},{m},{w}"), ("utt1 utt2 target\n", "{m} {t} {l}"), ("", "{l} {m} {t}")],
)
def test_titles_decide_in_trial_lists(tmp_path, head, line):
    trials = read_trials(saved(tmp_path, head, line))
    assert [(*trials.names(i), trials.is_target[i]) for i in range(len(trials))] == [line[:3] for line in LINES]


def test_distances_draw_the_advice_to_negate(tmp_path):
    scores = read_scores(saved(tmp_path, "", "{m} {t} {l} {s}"))
    assert scores.polarity_hint() == ""
    assert "negate" in Scores(scores.trials, -scores.values).polarity_hint()
