"""Trial lists and score files: millions of lines of two names, a label and perhaps a score."""

import logging
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..errors import InputError
from ..runtime.files import replacing
from .delimited import SPACE, Limit, Line, Table, read_table, reported_at
from .spans import channel_index
from .trial_columns import TARGET_LABELS, find_columns, is_comment, is_header, is_label, is_number, is_record
from .trials import MAX_TRIALS, Trials, index_names, other_spellings, with_side

logger = logging.getLogger(__name__)
LIMIT = Limit(rows=MAX_TRIALS, gibibytes=4)
SEPARATORS = "\t;,|" + SPACE
TRIAL = ("model", "test", "label")
SCORED_TRIAL = ("model", "test", "label", "score")
BARE_SCORE = ("model", "test", "score")


@dataclass(frozen=True)
class _Names:
    """A column of N names."""

    distinct: list[str]
    indices: np.ndarray  # [N], into `distinct`


def read_trials(path: Path) -> Trials:
    """A trial list, with lines such as `1 model test` or `model test target`. A repeated trial counts each time."""
    table, columns = _read(path, [TRIAL])
    trials = _trials(table, columns)
    _check_repeats(table, trials, {"label": trials.is_target})
    return trials


def read_score_file(path: Path) -> tuple[Trials, np.ndarray]:
    """The N trials of a file with lines such as `model test label score`, and their scores [N]."""
    table, columns = _read(path, [SCORED_TRIAL])
    scores = _scores(table, columns["score"])
    trials = _trials(table, columns)
    _check_repeats(table, trials, {"label": trials.is_target, "score": scores})
    return trials, scores


def read_scores_for(trials: Trials, path: Path) -> np.ndarray:
    """A score file's scores [N] on exactly these N trials. It needs no labels; any that it has must agree."""
    table, columns = _read(path, [SCORED_TRIAL, BARE_SCORE])
    scores = _scores(table, columns["score"])
    models, tests = _models_and_tests(table, columns)
    values = {"label": _labels(table, columns["label"])} if "label" in columns else {}
    _count_repeats(table, models, tests, values | {"score": scores})
    rows = _rows_of(trials, table, models, tests)
    if "label" in columns:
        wrong = rows[values["label"][rows] != trials.is_target]
        if len(wrong):
            raise InputError(f"{table.place(int(wrong[0]))}: the label differs from the trial's")
    return scores[rows]


def write_score_file(path: Path, trials: Trials, scores: np.ndarray) -> None:
    """Write a line `model test label score` for each of N trials and its score [N]."""
    columns = {
        "model": pl.Series(map(escape_name, trials.model_names)).gather(trials.models),
        "test": pl.Series(map(escape_name, trials.test_names)).gather(trials.tests),
        "label": trials.is_target.astype(np.int8),
        "score": scores,
    }
    # Given an open file, since polars takes no path that is not UTF-8.
    with replacing(path) as scratch, scratch.open("wb") as file:
        pl.DataFrame(columns).write_csv(file, separator=SPACE, include_header=False, quote_style="never")


def escape_name(name: str) -> str:
    """A name as one word, and as text to a spreadsheet: separators, % and a leading = + - @ # become %XX."""

    def encoded(found: re.Match[str]) -> str:
        return "%2D" if found[0] == "-" else quote(found[0])

    return re.sub(r'[\s%",;]|^[=+\-@#]', encoded, name)


def _read(path: Path, forms: list[tuple[str, ...]]) -> tuple[Table, dict[str, pl.Series]]:
    """A file whose rows have one of `forms`, the fullest of which is first, and the column of each role."""

    def is_first_trial(line: Line) -> bool:
        return any(is_record(line, roles) for roles in forms)

    expected = " or ".join(repr(" ".join(roles)) for roles in forms)
    table = read_table(path, LIMIT, SEPARATORS, is_header, is_first_trial)
    if table is None:
        advice = "; scores without labels need --trials" if forms == [SCORED_TRIAL] else ""
        raise InputError(
            f"{path}: found no line of the form {expected}; "
            f"with more columns than these, put a line of titles on top that names them{advice}"
        )
    if table.lines.is_empty():
        raise InputError(f"{path}: lists no trials")
    if not any(table.titles):
        _check_nothing_lost_above(table, expected)

    with reported_at(path):
        indices = find_columns(table, forms[0], labels_optional=BARE_SCORE in forms)
    columns = {role: table.columns[index] for role, index in indices.items()}
    for role, column in columns.items():
        if column.has_nulls():
            row = column.is_null().arg_true()[0]
            raise InputError(f"{table.place(row)}: a value is missing, so there is no {role}")
    return table, columns


