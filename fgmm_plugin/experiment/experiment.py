"""The one pipeline: corpus -> features -> models -> scores. Recipes and comparisons both go through it."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from ..config.settings import Settings
from ..data.audio import RATES
from ..data.conditions import prepare_conditions
from ..data.corpus import Corpus
from ..data.folders import passing_over
from ..data.segments import Condition
from ..errors import InputError, check_range
from ..evaluation import DataSummary, OpenSet, Protocol, Result, Scores, Training
from ..frontend.quality import Quality
from ..frontend.speech import StoredSpeech
from ..mixture import CollapseWarning
from ..runtime.devices import find_device
from ..system import Safeguards, System, TrainedSystem
from .job import Job

logger = logging.getLogger(__name__)


def build_system(settings: Settings) -> System:
    """The untrained system that the settings describe, seeded and on its device."""
    check_range("seed", settings["seed"], 0, 2**31, whole=True)
    torch.manual_seed(settings["seed"])
    return settings.build("system").to(find_device(settings["device"]))


def prepare_corpus(job: Job) -> Corpus:
    """Call the recipe's `prepare` on its data folder."""
    prepare = job.settings.build("prepare")
    # A run may write inside its data folder, and what it writes is no speaker.
    with passing_over(job.output_folder, job.cache.folder):
        return prepare(Path(job.settings["data_folder"]))


def condition_names(settings: Settings) -> list[str]:
    """The conditions to test under, each once."""
    names = settings["conditions"]
    if not names:
        raise InputError("conditions must name at least one, such as clean")
    if not isinstance(names, list):
        names = [names]
    return list(dict.fromkeys(str(name).strip() for name in names))


class Experiment:
    """A corpus on which systems are trained and tested, sharing its features.

    corpus: the one given, less any background speakers who are kept out of training to make babble.
    conditions: by name, what is done to the tests; None for clean speech.
    store: extracts features through the cache.
    protocol: how the results are to be judged.
    """

    def __init__(self, job: Job, corpus: Corpus, rate: int | None = None) -> None:
        """rate: what all audio is heard at; by default the `working_rate` of the job's settings."""
        rate = rate or working_rate(job.settings, corpus)
        _warn_of_lost_band(corpus, rate, job.settings["sample_rate"])
        self.conditions: dict[str, Condition | None]
        self.corpus, self.conditions = prepare_conditions(corpus, condition_names(job.settings), rate)
        self.store = StoredSpeech([], rate, job.cache, job.processes)
        self._same = job.settings.names("same")
        self.protocol = Protocol.of(self.corpus, job.settings["p_target"], self._same, job.settings.names("by"))
        sizes = len(self.corpus.background), len(self.corpus.enrol), len(self.corpus.test)
        logger.info("%d background, %d enrolment and %d test segments", *sizes)

    def data_summary(self) -> DataSummary:
        return DataSummary.of(self.corpus, self._same)

    def train(self, system: System) -> tuple[TrainedSystem, Training]:
        """Fit the system and enrol the speakers. Also returns how that went."""
        started = self._clock()
        with _collapses_as_notes() as notes:
            trained = system.fit(self.corpus, self.store)
        return trained, Training(trained.summary, self._seconds_since(started), notes)

    @torch.no_grad()
    def test(self, trained: TrainedSystem, training: Training, condition: str) -> Result:
        """Score every trial, with the tests heard under the condition of this name."""
        system = trained.system
        trials = self.corpus.trials
        speech = self.store.of(self.corpus.test).under(self.conditions[condition])
        started = self._clock()
        values = system.score(speech, trained.enrolled.gallery(), trials).numpy()
        seconds = self._seconds_since(started)

        # A test without speech stays in the trials, below all other scores and below the threshold.
        has_no_speech = self._tests_without_speech(values, condition)
        is_rejected = has_no_speech[trials.tests]
        threshold = training.summary.threshold
        values[is_rejected] = min(values[~is_rejected].min(), threshold) - 1

        # Each trial is decided as `verify` and `identify` would decide it.
        safeguards = Safeguards(system, trained.enrolled, self.store.rate)
        for name in trials.model_names:
            if problem := safeguards.refusal(name) or safeguards.warning(name):
                logger.warning("%s", problem)

        is_refused = is_rejected | system.cannot_judge(Quality.of(speech)).numpy()[trials.tests]

        def is_accepted(n_claims: int) -> np.ndarray:
            thresholds = safeguards.thresholds(speech, trials, n_claims=n_claims).numpy()
            return (values >= thresholds) & ~is_refused

        scores = Scores(trials, values, threshold, is_accepted(n_claims=1))
        open_set = None
        if OpenSet.applies_to(scores):
            open_set = OpenSet.of(scores, is_accepted(n_claims=len(trials.model_names)))
        return Result(scores, condition, training, int(has_no_speech.sum()), seconds, open_set)

    def _tests_without_speech(self, values: np.ndarray, condition: str) -> np.ndarray:
        """Booleans [U], given the trials' scores [N], which are NaN where a test gave no frames."""
        tests = self.corpus.test
        # Judged before the condition, so that every system is scored on the same tests however loud the noise.
        has_no_speech = ~Quality.of(self.store.of(tests)).is_audible.numpy()
        has_no_speech[self.corpus.trials.tests[np.isnan(values)]] = True
        if has_no_speech.all():
            raise InputError(f"no test holds speech under the condition {condition}; one is {tests[0].place}")
        for index in np.flatnonzero(has_no_speech):
            logger.info("rejected the test %s: silent or too short", tests[index].place)
        return has_no_speech

    def _clock(self) -> float:
        """Counts a system's own time: without features, which all share, but with a UBM that another trained."""
        shared = self.store.cache.shared_work
        return time.perf_counter() - shared.feature_seconds + shared.reused_seconds

    def _seconds_since(self, started: float) -> float:
        return round(self._clock() - started, 3)


def working_rate(settings: Settings, corpus: Corpus) -> int:
    """The requested rate or, if that is to win, the lowest in the data, so that all audio has the same band."""
    requested = settings["sample_rate"]
    check_range("sample_rate", requested, *RATES, whole=True)
    return min(requested, corpus.slowest.recording.rate) if settings["lowest_rate_wins"] else requested


def _warn_of_lost_band(corpus: Corpus, rate: int, requested: int) -> None:
    slowest = corpus.slowest
    has_faster = any(segment.recording.rate > rate for segment in corpus.enrol + corpus.test)
    if slowest.recording.rate == rate < requested and has_faster:
        logger.warning("all audio is used at %d Hz, the rate of %s", rate, slowest.place)


@contextmanager
def _collapses_as_notes() -> Iterator[list[str]]:
    """Yield a list that gets one note for all the block's `CollapseWarning`s, as each speaker can raise one."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CollapseWarning)
        yield notes
    collapses = []
    for warning in caught:
        if warning.category is CollapseWarning:
            collapses.append(warning.message)
        else:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
    if collapses:
        notes.append(f"{collapses[0]} (in {len(collapses)} of the models trained)")
