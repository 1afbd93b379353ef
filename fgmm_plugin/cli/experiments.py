"""The commands that train, compare and measure. Each checks its settings before torch takes its seconds to load."""

import json
import shlex
from argparse import Namespace
from pathlib import Path

from .arguments import Commands


def declare(commands: Commands) -> None:
    """Add this module's commands, with their arguments."""
    commands.add(demo, "run the custom recipe on synthetic voices, or on your data").take_settings("custom")
    commands.add(run, "train and test one system").take_settings()
    commands.add(compare, "compare systems, with intervals and a report").take_settings()

    parser = commands.add(evaluate, "measure any toolkit's score file, or pair several")
    parser.add_argument("scores", type=Path, nargs="+", help="lines of 'model test label score'")
    parser.add_argument("--trials", type=Path, help="the labels, for a file of 'model test score'")
    parser.add_argument("--names", default="", help="what to call the files, as A,B")
    parser.add_argument("--baseline", default="", help="the file that the others are set against (default: the first)")
    parser.add_argument("--p_target", type=float, default=0.01, help="the detection cost's prior (default: 0.01)")
    parser.add_argument("--output_folder", type=Path, help="also write a report, results.tex and plots here")
    parser.add_argument("--json", action="store_true", help="print JSON")

    parser = commands.add(inspect, "plot what voice activity detection makes of a recording")
    parser.add_argument("audio", type=Path)
    parser.add_argument("--frontend", default="mfcc", help="mfcc (default), gayathri, tran or a YAML file")
    parser.add_argument("--vad", help="energy, energy_zcr, rabiner_sambur or silero (default: the front end's)")
    parser.add_argument("--output", "-o", type=Path, help="a .png, .pdf or .svg file (default: NAME.vad.png)")


def demo(options: Namespace) -> None:
    from ..config.settings import Settings

    overrides = {"output_folder": "results/demo"} | options.overrides
    is_synthetic = "data_folder" not in overrides
    output_folder = Path(overrides["output_folder"]).expanduser()
    settings = Settings.compose("custom", {"data_folder": str(output_folder / "voices")} | overrides)

    from ..experiment.demo import write_voices
    from ..experiment.run import check_output_folder, run_recipe

    if is_synthetic:
        check_output_folder(settings)
        write_voices(output_folder)
    run_recipe(settings)


def run(options: Namespace) -> None:
    from ..config.settings import Settings

    settings = Settings.compose(options.recipe, options.overrides)

    from ..experiment.run import run_recipe

    run_recipe(settings)


def compare(options: Namespace) -> None:
    from ..config.sweep import plan_sweep

    sweep = plan_sweep(options.recipe, options.overrides)
    output_folder = sweep.common.output_folder("compare")
    command = ["fgmm", "compare", options.recipe]
    for key, value in options.overrides.items():
        command += [f"--{key}", str(value)]

    from ..experiment.compare import compare_systems, failure_error
    from ..report.terminal import describe_comparison

    comparison = compare_systems(sweep, output_folder, shlex.join(command))
    if comparison is None:
        return
    print(describe_comparison(comparison))
    print(f"Written to {output_folder / 'report.html'}")
    if comparison.failures:
        raise failure_error(comparison.failures)


def evaluate(options: Namespace) -> None:
    from ..data.trial_lists import read_trials
    from ..evaluation import DataSummary
    from ..experiment.evaluate import compare_score_files, report_folder
    from ..report.spreadsheets import result_records
    from ..report.terminal import describe_comparison, describe_run

    trials = read_trials(options.trials) if options.trials else None
    comparison = compare_score_files(options.scores, trials, options.names, options.baseline, options.p_target)
    if options.output_folder:
        from ..report.page import report_names, write_report

        report = report_folder(options.output_folder)
        report.check(report_names())
        with report.replacing() as stage:
            write_report(comparison, stage)

    first, *others = comparison.rows
    if others:
        print(json.dumps(result_records(comparison), indent=2) if options.json else describe_comparison(comparison))
    elif options.json:
        extras = {"n_no_speech": first.n_no_speech, "p_target": comparison.p_target}
        print(json.dumps(first.measurement.results() | extras, indent=2))
    else:
        print(describe_run("", first.results, DataSummary()))


def inspect(options: Namespace) -> None:
    from ..errors import check_choice
    from ..experiment.output_folder import OutputFolder
    from ..report import figures
    from ..report.inspection import inspect_audio

    output = options.output or Path(f"{options.audio.stem}.vad.png")
    check_choice(f"{output}: the extension", output.suffix.lower(), (".png", ".pdf", ".svg"))
    folder = OutputFolder(output.parent, f"inspect {output.name}", option="--output")
    folder.check([output.name])

    figure, summary = inspect_audio(options.audio, options.frontend, options.vad)
    with folder.replacing() as stage:
        figures.save(figure, stage / output.name)
    print(summary)
    print(f"Written to {output}")
