"""The error that stands for a user's mistake."""

from collections.abc import Collection
from difflib import get_close_matches

MAX_ERROR_LENGTH = 200


class InputError(ValueError):
    """Bad data or a bad setting. The command line prints it as one line, with no traceback."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def check_range(name: str, value: object, low: float, high: float = float("inf"), whole: bool = False) -> None:
    number = hasattr(value, "__index__" if whole else "__float__") and not isinstance(value, bool)
    if not (number and low <= value <= high):  # type: ignore[operator]
        span = f"of at least {low:g}" if high == float("inf") else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a {'whole ' * whole}number {span}; got {value!r}")


def suggestion(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word, known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def one_line(message: object) -> str:
    return " ".join(str(message).split())


def gist(error: Exception) -> str:
    """The start of a library's error, which can run to pages."""
    return one_line(error)[:MAX_ERROR_LENGTH]
