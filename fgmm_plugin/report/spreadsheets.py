"""results.csv, groups.csv and speakers.csv."""

import csv
import io
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from ..evaluation import Comparison, Estimate, Measurement, Row
from ..naming import as_number
from .speakers import SpeakerErrors
from .text import METRICS

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def results_csv(comparison: Comparison) -> str:
    """A line for each system under each condition."""
    return _records_csv(result_records(comparison))


def result_records(comparison: Comparison) -> list[dict[str, Any]]:
    """The lines of results.csv."""
    return [_record(comparison, row) for row in comparison.rows]


def groups_csv(comparison: Comparison) -> str:
    """A line for each system, under each condition, on each group of tests."""
    records = []
    for row in comparison.rows:
        for group, within in row.groups.items():
            column, _, value = group.partition("=")
            record: dict[str, Any] = {"system": row.system, "condition": row.condition, "by": column, "value": value}
            for metric in METRICS:
                record |= _interval_columns(metric, within.measurement.estimate(metric))
            records.append(record | _counts(within.measurement))
    return _records_csv(records)


def speakers_csv(rows: Sequence[Row], speakers: Sequence[SpeakerErrors]) -> str:
    """A line for each speaker, with each system's identification error on their tests."""
    titles = ["speaker", "n_tests", *(row.system for row in rows)]
    return to_csv([titles, *([speaker.name, speaker.n_tests, *speaker.rates] for speaker in speakers)])


def to_csv(table: Iterable[Iterable[Any]]) -> str:
    """None is written as an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text)
    for line in table:
        writer.writerow(map(_inert, line))
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and cell.startswith(FORMULA_STARTS):
        return f"'{cell}"
    return cell


def _record(comparison: Comparison, row: Row) -> dict[str, Any]:
    baseline = comparison.baseline_for(row)
    record: dict[str, Any] = {
        "system": row.system,
        "backend": row.name.backend,
        "n_components": row.name.n_components,
        "condition": row.condition,
        "n_seeds": len(row.results),
        "baseline": baseline.system if baseline else None,
    }
    differences = {metric: comparison.difference(row, metric) for metric in METRICS}
    for metric, difference in differences.items():
        record |= _interval_columns(metric, row.measurement.estimate(metric))
        record |= _interval_columns(f"{metric}_difference", difference)
        record[f"{metric}_verdict"] = comparison.verdict(row, metric)

    summary = row.trainings[0].summary if row.trainings else None
    record |= _counts(row.measurement)
    record |= {
        "n_no_speech": row.n_no_speech if summary else None,
        "score_norm": summary.score_norm if summary else None,
        "closed_set": summary.closed_set if summary else None,
        "training_speech_seconds": summary.training_speech_seconds if summary else None,
        "training_seconds": row.training_seconds,
        "scoring_seconds": row.scoring_seconds,
        "data": comparison.data.description,
        "same_recording_note": comparison.data.same_recording_note,
    }
    for metric, difference in differences.items():
        record[f"{metric}_p_value"] = difference.p_value if difference else None
    record["p_target"] = comparison.p_target
    record["same"] = " ".join(comparison.data.same)
    for key in comparison.swept_keys:
        value = row.name.settings.get(key)
        is_number = value is not None and as_number(value) is not None
        record[f"swept_{key}" if key in record else key] = Decimal(str(value)) if is_number else value
    return record


def _counts(measurement: Measurement) -> dict[str, int]:
    return {name: getattr(measurement, name) for name in ("n_target", "n_nontarget", "n_speakers")}


def _records_csv(records: Sequence[dict[str, Any]]) -> str:
    return to_csv([records[0], *(record.values() for record in records)])


def _interval_columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    if estimate is None:
        return {name: None, f"{name}_low": None, f"{name}_high": None}
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
