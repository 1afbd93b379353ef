"""What each `fgmm` sub-command does and prints."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import InputError

if TYPE_CHECKING:
    from .inference import SpeakerRecognizer


def demo(options: Namespace) -> None:
    overrides = {"output_folder": "results/demo"} | options.overrides
    if "data_folder" not in overrides:
        from .data.synthetic import write_corpus

        overrides["data_folder"] = str(Path(overrides["output_folder"], "voices").expanduser())
        write_corpus(Path(overrides["data_folder"]))
    run(Namespace(recipe="custom", overrides=overrides))


def run(options: Namespace) -> None:
    from .settings import Settings

    # Mistyped settings are reported before torch takes its seconds to load.
    Settings.compose(options.recipe, options.overrides)
    from .report.text import describe_run
    from .run import run_recipe

    if results := run_recipe(options.recipe, options.overrides):
        print(f"{describe_run(results)}\nWritten to {results['output_folder']}")


def compare(options: Namespace) -> None:
    from .compare import compare_systems
    from .report.text import describe_comparison

    if finished := compare_systems(options.recipe, options.overrides):
        comparison, folder = finished
        print(f"{describe_comparison(comparison)}\nWritten to {folder / 'report.html'}")
        if comparison.failures:
            raise InputError("; ".join(f"{name} failed: {cause}" for name, cause in comparison.failures.items()))


def evaluate(options: Namespace) -> None:
    from .data.tables import read_table
    from .evaluation import Protocol, read_scores
    from .evaluation.comparison import Comparison, Row
    from .report.text import describe_run

    protocol = options.trials and Protocol.of_table(read_table(options.trials))
    row = Row(options.scores.name, None, "clean", [read_scores(options.scores, protocol)], [{}])
    # A score file has a score for every trial that it lists.
    results = row.measurement.results() | {"n_no_speech": 0}
    print(json.dumps(results, indent=2) if options.json else describe_run(results))
    if options.output_folder:
        from .report.page import write_report

        write_report(Comparison([row], row.backend), options.output_folder)


def inspect(options: Namespace) -> None:
    from .report.inspection import inspect_audio

    output = options.output or Path(f"{options.audio.stem}.vad.png")
    print(f"{inspect_audio(options.audio, options.frontend, output)}\nWritten to {output}")


def enroll(options: Namespace) -> None:
    from .data.manifests import clean_name

    recognizer = _open(options)
    adds = clean_name(options.speaker) in recognizer.speakers and not options.replace
    recognizer.enroll(options.speaker, options.audio, replace=options.replace)
    print(f"{'Added audio to' if adds else 'Enrolled'} {options.speaker}. {recognizer.threshold_note}")


def verify(options: Namespace) -> None:
    result = _open(options).verify(options.speaker, options.audio, false_accept_rate=options.false_accept_rate)
    decision = (
        f"{'accepted' if result.accepted else 'rejected'}: score {result.score:.2f}, threshold {result.threshold:.2f}"
    )
    print(json.dumps(asdict(result)) if options.json else decision + _bounds(result.interval))


def identify(options: Namespace) -> None:
    """A file that cannot be scored costs only its own answer."""
    recognizer, answers, problems = _open(options), [], []
    for file in options.audio:
        try:
            result = recognizer.identify(
                file, false_accept_rate=options.false_accept_rate, closed_set=options.closed_set
            )
        except InputError as error:
            problems.append(str(error))
            answers.append({"file": file, "speaker": None, "score": None, "error": str(error)})
            continue
        answers.append({"file": file} | asdict(result))
        if not options.json:
            name = result.speaker or f"unknown (nearest: {result.nearest})"
            print(f"{file}: {name}, score {result.score:.2f}{_bounds(result.interval)}")
    if options.json:
        print(json.dumps(answers, indent=2))
    if problems:
        raise InputError("; ".join(dict.fromkeys(problems)))


def speakers(options: Namespace) -> None:
    names = _open(options).speakers
    print(json.dumps(names) if options.json else "\n".join(names))


def remove(options: Namespace) -> None:
    _open(options).remove(options.speaker)
    print(f"Removed {options.speaker}.")


def _open(options: Namespace) -> "SpeakerRecognizer":
    from .inference import SpeakerRecognizer

    return SpeakerRecognizer.from_hparams(options.model, {"device": options.device}, trust=options.trust)


def _bounds(interval: tuple[float, float] | None) -> str:
    return f", log-likelihood {interval[0]:.2f} to {interval[1]:.2f}" if interval else ""
