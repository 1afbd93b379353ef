"""The GLM over a back-end's bounds, then score normalisation. Every score in the package passes through it."""

import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from ..runtime.stateful import Stateful
from .glm import GLM
from .normalisation import NORMALISATIONS, Context, Normalisation

BOUNDS_SHRINK = 0.01


class Scorer(Stateful):
    """score_norm: a name in `NORMALISATIONS`, such as "t".

    top: how many of the highest cohort scores an adaptive normalisation uses.
    """

    def __init__(self, score_norm: str = "none", top: int = 50) -> None:
        super().__init__()
        check_choice("score_norm", score_norm, NORMALISATIONS)
        check_range("cohort_top", top, 2, whole=True)
        self.score_norm = score_norm
        self.top = top
        self.glm = GLM()

    @property
    def normalisation(self) -> Normalisation:
        return NORMALISATIONS[self.score_norm](self.top)

    def fit(self, scores: Tensor, is_target: Tensor) -> float:
        """Weigh the bounds on development trials, [U, M, k] and [U, M]. Returns their Cllr."""
        # What shifts all of one test's scores is normalisation's to remove, not the GLM's.
        centred = scores - scores.mean(1, keepdim=True)
        cllr = self.glm.fit(centred.flatten(0, 1), is_target.flatten(), shrink=BOUNDS_SHRINK)
        self.glm.weights /= self.glm.weights.sum(1, keepdim=True)
        self.glm.bias.zero_()
        return cllr

    def model_statistics(self, model_cohort: Tensor) -> Tensor:
        """Cohort speech against the models [N, M, k] -> what normalisation needs of each model, [M, S]."""
        return self.normalisation.statistics(self.glm(model_cohort.transpose(0, 1)))

    def forward(
        self,
        scores: Tensor,
        test_cohort: Tensor | None = None,
        model_cohort: Tensor | None = None,
        lengths: Tensor | None = None,
        *,
        model_statistics: Tensor | None = None,
        is_absent: Tensor | None = None,
    ) -> Tensor:
        """A back-end's scores [U, M, k] -> normalised scores [U, M].

        test_cohort: the tests against cohort models, [U, N, k]; NaN where one is of the test's own speaker.
        model_cohort: cohort speech against the models, [N, M, k]; or give its `model_statistics`, [M, S].
        lengths, is_absent: see `Context`.
        """
        normalisation = self.normalisation
        reduced = self.glm(scores)
        if model_cohort is not None:
            model_statistics = self.model_statistics(model_cohort)
        lacks_models = normalisation.needs_cohort_models and test_cohort is None
        lacks_speech = normalisation.needs_cohort_speech and model_statistics is None
        if lacks_models or lacks_speech:
            raise InputError(f"score_norm={self.score_norm!r} needs scores against a cohort")

        unset = reduced.new_empty(0)
        context = Context(
            test_statistics=unset if test_cohort is None else normalisation.statistics(self.glm(test_cohort))[:, None],
            model_statistics=unset if model_statistics is None else model_statistics,
            lengths=reduced.new_ones(len(reduced)) if lengths is None else lengths,
            is_absent=torch.zeros_like(reduced, dtype=torch.bool) if is_absent is None else is_absent,
        )
        return normalisation(reduced, context)