def _check_nothing_lost_above(table: Table, expected: str) -> None:
    """A caption may stand above the trials, but a damaged trial must not pass for one."""
    first_names = {column[0] for column in table.columns[:2]} - {None}
    for number, cells in enumerate(table.above, 1):
        if not cells or is_comment(cells):
            continue
        shares_a_name = any(cell in first_names and not is_label(cell) for cell in cells[:2])
        values = [cell for cell in cells if is_number(cell) or (is_label(cell) and cell.lower() != "target")]
        if len(cells) > len(table.columns):
            looks_like_a_trial = any(map(is_label, values))
        else:
            looks_like_a_trial = len(cells) >= len(table.columns) - 1 and (cells[0] in values or cells[-1] in values)
        if shares_a_name or looks_like_a_trial:
            raise InputError(f"{table.path} line {number}: expected {expected}, or a comment that starts with '# '")


def _trials(table: Table, columns: dict[str, pl.Series]) -> Trials:
    is_target = _labels(table, columns["label"])
    models, tests = _models_and_tests(table, columns)
    if is_target.all() or not is_target.any():
        lacking = "non-target" if is_target.any() else "target"
        raise InputError(f"{table.path}: the trials are all of one class; add {lacking} trials, as metrics need both")

    # A list names no speakers, so the models and tests that target trials link are taken to be one.
    names = models.distinct + tests.distinct
    n_models = len(models.distinct)
    ends = (models.indices[is_target], n_models + tests.indices[is_target])
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(names), len(names)))
    _, speakers = connected_components(links, directed=False)
    _, first_members = np.unique(speakers, return_index=True)
    return Trials(
        model_names=models.distinct,
        test_names=tests.distinct,
        models=models.indices,
        tests=tests.indices,
        is_target=is_target,
        speaker_names=[names[member] for member in first_members],
        model_speakers=speakers[:n_models],
        test_speakers=speakers[n_models:],
        path=table.path,
        lines=table.lines.to_numpy(),
    )


def _models_and_tests(table: Table, columns: dict[str, pl.Series]) -> tuple[_Names, _Names]:
    test_column = columns["test"]
    if "side" in columns:
        test_column = test_column + _side_suffixes(table, columns["side"])
    return _names(table, columns["model"]), _names(table, test_column)


def _check_repeats(table: Table, trials: Trials, values: dict[str, np.ndarray]) -> None:
    """VoxCeleb's official lists repeat trials, and its figures count them each time. Elsewhere it may be a slip."""
    models = _Names(trials.model_names, trials.models)
    tests = _Names(trials.test_names, trials.tests)
    if count := _count_repeats(table, models, tests, values):
        logger.warning("%s: %s of the trials repeat an earlier line, and count each time", table.path, f"{count:,}")


def _count_repeats(table: Table, models: _Names, tests: _Names, values: dict[str, np.ndarray]) -> int:
    """How many rows repeat an earlier trial. They must agree with it in each of the named `values`, [N]."""
    pairs = _pair_keys(models.indices, tests.indices, len(tests.distinct))
    # Far faster than the stable order, which most files never need.
    if np.diff(np.sort(pairs)).all():
        return 0
    order = pairs.argsort(kind="stable")
    is_repeat = np.diff(pairs[order]) == 0
    earlier = order[:-1][is_repeat]
    later = order[1:][is_repeat]
    for role, column in values.items():
        differing = np.flatnonzero(column[earlier] != column[later])
        if len(differing):
            first = int(earlier[differing[0]])
            names = models.distinct[models.indices[first]], tests.distinct[tests.indices[first]]
            place = table.place(int(later[differing[0]]))
            raise InputError(f"{place}: the trial {names} repeats line {table.lines[first]} with another {role}")
    return len(later)


