"""The `fgmm` command. Each sub-command imports only what it needs, so that light ones start at once."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .. import __version__
from ..errors import InputError, one_line
from . import experiments, recognition

RECIPES = "ti46, timit, timit/five_women, timit/closed_set, fsdd, an4, librispeech, custom or a YAML file"
SETTINGS = (
    "Any setting can follow as --KEY VALUE: --backend (gmm, fgmm, t2_um, t2_uv, fcm, gk, ivector, xvector, ecapa, "
    "resemblyzer, best, a YAML file, or a+b), --n_components, --seed, --score_norm, --conditions, --device and "
    "the rest of hparams/defaults.yaml."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal can show every name
    parser = _parser()
    arguments, overrides = _take_overrides(list(sys.argv[1:] if arguments is None else arguments), parser)
    options = parser.parse_args(arguments)
    handler = logging.StreamHandler()
    handler.setLevel(logging.WARNING if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    handler.setFormatter(logging.Formatter("fgmm: warning: %(message)s"))
    logging.getLogger("fgmm_plugin").addHandler(handler)
    try:
        options.command(argparse.Namespace(**vars(options), overrides=overrides))
    except InputError as error:
        parser.exit(1, f"fgmm: error: {one_line(error)}\n")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        parser.exit(1)
    except OSError as error:
        parser.exit(1, f"fgmm: error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "fgmm: interrupted\n")
    finally:
        logging.getLogger("fgmm_plugin").removeHandler(handler)


def _take_overrides(arguments: list[str], parser: _Parser) -> tuple[list[str], dict[str, str]]:
    """Split off `--key value` and `--key=value`. Argparse would guess at keys that it doesn't know."""
    if arguments[:1] not in (["demo"], ["run"], ["compare"]):
        return arguments, {}
    rest, overrides, words = [], {}, iter(arguments)
    for word in words:
        if not word.startswith("--") or word == "--help":
            rest.append(word)
            continue
        key, has_value, value = word[2:].partition("=")
        if not has_value and (value := next(words, "--")).startswith("--"):
            parser.error(f"--{key} needs a value")
        overrides[key.replace("-", "_")] = value
    return rest, overrides


def _parser() -> _Parser:
    parser = _Parser("fgmm", description="Speaker recognition with GMMs, fuzzy GMMs and embedding baselines.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, purpose: str, usage: str | None = None, epilog: str | None = None) -> argparse.ArgumentParser:
        usage = usage and f"fgmm {name} {usage} [--output_folder OUT] [--KEY VALUE ...]"
        command = subparsers.add_parser(
            name, help=purpose, description=purpose, usage=usage, epilog=epilog, allow_abbrev=False
        )
        command.set_defaults(command=getattr(experiments, name, None) or getattr(recognition, name))
        return command

    add("demo", "run the custom recipe on synthetic voices, or on your data", "[--data_folder DIR]", SETTINGS)
    add("run", "train and test one system", "RECIPE --data_folder DIR", SETTINGS).add_argument("recipe", help=RECIPES)
    sweep = "Lists, with commas: --backends, --components, --seeds, --conditions, --score_files. Also --baseline. "
    compare = add(
        "compare", "compare systems, with intervals and a report", "RECIPE --data_folder DIR", sweep + SETTINGS
    )
    compare.add_argument("recipe", help=RECIPES)

    evaluate = add("evaluate", "measure any toolkit's score file")
    evaluate.add_argument("scores", type=Path, help="lines of 'model test label score'")
    evaluate.add_argument("--trials", type=Path, help="the labels, for a file of 'model test score'")
    evaluate.add_argument("--output_folder", type=Path, help="also write a report and plots here")
    evaluate.add_argument("--json", action="store_true", help="print JSON")

    inspect = add("inspect", "plot what voice activity detection makes of a recording")
    inspect.add_argument("audio", type=Path)
    inspect.add_argument("--frontend", default="mfcc", help="mfcc (default), gayathri, tran or a YAML file")
    inspect.add_argument("--output", "-o", type=Path, help="a .png, .pdf or .svg file (default: NAME.vad.png)")

    purposes = {
        "enroll": "add a speaker to a model, or audio to a speaker",
        "verify": "decide whether a recording is of a speaker",
        "identify": "name the speaker of each recording, or say unknown",
        "speakers": "list a model's speakers",
        "remove": "remove a speaker from a model",
    }
    for name, purpose in purposes.items():
        command = add(name, purpose)
        command.add_argument("model", type=Path, help="a run's model folder")
        if name in ("enroll", "verify", "remove"):
            command.add_argument("speaker")
        if name in ("enroll", "verify", "identify"):
            command.add_argument("audio", nargs=None if name == "verify" else "+")
        if name in ("verify", "identify"):
            command.add_argument("--false_accept_rate", type=float, help="a fraction (default: the model's)")
        if name in ("verify", "identify", "speakers"):
            command.add_argument("--json", action="store_true", help="print JSON")
        if name == "identify":
            command.add_argument("--closed_set", action="store_true", help="never answer unknown")
        if name == "enroll":
            command.add_argument("--replace", action="store_true", help="forget the speaker's earlier audio")
        command.add_argument("--device", default="cpu")
        command.add_argument("--trust", action="store_true", help="allow a model that names third-party code")
    return parser
