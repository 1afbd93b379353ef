"""A whole recogniser, from speech to calibrated scores. Recipes and inference both score through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..backends import Backend
from ..data.segments import Condition
from ..errors import InputError, check_choice, check_range
from ..frontend.cues import LIMITS, SECONDS, SNR, SPEECHLIKE, measure_cues
from ..frontend.speech import Speech
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from ..runtime.stateful import Stateful
from ..scoring import GLM, Calibration, Scorer
from ..scoring.scorer import NORMS
from .branch import Branch, Models, Pairs

# Fusion weights move from their clean to their noisy values as a test's SNR falls through this range.
CLEAN_DB, NOISY_DB = 24.0, 14.0
AUTO_NORM = "s"
MIN_SECONDS = 0.09  # of speech, in a recording that is scored


@dataclass(frozen=True)
class Gallery:
    """Enrolled speakers: their names, and for each branch their models and its cohort."""

    names: list[str]
    models: list[Models]
    cohorts: list[Models]


class System(Stateful):
    """backends: one back-end, or a list to fuse; a list within the list counts as one in the first weights.

    score_norm: see `Scorer`; "auto" is "s" with background speakers and "posterior" without.
    development: further conditions under which the development tests are heard.
    fusion_shrink: how firmly the fitted fusion weights are held to the back-ends' shares.
    """

    speech_limits: Tensor

    def __init__(
        self,
        backends: Any,
        score_norm: str = "auto",
        cohort_size: int = 200,
        cohort_top: int = 50,
        calibration: Calibration | None = None,
        development: Sequence[Condition] = (),
        fusion_shrink: float = 0.02,
    ) -> None:
        super().__init__()
        check_choice("score_norm", score_norm, ("auto", *NORMS))
        check_range("cohort_size", cohort_size, 3, whole=True)
        check_range("fusion_shrink", fusion_shrink, 0)
        self.branches = [Branch(backend, Scorer("none", cohort_top)) for backend in _flatten(backends)]
        self.parts = torch.nn.ModuleList(self.branches)
        self.shares, self.fusion_shrink = _shares(backends), fusion_shrink
        self.requested_norm, self.cohort_size, self.development = score_norm, cohort_size, list(development)
        self.fusion, self.calibration = GLM(), calibration or Calibration()
        self.declare("speech_limits")
        self.eval()

    @property
    def score_norm(self) -> str:
        return self.branches[0].scorer.score_norm

    def use_norm(self, score_norm: str) -> None:
        check_choice("score_norm", score_norm, NORMS)
        for branch in self.branches:
            branch.scorer.score_norm = score_norm

    def cues(self, speech: Speech) -> Tensor:
        """[U, 6], see `measure_cues`; zeros for silence."""
        return torch.cat([rows if len(rows) else torch.zeros(1, 6) for rows in speech.extract(measure_cues)[0]])

    def objections(self, cues: Tensor) -> list[str | None]:
        """For each utterance, why it is not speech; None if it is."""
        low, reasons = cues[:, SPEECHLIKE] < self.speech_limits.cpu(), list(LIMITS)
        return [
            "silent or too short"
            if seconds < MIN_SECONDS
            else f"not speech ({reasons[lows.index(True)]})"
            if any(lows)
            else None
            for seconds, lows in zip(cues[:, SECONDS].tolist(), low.tolist(), strict=True)
        ]

    def enroll(
        self, names: Sequence[str], rows: Sequence[Sequence[Tensor]], processes: ProcessGroup = SINGLE_PROCESS
    ) -> Gallery:
        """`rows` holds, for each branch, each speaker's enrolment rows."""
        self.check_enough(names, rows)
        pairs = zip(self.branches, rows, strict=True)
        return self.gallery(
            names, [branch.with_moments(branch.train_models(own, processes), processes) for branch, own in pairs]
        )

    def gallery(self, names: Sequence[str], models: list[Models]) -> Gallery:
        return Gallery(list(names), models, [branch.cohort() for branch in self.branches])

    def check_enough(self, names: Sequence[str], rows: Sequence[Sequence[Tensor]]) -> None:
        for branch, speakers in zip(self.branches, rows, strict=True):
            for name, own in zip(names, speakers, strict=True):
                if len(own) < branch.backend.min_rows:
                    raise InputError(
                        f"speaker {name!r} has too few frames of speech to enrol: {len(own)}, "
                        f"and the back-end needs {branch.backend.min_rows}"
                    )

    def branch_scores(self, speech: Speech, gallery: Gallery, pairs: Pairs) -> Tensor:
        """[N, branches], normalised."""
        parts = zip(self.branches, gallery.models, gallery.cohorts, strict=True)
        return torch.stack(
            [b.score(b.rows(speech), models, cohort, pairs, speech.processes) for b, models, cohort in parts], 1
        )

    def fuse(self, scores: Tensor, cues: Tensor) -> Tensor:
        return self.fusion(scores, noisiness(cues))

    def score(self, speech: Speech, cues: Tensor, gallery: Gallery, pairs: Pairs) -> Tensor:
        """Log-likelihood ratios [N]; NaN where the test holds no speech."""
        cues = cues[pairs.tests]
        ratios = self.calibration(self.fuse(self.branch_scores(speech, gallery, pairs), cues), cues[:, SECONDS])
        return ratios.where(cues[:, SECONDS] > 0, torch.nan)

    def prefetch(self, speech: Speech, cues: bool = True) -> None:
        """Fill the store for all branches from one decoding of the audio."""
        speech.extract(*(branch.frontend for branch in self.branches), *[measure_cues] * cues)


def noisiness(cues: Tensor) -> Tensor:
    return ((CLEAN_DB - cues[:, SNR].double()) / (CLEAN_DB - NOISY_DB)).clamp(0, 1)


def _flatten(backends: Any) -> list[Backend]:
    return [one for member in backends for one in _flatten(member)] if isinstance(backends, list) else [backends]


def _shares(backends: Any) -> Tensor:
    """[2, branches]. Those of a list add up to 1, as a plain back-end's do."""
    if not isinstance(backends, list):
        return torch.tensor(backends.share, dtype=torch.float64)[:, None]
    shares = torch.cat([_shares(member) for member in backends], 1)
    return shares / shares.sum(1, keepdim=True)
