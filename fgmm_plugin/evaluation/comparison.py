"""Several systems on the same trials, each against the baseline, with verdicts corrected for their number."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..naming import SystemName
from .measurement import Difference, Measurement, measure
from .results import DataSummary, Result, Training
from .scores import Scores

# The metrics whose verdicts the table shows. Those of the others are only in results.csv.
HEADLINE = ("identification_error", "eer")


@dataclass(frozen=True, eq=False)
class Row:
    """One system under one condition, with a result for each seed."""

    name: SystemName
    results: list[Result]

    @property
    def system(self) -> str:
        return str(self.name)

    @property
    def condition(self) -> str:
        return self.results[0].condition

    @property
    def runs(self) -> list[Scores]:
        return [result.scores for result in self.results]

    @cached_property
    def measurement(self) -> Measurement:
        if len(self.results) == 1:
            return self.results[0].measurement
        return measure(self.runs, self.results[0].p_target)

    @cached_property
    def groups(self) -> dict[str, "Row"]:
        """By such names as "sex=f", the system on those trials alone."""
        names = self.results[0].groups
        return {name: Row(self.name, [result.groups[name] for result in self.results]) for name in names}

    @property
    def trainings(self) -> list[Training]:
        """One for each seed; none for a score file."""
        return [result.training for result in self.results if result.training]

    @property
    def has_collapsed(self) -> bool:
        """Whether any seed's training ended with components on top of each other, which is all that it warns of."""
        return any(training.warnings for training in self.trainings)

    @property
    def n_no_speech(self) -> int:
        return max(result.n_no_speech for result in self.results)

    @property
    def training_seconds(self) -> float | None:
        """The longest of the seeds: a later one may be spared work that the first did."""
        return max((training.seconds for training in self.trainings), default=None)

    @property
    def scoring_seconds(self) -> float | None:
        timed = [result.scoring_seconds for result in self.results if result.scoring_seconds is not None]
        return max(timed, default=None)


@dataclass(frozen=True)
class Comparison:
    """Everything that a report shows."""

    rows: list[Row]
    baseline: str  # a back-end, a score file or one system
    data: DataSummary = field(default_factory=DataSummary)
    failures: dict[str, str] = field(default_factory=dict)  # for each system that failed, the cause
    published: dict[str, Any] | None = None  # the recipe's setting of that name
    command: str = ""
    settings: dict[str, str] = field(default_factory=dict)  # each system's YAML

    @cached_property
    def conditions(self) -> dict[str, list[Row]]:
        """The rows under each condition."""
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row.condition, []).append(row)
        return groups

    @property
    def first_rows(self) -> list[Row]:
        """Those under the first condition, which has every system."""
        return self.conditions[self.rows[0].condition]

    @property
    def has_own_conditions(self) -> bool:
        """Nothing is known of the conditions behind score files alone."""
        return any(row.trainings for row in self.rows)

    @property
    def p_target(self) -> float:
        return self.rows[0].results[0].p_target

    @property
    def swept_keys(self) -> list[str]:
        """The settings, other than the size, that the sweep gives several values."""
        return list(dict.fromkeys(key for row in self.rows for key, _ in row.name.swept))

    @property
    def n_verdicts(self) -> int:
        """How many the table shows."""
        return sum(metric in HEADLINE for _, metric in self._differences)

    def baseline_for(self, row: Row) -> Row | None:
        """Under the same condition, the baseline's system that has the most of this one's size and swept values.

        Failing those, it is the largest, at the first values. The baseline's own sweep is set against its first values.
        """
        candidates = [other for other in self.conditions[row.condition] if self._is_of_baseline(other)]
        if not candidates:
            return None
        sizes = [candidate.name.n_components or 0 for candidate in candidates]
        size = row.name.n_components if row.name.n_components in sizes else max(sizes)
        of_size = [candidate for candidate in candidates if (candidate.name.n_components or 0) == size]
        if self._is_of_baseline(row):
            return None if row is of_size[0] else of_size[0]
        return max(of_size, key=lambda candidate: len(set(candidate.name.swept) & set(row.name.swept)))

    def is_baseline(self, row: Row) -> bool:
        """Whether it is only compared with, and itself compared with nothing."""
        return self._is_of_baseline(row) and self.baseline_for(row) is None

    def _is_of_baseline(self, row: Row) -> bool:
        return self.baseline in (row.name.backend, row.system)

    def difference(self, row: Row, metric: str) -> Difference | None:
        """From the baseline. Its interval is for it alone; its p-value and verdict allow for all the others."""
        return self._differences.get((row, metric))

    def verdict(self, row: Row, metric: str) -> str:
        if self.is_baseline(row):
            return "baseline"
        difference = self.difference(row, metric)
        return difference.verdict if difference else ""

    def published_figure(self, row: Row, metric: str) -> float | None:
        """The paper's figure for this system on clean speech, as a fraction."""
        if not self.published or row.condition != "clean":
            return None
        system = str(SystemName(row.name.backend, row.name.n_components))
        percent = self.published["percent"].get(system, {}).get(metric)
        return None if percent is None else percent / 100

    @cached_property
    def _differences(self) -> dict[tuple[Row, str], Difference]:
        """Headline verdicts are corrected among themselves, and the rest among all."""
        every = {}
        for row in self.rows:
            baseline = self.baseline_for(row)
            if baseline is None:
                continue
            for metric in row.measurement.values:
                difference = row.measurement.difference(baseline.measurement, metric)
                if difference is not None:
                    every[row, metric] = difference
        headline = {(row, metric): found for (row, metric), found in every.items() if metric in HEADLINE}
        return _corrected(every) | _corrected(headline)


def holm(p_values: Iterable[float]) -> np.ndarray:
    """Holm's adjusted p-values, in the order given.

    Rejecting where they are under a level keeps the chance of even one false rejection under that level.
    """
    raw = np.array(list(p_values), float)
    order = raw.argsort()
    n_remaining = np.arange(len(raw), 0, -1)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * n_remaining)
    return adjusted.clip(max=1)


def _corrected(family: dict[tuple[Row, str], Difference]) -> dict[tuple[Row, str], Difference]:
    p_values = holm(difference.p_value for difference in family.values())
    return {key: replace(family[key], p_value=float(p)) for key, p in zip(family, p_values, strict=True)}
