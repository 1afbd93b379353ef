"""How scores are judged: on which trials, in which groups, and at what prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..data.corpus import Corpus
from ..metrics import check_prior
from .results import Result
from .subsets import Subset, groups_by, matched_trials


@dataclass(frozen=True)
class Protocol:
    """None of this changes a score, so it is applied once the systems are tested.

    counted: the trials that the figures are of; None for all.
    groups: by name, parts of those that get figures of their own.
    """

    p_target: float
    counted: Subset | None
    groups: dict[str, Subset]

    @classmethod
    def of(cls, corpus: Corpus, p_target: float, same: Sequence[str] = (), by: Sequence[str] = ()) -> "Protocol":
        """`same` and `by` are the settings of those names."""
        check_prior(p_target)
        if not same and not by:
            return cls(p_target, None, {})
        is_counted = matched_trials(corpus, same)
        groups: dict[str, Subset] = {}
        for column in by:
            groups |= groups_by(corpus, column, is_counted)
        return cls(p_target, Subset.of(corpus.trials, is_counted) if same else None, groups)

    def applied_to(self, result: Result) -> Result:
        """Given a result on all the corpus's trials."""
        result = replace(result, p_target=self.p_target)
        groups = {name: _within(result, subset) for name, subset in self.groups.items()}
        return replace(_within(result, self.counted) if self.counted else result, groups=groups)


def _within(result: Result, subset: Subset) -> Result:
    whole = result.scores
    is_accepted = None if whole.is_accepted is None else whole.is_accepted[subset.positions]
    scores = replace(whole, trials=subset.trials, values=whole.values[subset.positions], is_accepted=is_accepted)
    # Open-set figures are of naming a test among all the speakers.
    return replace(result, scores=scores, open_set=None)
