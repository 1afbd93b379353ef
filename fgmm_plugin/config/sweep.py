"""The systems that one comparison runs: each back-end, crossed with those axes of the sweep that it has."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..naming import SystemName, chosen_names, find_baseline
from .axes import Axis, Point
from .effects import used_keys
from .settings import Settings

# Settings whose values may also stand in a list of their own.
PLURALS = {"n_components": "components", "seed": "seeds"}
# What all the systems of a comparison have in common.
SHARED = (
    *("data_folder", "output_folder", "cache_folder", "cache_limit_gb", "corpus", "backend", "baseline", "p_target"),
    *("device", "distributed_backend", "debug", "debug_epochs", "debug_batches"),
)
MAX_SYSTEMS = 1000  # each seed counted


@dataclass(frozen=True)
class Entry:
    """One system of a sweep, with its settings for each seed."""

    system: SystemName
    seeds: list[Settings]

    @property
    def name(self) -> str:
        return str(self.system)


@dataclass(frozen=True)
class Sweep:
    """What `fgmm compare` is to run."""

    common: Settings  # for what all systems share: the data, conditions, folders, device and published figures
    entries: list[Entry]
    score_files: dict[str, SystemName]  # by path
    baseline: str  # a back-end, a score file or one system

    def describe(self, n_conditions: int) -> str:
        """Its size, to show before it starts."""
        by_backend = Counter(entry.system.backend for entry in self.entries)
        shares = ", ".join(f"{count} of {backend}" for backend, count in by_backend.items())
        n_trainings = sum(len(entry.seeds) for entry in self.entries)
        return (
            f"Systems: {len(self.entries)} ({shares}). With their seeds, {n_trainings} to train "
            f"and {n_trainings * n_conditions} to test, less any that are cached."
        )


def plan_sweep(recipe: str | Path, overrides: Mapping[str, Any]) -> Sweep:
    """Every system's settings, checked before any is trained. A setting need only suit one of the back-ends."""
    if "backend" in overrides:
        raise InputError("--backend: compare takes a list, as in --backends gmm,fgmm")
    for key, plural in PLURALS.items():
        if key in overrides and plural in overrides:
            raise InputError(f"--{key} has no effect when --{plural} is given")
    common = Settings.compose(recipe, overrides, Point())
    for axis in common.axes:
        if axis.key in SHARED:
            raise InputError(f"{axis.label} takes one value, as all the systems of a comparison share it")

    backends = common.names("backends")
    if not backends:
        raise InputError("backends must name at least one back-end")
    paths = common.names("score_files")
    names = chosen_names(common["names"], backends + paths)
    entries = []
    for backend in backends:
        entries += _entries(recipe, {**overrides, "backend": backend}, names.get(backend, ""))
    _check_effects(entries, overrides)

    score_files = {path: SystemName(path, chosen=names.get(path, "")) for path in paths}
    systems = [entry.system for entry in entries] + list(score_files.values())
    return Sweep(common, entries, score_files, find_baseline(str(common["baseline"] or ""), systems))


def _entries(recipe: str | Path, overrides: dict[str, Any], chosen_name: str) -> list[Entry]:
    """One back-end at each of its sizes, and at each point of its other axes."""
    unswept = Settings.compose(recipe, overrides, Point())
    size_keys = [key for key in unswept.document.keys_for("n_components") if key in used_keys(unswept.nodes)]
    sizes = _from_plural(unswept, "n_components", overrides) if size_keys else [{}]
    seeds = _from_plural(unswept, "seed", overrides)
    n_systems = len(sizes) * len(seeds) * math.prod(len(axis.values) for axis in unswept.axes)
    if n_systems > MAX_SYSTEMS:
        raise InputError(
            f"this sweep trains {overrides['backend']} {n_systems:,} times, and the limit is {MAX_SYSTEMS:,}; "
            "sweep fewer settings at once"
        )

    runs: dict[SystemName, dict[str, Settings]] = {}
    for size in sizes:
        for seed in seeds:
            for settings, values in _points(recipe, overrides | size | seed, {}):
                n_components = settings[size_keys[0]] if size_keys else None
                seed_value = values.pop("seed", seed.get("seed", ""))
                values.pop("n_components", None)
                system = SystemName(overrides["backend"], n_components, tuple(values.items()), chosen_name)
                runs.setdefault(system, {}).setdefault(seed_value, settings)

    has_one_size = len({system.n_components for system in runs}) == 1
    shows_size = not (chosen_name and has_one_size)
    return [Entry(replace(system, shows_size=shows_size), list(by_seed.values())) for system, by_seed in runs.items()]


def _points(
    recipe: str | Path, overrides: dict[str, Any], positions: dict[str, int]
) -> Iterator[tuple[Settings, dict[str, str]]]:
    """The settings at each point that has these `positions`, with the value there of each axis that has an effect.

    One axis may switch another on or off, as `membership` does `temperature`. So they are taken one at a time, and
    points that differ only in an axis that is off come out with the same values.
    """
    settings = Settings.compose(recipe, overrides, Point(positions))
    open_axes = [axis for axis in settings.axes if axis.label not in positions]
    if not open_axes:
        yield settings, {_shown_key(axis, settings): axis.name_of(positions[axis.label]) for axis in settings.axes}
        return
    axis = open_axes[0]
    for position in range(len(axis.values)):
        yield from _points(recipe, overrides, positions | {axis.label: position})


def _shown_key(axis: Axis, settings: Settings) -> str:
    """In a fusion, each member may have its own axis of one setting."""
    members = settings.document.backends
    return f"{axis.scope}.{axis.key}" if len(members) > 1 and axis.scope in members else axis.key


def _from_plural(settings: Settings, key: str, overrides: Mapping[str, Any]) -> list[dict[str, str]]:
    """An override for each value in `components` or `seeds`. The key itself on the command line beats them."""
    values = settings.names(PLURALS[key])
    if key in overrides or not values:
        return [{}]
    return [{key: value} for value in values]


def _check_effects(entries: list[Entry], overrides: Mapping[str, Any]) -> None:
    systems = [entry.seeds[0] for entry in entries]
    for label, message in systems[0].idle.items():
        if all(label in system.idle for system in systems):
            raise InputError(message)
    if "components" in overrides and all(entry.system.n_components is None for entry in entries):
        raise InputError("--components has no effect, as none of these back-ends is a mixture")
