"""The commands that recognise voices."""

import gc
import json
import logging
from argparse import Namespace
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from .arguments import Command, Commands, Parser

if TYPE_CHECKING:
    from ..inference.core import Recognizer

logger = logging.getLogger(__name__)
# Exit statuses, as grep's. With --json the decision is in the output, and any decision exits with 0.
YES = 0
NO = 1
# RTTM's word for an empty field, here an unknown speaker.
NOT_AVAILABLE = "<NA>"


def declare(commands: Commands) -> None:
    """Add this module's commands, with their arguments."""
    parser = commands.add(same, "decide whether two recordings are of one person")
    parser.add_argument("first", help="a recording")
    parser.add_argument("second", help="another")
    parser.add_argument("--model", default="ready", help="ready (default), ready_large or a model folder")
    _add_loading_options(parser)
    _add_decision_options(parser)

    parser = _add_model_command(commands, enroll, "add a speaker, or audio to one; a new folder gets the ready model")
    parser.add_argument("speaker")
    parser.add_argument("audio", nargs="+", help="recordings, or folders of them")
    parser.add_argument("--replace", action="store_true", help="forget the speaker's earlier audio")
    parser.add_argument("--ready", metavar="NAME", help="for a new folder: ready (default) or ready_large")

    parser = _add_model_command(commands, verify, "decide whether a recording is of a speaker")
    parser.add_argument("speaker")
    parser.add_argument("audio")
    _add_decision_options(parser)

    parser = _add_model_command(commands, identify, "name the speaker of each recording, or say unknown")
    parser.add_argument("audio", nargs="+", help="recordings, or folders of them")
    parser.add_argument("--closed_set", "--closed-set", action="store_true", help="never answer unknown")
    _add_decision_options(parser)

    parser = _add_model_command(commands, timeline, "say which enrolled speaker talks when, as RTTM")
    parser.add_argument("audio")
    parser.add_argument("--closed_set", "--closed-set", action="store_true", help="never answer unknown")
    _add_decision_options(parser)

    parser = commands.add(embed, "export a vector for each recording")
    parser.add_argument("model", help="ready, ready_large or a model folder")
    parser.add_argument("audio", nargs="+", help="recordings, or folders of them")
    parser.add_argument("--output", type=Path, required=True, help="a .npz file, for the arrays files and embeddings")
    _add_loading_options(parser)

    parser = _add_model_command(commands, speakers, "list a model's speakers")
    parser.add_argument("--json", action="store_true", help="print JSON")

    parser = _add_model_command(commands, remove, "remove a speaker from a model")
    parser.add_argument("speaker")


def _add_model_command(commands: Commands, function: Command, purpose: str) -> Parser:
    parser = commands.add(function, purpose)
    parser.add_argument("model", type=Path, help="a folder that enroll made, or a run's model folder")
    _add_loading_options(parser)
    return parser


def _add_loading_options(parser: Parser) -> None:
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--trust", action="store_true", help="allow a model that names third-party code")


