"""Only what we wrote is ever deleted or replaced, and a kill never mixes two runs."""

import json
import os
import shutil
import threading
from contextlib import suppress
from functools import partial

import pytest
from helpers import ROOT, results, say, snapshot, write

from fgmm_plugin import SpeakerRecognizer
from fgmm_plugin.data import synthetic
from fgmm_plugin.experiment import Experiment
from fgmm_plugin.experiment.run_folder import RunFolder
from fgmm_plugin.inference.model_folder import ModelFolder, locked
from fgmm_plugin.inference.swap import model_files

RUN_FILES = ["results.json", "scores.txt", "log.txt", "hyperparams.yaml", "det.png", "prepared/enrol.csv"]


def put(folder, *names):
    """A user's own files."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my {name}")


def untouched(folder, *names):
    return all((folder / name).read_text() == f"my {name}" for name in names)


def model_content(model):
    return {path.relative_to(model): path.read_bytes() for path in model_files(model)}


@pytest.fixture
def output(trained, tmp_path):
    return shutil.copytree(trained(), tmp_path / "out")


@pytest.fixture
def run(fgmm, voices, cache):
    def call(output, *arguments, command="run"):
        folders = ("--data_folder", voices, "--cache_folder", cache, "--output_folder", output)
        size = "--n_components" if command == "run" else "--components"
        return fgmm(command, "custom", *folders, size, 16, *arguments)

    return call


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.delattr(Experiment, "train")


@pytest.fixture
def quick_plots(monkeypatch):
    def save(figure, *paths):
        for path in paths:
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"the plot {path.name}")

    monkeypatch.setattr("fgmm_plugin.report.figures.save", save)


@pytest.mark.parametrize("enrolled", [False, True])
def test_users_files_in_the_model_folder_survive_a_rerun(run, output, enrolled):
    mine = ["model/README.md", "model/.git/HEAD", "model/speakers/consent.txt", "prepared/notes.csv"]
    put(output, *mine)
    if enrolled:
        SpeakerRecognizer.from_hparams(output / "model").enroll("ana", say(40))
    before = model_content(output / "model")
    run(output, "--score_norm", "z").ok()
    assert untouched(output, *mine)
    assert json.loads((output / "model/model.json").read_text())["score_norm"] == "z"
    assert "ana" not in SpeakerRecognizer.from_hparams(output / "model").speakers
    assert [model_content(path) for path in output.glob("model.*")] == ([before] if enrolled else [])


def test_a_model_that_was_edited_is_kept(run, output):
    put(output, "model/hyperparams.yaml")
    run(output).ok()
    assert (output / "model.1/hyperparams.yaml").read_text() == "my model/hyperparams.yaml"


@pytest.mark.parametrize("name", [*RUN_FILES, "model", "prepared", "model/hyperparams.yaml", "scores.txt/mine"])
def test_a_foreign_file_stops_a_run_before_training(run, tmp_path, no_training, name):
    put(tmp_path, name)
    before = snapshot(tmp_path)
    run(tmp_path).refused(tmp_path / name.removesuffix("/mine"), "in the way", "--output_folder")
    assert snapshot(tmp_path) == before


def test_a_file_of_ours_that_was_edited_stops_a_run(run, output, no_training):
    put(output, "log.txt")
    run(output).refused(output / "log.txt", "was changed")
    assert untouched(output, "log.txt")


def test_a_link_to_another_runs_model_is_not_written_through(run, output, tmp_path, no_training):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/model").symlink_to(output / "model")
    run(tmp_path / "other").refused("other/model", "link")


def test_saved_settings_can_be_edited_and_run_in_place(fgmm, output):
    edited = (output / "hyperparams.yaml").read_text() + "# my remark\n"
    (output / "hyperparams.yaml").write_text(edited)
    fgmm("run", output / "hyperparams.yaml", "--output_folder", output).ok()
    assert (output / "kept.1/hyperparams.yaml").read_text() == edited


def test_a_file_that_appears_during_training_is_kept(run, tmp_path, monkeypatch):
    train = Experiment.train
    monkeypatch.setattr(Experiment, "train", lambda *arguments: put(tmp_path, "det.png") or train(*arguments))
    assert "kept.1" in run(tmp_path).ok().err
    assert untouched(tmp_path / "kept.1", "det.png")


@pytest.mark.parametrize("has_record", [True, False])
def test_a_rerun_clears_what_earlier_runs_left(run, trained, voices, tmp_path, has_record):
    output = shutil.copytree(trained(conditions="clean,white:10"), tmp_path / "out")
    if not has_record:
        shutil.rmtree(output / ".fgmm")
    shutil.copytree(ROOT / "tests/data/format-1/plda", output / ".staging-x7_kq2ab/model")
    stale = [f".{'0a' * 16}.partial", "model/.fgmm-staging/speakers/a"]
    mine = ["scores-2026-01.txt", ".staging-area/a", ".staging-old_runs/model/a", "notes.partial"]
    mine += ["model/.staging/a", "model/.incoming/a", "model/.installing/a"]
    put(output, *stale, *mine)
    run(output, "--data_folder", voices / "enrol").ok()
    gone = [*stale, ".staging-x7_kq2ab", "prepared/background.csv", "scores-1-white_10.txt", "model.1"]
    assert [name for name in gone if (output / name).exists()] == []
    assert untouched(output, *mine)
    assert results(output)["closed_set"]
    # Without a record nothing shows that the old files were unchanged, so none is deleted.
    assert (output / "kept.1/scores-1-white_10.txt").exists() != has_record


def test_a_record_cannot_claim_files_outside_its_folder(run, output):
    put(output.parent, "thesis.tex")
    record = json.loads((output / ".fgmm/files.json").read_text())
    record["run"]["../thesis.tex"] = ["unverified"]
    (output / ".fgmm/files.json").write_text(json.dumps(record))
    run(output).ok()
    assert untouched(output.parent, "thesis.tex")


def replace_run(output, source):
    """Write the run in `source` over that in `output`, as the end of `fgmm run` does."""
    with RunFolder(output).replacing(lambda folder: shutil.copytree(source / "model", folder)) as stage:
        (stage / "prepared").mkdir()
        for name in RUN_FILES:
            shutil.copy(source / name, stage / name)


def test_a_kill_at_any_step_leaves_a_whole_model_and_only_its_own_results(trained, output, tmp_path):
    new_run = trained("fgmm")
    SpeakerRecognizer.from_hparams(output / "model").enroll("ana", say(40))
    old_run = shutil.copytree(output, tmp_path / "old")
    put(output, "model/README.md")

    # A kill leaves the folder as it is before one of these calls.
    killed = []

    def copy_then(call, *arguments, **options):
        killed.append(shutil.copytree(output, tmp_path / f"killed{len(killed)}", copy_function=os.link))
        return call(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, partial(copy_then, getattr(os, name)))
        replace_run(output, new_run)

    survivors = set()
    for folder in killed:
        ModelFolder(folder / "model")
        (source,) = (
            run for run in (old_run, new_run) if model_content(run / "model") == model_content(folder / "model")
        )
        survivors.add(source)
        present = [name for name in RUN_FILES if (folder / name).exists()]
        assert all((folder / name).read_bytes() == (source / name).read_bytes() for name in present)
        assert "results.json" not in present or present == RUN_FILES

        RunFolder(folder).check(RUN_FILES, recipe=tmp_path)
        replace_run(folder, new_run)
        assert {path.name for path in folder.rglob(".*")} <= {".fgmm", ".lock"}
        assert not (folder / "kept.1").exists()
        assert untouched(folder, "model/README.md")
        assert model_content(folder / "model.1") == model_content(old_run / "model")
    assert survivors == {old_run, new_run}


def test_the_swap_waits_for_an_enrolment_and_keeps_it(trained, output, tmp_path):
    elsewhere = shutil.copytree(output / "model", tmp_path / "elsewhere")
    SpeakerRecognizer.from_hparams(elsewhere).enroll("ana", say(40))
    rerun = threading.Thread(target=replace_run, args=(output, trained("fgmm")))
    with locked(output / "model"):
        rerun.start()
        rerun.join(0.5)
        assert rerun.is_alive()
        shutil.copytree(elsewhere / "speakers", output / "model/speakers", dirs_exist_ok=True)
    rerun.join()
    assert "ana" in SpeakerRecognizer.from_hparams(output / "model.1").speakers


def test_a_failure_while_writing_leaves_the_last_run(output):
    def fill_the_disk(folder):
        put(folder, "speakers/half")
        raise OSError

    before = snapshot(output)
    with suppress(OSError), RunFolder(output).replacing(fill_the_disk) as stage:
        put(stage, "results.json")
    assert snapshot(output) == before


@pytest.mark.parametrize("has_record", [True, False])
def test_a_report_clears_its_own_plots_and_no_others(fgmm, run, output, quick_plots, has_record):
    mine = ["plots/components.png", "plots/components.pdf", "plots/mine.png"]
    put(output, *mine)
    run(output, "--backends", "gmm", "--conditions", "clean,white:10", command="compare").ok()
    assert (output / "plots/snr.pdf").exists()
    if not has_record:
        shutil.rmtree(output / ".fgmm")
    fgmm("evaluate", output / "scores.txt", "--output_folder", output).ok()
    assert {path.stem for path in output.glob("plots/*")} == {"det", "scores", "components", "mine"}
    assert untouched(output, *mine)
    assert all((output / name).exists() for name in RUN_FILES)


@pytest.mark.parametrize("name", ["report.html", "results.csv", "plots/snr.pdf", "plots/components.png"])
def test_a_foreign_file_stops_a_comparison_before_training(run, tmp_path, no_training, name):
    put(tmp_path, name)
    sweep = ("--backends", "gmm", "--components", "4,16", "--conditions", "pink:5")
    run(tmp_path, *sweep, command="compare").refused(tmp_path / name, "in the way")


def test_evaluate_does_not_overwrite_a_foreign_file(fgmm, trained, tmp_path):
    put(tmp_path, "speakers.csv")
    fgmm("evaluate", trained() / "scores.txt", "--output_folder", tmp_path).refused("speakers.csv", "in the way")
    assert untouched(tmp_path, "speakers.csv")


@pytest.mark.parametrize("name", ["voices/enrol/voice00/0.wav", "voices/ana/call.wav"])
def test_the_demo_leaves_a_users_voices_alone(fgmm, tmp_path, name):
    put(tmp_path, name)
    before = snapshot(tmp_path)
    fgmm("demo", "--output_folder", tmp_path).refused(name, "in the way")
    assert snapshot(tmp_path) == before


def test_the_demo_takes_a_rerun_with_or_without_its_record(fgmm, tmp_path, monkeypatch):
    monkeypatch.setattr("fgmm_plugin.experiment.run.run_recipe", lambda settings: None)
    monkeypatch.setattr(
        "fgmm_plugin.experiment.demo.write_corpus", lambda folder: synthetic.write_corpus(folder, 1, 1, tests=1)
    )
    fgmm("demo", "--output_folder", tmp_path).ok()
    before = snapshot(tmp_path)
    fgmm("demo", "--output_folder", tmp_path).ok()
    shutil.rmtree(tmp_path / ".fgmm")
    fgmm("demo", "--output_folder", tmp_path).ok()
    assert snapshot(tmp_path) == before


def test_inspect_replaces_its_own_plot_and_no_other(fgmm, tmp_path, quick_plots):
    audio = write(tmp_path / "a.wav", say(0))
    for frontend in ("mfcc", "tran"):
        fgmm("inspect", audio, "--frontend", frontend, "-o", tmp_path / "a.png").ok()
    put(tmp_path, "a.png", "b.png")
    for name in ("a.png", "b.png"):
        fgmm("inspect", audio, "-o", tmp_path / name).refused(name, "in the way", "--output")
    assert untouched(tmp_path, "a.png", "b.png")
