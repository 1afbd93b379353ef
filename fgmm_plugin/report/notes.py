"""The lines under a table that say what its figures rest on, and what they cannot show."""

from collections.abc import Sequence

from ..evaluation import Comparison, DataSummary, Measurement, OpenSet, Result, Row
from ..metrics import P_TARGET

SYNTHETIC_NOTE = "These voices are synthetic: the figures say nothing about real speech."
CLOSED_SET_NOTE = "Closed-set: scores are normalised among the enrolled speakers, which flatters the EER."


def run_notes(results: Sequence[Result], data: DataSummary) -> list[str]:
    """For one system, with a result for each condition."""
    first = results[0]
    notes = [f"{_trial_counts(first.measurement)}."]
    if first.p_target != P_TARGET:
        notes.append(f"The DCF has a target prior of {first.p_target:g}.")
    notes += _no_speech_notes(results)
    if first.open_set:
        notes.append(_open_set_note(first.open_set))
    if first.training:
        notes.append(first.training.summary.threshold_note)
        notes += first.training.warnings
        if first.training.summary.closed_set:
            notes.append(CLOSED_SET_NOTE)
    return notes + _data_notes(data, first.measurement)


def comparison_notes(comparison: Comparison) -> list[str]:
    """For several systems."""
    rows = comparison.rows
    notes = [sample_note(rows)]
    if comparison.n_verdicts:
        notes.append(reference_note(comparison))
        notes.append(f"{correction_note(comparison)} So an interval that excludes zero is not always enough.")
    notes += _no_speech_notes([result for row in rows for result in row.results])
    for row in comparison.first_rows:
        warnings = [warning for training in row.trainings for warning in training.warnings]
        # The seeds' warnings differ only in their counts.
        notes += [f"{row.system}: {warning}" for warning in warnings[:1]]
    return notes + published_notes(comparison) + caption_notes(comparison, rows)


def sample_note(rows: Sequence[Row]) -> str:
    """What the figures and their intervals rest on."""
    counts = _trial_counts(rows[0].measurement)
    n_seeds = max(len(row.results) for row in rows)
    if n_seeds > 1:
        counts += f", mean of {n_seeds} seeds"
    return f"{counts}. Brackets are 95% intervals from a bootstrap over speakers."


def reference_note(comparison: Comparison) -> str:
    """What each system is compared with."""
    references = [baseline.name for row in comparison.first_rows if (baseline := comparison.baseline_for(row))]
    if len(set(references)) == 1:
        return f"Differences are from {references[0]}, paired on the same trials."
    name = references[0].title if references else comparison.baseline
    note = f"Differences are from {name} with the same settings where it has them, paired on the same trials."
    first_values = next((row.name.swept for row in comparison.rows if comparison.is_baseline(row)), ())
    if first_values:
        settings = " ".join(f"{key}={value}" for key, value in first_values)
        note += f" Those of {name} itself are from its run with {settings}."
    return note


def correction_note(comparison: Comparison) -> str:
    return (
        f"Verdicts are corrected for their number ({comparison.n_verdicts}, by Holm's method) and need the winner "
        "to beat chance."
    )


def published_notes(comparison: Comparison) -> list[str]:
    if not comparison.published:
        return []
    return [f"Published figures are from {comparison.published['source']}, and comparable only on that corpus."]


def caption_notes(comparison: Comparison, rows: Sequence[Row]) -> list[str]:
    """What must stay with a table of these rows wherever it goes."""
    notes = []
    if comparison.failures:
        notes.append(f"Left out, having failed: {', '.join(comparison.failures)}.")
    return notes + _closed_set_notes(comparison) + _data_notes(comparison.data, rows[0].measurement)


def _trial_counts(measurement: Measurement) -> str:
    speakers = "1 speaker" if measurement.n_speakers == 1 else f"{measurement.n_speakers} speakers"
    return f"{measurement.n_target:,} target and {measurement.n_nontarget:,} non-target trials of {speakers}"


def _no_speech_notes(results: Sequence[Result]) -> list[str]:
    count = max(result.n_no_speech for result in results)
    if count == 0:
        return []
    return [f"Tests with no speech, counted as rejected: {count}."]


def _open_set_note(open_set: OpenSet) -> str:
    return (
        f"Open-set identification: {open_set.false_alarm_rate:.2%} of {open_set.n_stranger_tests} strangers' "
        f"tests get a name, and {open_set.miss_rate:.2%} of the others miss theirs."
    )


def _closed_set_notes(comparison: Comparison) -> list[str]:
    rows = comparison.first_rows
    closed = [row.system for row in rows if any(training.summary.closed_set for training in row.trainings)]
    if not closed:
        return []
    if len(closed) == len(rows):
        return [CLOSED_SET_NOTE]
    return [f"{CLOSED_SET_NOTE} This holds for {', '.join(closed)}."]


def _data_notes(data: DataSummary, measurement: Measurement) -> list[str]:
    notes = []
    if data.same:
        notes.append(f"Only trials whose model and test have the same {' and '.join(data.same)} count.")
    if measurement.n_speakers == 1:
        notes.append("With one enrolled speaker, the intervals are over their tests, and hold for them alone.")
    if data.same_recording_note:
        notes.append(data.same_recording_note)
    if data.is_synthetic:
        notes.append(SYNTHETIC_NOTE)
    return notes
