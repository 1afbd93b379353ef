"""Figures as text: tables for the terminal and the page, and results.csv."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from ..data.corpus import SYNTHETIC
from ..evaluation import Estimate
from ..evaluation.comparison import Comparison, Row

# Each metric's title, and whether it is shown in percent.
METRICS = {
    "identification_error": ("Identification error", True),
    "eer": ("EER", True),
    "rocch_eer": ("ROCCH-EER", True),
    "min_dcf": ("minDCF", False),
    "actual_dcf": ("Actual DCF", False),
    "cllr": ("Cllr", False),
    "min_cllr": ("minCllr", False),
    "false_accept_rate": ("False accepts", True),
    "false_reject_rate": ("False rejects", True),
}
HEADLINE = ("identification_error", "eer")
FACTS = ("n_no_speech", "score_norm", "closed_set", "training_speech_seconds", "training_seconds", "scoring_seconds")
TRIALS = "{n_target:,} target and {n_nontarget:,} non-target trials of {n_speakers} speakers"
SYNTHETIC_NOTE = "These voices are synthetic: the figures say nothing about real speech."
CLOSED_SET_NOTE = "Closed-set: scores are normalised among the enrolled speakers, which flatters the EER."


def title(metric: str) -> str:
    return METRICS[metric][0] + " (%)" * METRICS[metric][1]


def figure(metric: str, estimate: Estimate | None, sign: str = "") -> str:
    if estimate is None:
        return ""
    scale, digits = (100, 2) if METRICS[metric][1] else (1, 3)
    value, low, high = (f"{scale * x:{sign}z.{digits}f}" for x in (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]"


def describe_run(results: dict[str, Any]) -> str:
    runs = [results, *results.get("other_conditions", [])]
    cells = [
        [title(metric), *(figure(metric, Estimate(run[metric], *run["intervals"][metric])) for run in runs)]
        for metric in METRICS
        if metric in results["intervals"]
    ]
    heading = [results.get("backend", ""), *(f"{run.get('condition', 'value')} [95% interval]" for run in runs)]
    lines = [
        _aligned([heading, *cells]),
        f"{TRIALS.format_map(results)}.",
        *_no_speech(max(run["n_no_speech"] for run in runs)),
    ]
    if open_set := results.get("open_set"):
        lines.append(
            f"Open-set identification: {open_set['false_alarm_rate']:.2%} of {open_set['n_stranger_tests']} strangers' "
            f"tests get a name, and {open_set['miss_rate']:.2%} of the others miss theirs."
        )
    lines += [results.get("threshold_note", ""), *results.get("warnings", [])]
    lines += [CLOSED_SET_NOTE * results.get("closed_set", False), SYNTHETIC_NOTE * (results.get("data") == SYNTHETIC)]
    return "\n".join(filter(None, lines))


def describe_comparison(comparison: Comparison) -> str:
    return "\n".join([_aligned(verdict_table(comparison)), *notes(comparison)])


def verdict_table(comparison: Comparison) -> list[list[str]]:
    """The first row holds the titles. Columns with nothing in them are left out."""
    table = [["System", "Condition"]]
    for metric in HEADLINE:
        table[0] += [title(metric), "Difference", "Verdict", "Published"]
    for row in (row for rows in comparison.conditions.values() for row in rows):
        table.append([row.system, row.condition])
        for metric in HEADLINE:
            published = comparison.published_figure(row, metric)
            table[-1] += [
                figure(metric, row.measurement.estimate(metric)),
                figure(metric, comparison.difference(row, metric), "+"),
                comparison.verdict(row, metric),
                "" if published is None else f"{100 * published:.2f}",
            ]
    return _without_empty_columns(table)


def metric_table(comparison: Comparison) -> list[list[str]]:
    metrics = [metric for metric in METRICS if metric not in HEADLINE]
    rows = [row for rows in comparison.conditions.values() for row in rows]
    cells = [[row.system, row.condition, *(figure(m, row.measurement.estimate(m)) for m in metrics)] for row in rows]
    return _without_empty_columns([["System", "Condition", *map(title, metrics)], *cells])


def cost_table(comparison: Comparison) -> list[list[str]]:
    def cells(row: Row) -> list[str]:
        speech = f"{row.fact('training_speech_seconds') / 60:.1f} min of {row.fact('training_speakers')} speakers"
        if any(part.get("pretrained") for part in row.facts[0]["backends"]):
            speech = f"its makers' data, then {speech}"
        return [
            row.system,
            speech,
            row.fact("score_norm"),
            *(f"{row.fact(f'{step}_seconds'):.2f}" for step in ("training", "scoring")),
        ]

    rows = [row for row in next(iter(comparison.conditions.values())) if row.facts[0]]
    return [["System", "Trained on", "Normalisation", "Training (s)", "Scoring (s)"], *map(cells, rows)]


def notes(comparison: Comparison) -> list[str]:
    rows = comparison.rows
    counts, seeds = rows[0].measurement.results(), max(len(row.runs) for row in rows)
    lines = [
        f"{TRIALS.format_map(counts)}{f', mean of {seeds} seeds' * (seeds > 1)}. "
        "Brackets are 95% intervals from a bootstrap over speakers."
    ]
    if any(map(comparison.baseline_for, rows)):
        lines.append(f"Differences are from {comparison.baseline}, paired on the same trials.")
    if comparison.published:
        lines.append(
            f"Published figures are from {comparison.published['source']}, and comparable only on that corpus."
        )
    if closed := dict.fromkeys(row.system for row in rows if row.fact("closed_set")):
        lines.append(
            CLOSED_SET_NOTE + f" This holds for {', '.join(closed)}." * any(row.system not in closed for row in rows)
        )
    lines += _no_speech(max(row.fact("n_no_speech") or 0 for row in rows))
    lines += dict.fromkeys(f"{row.system}: {warning}" for row in rows for warning in row.fact("warnings") or [])
    return lines + [SYNTHETIC_NOTE] * (comparison.data == SYNTHETIC)


def results_csv(comparison: Comparison) -> str:
    records = []
    for row in comparison.rows:
        baseline, counts = comparison.baseline_for(row), row.measurement.results()
        record = {"system": row.system, "backend": row.backend, "n_components": row.n_components}
        record |= {
            "condition": row.condition,
            "n_seeds": len(row.runs),
            "baseline": baseline.system if baseline else None,
        }
        for metric in METRICS:
            found = {
                metric: row.measurement.estimate(metric),
                f"{metric}_difference": comparison.difference(row, metric),
            }
            for name, estimate in found.items():
                values = vars(estimate).values() if estimate else [None] * 3
                record |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
            record[f"{metric}_verdict"] = comparison.verdict(row, metric)
        record |= {name: counts[name] for name in ("n_target", "n_nontarget", "n_speakers")}
        records.append(record | {name: row.fact(name) for name in FACTS} | {"data": comparison.data})
    return to_csv([list(records[0]), *(list(record.values()) for record in records)])


def to_csv(table: Sequence[Sequence[Any]]) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    text, starts = io.StringIO(), tuple("=+-@\t\r")
    csv.writer(text).writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(starts) else c for c in row] for row in table
    )
    return text.getvalue()


def _no_speech(count: int) -> list[str]:
    return [f"Tests with no speech, counted as rejected: {count}."] * bool(count)


def _without_empty_columns(table: list[list[str]]) -> list[list[str]]:
    columns = [column for column in zip(*table, strict=True) if set(column[1:]) - {"", "baseline"}]
    return [list(row) for row in zip(*columns, strict=True)]


def _aligned(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
