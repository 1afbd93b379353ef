"""One back-end with its scorer and its cohort. A system has one branch, or fuses several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..backends import Backend, full_precision
from ..data.trials import Trials
from ..errors import InputError
from ..frontend.speech import Extractor, Speech
from ..frontend.store import Lazy
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from ..runtime.progress import progress
from ..runtime.stateful import Stateful
from ..scoring import Scorer
from .speakers import Models

ENROL_BATCH = 64
TEST_BATCH = 256
# Below this share of all pairs, a batch scores each test against its own models only.
SPARSE_BELOW = 0.2
# The posterior sums the other speakers' likelihoods over a test's frames, so the nearest speaker dominates. Were an
# embedding one frame, all would count alike, and a score would tell more of their number than of the voice.
FRAMES_PER_EMBEDDING = 200


@dataclass(frozen=True)
class LeftOut:
    """Each test's own speaker among the models and among the cohort's, [U], or -1.

    Normalisation leaves them out, so that a non-target trial is what a stranger's would be.
    """

    models: Tensor
    cohort_models: Tensor

    @classmethod
    def nobody(cls, n_tests: int) -> "LeftOut":
        return cls(torch.full((n_tests,), -1), torch.full((n_tests,), -1))

    def __getitem__(self, tests: Tensor) -> "LeftOut":
        return LeftOut(self.models[tests], self.cohort_models[tests])


class Branch(Stateful):
    """An utterance's features are its frames [T, D] or, if the back-end encodes them, its embeddings [R, W]."""

    cohort_models: Tensor  # [N, ...]
    cohort_features: Tensor  # those of all the cohort's utterances, end to end
    cohort_lengths: Tensor  # [utterances]
    frames_per_row: Tensor  # what a row of features counts as in normalisation

    def __init__(self, backend: Backend, scorer: Scorer) -> None:
        super().__init__()
        if not isinstance(backend, Backend) or backend.frontend is None:
            raise InputError(
                f"model must be a fgmm_plugin.backends.Backend with a frontend; got {type(backend).__name__}"
            )
        self.backend = backend
        self.scorer = scorer
        self.declare("cohort_models", "cohort_features", "cohort_lengths")
        self.register_buffer("frames_per_row", torch.tensor(FRAMES_PER_EMBEDDING if backend.encode else 1))
        self._cohort: Models | None = None

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        state_dict.setdefault(prefix + "frames_per_row", torch.tensor(1))  # a model that lacks it was calibrated so
        super()._load_from_state_dict(state_dict, prefix, *args)

    @property
    def frontend(self) -> Extractor:
        assert self.backend.frontend is not None
        return self.backend.frontend

    # Features

    def features(self, speech: Speech) -> Sequence[Tensor]:
        """Each utterance's."""
        if self.backend.encode:
            return speech.encode(self.frontend, self.backend.encode_all)
        [frames] = speech.extract(self.frontend)
        return frames

    def enrolment_features(self, speech: Speech, groups: Sequence[Sequence[int]]) -> Sequence[Tensor]:
        """For each group of utterances, their features end to end, in an order that lets later audio be appended."""
        versions = [self.features(speech.under(condition)) for condition in self.backend.enrol_under]

        def gather(group: Sequence[int]) -> Tensor:
            return self.backend.pool(join_features([version[index] for index in group for version in versions]))

        return Lazy(gather, groups)

    # Training and enrolment

    @full_precision
    def train_models(self, speakers: Sequence[Tensor], processes: ProcessGroup = SINGLE_PROCESS) -> Tensor:
        """Each speaker's features -> models [M, ...]."""

        def enroll_batch(first: int) -> Tensor:
            bar.update()
            return self.backend.enroll(list(speakers[first : first + ENROL_BATCH])).cpu()

        firsts = range(0, len(speakers), ENROL_BATCH)
        with progress("Enrolment", total=len(processes.share(firsts))) as bar:
            return torch.cat(processes.map(enroll_batch, firsts))

    def with_statistics(self, models: Tensor, processes: ProcessGroup = SINGLE_PROCESS) -> Models:
        """Models [M, ...], with what normalisation needs to know of each."""
        if not self.scorer.normalisation.needs_cohort_speech:
            return Models.without_statistics(models)
        cohort_speech = self.cohort_features.cpu().split(self.cohort_lengths.tolist())

        def statistics(batch: Tensor) -> Tensor:
            [scores] = self._raw_scores(cohort_speech, [Models.without_statistics(batch)])
            return self.scorer.model_statistics(scores)

        return Models(models, torch.cat(processes.map(statistics, models.split(ENROL_BATCH))))

    def set_cohort_speech(self, utterances: Sequence[Tensor]) -> None:
        with_speech = [features for features in utterances if len(features)]
        self.cohort_features = torch.cat(with_speech)
        self.cohort_lengths = torch.tensor([len(features) for features in with_speech])

    def tune(self, utterances: Sequence[Tensor], models: Tensor, is_target: Tensor) -> None:
        """Choose a type-2 back-end's k, and the GLM's weights on its bounds, on trials `is_target` [U, M]."""

        def fit_scorer() -> float:
            return self.scorer.fit(self.backend(utterances, models).cpu(), is_target)

        self.backend.tune(fit_scorer)
        n_bounds = self.backend(utterances[:1], models[:1]).shape[-1]
        if n_bounds > 1:
            fit_scorer()
        self._cohort = None  # it was prepared for another k

    def summary(self) -> dict[str, Any]:
        summary = self.backend.summary()
        bound_weights = self.scorer.glm.weights
        if bound_weights.shape[-1] > 1:
            summary = summary | {"bound_weights": bound_weights[0].tolist()}
        return summary

    # Scoring

    def score(
        self,
        features: Sequence[Tensor],
        models: Models,
        trials: Trials,
        left_out: LeftOut,
        processes: ProcessGroup = SINGLE_PROCESS,
    ) -> Tensor:
        """Each test's features -> the trials' normalised scores [N]; NaN where a test has no features."""
        trial_tests = torch.from_numpy(trials.tests).long()
        trial_models = torch.from_numpy(trials.models).long()

        def score_batch(batch: Tensor) -> Tensor:
            bar.update()
            loaded = {test: features[test] for test in trial_tests[batch].unique().tolist()}
            utterances = {test: utterance for test, utterance in loaded.items() if len(utterance)}
            scores = torch.full((len(batch),), torch.nan, dtype=torch.float64)
            if not utterances:
                return scores
            tests = torch.tensor(list(utterances))
            is_scored = torch.isin(trial_tests[batch], tests)
            rows = torch.searchsorted(tests, trial_tests[batch[is_scored]])
            columns = trial_models[batch[is_scored]]
            scores[is_scored] = self._normalised(list(utterances.values()), models, rows, columns, left_out[tests])
            return scores

        batches = _batches_by_test(trial_tests)
        scores = torch.empty(len(trials), dtype=torch.float64)
        with progress("Scoring", total=len(processes.share(batches))) as bar:
            scores[torch.cat(batches)] = torch.cat(processes.map(score_batch, batches))
        return scores

    def _normalised(
        self, utterances: list[Tensor], models: Models, rows: Tensor, columns: Tensor, left_out: LeftOut
    ) -> Tensor:
        """The cells at `rows` and `columns`, [n] and in order of row, of the normalised scores [U, M]."""
        normalisation = self.scorer.normalisation
        cohorts = [self._prepared_cohort()] if normalisation.needs_cohort_models else []
        statistics = models.statistics
        if normalisation.is_closed_set or len(rows) >= SPARSE_BELOW * len(utterances) * len(models):
            model_numbers = torch.arange(len(models))
            scores, *cohort_scores = self._raw_scores(utterances, [models, *cohorts])
        else:
            cohort_scores = self._raw_scores(utterances, cohorts)
            cells = self._raw_cells(utterances, models, rows, columns)
            # Only the models that these trials name get a column.
            model_numbers, columns = columns.unique(return_inverse=True)
            statistics = statistics[model_numbers]
            scores = cells.new_zeros(len(utterances), len(model_numbers), cells.shape[-1])
            scores[rows, columns] = cells

        test_cohort = None
        if cohort_scores:
            is_own = left_out.cohort_models[:, None] == torch.arange(len(self.cohort_models))
            test_cohort = cohort_scores[0].masked_fill(is_own[..., None], torch.nan)
        normalised = self.scorer(
            scores,
            test_cohort,
            lengths=int(self.frames_per_row) * torch.tensor([len(utterance) for utterance in utterances]),
            model_statistics=statistics,
            is_absent=left_out.models[:, None] == model_numbers,
        )
        return normalised[rows, columns]

    def _raw_cells(self, utterances: list[Tensor], models: Models, rows: Tensor, columns: Tensor) -> Tensor:
        """[n, k]: each utterance is scored against its own few models."""
        cells = []
        for utterance, wanted in zip(utterances, columns.split(rows.bincount().tolist()), strict=True):
            [scores] = self._raw_scores([utterance], [models[wanted]])
            cells.append(scores[0])
        return torch.cat(cells)

    @full_precision
    def _raw_scores(self, utterances: Sequence[Tensor], model_sets: Sequence[Models]) -> list[Tensor]:
        """For each set of models, the back-end's scores [U, M, k]."""
        if not model_sets:
            return []
        for models in model_sets:
            if models.prepared is None:
                models.prepared = self.backend.prepare(models.tensors[:])  # the slice reads any that are on disk
        matrices = self.backend.score_each(utterances, [models.prepared for models in model_sets])
        if not all(scores.isfinite().all() for scores in matrices):
            raise InputError(f"{type(self.backend).__name__} gave scores that are not finite")
        return [scores.detach().cpu().double() for scores in matrices]

    def _prepared_cohort(self) -> Models:
        # Training, loading and moving to a device each replace the buffer.
        if self._cohort is None or self._cohort.tensors is not self.cohort_models:
            self._cohort = Models.without_statistics(self.cohort_models)
        return self._cohort


def join_features(parts: Sequence[Tensor]) -> Tensor:
    """Features [R, W] end to end. Those that are empty may have any width."""
    filled = [part for part in parts if len(part)]
    return torch.cat(filled) if filled else torch.empty(0, 0)


def _batches_by_test(trial_tests: Tensor) -> list[Tensor]:
    """Trial numbers in order of test, split so that each batch covers at most `TEST_BATCH` tests."""
    order = trial_tests.argsort(stable=True)
    sizes = (trial_tests // TEST_BATCH).bincount()
    return [batch for batch in order.split(sizes.tolist()) if len(batch)]
