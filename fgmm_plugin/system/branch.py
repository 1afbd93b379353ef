"""One back-end with its scorer and its cohort. A system has one branch, or fuses several."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..backends import Backend
from ..errors import InputError
from ..frontend.speech import Speech
from ..frontend.store import Lazy
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from ..runtime.progress import progress
from ..runtime.stateful import Stateful
from ..scoring import Scorer
from ..scoring.scorer import matsui_furui

ENROL_BATCH = 64
TEST_BATCH = 256
# Below this share of all pairs, a batch scores each test against its own models only.
SPARSE_BELOW = 0.2


@dataclass(frozen=True, eq=False)
class Models:
    """Enrolled speakers, as one branch sees them. It never changes, so what is prepared from it cannot go stale."""

    tensors: Tensor  # [M, ...]
    moments: Tensor  # [M, 2]: of each model's scores on cohort speech
    prepared: list[Any] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.tensors)

    def __getitem__(self, index: Any) -> "Models":
        return Models(self.tensors[index], self.moments[index])

    @staticmethod
    def join(parts: Sequence["Models"]) -> "Models":
        return Models(torch.cat([part.tensors for part in parts]), torch.cat([part.moments for part in parts]))


@dataclass(frozen=True)
class Pairs:
    """Which tests meet which models, and who is to be treated as unknown to the system."""

    tests: Tensor  # [N] indices
    models: Tensor
    own_model: Tensor | None = None  # [U]: each test's speaker among the models, or -1
    own_cohort_model: Tensor | None = None

    @classmethod
    def all(cls, n_tests: int, n_models: int, **known: Tensor) -> "Pairs":
        return cls(torch.arange(n_tests).repeat_interleave(n_models), torch.arange(n_models).repeat(n_tests), **known)


class Branch(Stateful):
    cohort_models: Tensor
    cohort_rows: Tensor
    cohort_lengths: Tensor

    def __init__(self, backend: Backend, scorer: Scorer) -> None:
        super().__init__()
        if not isinstance(backend, Backend) or backend.frontend is None:
            raise InputError(
                f"model must be a fgmm_plugin.backends.Backend with a frontend; got {type(backend).__name__}"
            )
        self.backend, self.frontend, self.scorer = backend, backend.frontend, scorer
        self.declare("cohort_models", "cohort_rows", "cohort_lengths")

    def rows(self, speech: Speech) -> Sequence[Tensor]:
        encode = self.backend.encode
        return speech.encode(self.frontend, encode) if encode else speech.extract(self.frontend)[0]

    def enrolment_rows(self, speech: Speech, groups: Sequence[Sequence[int]]) -> Sequence[Tensor]:
        """For each group of utterances, their rows end to end; the order lets later audio be appended."""
        versions = [self.rows(speech.under(condition)) for condition in self.backend.enrol_under]

        def gather(group: Sequence[int]) -> Tensor:
            parts = [version[index] for index in group for version in versions]
            return torch.cat([part for part in parts if len(part)] or [torch.empty(0, 0)])

        return Lazy(gather, groups)

    def train_models(self, speakers: Sequence[Tensor], processes: ProcessGroup = SINGLE_PROCESS) -> Tensor:
        def enroll(first: int) -> Tensor:
            bar.update()
            return self.backend.enroll(list(speakers[first : first + ENROL_BATCH])).cpu()

        starts = range(0, len(speakers), ENROL_BATCH)
        with progress("Enrolment", total=len(processes.share(starts))) as bar:
            return torch.cat(processes.map(enroll, starts))

    def with_moments(self, tensors: Tensor, processes: ProcessGroup = SINGLE_PROCESS) -> Models:
        if not self.scorer.uses_cohort_speech:
            return Models(tensors, torch.zeros(len(tensors), 2, dtype=torch.float64))
        impostors = self.cohort_rows.cpu().split(self.cohort_lengths.tolist())

        def moments(models: Tensor) -> Tensor:
            return self.scorer.moments(self._dense(impostors, Models(models, torch.empty(0)))[0].transpose(0, 1))

        return Models(tensors, torch.cat(processes.map(moments, tensors.split(ENROL_BATCH))))

    def set_cohort_speech(self, utterances: Sequence[Tensor]) -> None:
        heard = [rows for rows in utterances if len(rows)]
        self.cohort_rows, self.cohort_lengths = torch.cat(heard), torch.tensor(list(map(len, heard)))

    def cohort(self) -> Models:
        return Models(self.cohort_models, torch.empty(len(self.cohort_models), 2))

    def score(
        self,
        rows: Sequence[Tensor],
        models: Models,
        cohort: Models,
        pairs: Pairs,
        processes: ProcessGroup = SINGLE_PROCESS,
    ) -> Tensor:
        """Normalised scores [N]; NaN where the test has no rows."""
        order = pairs.tests.argsort(stable=True)
        edges = torch.searchsorted(pairs.tests[order], torch.arange(0, len(rows) + TEST_BATCH, TEST_BATCH)).diff()
        batches = [batch for batch in order.split(edges.tolist()) if len(batch)]

        def score_batch(batch: Tensor) -> Tensor:
            bar.update()
            tests, places = pairs.tests[batch].unique_consecutive(return_inverse=True)
            utterances = [rows[index] for index in tests.tolist()]
            heard = torch.tensor([len(utterance) > 0 for utterance in utterances])
            scores, kept = torch.full((len(batch),), torch.nan, dtype=torch.float64), heard[places]
            if heard.any():
                known = (own if own is None else own[tests[heard]] for own in (pairs.own_model, pairs.own_cohort_model))
                wanted = Pairs((heard.cumsum(0) - 1)[places[kept]], pairs.models[batch[kept]], *known)
                scores[kept] = self._normalised([u for u in utterances if len(u)], models, cohort, wanted)
            return scores

        scores = torch.empty(len(order), dtype=torch.float64)
        with progress("Scoring", total=len(processes.share(batches))) as bar:
            scores[order] = torch.cat(processes.map(score_batch, batches))
        return scores

    def _normalised(self, utterances: list[Tensor], models: Models, cohort: Models, pairs: Pairs) -> Tensor:
        scorer = self.scorer
        if scorer.score_norm == "posterior":
            matrix, lengths = scorer.glm(self._dense(utterances, models)[0]), torch.tensor(list(map(len, utterances)))
            return matsui_furui(matrix, lengths, _one_hot(pairs.own_model, len(models)))[pairs.tests, pairs.models]
        is_dense = len(pairs.tests) >= SPARSE_BELOW * len(utterances) * len(models)
        matrices = self._dense(utterances, *[models] * is_dense, *[cohort] * scorer.uses_cohort_models)
        if is_dense:
            raw = matrices[0][pairs.tests, pairs.models]
        else:
            own = zip(utterances, pairs.models.split(pairs.tests.bincount().tolist()), strict=True)
            raw = torch.cat([self._dense([utterance], models[chosen])[0][0] for utterance, chosen in own])
        test_moments = None
        if scorer.uses_cohort_models:
            test_moments = scorer.moments(matrices[-1], _one_hot(pairs.own_cohort_model, len(cohort)))[pairs.tests]
        return scorer.standardise(scorer.glm(raw), test_moments, models.moments[pairs.models])

    def _dense(self, utterances: Sequence[Tensor], *sets: Models) -> list[Tensor]:
        """For each set of models, raw scores [U, M, k]."""
        for models in (models for models in sets if not models.prepared):
            models.prepared.append(self.backend.prepare(models.tensors))
        matrices = self.backend.score_each(utterances, [models.prepared[0] for models in sets]) if sets else []
        if not all(scores.isfinite().all() for scores in matrices):
            raise InputError(f"{type(self.backend).__name__} gave scores that are not finite")
        return [scores.detach().cpu().double() for scores in matrices]


def _one_hot(indices: Tensor | None, count: int) -> Tensor | None:
    return None if indices is None else indices[:, None] == torch.arange(count)
