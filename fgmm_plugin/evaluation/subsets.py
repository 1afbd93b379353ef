"""Parts of a corpus's trials, chosen by its manifests' columns: same-sex trials, or the tests of one dialect."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.columns import column_values
from ..data.corpus import Corpus
from ..data.trials import Trials, index_names
from ..errors import InputError

logger = logging.getLogger(__name__)
MAX_GROUPS = 50  # of one column
BLANK = "(blank)"


@dataclass(frozen=True, eq=False)
class Subset:
    """`trials` are those at `positions` [n] among the corpus's, with only the models and tests that they name."""

    positions: np.ndarray
    trials: Trials

    @classmethod
    def of(cls, whole: Trials, is_kept: np.ndarray) -> "Subset":
        positions = np.flatnonzero(is_kept)
        kept_models, models = np.unique(whole.models[positions], return_inverse=True)
        kept_tests, tests = np.unique(whole.tests[positions], return_inverse=True)
        voices = np.concatenate([whole.model_speakers[kept_models], whole.test_speakers[kept_tests]])
        kept_speakers, speakers = np.unique(voices, return_inverse=True)
        trials = Trials(
            model_names=[whole.model_names[model] for model in kept_models],
            test_names=[whole.test_names[test] for test in kept_tests],
            models=models,
            tests=tests,
            is_target=whole.is_target[positions],
            speaker_names=[whole.speaker_names[speaker] for speaker in kept_speakers],
            model_speakers=speakers[: len(kept_models)],
            test_speakers=speakers[len(kept_models) :],
        )
        return cls(positions, trials)


def matched_trials(corpus: Corpus, columns: Sequence[str]) -> np.ndarray:
    """Booleans [N]: whether a trial's model and test have the same value in each of the columns."""
    trials = corpus.trials
    is_matched = np.ones(len(trials), bool)
    for column in columns:
        model_values, test_values = _values_of_both_sides(corpus, column)
        is_matched &= model_values[trials.models] == test_values[trials.tests]
    if columns and (lacking := _lacking_class(trials, is_matched)):
        raise InputError(f"no {lacking} trial has the same {' and '.join(columns)} on both sides")
    return is_matched


def groups_by(corpus: Corpus, column: str, is_counted: np.ndarray) -> dict[str, Subset]:
    """By such names as "sex=f": of the trials that `is_counted` [N] marks, those whose test has that value."""
    trials = corpus.trials
    values, test_values = index_names(column_values(corpus.test, column))
    if len(values) > MAX_GROUPS:
        raise InputError(f"by {column}: the tests have {len(values):,} different values, and the limit is {MAX_GROUPS}")
    trial_values = test_values[trials.tests]
    groups = {}
    for value in sorted(values, key=lambda value: (not value, value.casefold())):
        name = f"{column}={value or BLANK}"
        is_member = is_counted & (trial_values == values.index(value))
        if lacking := _lacking_class(trials, is_member):
            logger.warning("the tests with %s are in no %s trial, so they get no figures of their own", name, lacking)
        else:
            groups[name] = Subset.of(trials, is_member)
    return groups


def _values_of_both_sides(corpus: Corpus, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The models' values [M] and the tests' [U], as numbers."""
    enrolment = [(name, segment) for name, segments in corpus.models.items() for segment in segments]
    segments = [segment for _, segment in enrolment] + corpus.test
    values = column_values(segments, column)
    if "" in values:
        raise InputError(f"same {column}: {segments[values.index('')].place} has no value in that column")

    of_models: dict[str, str] = {}
    for (name, segment), value in zip(enrolment, values, strict=False):
        if of_models.setdefault(name, value) != value:
            raise InputError(
                f"same {column}: the model {name!r} is enrolled on both {of_models[name]!r} and, in {segment.place}, "
                f"{value!r}; it needs one value"
            )
    _, numbers = index_names([*of_models.values(), *values[len(enrolment) :]])
    return numbers[: len(of_models)], numbers[len(of_models) :]


def _lacking_class(trials: Trials, is_kept: np.ndarray) -> str:
    is_target = trials.is_target[is_kept]
    if not is_target.any():
        return "target"
    return "non-target" if is_target.all() else ""
