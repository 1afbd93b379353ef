"""The one reader of delimited text, for manifests, trial lists and score files."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..runtime.files import read_text

if TYPE_CHECKING:  # polars is slow to import, and recognising a voice reads no list
    import polars as pl

SPACE = " "  # as a separator, any run of spaces and tabs
# The table must start within this many lines, and characters.
HEAD_LINES = 100
HEAD_SIZE = 200_000
BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Limit:
    """The largest list that is read."""

    rows: int
    gibibytes: int


@dataclass(frozen=True)
class Line:
    """One of a file's first lines, split at one separator, without empty cells at its end."""

    index: int  # from 0
    separator: str
    cells: list[str]
    below: list[str]  # the cells of the next line that has any


@dataclass(frozen=True)
class Table:
    """The rows of a file as text.

    Attributes
    ----------
    titles : one for each column; all empty if the file has no header.
    columns : each [rows], null where a cell is empty.
    lines : [rows], each row's line number in the file.
    above : the cells of each line that stands above the table.
    """

    path: Path
    titles: list[str]
    columns: list[pl.Series]
    lines: pl.Series
    above: list[list[str]]

    def place(self, row: int) -> str:
        """Where a row stands, for messages."""
        return f"{self.path} line {self.lines[row]}"


def read_table(
    path: Path,
    limit: Limit,
    separators: str,
    is_header: Callable[[Line], bool],
    is_record: Callable[[Line], bool] | None = None,
) -> Table | None:
    """The table that starts at the first line which, under one of `separators`, is a header or a record.

    Returns None if there is no such line. Empty rows, comments and repeats of the header are left out.
    """
    text = read_list(path, limit)
    head = text[:HEAD_SIZE].split("\n")[:HEAD_LINES]
    for line in _split_every_way(head, separators):
        if is_header(line):
            titles = _titles(head[line.index], line)
            first_row = line.index + 1
            break
        if is_record is not None and is_record(line):
            titles = [""] * len(line.cells)
            first_row = line.index
            break
    else:
        return None

    offset = sum(len(skipped) + 1 for skipped in head[:first_row])
    data = text[offset:].encode()
    del text  # a file may take gigabytes
    # One column more than there are titles shows which rows are too long.
    frame = _parse(path, data, line.separator, len(titles) + 1, first_row + 1)
    frame = frame.filter(_is_row(titles, line.separator))
    lines, *columns, surplus = frame.get_columns()
    above = [_split(skipped, line.separator) for skipped in head[: line.index]]
    table = Table(path, titles, columns, lines, above)

    ends_in_prose = line.separator == SPACE and re.match(r"remark|comment|note", titles[-1].lower())
    too_long = surplus.is_not_null().arg_true()
    if len(too_long) and not ends_in_prose:
        raise InputError(f"{table.place(too_long[0])}: more values than the {len(titles)} columns of the lines before")
    return table


def read_list(path: Path, limit: Limit, row_mark: bytes = b"\n") -> str:
    """A list's text. One that is over the limit, with a row for each `row_mark`, is refused before it is loaded."""
    is_file = path.is_file()
    if is_file:
        _check_size(path, limit, row_mark)
    text = read_text(path)
    # A pipe can be read only once, so it cannot be measured first.
    if not is_file:
        _check_rows(path, limit, text.count(row_mark.decode()))
    return text


