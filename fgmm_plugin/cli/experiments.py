"""The commands that train, compare and measure."""

import json
from argparse import Namespace
from pathlib import Path

from ..errors import InputError
from .arguments import Commands


def declare(commands: Commands) -> None:
    """Add this module's commands, with their arguments."""
    commands.add(demo, "run the custom recipe on synthetic voices, or on your data").take_settings("custom")
    commands.add(run, "train and test one system").take_settings()
    commands.add(compare, "compare systems, with intervals and a report").take_settings()

    parser = commands.add(evaluate, "measure any toolkit's score file")
    parser.add_argument("scores", type=Path, help="lines of 'model test label score'")
    parser.add_argument("--trials", type=Path, help="the labels, for a file of 'model test score'")
    parser.add_argument("--output_folder", type=Path, help="also write a report and plots here")
    parser.add_argument("--json", action="store_true", help="print JSON")

    parser = commands.add(inspect, "plot what voice activity detection makes of a recording")
    parser.add_argument("audio", type=Path)
    parser.add_argument("--frontend", default="mfcc", help="mfcc (default), gayathri, tran or a YAML file")
    parser.add_argument("--output", "-o", type=Path, help="a .png, .pdf or .svg file (default: NAME.vad.png)")


def demo(options: Namespace) -> None:
    overrides = {"output_folder": "results/demo"} | options.overrides
    if "data_folder" not in overrides:
        from ..data.synthetic import write_corpus

        overrides["data_folder"] = str(Path(overrides["output_folder"], "voices").expanduser())
        write_corpus(Path(overrides["data_folder"]))
    run(Namespace(recipe="custom", overrides=overrides))


def run(options: Namespace) -> None:
    from ..config.settings import Settings

    # Mistyped settings are reported before torch takes its seconds to load.
    Settings.compose(options.recipe, options.overrides)
    from ..experiment.run import run_recipe
    from ..report.text import describe_run

    if results := run_recipe(options.recipe, options.overrides):
        print(f"{describe_run(results)}\nWritten to {results['output_folder']}")


def compare(options: Namespace) -> None:
    from ..experiment.compare import compare_systems
    from ..report.text import describe_comparison

    if finished := compare_systems(options.recipe, options.overrides):
        comparison, folder = finished
        print(f"{describe_comparison(comparison)}\nWritten to {folder / 'report.html'}")
        if comparison.failures:
            raise InputError("; ".join(f"{name} failed: {cause}" for name, cause in comparison.failures.items()))


def evaluate(options: Namespace) -> None:
    from ..data.trial_lists import read_trials
    from ..evaluation import read_scores
    from ..evaluation.comparison import Comparison, Row
    from ..report.text import describe_run

    protocol = options.trials and read_trials(options.trials)
    row = Row(options.scores.name, None, "clean", [read_scores(options.scores, protocol)], [{}])
    # A score file has a score for every trial that it lists.
    results = row.measurement.results() | {"n_no_speech": 0}
    print(json.dumps(results, indent=2) if options.json else describe_run(results))
    if options.output_folder:
        from ..report.page import write_report

        write_report(Comparison([row], row.backend), options.output_folder)


def inspect(options: Namespace) -> None:
    from ..report.inspection import inspect_audio

    output = options.output or Path(f"{options.audio.stem}.vad.png")
    print(f"{inspect_audio(options.audio, options.frontend, output)}\nWritten to {output}")
