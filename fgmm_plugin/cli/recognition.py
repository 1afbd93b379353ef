"""The commands that use a model folder."""

import json
from argparse import Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    from ..inference.recognizer import SpeakerRecognizer


def enroll(options: Namespace) -> None:
    from ..data.manifests import clean_name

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
    from ..inference.recognizer import SpeakerRecognizer

    return SpeakerRecognizer.from_hparams(options.model, {"device": options.device}, trust=options.trust)


def _bounds(interval: tuple[float, float] | None) -> str:
    return f", log-likelihood {interval[0]:.2f} to {interval[1]:.2f}" if interval else ""
