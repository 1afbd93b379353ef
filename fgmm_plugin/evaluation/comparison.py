"""Several systems on one protocol, each against the baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .bootstrap import Estimate, Measurement, measure
from .scores import Scores


@dataclass(frozen=True, eq=False)
class Row:
    """One system under one condition, with scores and facts for each seed."""

    backend: str
    n_components: int | None
    condition: str
    runs: list[Scores]
    facts: list[dict[str, Any]]

    @property
    def system(self) -> str:
        return self.backend if self.n_components is None else f"{self.backend} {self.n_components}"

    @cached_property
    def measurement(self) -> Measurement:
        return measure(self.runs)

    def fact(self, name: str) -> Any:
        """The largest over the seeds: a later seed may be spared work that the first one did."""
        return max((facts[name] for facts in self.facts if name in facts), default=None)


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    baseline: str  # a back-end
    data: str = ""
    failures: dict[str, str] = field(default_factory=dict)
    published: dict[str, Any] | None = None
    command: str = ""
    settings: dict[str, str] = field(default_factory=dict)  # each system's YAML

    @property
    def conditions(self) -> dict[str, list[Row]]:
        return _grouped((row.condition, row) for row in self.rows)

    def baseline_for(self, row: Row) -> Row | None:
        """Under the same condition: the baseline of the same size or, for a system with no size, the largest."""
        candidates = [other for other in self.conditions[row.condition] if other.backend == self.baseline]
        if row.backend == self.baseline or not candidates:
            return None
        return max(candidates, key=lambda other: (other.n_components == row.n_components, other.n_components or 0))

    def difference(self, row: Row, metric: str) -> Estimate | None:
        baseline = self.baseline_for(row)
        return row.measurement.difference(baseline.measurement, metric) if baseline else None

    def verdict(self, row: Row, metric: str) -> str:
        difference = self.difference(row, metric)
        return difference.verdict if difference else "baseline" if row.backend == self.baseline else ""

    def published_figure(self, row: Row, metric: str) -> float | None:
        """As a fraction."""
        figures = self.published["percent"].get(row.system, {}) if self.published and row.condition == "clean" else {}
        return figures[metric] / 100 if metric in figures else None


def _grouped(pairs: Iterable[tuple[str, Row]]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for key, row in pairs:
        groups.setdefault(key, []).append(row)
    return groups
