"""Trials with their speakers, scores on them, and score files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..data.corpus import Corpus, Trials
from ..data.tables import Table, escape, read_table
from ..errors import InputError
from ..metrics import Ranking
from ..runtime.files import replacing


@dataclass(frozen=True, eq=False)
class Protocol:
    """Which model meets which test, and whose voice each is."""

    model_names: list[str]
    test_names: list[str]
    trials: Trials
    speaker_names: list[str]
    model_speakers: np.ndarray  # indices into speaker_names
    test_speakers: np.ndarray

    @classmethod
    def of_corpus(cls, corpus: Corpus) -> "Protocol":
        index: dict[str, int] = {}
        models, tests = (
            np.array([index.setdefault(segment.speaker, len(index)) for segment in segments])
            for segments in ([own[0] for own in corpus.models.values()], corpus.test)
        )
        return cls(list(corpus.models), [s.id for s in corpus.test], corpus.trials, list(index), models, tests)

    @classmethod
    def of_table(cls, table: Table) -> "Protocol":
        """A score file names no speakers. What target trials link is one speaker."""
        is_target, names = table.is_target, table.model_names + table.test_names
        assert is_target is not None
        if is_target.all() or not is_target.any():
            raise InputError(f"{table.path}: the trials are all of one class; metrics need both")
        count = len(table.model_names)
        ends = table.models[is_target], count + table.tests[is_target]
        links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(names), len(names)))
        speakers = connected_components(links, directed=False)[1]
        first = np.unique(speakers, return_index=True)[1]
        trials = Trials(table.models, table.tests, is_target)
        named = [names[i] for i in first]
        return cls(table.model_names, table.test_names, trials, named, speakers[:count], speakers[count:])

    def find(self, table: Table) -> np.ndarray:
        """For each of these trials, its row in `table`."""

        def places(names: list[str], known: list[str]) -> np.ndarray:
            index = {name: i for i, name in enumerate(known)}
            return np.array([index.get(name, -1) for name in names], np.int64)

        trials, width = self.trials, len(table.test_names)
        models = places(self.model_names, table.model_names)[trials.models]
        tests = places(self.test_names, table.test_names)[trials.tests]
        present, wanted = table.models.astype(np.int64) * width + table.tests, models * width + tests
        order = present.argsort()
        rows = order[present[order].searchsorted(wanted).clip(max=len(order) - 1)]
        if len(missing := np.flatnonzero((present[rows] != wanted) | (models < 0) | (tests < 0))):
            pair = self.model_names[trials.models[missing[0]]], self.test_names[trials.tests[missing[0]]]
            raise InputError(f"{table.path}: no score for {len(missing):,} of the trials, such as {pair}")
        if table.is_target is not None and len(wrong := rows[table.is_target[rows] != trials.is_target]):
            raise InputError(f"{table.path} line {table.lines[wrong[0]]}: the label differs from the trial's")
        return rows


@dataclass(frozen=True, eq=False)
class Scores:
    protocol: Protocol
    values: np.ndarray
    threshold: float | None = None  # the system's own, set before it saw these trials

    @cached_property
    def ranking(self) -> Ranking:
        is_target = self.protocol.trials.is_target
        return Ranking(self.values[is_target], self.values[~is_target])

    @cached_property
    def best(self) -> np.ndarray:
        """Each test's best non-target and best target score, [U, 2]; -inf where it has none."""
        trials = self.protocol.trials
        best = np.full(2 * len(self.protocol.test_names), -np.inf)
        np.maximum.at(best, 2 * trials.tests + trials.is_target, self.values)
        return best.reshape(-1, 2)

    def identification(self) -> tuple[np.ndarray, np.ndarray]:
        """The tests that meet both their own speaker and another, and which go wrong. A tie is wrong."""
        tests = np.flatnonzero(np.isfinite(self.best).all(1))
        return tests, self.best[tests, 0] >= self.best[tests, 1]

    def confusions(self) -> np.ndarray:
        """For each test that went to one wrong speaker: the true speaker and that one, [N, 2]."""
        protocol, trials = self.protocol, self.protocol.trials
        tests, wrong = self.identification()
        rivals = np.full(len(self.best), np.nan)
        rivals[tests[wrong]] = self.best[tests[wrong], 0]
        won = np.flatnonzero(~trials.is_target & (self.values == rivals[trials.tests]))
        won = won[np.bincount(trials.tests[won], minlength=len(rivals))[trials.tests[won]] == 1]
        return np.stack([protocol.test_speakers[trials.tests[won]], protocol.model_speakers[trials.models[won]]], 1)

    def write(self, path: Path) -> None:
        protocol, trials = self.protocol, self.protocol.trials
        columns = {
            "model": pl.Series(map(escape, protocol.model_names)).gather(trials.models),
            "test": pl.Series(map(escape, protocol.test_names)).gather(trials.tests),
            "label": trials.is_target.astype(np.int8),
            "score": self.values,
        }
        with replacing(path) as scratch:
            pl.DataFrame(columns).write_csv(scratch, separator=" ", include_header=False, quote_style="never")


def read_scores(path: Path, protocol: Protocol | None = None) -> Scores:
    """A score file. With `protocol`, its scores on exactly those trials; it then needs no labels."""
    table = read_table(path, labelled=None if protocol else True, scored=True)
    assert table.scores is not None
    if protocol is None:
        return Scores(Protocol.of_table(table), table.scores)
    return Scores(protocol, table.scores[protocol.find(table)])
