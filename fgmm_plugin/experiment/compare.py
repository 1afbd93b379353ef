"""A recipe over back-ends, sizes, seeds and conditions. Each finished run is kept, so a sweep resumes."""

import json
import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..config.settings import Settings
from ..errors import InputError, one_line
from ..evaluation import Scores, read_scores
from ..evaluation.comparison import Comparison, Row
from ..report.page import write_report
from ..runtime.files import replacing
from ..runtime.fingerprint import fingerprint
from ..runtime.launch import joined
from ..runtime.progress import progress
from ..runtime.versions import versions
from .experiment import Experiment, Outcome, build_system

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    backend: str
    n_components: int | None
    seeds: list[Settings]

    @property
    def name(self) -> str:
        return f"{self.backend} {self.n_components or ''}".strip()


def compare_systems(recipe: str | Path, overrides: Mapping[str, Any]) -> tuple[Comparison, Path] | None:
    """Run the sweep and write its report. Returns None on a torchrun rank other than the first."""
    if "backend" in overrides:
        raise InputError("--backend: compare takes a list, as in --backends gmm,fgmm")
    common, entries = _plan(recipe, overrides)
    output, files = common.output_folder("compare"), _listed(common, "score_files")
    baseline = str(common["baseline"] or entries[0].backend)
    if baseline not in [entry.backend for entry in entries] + files:
        raise InputError(f"baseline {baseline!r} is not among the back-ends or score files")
    rows, failures = [], {}
    with joined(common["device"], common["distributed_backend"]) as processes:
        experiment = Experiment.prepare(common, output, processes)
        first = next(iter(experiment.conditions))
        outside = [Row(name, None, first, [read_scores(Path(name), experiment.protocol)], [{}]) for name in files]
        for entry in progress("Systems", entries):
            try:
                outcomes = [_outcomes(experiment, settings) for settings in entry.seeds]
            except Exception as error:  # one system's failure must not lose the others
                if processes.size > 1 and not isinstance(error, InputError):
                    raise  # the ranks may be out of step
                failures[entry.name] = one_line(error if isinstance(error, InputError) else repr(error))
                continue
            for condition, runs in zip(experiment.conditions, zip(*outcomes, strict=True), strict=True):
                rows.append(
                    Row(entry.backend, entry.n_components, condition, [r.scores for r in runs], [r.facts for r in runs])
                )
    if not rows + outside:
        raise InputError("; ".join(f"{name} failed: {cause}" for name, cause in failures.items()))
    if not processes.is_main:
        return None
    words = [word for key, value in overrides.items() for word in (f"--{key}", _spelt(value))]
    command, texts = (
        shlex.join(["fgmm", "compare", str(recipe), *words]),
        {e.name: e.seeds[0].text() for e in entries},
    )
    published = common["published"]
    comparison = Comparison(
        rows + outside, baseline, experiment.corpus.description, failures, published, command, texts
    )
    write_report(comparison, output)
    return comparison, output


def _plan(recipe: str | Path, overrides: Mapping[str, Any]) -> tuple[Settings, list[Entry]]:
    """Every system's settings, checked before any is trained. A key need only suit one of the back-ends."""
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
    return common, entries


def _listed(settings: Settings, key: str, single: str = "", overrides: Mapping[str, Any] | None = None) -> list[str]:
    """The list under `key`; or `single`'s value if the list is empty, or only `single` was overridden."""
    values = settings[key]
    if single and (values == [] or (single in (overrides or {}) and key not in (overrides or {}))):
        values = settings[single]
    return list(dict.fromkeys(map(str, values if isinstance(values, list) else [values])))


def _spelt(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _outcomes(experiment: Experiment, settings: Settings) -> list[Outcome]:
    """One for each condition. The keys cover the audio, the built system, its source and the libraries."""
    system, store = build_system(settings), experiment.store
    key = fingerprint(system, experiment.corpus.key, store.rate, settings["seed"], settings["device"], versions())
    paths = {
        name: store.folder / "scores" / f"{fingerprint(key, name, c)}.npz" for name, c in experiment.conditions.items()
    }
    outcomes = {name: _load(path, experiment) for name, path in paths.items() if path.exists()}
    store.processes.wait()
    if len(outcomes) < len(paths):
        trained = experiment.train(system)
        for name in [name for name in paths if name not in outcomes]:
            outcomes[name] = outcome = experiment.test(trained, name)
            if store.processes.is_main:
                with replacing(paths[name]) as scratch, scratch.open("wb") as file:
                    np.savez(file, scores=outcome.scores.values, facts=json.dumps(outcome.facts))
    store.processes.wait()
    return [outcomes[name] for name in paths]


def _load(path: Path, experiment: Experiment) -> Outcome:
    with np.load(path) as stored:
        facts = json.loads(str(stored["facts"]))
        return Outcome(Scores(experiment.protocol, stored["scores"], facts["threshold"]), facts)
