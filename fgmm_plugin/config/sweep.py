"""The systems that one comparison runs: a recipe crossed with its lists of back-ends, sizes and seeds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from .effects import used_keys
from .settings import Settings

# Each setting that can be swept, and the list that holds its values.
AXES = {"n_components": "components", "seed": "seeds"}


@dataclass(frozen=True)
class Entry:
    """One system of a sweep, with its settings for each seed."""

    backend: str
    n_components: int | None  # None for a back-end that is not a mixture
    seeds: list[Settings]

    @property
    def name(self) -> str:
        return f"{self.backend} {self.n_components or ''}".strip()


@dataclass(frozen=True)
class Sweep:
    """What `fgmm compare` is to run."""

    common: Settings  # for what all systems share: the data, conditions, folders, device and published figures
    entries: list[Entry]
    score_files: list[str]
    baseline: str  # a back-end or a score file


def plan_sweep(recipe: str | Path, overrides: Mapping[str, Any]) -> Sweep:
    """Every system's settings, checked before any is trained. A setting need only suit one of the back-ends."""
    if "backend" in overrides:
        raise InputError("--backend: compare takes a list, as in --backends gmm,fgmm")
    for key, plural in AXES.items():
        if key in overrides and plural in overrides:
            raise InputError(f"--{key} has no effect when --{plural} is given")
    common = Settings.compose(recipe, overrides, lenient=True)
    entries = []
    for backend in _listed(common, "backends"):
        entries += _entries(recipe, {**overrides, "backend": backend})
    if not entries:
        raise InputError("backends must name at least one back-end")
    _check_effects(entries, overrides)

    score_files = _listed(common, "score_files")
    baseline = str(common["baseline"] or entries[0].backend)
    if baseline not in [entry.backend for entry in entries] + score_files:
        raise InputError(f"baseline {baseline!r} is not among the back-ends or score files")
    return Sweep(common, entries, score_files, baseline)


def _entries(recipe: str | Path, overrides: dict[str, Any]) -> list[Entry]:
    """One back-end at each of its sizes."""
    unswept = Settings.compose(recipe, overrides, lenient=True)
    size_keys = [key for key in unswept.document.keys_for("n_components") if key in used_keys(unswept.nodes)]
    sizes = _axis(unswept, "n_components", overrides) if size_keys else [{}]
    seeds = _axis(unswept, "seed", overrides)
    entries = []
    for size in sizes:
        runs = [Settings.compose(recipe, overrides | size | seed, lenient=True) for seed in seeds]
        n_components = runs[0][size_keys[0]] if size_keys else None
        entries.append(Entry(overrides["backend"], n_components, runs))
    return entries


def _axis(settings: Settings, key: str, overrides: Mapping[str, Any]) -> list[dict[str, str]]:
    """The override for each point on an axis. A single value on the command line beats a recipe's list."""
    values = _listed(settings, AXES[key])
    if key in overrides or not values:
        return [{}]
    return [{key: value} for value in values]


def _listed(settings: Settings, key: str) -> list[str]:
    values = settings[key]
    if not isinstance(values, list | tuple):
        values = [] if values is None else [values]
    return list(dict.fromkeys(map(str, values)))


def _check_effects(entries: list[Entry], overrides: Mapping[str, Any]) -> None:
    systems = [entry.seeds[0] for entry in entries]
    for label, message in systems[0].idle.items():
        if all(label in system.idle for system in systems):
            raise InputError(message)
    if "components" in overrides and all(entry.n_components is None for entry in entries):
        raise InputError("--components has no effect, as none of these back-ends is a mixture")