@contextmanager
def reported_at(place: object) -> Iterator[None]:
    """Put a file or a line in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _check_size(path: Path, limit: Limit, row_mark: bytes) -> None:
    size = path.stat().st_size
    if size > limit.gibibytes << 30:
        raise InputError(f"{path}: larger than the limit of {limit.gibibytes} GiB for a list")
    if size <= limit.rows:
        return
    n_rows = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            n_rows += block.count(row_mark)
            _check_rows(path, limit, n_rows)


def _check_rows(path: Path, limit: Limit, n_rows: int) -> None:
    if n_rows > limit.rows + 1:  # and a header
        raise InputError(f"{path}: longer than the limit of {limit.rows:,} rows")


def _split_every_way(head: list[str], separators: str) -> Iterator[Line]:
    for index, text in enumerate(head):
        for separator in separators:
            cells = _split(text, separator)
            if len(cells) > 1:
                later_rows = (_split(later, separator) for later in head[index + 1 :])
                yield Line(index, separator, cells, below=next(filter(None, later_rows), []))


def _cells(text: str, separator: str) -> list[str]:
    if separator == SPACE:
        text = text.replace("\t", SPACE).strip()
    reader = csv.reader([text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _split(text: str, separator: str) -> list[str]:
    cells = _cells(text, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _titles(text: str, header: Line) -> list[str]:
    # NumPy writes a header as a comment.
    titles = _cells(re.sub(r"^# +", "", text), header.separator)
    # R, and pandas with spaces, give their row numbers no title.
    if len(header.below) == len(titles) + 1 and header.below[0] in ("0", "1") and header.separator in " \t":
        return ["", *titles]
    return titles


def _parse(path: Path, data: bytes, separator: str, width: int, first_line: int) -> pl.DataFrame:
    """The column `line`, then `width` columns of stripped text."""
    import polars as pl

    names = [str(column) for column in range(width)]
    if separator == SPACE and (b"\t" in data or b"  " in data or b"\n " in data or data.startswith(b" ")):
        data = re.sub(rb"[ \t]{2,}|\t", b" ", data)
        data = re.sub(rb"(?m)^ ", b"", data)

    frame = _read_in_bulk(data, separator, names, quote='"')
    if separator == SPACE:
        if frame is None:  # then the quotes are part of the names
            frame = _read_in_bulk(data, separator, names, quote=None)
            assert frame is not None
        return frame.with_row_index("line", first_line)

    if frame is None:
        frame = _read_row_by_row(path, data.decode(), separator, names, first_line)
    else:
        frame = frame.with_row_index("line", first_line)
    return frame.with_columns(pl.col(names).str.strip_chars().replace("", None))


def _read_in_bulk(data: bytes, separator: str, names: list[str], quote: str | None) -> pl.DataFrame | None:
    """A row for each line. None where quotes span lines, are left open or follow padding, as polars cannot tell."""
    import polars as pl

    has_quotes = quote is not None and b'"' in data
    if has_quotes and separator != SPACE and b' "' in data:
        return None
    # A first row of full width fixes the number of columns.
    source = io.BytesIO(separator.join(names).encode() + b"\n" + data)
    try:
        frame = pl.read_csv(
            source, separator=separator, quote_char=quote, infer_schema=False, truncate_ragged_lines=True
        )
    except pl.exceptions.ComputeError:
        return None
    if has_quotes:
        n_lines = data.count(b"\n", 0, -1) + 1
        last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
        if len(frame) != n_lines or last_line.count(b'"') % 2:
            return None
    return frame


def _read_row_by_row(path: Path, text: str, separator: str, names: list[str], first_line: int) -> pl.DataFrame:
    """Slower than polars, but it takes any quoting, and names the line of a mistake."""
    import polars as pl

    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    padding = [""] * len(names)
    rows = []
    line = first_line
    try:
        for cells in reader:
            rows.append([line, *(cells + padding)[: len(names)]])
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path} line {line}: {error}; check the quotes from here on") from None
    return pl.DataFrame(rows, {"line": pl.UInt32, **dict.fromkeys(names, pl.String)}, orient="row")


def _is_row(titles: list[str], separator: str) -> pl.Expr:
    """False for empty rows, for comments, and for the header again, as where two files were joined."""
    import polars as pl

    cells = [pl.col(str(column)) for column in range(len(titles) + 1)]
    is_empty = pl.all_horizontal(cell.is_null() for cell in cells)
    # A comment needs the space after its mark, since a speaker may be called #1.
    if separator == SPACE:
        is_comment = cells[0].eq_missing("#")
    else:
        is_comment = cells[0].str.starts_with("# ").fill_null(False) & cells[1].is_null()
    is_skipped = is_empty | is_comment
    if any(titles):
        is_skipped |= pl.all_horizontal(cells[column].eq_missing(title) for column, title in enumerate(titles) if title)
    return ~is_skipped
