"""What goes into a paper: the LaTeX table, the plots, figures by group, and paired score files."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
from scipy.special import ndtri

from benchmarks.coverage import all_pairs
from fgmm_plugin import InputError, metrics
from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.manifests import read_manifest
from fgmm_plugin.evaluation import Comparison, Protocol, Result, Row, Scores, Training
from fgmm_plugin.naming import SystemName
from fgmm_plugin.report import curves, trends
from fgmm_plugin.report.figures import style
from fgmm_plugin.report.latex import results_tex
from fgmm_plugin.report.latex_text import escape
from fgmm_plugin.report.terminal import describe_comparison, describe_run
from fgmm_plugin.system import TrainingSummary

TRIALS = all_pairs(8, 12)
NOISE = np.random.default_rng(0).standard_normal(len(TRIALS))
HOSTILE = [r"\input{x} 50% & $m_1^2$ #~", "[1] *é--ü λ 李 <|>", "a/" * 90]


def row(backend, separation, collapsed=False, **swept):
    summary = TrainingSummary(16000, "s", False, 9, 60.0, 0.0, "", [])
    training = Training(summary, 1.0, ["collapsed"] if collapsed else [])
    scores = Scores(TRIALS, NOISE + separation * TRIALS.is_target)
    return Row(SystemName(backend, 16, tuple(swept.items())), [Result(scores, training=training)])


def eer_of(row):
    return metrics.eer(row.runs[0].values[TRIALS.is_target], row.runs[0].values[~TRIALS.is_target])[0]


@pytest.fixture(scope="module")
def hostile():
    return Comparison([row(name, 1 + 1.5 * number, m="1.5") for number, name in enumerate(HOSTILE)], HOSTILE[0])


def test_a_system_is_set_against_the_baseline_with_its_own_settings():
    mel, linear = row("gmm", 2, frontend="mfcc"), row("gmm", 2, frontend="lfcc")
    fuzzy, other = row("fgmm", 2, frontend="lfcc", m="1.1"), row("best", 2)
    rows = [mel, linear, fuzzy, other]
    assert list(map(Comparison(rows, "gmm").baseline_for, rows)) == [None, mel, linear, mel]
    assert list(map(Comparison(rows, fuzzy.system).baseline_for, rows)) == [fuzzy, fuzzy, None, fuzzy]


def test_the_terminal_table_fits_100_columns(hostile):
    results = [Result(hostile.rows[0].runs[0], name, hostile.rows[0].trainings[0]) for name in [*HOSTILE, "a", "b"]]
    for text in (describe_comparison(hostile), describe_run(HOSTILE[2], results, hostile.data)):
        assert max(map(len, text.splitlines())) <= 100
        assert f"{100 * eer_of(hostile.rows[0]):.2f} [" in text


def test_names_stay_text_in_latex(hostile):
    assert escape(r"\x{é}_50%--李") == r"\textbackslash{}x\{\'{e}\}\_50\%-{}-{[}U+674E{]}"
    text = results_tex(hostile)
    assert text.isascii()
    assert r"\input{x}" not in text
    assert rf"{100 * eer_of(hostile.rows[2]):.2f} & \makebox[1em]{{$\downarrow$}}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_table_compiles_alone_and_within_a_paper(hostile, tmp_path):
    (tmp_path / "results.tex").write_text(results_tex(hostile))
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{results}\typeout{went on}.\end{document}")
    for name in ("results", "paper"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", name]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
    assert "went on" in done.stdout


def test_det_curves_differ_without_colour_and_mark_their_eers(hostile):
    assert len({(look["linestyle"], look["marker"]) for look in map(style, range(45))}) == 45
    [panel] = curves.det({"": {each.name: each.runs for each in hostile.rows[:2]}}).axes
    marks = [line.get_xydata()[0] for line in panel.lines if len(line.get_xydata()) == 1]
    assert np.array(marks) == pytest.approx(np.array([[ndtri(eer_of(each))] * 2 for each in hostile.rows[:2]]))


def test_error_is_plotted_against_a_numeric_axis_with_its_baseline_and_collapse():
    rows = [row("gmm", 2), row("fgmm", 1, True, m="2"), row("fgmm", 3, m="1.01"), row("fgmm", 2.5, m="1.1")]
    assert trends.numeric_axes([each.name for each in rows]) == {"error_against_m": "m"}
    _, panel = trends.against_setting(Comparison(rows, "gmm"), "m").axes
    line, level = panel.lines
    assert line.get_xdata() == pytest.approx([0, 0.5, 1])  # even in log(m - 1)
    assert line.get_ydata() == pytest.approx([100 * eer_of(rows[index]) for index in (2, 3, 1)])
    assert level.get_ydata()[0] == pytest.approx(100 * eer_of(rows[0]))
    assert np.array(panel.collections[-1].get_offsets()) == pytest.approx(np.array([[1, 100 * eer_of(rows[1])]]))


def test_evaluate_pairs_score_files_in_any_order_of_lines(fgmm, tmp_path):
    weak, strong = row("", 1), row("", 3)
    paths = [tmp_path / name / "scores.txt" for name in "ab"]
    for path, each in zip(paths, (weak, strong), strict=True):
        each.runs[0].write(path)
    paths[1].write_text("".join(reversed(paths[1].read_text().splitlines(keepends=True))))
    first, second = fgmm("evaluate", *paths, "--names", "A,B", "--baseline", "B", "--p_target", 0.3, "--json").json()
    assert (first["system"], first["eer_verdict"], second["eer_verdict"]) == ("A", "worse", "baseline")
    assert first["eer_difference"] == pytest.approx(eer_of(weak) - eer_of(strong))

    targets, others = weak.runs[0].values[TRIALS.is_target], weak.runs[0].values[~TRIALS.is_target]

    def cost(threshold):
        return (targets < threshold).mean() + 7 / 3 * (others >= threshold).mean()

    assert first["min_dcf"] == pytest.approx(min(map(cost, targets)))
    assert first["actual_dcf"] == pytest.approx(cost(np.log(7 / 3)))
    fgmm("evaluate", *paths, "--p_target", 5).refused("p_target", "below 1")
    paths[0].write_text("".join(paths[0].read_text().splitlines(keepends=True)[:500]))
    assert "has 768 trials, of which only the 500" in fgmm("evaluate", *paths).ok().err


@pytest.fixture
def listed(voices, tmp_path):
    """A corpus from manifests, in which each speaker has the given cell under `Gender`."""

    def build(sexes):
        parts = []
        for part in ("enrol", "test"):
            with (tmp_path / f"{part}.csv").open("w", newline="") as file:
                paths = sorted((voices / part).glob("*/*.wav"))
                rows = [(path, path.parent.name, sexes[int(path.parent.name[-2:])]) for path in paths]
                csv.writer(file).writerows([("wav", "spk_id", "Gender"), *rows])
            parts.append(read_manifest(tmp_path / f"{part}.csv", voices))
        return Corpus.build(*parts)

    return build


def test_figures_by_a_column_and_on_same_sex_trials(listed):
    corpus = listed(["F", "female", " f", "Male", "m", "M"])
    trials = corpus.trials
    values = np.random.default_rng(0).standard_normal(len(trials)) + trials.is_target
    result = Protocol.of(corpus, 0.01, same=["sex"], by=["sex"]).applied_to(Result(Scores(trials, values)))

    women = np.array([name < "voice03" for name in trials.speaker_names])
    of_model, of_test = women[trials.model_speakers[trials.models]], women[trials.test_speakers[trials.tests]]
    parts = [result, result.groups["sex=f"], result.groups["sex=m"]]
    for part, kept in zip(parts, [of_model == of_test, of_model & of_test, ~of_model & ~of_test], strict=True):
        expected, _ = metrics.eer(values[kept & trials.is_target], values[kept & ~trials.is_target])
        assert part.measurement.estimate("eer").value == pytest.approx(expected)
    assert [part.measurement.n_speakers for part in parts] == [6, 3, 3]


def test_a_number_is_one_value_however_it_is_saved(listed):
    corpus = listed(["22", "22.0", "2.2E+01", "07", "7", "7"])
    assert list(Protocol.of(corpus, 0.01, by=["Gender"]).groups) == ["Gender=07", "Gender=22", "Gender=7"]


def test_kaldi_folders_give_the_sex(voices, tmp_path):
    (tmp_path / "wav.scp").write_text(f"u {next(voices.glob('test/*/*.wav'))}")
    (tmp_path / "utt2spk").write_text("u ana")
    (tmp_path / "spk2gender").write_text("ben m\r\nana f\r\n")
    assert read_manifest(tmp_path, voices)[0].columns["sex"] == "f"


@pytest.mark.parametrize(
    ("sexes", "options", "cause"),
    [
        ("fffmmm", {"by": ["gendre"]}, "no column 'gendre'"),
        ("fffmm ", {"same": ["sex"]}, r"enrol.csv line \d+\) has no value"),
        ("fffmmm", {"same": ["spk_id"]}, "no non-target trial"),
    ],
)
def test_a_column_that_cannot_serve_is_named(listed, sexes, options, cause):
    with pytest.raises(InputError, match=cause):
        Protocol.of(listed(sexes), 0.01, **options)
