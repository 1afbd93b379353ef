"""What a manifest says of its audio besides whose it is, such as the speaker's sex or the microphone."""

import re
import unicodedata
from collections.abc import Sequence

from ..errors import InputError, suggestion
from ..naming import as_number
from .manifests import clean_name
from .segments import Segment
from .spans import compact

SEXES = dict.fromkeys(("f", "female", "woman"), "f") | dict.fromkeys(("m", "male", "man"), "m")
SYNONYMS = {"gender": "sex"}


def column_values(segments: Sequence[Segment], column: str) -> list[str]:
    """Each segment's value in the column of this title; empty where its cell is.

    Values that differ only in case, or as 22 does from 22.0, are one, spelt as it is first met.
    """
    wanted = _meaning(column)
    own_titles: dict[tuple[str, ...], str] = {}  # the segments of one list share their titles
    spellings: dict[str | float, str] = {}
    values = []
    for segment in segments:
        cells = {"spk_id": segment.speaker, **segment.columns}
        titles = tuple(cells)
        if titles not in own_titles:
            own_titles[titles] = _find_title(titles, column, segment)
        value = " ".join(clean_name(cells[own_titles[titles]]).replace("\0", "").split())
        if wanted == "sex":
            value = SEXES.get(value.casefold(), value)
        values.append(spellings.setdefault(_identity(value), value))
    return values


def _identity(value: str) -> str | float:
    """Whole numbers go by their value. A label such as 007 or 1.10 is no such number."""
    folded = unicodedata.normalize("NFKC", value).casefold()
    number = None if re.match(r"0\d", folded) else as_number(folded)
    return number if number is not None and number.is_integer() else folded


def _find_title(titles: Sequence[str], column: str, segment: Segment) -> str:
    if column in titles:
        return column
    for title in titles:
        if _meaning(title) == _meaning(column):
            return title
    known = [title for title in titles if title]
    raise InputError(
        f"there is no column {column!r}{suggestion(column, known)} for {segment.place}, which has {', '.join(known)}; "
        "list the audio in a manifest with that column"
    )


def _meaning(title: str) -> str:
    return SYNONYMS.get(compact(title), compact(title))
