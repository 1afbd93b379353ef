"""Trial lists and score files: millions of lines of two names, a label and perhaps a score."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import polars as pl

from ..errors import InputError
from .manifests import read_list
from .trials import MAX_TRIALS

MAX_BYTES = 4 << 30
LABELS = dict.fromkeys(("1", "1.0", "target", "tgt", "true"), True) | dict.fromkeys(
    ("0", "0.0", "-1", "nontarget", "non-target", "non_target", "imp", "impostor", "false"), False
)
NUMBER = re.compile(r"[-+\u2212]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
TITLES = {"label": ("label", "target", "key", "is_target", "targettype"), "score": ("score", "llr", "scores")}
HEAD = 50
SEPARATORS = "\t;,| "


@dataclass(frozen=True)
class Table:
    path: Path
    model_names: list[str]
    test_names: list[str]
    models: np.ndarray  # each trial's index into model_names
    tests: np.ndarray
    lines: np.ndarray
    is_target: np.ndarray | None
    scores: np.ndarray | None


def escape(name: str) -> str:
    """A name as one word, and as text to a spreadsheet: white space, % and a leading = + - @ become %XX."""
    return re.sub(r'[\s%",;]|^[=+\-@#]', lambda found: "%2D" if found[0] == "-" else quote(found[0]), name)


def read_table(path: Path, labelled: bool | None = True, scored: bool = False) -> Table:
    """The separator, the places of the label and the score, and with None whether there are labels, are
    taken from the content."""
    text = read_list(path, MAX_TRIALS, MAX_BYTES)
    if labelled is None:
        last = text[-10_000:].rstrip(" \t\n;,|").rpartition("\n")[2]
        labelled = any(len(_split(last, separator)) == 3 + scored for separator in SEPARATORS)
    width = 2 + labelled + scored
    first, separator, offset, titles = _layout(path, text, width, labelled, scored)
    cells = _cells(path, text[offset:], separator, width, first)
    del text
    label_column, score_column = _roles(path, cells, titles, labelled, scored)
    (model_names, models), (test_names, tests) = (
        _names(cells[name]) for name in cells.columns[1:] if name not in (label_column, score_column)
    )
    table = Table(
        path,
        model_names,
        test_names,
        models,
        tests,
        cells["line"].to_numpy(),
        _labels(path, cells, label_column) if label_column else None,
        _scores(path, cells, score_column) if score_column else None,
    )
    _check_unique(table)
    return table


def _split(line: str, separator: str) -> list[str]:
    cells = (
        line.split() if separator == " " else next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    )
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _layout(path: Path, text: str, width: int, labelled: bool, scored: bool) -> tuple[int, str, int, list[str]]:
    """The first line of data, its separator, where it starts, and the column titles above it."""
    lines = text[: HEAD * 2000].split("\n")[:HEAD]
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            cells = _split(line, separator)
            labels = sum(cell.lower() in LABELS for cell in cells)
            values = sum(cell.lower() in LABELS or bool(NUMBER.fullmatch(cell)) for cell in cells)
            titled = scored and any(cell.lower() in TITLES["score"] for cell in cells) and not NUMBER.search(line)
            titled |= cells[-1:] == ["target"] and "test" in line.lower() and not re.search(r"[\d/.]", line)
            if len(cells) != width or labels < labelled or values < width - 2 or titled or line.startswith("#"):
                continue
            for earlier, above in enumerate(lines[:number]):
                # Titles may stand above the data, but a damaged trial must not pass for one.
                shared = set(_split(above, separator)[:2]) & {cell for cell in cells[:2] if cell.lower() not in LABELS}
                if not above.startswith("#") and (shared or _is_damaged(_split(above, separator), width)):
                    raise InputError(f"{path} line {earlier + 1}: expected {_expected(labelled, scored)}")
            titles = _split(
                next((above for above in reversed(lines[:number]) if above.strip()), "").lstrip("# "), separator
            )
            return number, separator, sum(map(len, lines[:number])) + number, titles
    raise InputError(f"{path}: found no line of the form {_expected(labelled, scored)}")


def _is_damaged(cells: list[str], width: int) -> bool:
    values = [cell for cell in cells if NUMBER.fullmatch(cell) or (cell.lower() in LABELS and cell.lower() != "target")]
    return width - 1 <= len(cells) <= width and bool(values) and (cells[0] in values or cells[-1] in values)


def _expected(labelled: bool, scored: bool) -> str:
    if not scored:
        return "'1 model test' or 'model test target'"
    return "'model test label score' (with a separate key: 'model test score')" if labelled else "'model test score'"


def _cells(path: Path, text: str, separator: str, width: int, first: int) -> pl.DataFrame:
    data = text.encode()
    if separator == " " and (b"\t" in data or b"  " in data or b"\n " in data or data.startswith(b" ")):
        data = re.sub(rb"(?m)^ ", b"", re.sub(rb"[ \t]{2,}|\t", b" ", data))
    columns = [f"column_{i + 1}" for i in range(width + 1)]
    try:
        cells = pl.read_csv(
            # A first row of full width fixes the number of columns.
            io.BytesIO(separator.join(columns).encode() + b"\n" + data),
            separator=separator,
            quote_char=None if separator == " " else '"',
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    if separator != " ":
        cells = cells.select(pl.all().str.strip_chars(' \t"').replace("", None))
    filled = pl.sum_horizontal(pl.col(columns).is_not_null())
    cells = cells.with_row_index("line", first + 1).filter(filled > 0)
    wrong = cells.filter((filled != width) | pl.col(columns[-1]).is_not_null())
    if len(wrong):
        raise InputError(f"{path} line {wrong['line'][0]}: expected {width} values, as on the lines before")
    return cells.drop(columns[-1])


def _roles(
    path: Path, cells: pl.DataFrame, titles: list[str], labelled: bool, scored: bool
) -> tuple[str | None, str | None]:
    """Which columns hold the label and the score. Names may look like either, so whole columns decide."""
    columns = cells.columns[1:]
    sample = cells.gather_every(max(1, len(cells) // 5000))
    named = dict(zip(map(str.lower, titles), columns, strict=True)) if len(titles) == len(columns) else {}

    def choose(role: str, candidates: list[str], shares: dict[str, np.floating]) -> str:
        if titled := [named[title] for title in TITLES[role] if title in named and shares[named[title]] > 0.5]:
            return titled[0]
        best = [name for name in candidates if shares[name] == max(shares[other] for other in candidates)]
        if role == "label" and len(best) > 1:
            best = [name for name in best if cells[name].str.to_lowercase().is_in(list(LABELS)).all()] or best[:1]
            words = [name for name in best if not NUMBER.fullmatch(cells[name][0])]
            best = words or best
            if len(best) > 1 and not scored:
                raise InputError(f"{path}: both ends of a line could be the label; write target and nontarget")
        return best[0]

    label = score = None
    if labelled:
        shares = {name: np.mean([cell.lower() in LABELS for cell in sample[name]]) for name in columns}
        label = choose("label", [columns[2], columns[0], *columns[3:]], shares)
    if scored:
        shares = {name: np.mean([bool(NUMBER.fullmatch(cell)) for cell in sample[name]]) for name in columns}
        rest = [name for name in columns if name != label]
        score = choose("score", [rest[-1], rest[0]], shares)
    return label, score


def _names(column: pl.Series) -> tuple[list[str], np.ndarray]:
    spellings = column.unique(maintain_order=True)
    index: dict[str, int] = {}
    places = [index.setdefault(unicodedata.normalize("NFC", unquote(name)), len(index)) for name in spellings]
    return list(index), np.array(places, np.int32)[column.cast(pl.Enum(spellings)).to_physical().to_numpy()]


def _labels(path: Path, cells: pl.DataFrame, column: str) -> np.ndarray:
    words = cells[column].unique().to_list()
    if unknown := [word for word in words if word.lower() not in LABELS]:
        line, word = cells.filter(pl.col(column).is_in(unknown)).select("line", column).row(0)
        raise InputError(f"{path} line {line}: the label {word!r} is not 1, 0, target or nontarget")
    return cells[column].is_in([word for word in words if LABELS[word.lower()]]).to_numpy()


def _scores(path: Path, cells: pl.DataFrame, column: str) -> np.ndarray:
    scores = cells[column].cast(pl.Float64, strict=False)
    if scores.has_nulls():
        text = cells[column].str.replace("\u2212", "-", literal=True)
        if not text.str.contains(".", literal=True).any():
            text = text.str.replace(",", ".", literal=True)
        scores = text.cast(pl.Float64, strict=False)
    values = scores.to_numpy()
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        line, word = cells.select("line", column).row(int(bad[0]))
        raise InputError(f"{path} line {line}: the score {word!r} is not a finite number")
    return values


def _check_unique(table: Table) -> None:
    pairs = table.models.astype(np.int64) * len(table.test_names) + table.tests
    ordered = np.sort(pairs)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        first, second = np.flatnonzero(pairs == repeated[0])[:2]
        names = table.model_names[table.models[first]], table.test_names[table.tests[first]]
        raise InputError(
            f"{table.path} line {table.lines[second]}: the trial {names} repeats line {table.lines[first]}"
        )
