"""A system's results from the cache, or from training and testing it."""

import json
from dataclasses import asdict

import numpy as np

from ..config.settings import Settings
from ..data.trials import Trials
from ..evaluation import OpenSet, Result, Scores, Training
from ..runtime.fingerprint import fingerprint
from ..runtime.versions import versions
from ..system import TrainingSummary
from .experiment import Experiment, build_system


def results_of(experiment: Experiment, settings: Settings) -> dict[str, Result]:
    """A result for each of the experiment's conditions. The system is trained only if one is missing or damaged."""
    system = build_system(settings)
    store = experiment.store
    # `_encode` stands for this module, and so for all the code that trains, tests and stores.
    code = _encode, versions()
    key = fingerprint(code, system, experiment.corpus.key, store.rate, settings["seed"], settings["device"])
    entries = {
        name: store.cache.entry("scores", fingerprint(key, name, condition))
        for name, condition in experiment.conditions.items()
    }

    results = {}
    for name, entry in entries.items():
        content = entry.read()
        if content is not None:
            results[name] = _decode(content, experiment.corpus.trials)
    # All ranks must find the same ones missing, so none writes until all have read.
    store.processes.wait()

    missing = [name for name in entries if name not in results]
    if missing:
        trained, training = experiment.train(system)
        for name in missing:
            results[name] = experiment.test(trained, training, name)
            if store.processes.is_main:
                entries[name].write(_encode(results[name]))
    store.processes.wait()
    return results


def _encode(result: Result) -> bytes:
    """A line of JSON, then the scores as float64, then the decisions as bytes."""
    scores = result.scores
    assert result.training is not None
    assert scores.is_accepted is not None
    header = {
        "threshold": scores.threshold,
        "condition": result.condition,
        "training": asdict(result.training),
        "n_no_speech": result.n_no_speech,
        "scoring_seconds": result.scoring_seconds,
        "open_set": asdict(result.open_set) if result.open_set else None,
    }
    return json.dumps(header).encode() + b"\n" + scores.values.astype("<f8").tobytes() + scores.is_accepted.tobytes()


def _decode(content: bytes, trials: Trials) -> Result:
    line, _, arrays = content.partition(b"\n")
    header = json.loads(line)
    training = header["training"]
    values = np.frombuffer(arrays, "<f8", len(trials))
    is_accepted = np.frombuffer(arrays, bool, offset=values.nbytes)
    return Result(
        scores=Scores(trials, values, header["threshold"], is_accepted),
        condition=header["condition"],
        training=Training(TrainingSummary(**training["summary"]), training["seconds"], training["warnings"]),
        n_no_speech=header["n_no_speech"],
        scoring_seconds=header["scoring_seconds"],
        open_set=OpenSet(**header["open_set"]) if header["open_set"] else None,
    )