def _pair_keys(models: np.ndarray, tests: np.ndarray, n_tests: int) -> np.ndarray:
    return models.astype(np.int64) * n_tests + tests


def _first_place(table: Table, column: pl.Series, cell: str) -> str:
    return table.place((column == cell).arg_true()[0])


def _side_suffixes(table: Table, column: pl.Series) -> pl.Series:
    """The two sides of a call are two tests."""
    title = table.titles[int(column.name)]
    suffixes = {}
    for side in column.unique(maintain_order=True):
        with reported_at(_first_place(table, column, side)):
            suffixes[side] = with_side("", channel_index(title, side))
    return column.replace_strict(suffixes)


def _names(table: Table, column: pl.Series) -> _Names:
    spellings = column.unique(maintain_order=True)
    broken = spellings.filter(spellings.str.contains("[\n\0]"))
    if len(broken):
        place = _first_place(table, column, broken[0])
        raise InputError(f"{place}: a line break or NUL within a name; is a quote left open?")
    marked = spellings.filter(spellings.str.starts_with("#"))
    twins = marked.filter(marked.str.slice(1).is_in(spellings.implode()))
    if len(twins):
        raise InputError(
            f"{_first_place(table, column, twins[0])}: {twins[0]!r} could be a name, or a trial of "
            f"{twins[0][1:]!r} that is commented out; delete the line, or write the name's # as %23"
        )
    distinct, of_spellings = index_names([unicodedata.normalize("NFC", unquote(name)) for name in spellings])
    codes = column.cast(pl.Enum(spellings)).to_physical().to_numpy()
    return _Names(distinct, of_spellings[codes])


def _labels(table: Table, column: pl.Series) -> np.ndarray:
    words = column.unique().to_list()
    unknown = [word for word in words if not is_label(word)]
    if unknown:
        row = column.is_in(unknown).arg_true()[0]
        raise InputError(f"{table.place(row)}: the label {column[row]!r} is not 1, 0, target or nontarget")
    return column.is_in([word for word in words if word.lower() in TARGET_LABELS]).to_numpy()


def _scores(table: Table, column: pl.Series) -> np.ndarray:
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        text = column.str.replace("\u2212", "-", literal=True)
        # Beside decimal points, a comma could mark thousands.
        if not text.str.contains(".", literal=True).any():
            text = text.str.replace(",", ".", literal=True)
        numbers = text.cast(pl.Float64, strict=False)
    scores = numbers.to_numpy()
    bad = np.flatnonzero(~np.isfinite(scores))
    if len(bad):
        row = int(bad[0])
        raise InputError(f"{table.place(row)}: the score {column[row]!r} is not a finite number")
    return scores


def _rows_of(trials: Trials, table: Table, models: _Names, tests: _Names) -> np.ndarray:
    """Each trial's row in the table, [N]."""
    wanted_models = _positions(trials.model_names, models.distinct)[trials.models]
    wanted_tests = _positions(trials.test_names, tests.distinct)[trials.tests]
    wanted = _pair_keys(wanted_models, wanted_tests, len(tests.distinct))
    present = _pair_keys(models.indices, tests.indices, len(tests.distinct))
    order = present.argsort()
    nearest = present[order].searchsorted(wanted).clip(max=len(order) - 1)
    rows = order[nearest]
    missing = np.flatnonzero((present[rows] != wanted) | (wanted_models < 0) | (wanted_tests < 0))
    if len(missing):
        example = trials.names(missing[0])
        raise InputError(f"{table.path}: no score for {len(missing):,} of the trials, such as {example}")
    return rows


def _positions(names: list[str], known: list[str]) -> np.ndarray:
    """Each name's index in `known`, or -1. Either list may spell a side of a call in its own way."""
    index = {name: position for position, name in enumerate(known)}
    for name, spellings in other_spellings(known).items():
        for spelling in spellings:
            index.setdefault(spelling, index[name])
    alternatives = other_spellings(names)
    positions = []
    for name in names:
        matches = [index[spelling] for spelling in (name, *alternatives.get(name, ())) if spelling in index]
        positions.append(matches[0] if matches else -1)
    return np.array(positions, np.int64)
