"""The one pipeline: corpus -> frames -> models -> scores. Recipes and comparisons both go through it."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..config.settings import Settings
from ..data.audio import RATES
from ..data.conditions import parse_condition
from ..data.corpus import Corpus
from ..data.segments import Condition
from ..errors import InputError, check_range
from ..evaluation import Protocol, Scores
from ..frontend.speech import StoredSpeech
from ..mixture import CollapseWarning
from ..runtime.launch import find_device
from ..runtime.parallel import ProcessGroup
from ..system.branch import Pairs
from ..system.system import System
from ..system.training import Trained, train

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """One system's scores under one condition, and what else there is to say of them."""

    scores: Scores
    facts: dict[str, Any]


def build_system(settings: Settings) -> System:
    check_range("seed", settings["seed"], 0, 2**31, whole=True)
    torch.manual_seed(settings["seed"])
    return settings.build("system").to(find_device(settings["device"]))


@dataclass(frozen=True)
class Experiment:
    corpus: Corpus
    store: StoredSpeech
    conditions: dict[str, Condition | None]

    @classmethod
    def prepare(cls, settings: Settings, output_folder: Path, processes: ProcessGroup) -> "Experiment":
        check_range("sample_rate", settings["sample_rate"], *RATES, whole=True)
        names = settings["conditions"]
        if not names:
            raise InputError("conditions must name at least one, such as clean")
        corpus = settings.build("prepare")(Path(settings["data_folder"]))
        rate = min(settings["sample_rate"], corpus.slowest.recording.rate)
        if rate < settings["sample_rate"] and any(s.recording.rate > rate for s in corpus.enrol + corpus.test):
            logger.warning("all audio is used at %d Hz, the rate of %s", rate, corpus.slowest.place)
        conditions = {
            str(name): parse_condition(str(name), rate, corpus.background)
            for name in (names if isinstance(names, list) else [names])
        }
        return cls(
            corpus,
            StoredSpeech([], rate, settings.folder("cache_folder", output_folder / "cache"), processes),
            conditions,
        )

    @cached_property
    def protocol(self) -> Protocol:
        return Protocol.of_corpus(self.corpus)

    def train(self, system: System) -> Trained:
        with self._timed("training") as seconds, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", CollapseWarning)
            trained = train(system, self.corpus, self.store)
        for other in (warning for warning in caught if warning.category is not CollapseWarning):
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
        collapses = [str(warning.message) for warning in caught if warning.category is CollapseWarning]
        notes = [f"{collapses[0]} (in {len(collapses)} of the models trained)"] if collapses else []
        return replace(trained, facts={"data": self.corpus.description} | trained.facts | seconds | {"warnings": notes})

    @torch.no_grad()
    def test(self, trained: Trained, condition: str) -> Outcome:
        system, trials, clean = trained.system, self.corpus.trials, self.store.of(self.corpus.test)
        speech = clean.under(self.conditions[condition])
        with self._timed("scoring") as seconds:
            system.prefetch(speech)
            pairs = Pairs(torch.from_numpy(trials.tests).long(), torch.from_numpy(trials.models).long())
            values = system.score(speech, system.cues(speech), trained.gallery, pairs).numpy()
        # Judged before the condition, so that every system is scored on the same tests however loud the noise.
        objections = system.objections(system.cues(clean))
        unheard = np.array([objection is not None for objection in objections])
        unheard[trials.tests[np.isnan(values)]] = True
        if unheard.all():
            raise InputError(
                f"no test holds speech under the condition {condition}; one is {self.corpus.test[0].place}"
            )
        for index in np.flatnonzero(unheard):
            logger.info("rejected the test %s: %s", self.corpus.test[index].place, objections[index] or "no frames")
        threshold, rejected = system.calibration.threshold(), unheard[trials.tests]
        values[rejected] = min(values[~rejected].min(), threshold) - 1
        scores = Scores(self.protocol, values, threshold)
        facts = {"condition": condition, "n_no_speech": int(unheard.sum())} | seconds | self._open_set(system, scores)
        return Outcome(scores, trained.facts | facts)

    def _open_set(self, system: System, scores: Scores) -> dict[str, Any]:
        """How `identify` would fare, where some tests are of strangers and each meets every model."""
        n_models, (rival, own) = len(self.corpus.models), scores.best.T
        strangers = np.isinf(own)
        if not strangers.any() or len(scores.values) < n_models * len(own):
            return {}
        threshold = system.calibration.threshold(models=n_models)
        rates = {
            "n_stranger_tests": int(strangers.sum()),
            "false_alarm_rate": float((rival >= threshold)[strangers].mean()),
            "miss_rate": float(((own < threshold) | (own <= rival))[~strangers].mean()),
        }
        return {"open_set": rates}

    @contextmanager
    def _timed(self, step: str) -> Iterator[dict[str, float]]:
        """A system's own time: without features, which all share, but with a UBM that another trained."""

        def now() -> float:
            return time.perf_counter() - self.store.clock["features"] + self.store.clock["reused"]

        started, seconds = now(), dict[str, float]()
        yield seconds
        seconds[f"{step}_seconds"] = round(now() - started, 3)