def _add_decision_options(parser: Parser) -> None:
    parser.add_argument(
        "--false_accept_rate", "--false-accept-rate", type=float, help="a fraction (default: the model's)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def same(options: Namespace) -> int:
    result = _open_ready_or_folder(options).verify_files(options.first, options.second, options.false_accept_rate)
    score = float(result.score)
    if options.json:
        print(json.dumps({"score": score, "accepted": bool(result)}))
        return YES
    print(f"{'the same person' if result else 'not shown to be the same person'}: score {score:.2f}")
    return YES if result else NO


def enroll(options: Namespace) -> None:
    recognizer_class = _recognizer_class()
    from ..data.manifests import clean_name
    from ..inference.ready_folder import is_vacant
    from ..inference.results import ENOUGH_SECONDS

    _check_is_no_recording(options.speaker)
    folder = options.model.expanduser()
    is_new = is_vacant(folder)
    if is_new or options.ready:
        # A new folder is written last, so that refused audio leaves none behind.
        recognizer = recognizer_class.ready(None if is_new else folder, options.ready, options.device)
    else:
        recognizer = _open(options)
    name = clean_name(options.speaker)
    enrolled = recognizer.speakers
    adds_audio = name in enrolled and not options.replace
    speech = recognizer.enroll(options.speaker, options.audio, replace=options.replace)

    if is_new:
        try:
            recognizer.save(folder)
        except InputError:
            if is_vacant(folder):
                raise
            # Another process has made the folder meanwhile.
            enroll(options)
            return
        print(f"Made {options.model} from the {options.ready or 'ready'} model.")
    for other in enrolled:
        if name not in enrolled and other.casefold() == name.casefold():
            logger.warning("%r is a new speaker, beside %r; names are case-sensitive", name, other)
    found = f"{speech.seconds:.1f} s of speech"
    if adds_audio:
        print(f"Added audio to {options.speaker}: {found}, {speech.total_seconds:.1f} s in all.")
    else:
        print(f"Enrolled {options.speaker} from {found}.")
    if not speech.is_enough:
        print(f"More is needed: under {ENOUGH_SECONDS:g} s, they will often be rejected. Enrol them again to add some.")
    print(recognizer.threshold_note)


def verify(options: Namespace) -> int:
    if Path(options.audio).is_dir():
        raise InputError(f"{options.audio}: a folder, but verify decides on one recording; identify takes several")
    result = _open(options).verify(options.speaker, options.audio, false_accept_rate=options.false_accept_rate)
    if options.json:
        print(json.dumps(asdict(result)))
        return YES
    decision = "accepted" if result else "rejected"
    print(f"{decision}: score {result.score:.2f}, threshold {result.threshold:.2f}{_bounds(result.interval)}")
    return YES if result else NO


def identify(options: Namespace) -> int:
    """The answer is yes only if every recording gets a name. One that cannot be scored costs only its own answer."""
    recognizer = _open(options)
    answers = []
    problems = []
    for file in _recordings(options.audio):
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
    all_named = all(answer["speaker"] is not None for answer in answers)
    return YES if all_named or options.json else NO


def timeline(options: Namespace) -> None:
    from ..data.trial_lists import escape_name

    turns = _open(options).timeline(
        options.audio, false_accept_rate=options.false_accept_rate, closed_set=options.closed_set
    )
    if options.json:
        print(json.dumps([asdict(turn) for turn in turns], indent=2))
        return
    recording = escape_name(Path(options.audio).stem)
    for turn in turns:
        speaker = NOT_AVAILABLE if turn.speaker is None else escape_name(turn.speaker).replace("<", "%3C")
        print(f"SPEAKER {recording} 1 {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> {speaker} <NA> <NA>")


def embed(options: Namespace) -> None:
    recognizer = _open_ready_or_folder(options)
    from ..inference.vectors import check_export_path, export

    output = options.output.expanduser()
    check_export_path(output)
    files = _recordings(options.audio)
    vectors = recognizer.embed(files)
    export(output, files, vectors)
    print(f"Wrote embeddings of shape {list(vectors.shape)} to {options.output}.")


def speakers(options: Namespace) -> None:
    recognizer = _open(options)
    names = recognizer.speakers
    for problem in recognizer.unusable_speakers():
        logger.warning("%s", problem)
    print(json.dumps(names) if options.json else "\n".join(names))


def remove(options: Namespace) -> None:
    _open(options).remove(options.speaker)
    print(f"Removed {options.speaker}.")


def _check_is_no_recording(speaker: str) -> None:
    """`fgmm enroll voices ana*.wav` would otherwise take the first file for the name."""
    from ..data.audio import SUFFIXES

    if Path(speaker).suffix.lower() in SUFFIXES and Path(speaker).is_file():
        raise InputError(f"{speaker}: a recording stands where the speaker's name belongs; give FOLDER SPEAKER AUDIO")


def _open(options: Namespace) -> "Recognizer":
    return _recognizer_class().open(options.model, options.device, options.trust)


def _open_ready_or_folder(options: Namespace) -> "Recognizer":
    recognizer_class = _recognizer_class()
    from ..system.ready_made import READY_MODELS

    if options.model in READY_MODELS:
        return recognizer_class.ready(model=options.model, device=options.device)
    return _open(options)


@cache
def _recognizer_class() -> type["Recognizer"]:
    """Importing torch makes many objects that last. Searching them for garbage would only slow a command."""
    gc.disable()
    try:
        from ..inference.core import Recognizer
    finally:
        gc.freeze()
        gc.enable()
    return Recognizer


def _recordings(arguments: list[str]) -> list[str]:
    """Files as they were typed, and the recordings in any folders."""
    from ..data.folders import expand

    files = []
    for argument in arguments:
        if Path(argument).is_dir():
            files += [str(path) for path in expand([argument])]
        else:
            files.append(argument)
    return files


def _bounds(interval: tuple[float, float] | None) -> str:
    return f", log-likelihood {interval[0]:.2f} to {interval[1]:.2f}" if interval else ""
