"""The systems that one comparison runs: a recipe crossed with its lists of back-ends, sizes and seeds."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from .settings import Settings

logger = logging.getLogger(__name__)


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
    common = Settings.compose(recipe, overrides, lenient=True)
    seeds = _listed(common, "seeds", "seed", overrides)
    entries = []
    for backend in _listed(common, "backends"):
        chosen = {**overrides, "backend": backend}
        own = Settings.compose(recipe, chosen, lenient=True)
        sizes = _listed(own, "components", "n_components", overrides) if own.uses("n_components") else [None]
        for size in sizes:
            sized = chosen if size is None else chosen | {"n_components": size}
            each = [Settings.compose(recipe, sized | {"seed": seed}, lenient=True) for seed in seeds]
            entries.append(Entry(backend, None if size is None else each[0]["n_components"], each))
    if not entries:
        raise InputError("backends must name at least one back-end")
    for key in [key for key in overrides if not any(entry.seeds[0].uses(key) for entry in entries)]:
        Settings.compose(recipe, {"data_folder": ".", key: overrides[key]})
        logger.warning("--%s has no effect on any of these back-ends", key)
    score_files = _listed(common, "score_files")
    baseline = str(common["baseline"] or entries[0].backend)
    if baseline not in [entry.backend for entry in entries] + score_files:
        raise InputError(f"baseline {baseline!r} is not among the back-ends or score files")
    return Sweep(common, entries, score_files, baseline)


def _listed(settings: Settings, key: str, single: str = "", overrides: Mapping[str, Any] | None = None) -> list[str]:
    """The list under `key`; or `single`'s value if the list is empty, or only `single` was overridden."""
    values = settings[key]
    if single and (values == [] or (single in (overrides or {}) and key not in (overrides or {}))):
        values = settings[single]
    return list(dict.fromkeys(map(str, values if isinstance(values, list) else [values])))
