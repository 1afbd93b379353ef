"""Which columns of a trial list or score file hold the model, the test, the label and the score.

Titles decide. What they leave open is taken from the content, and refused if the content leaves it open too.
"""

import re
from collections.abc import Callable, Sequence

import polars as pl

from ..errors import InputError
from .delimited import SPACE, Line, Table
from .spans import check_single, compact, is_channel, is_unclear, time_column

TARGET_LABELS = ("1", "1.0", "+1", "target", "tgt", "true", "yes", "same", "genuine")
NONTARGET_LABELS = (
    *("0", "0.0", "-1", "-1.0", "nontarget", "non-target", "non_target"),
    *("imp", "impostor", "imposter", "false", "no", "different"),
)
LABELS = TARGET_LABELS + NONTARGET_LABELS
NUMBER = re.compile(r"[-+\u2212]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
NUMERIC_ID = re.compile(r"\d+(\.0)?")

# Each role's compacted titles. The second pattern counts only where no title matches the first.
THING = "(?:id|name|speaker|spk|utterance|utt|segment|seg|wav|file|path|audio)"
TITLES = {
    "model": (
        f"(model|enroll?(ment|ed)?|claim(ed)?|ref(erence)?|template|gallery){THING}*",
        f"(target)?(speaker|spk)(id|name)?|target(id|name)|{THING}+[1a]",
    ),
    "test": (f"(test|probe|query){THING}*", f"(segment|seg|utterance|utt|wav|file|path|audio){THING}*|{THING}+[2b]"),
    "label": ("labels?|istarget|targettype|(ground)?truth|ytrue", "target|key|class|type|(is)?same(speaker)?|gt"),
    "score": ("scores?|llr", r"\w+score|similarity|sim|cosine|distance|dist"),
}
# Columns that never fill a role for want of a better one.
BYSTANDERS = re.compile(
    r"|unnamed\d+|index|idx|row|remarks?|comments?|notes?|decision|accept(ed)?|pred\w*|fold|gender|sex|duration"
)
# The orders that untitled columns may have. The first is the documented one.
ORDERS = (
    ("model", "test", "label", "score"),
    ("model", "test", "score", "label"),
    ("label", "model", "test", "score"),
    ("label", "score", "model", "test"),
    ("score", "label", "model", "test"),
    ("score", "model", "test", "label"),
    ("score", "model", "label", "test"),
)
SAMPLE_ROWS = 5000


def is_label(cell: str) -> bool:
    """Whether a cell could say target or non-target."""
    return cell.lower() in LABELS


def is_number(cell: str) -> bool:
    """Whether a cell could be a score."""
    return NUMBER.fullmatch(cell) is not None


def is_header(line: Line) -> bool:
    """Whether a line holds column titles, as against a trial or a caption such as "Test scores of May"."""
    cells = line.cells[1:] if line.cells[0] == "#" else line.cells
    if any(is_number(cell) or (is_label(cell) and not _roles_of(cell)) for cell in cells):
        return False
    titled = {role: column for column, cell in enumerate(cells) for role in _roles_of(cell)}

    if any(map(is_label, cells)) and "score" not in titled:
        # "target" is both a title and a label, and "utt1 utt2 target" may well be a trial.
        has_plain_titles = {"model", "test"} <= titled.keys() and not re.search(r"\d", "".join(cells))
        labels_are_digits = not any(is_label(cell) and not is_number(cell) for cell in line.below)
        return has_plain_titles or (len(titled) > 1 and bool(line.below) and labels_are_digits)
    if len(titled) >= 3:
        return True
    if len(titled) < (2 if line.separator == SPACE else 1) or len(cells) < 3 or len(cells) != len(line.below):
        return False
    checks = {"label": is_label, "score": is_number}
    fits_below = all(check(line.below[titled[role]]) for role, check in checks.items() if role in titled)
    return fits_below and any(is_label(cell) or is_number(cell) for cell in line.below)


def is_record(line: Line, roles: Sequence[str]) -> bool:
    """Whether an untitled line has one cell for each of `roles`, with a label and a score where those are asked."""
    if len(line.cells) != len(roles) or is_comment(line.cells):
        return False
    n_values = sum(is_label(cell) or is_number(cell) for cell in line.cells)
    return n_values >= len(roles) - 2 and ("label" not in roles or any(map(is_label, line.cells)))


def is_comment(cells: list[str]) -> bool:
    """A comment has a space after its mark, since a speaker may be called #1."""
    return re.match(r"#+( |$)", cells[0]) is not None


def find_columns(table: Table, roles: Sequence[str], labels_optional: bool) -> dict[str, int]:
    """The index of each role's column, and of the column "side" if there is one."""
    step = max(1, len(table.lines) // SAMPLE_ROWS)
    samples = [column.gather_every(step).drop_nulls().to_list() for column in table.columns]
    found = _by_title(table.titles, samples)
    is_titled = any(table.titles)
    spare = [
        column
        for column, title in enumerate(table.titles)
        if column not in found.values() and not (is_titled and BYSTANDERS.fullmatch(compact(title)))
    ]
    missing = [role for role in roles if role not in found]
    if labels_optional and "label" in missing and (missing == ["label"] or len(spare) < len(missing)):
        missing.remove("label")
    if missing and len(missing) != len(spare):
        raise InputError(
            f"none of the columns {table.titles} is clearly the {' or the '.join(missing)}; "
            f"title them {', '.join(roles)}"
        )
    if missing:
        found |= _by_content(table, samples, missing, spare)
    return {role: column for role, column in found.items() if role in (*roles, "side")}


def _roles_of(title: str) -> list[str]:
    return [role for role, patterns in TITLES.items() if re.fullmatch("|".join(patterns), compact(title))]


def _by_title(titles: list[str], samples: list[list[str]]) -> dict[str, int]:
    found = {}
    for role, (sure, likely) in TITLES.items():
        columns = [column for column, title in enumerate(titles) if re.fullmatch(sure, compact(title))]
        if not columns:
            columns = [column for column, title in enumerate(titles) if re.fullmatch(likely, compact(title))]
            if role == "label":  # a "target" or a "key" may be a name
                columns = [column for column in columns if _share(samples[column], is_label) > 0.5]
        check_single([titles[column] for column in columns])
        if columns:
            found[role] = columns[0]

    sides = [column for column, title in enumerate(titles) if is_channel(title)]
    check_single([titles[column] for column in sides])
    if sides:
        found["side"] = sides[0]
    for title in titles:
        time = time_column(title)
        is_position = time is not None and time.role != "duration"
        if is_position or (is_unclear(title) and not is_channel(title)):
            raise InputError(
                f"the column {title!r} seems to select part of a recording, but a trial is of a whole test; "
                "give each part its own ID in the test list and use that, or remove the column"
            )
    return found


def _by_content(table: Table, samples: list[list[str]], roles: list[str], columns: list[int]) -> dict[str, int]:
    """Names may look like labels or scores, so whole columns decide among the usual orders."""
    orders = dict.fromkeys(tuple(role for role in order if role in roles) for order in ORDERS)
    layouts = [dict(zip(order, columns, strict=True)) for order in orders]
    documented = layouts[0]

    if "label" in roles:
        layouts = _best(layouts, "label", lambda column: _share(samples[column], is_label))
        layouts = _best(layouts, "label", lambda column: _is_all_labels(table.columns[column]))
        layouts = _best(layouts, "label", lambda column: not all(map(is_number, samples[column])))
    if "score" in roles:
        # Most cells and not all, lest one damaged score hand the role to a column of numeric IDs.
        layouts = _best(layouts, "score", lambda column: _share(samples[column], is_number) > 0.5)
        layouts = _best(layouts, "score", lambda column: _share(samples[column], _is_only_a_number) > 0)

    # Score files have one documented order. Trial lists have two, VoxCeleb's and Kaldi's.
    if len(layouts) == 1 or ("score" in roles and documented in layouts):
        return layouts[0]
    role = "label" if len({layout.get("label") for layout in layouts}) > 1 else "score"
    candidates = sorted({layout[role] + 1 for layout in layouts})
    raise InputError(
        f"column {' or '.join(map(str, candidates))} could be the {role}; "
        f"put a line of titles on top, with the words {', '.join(roles)} in the columns' order"
    )


def _best(layouts: list[dict[str, int]], role: str, merit: Callable[[int], float]) -> list[dict[str, int]]:
    """The layouts whose column for `role` has the highest merit."""
    columns = {layout[role] for layout in layouts}
    if len(columns) == 1:
        return layouts
    merits = {column: merit(column) for column in columns}
    return [layout for layout in layouts if merits[layout[role]] == max(merits.values())]


def _share(cells: list[str], check: Callable[[str], bool]) -> float:
    return sum(map(check, cells)) / max(1, len(cells))


def _is_all_labels(column: pl.Series) -> bool:
    return all(map(is_label, column.drop_nulls().unique()))


def _is_only_a_number(cell: str) -> bool:
    """Whether a cell is a number that is neither a label nor likely to be an ID."""
    return is_number(cell) and not is_label(cell) and not NUMERIC_ID.fullmatch(cell)
