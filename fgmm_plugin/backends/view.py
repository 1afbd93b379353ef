"""One of a ready model's ways of hearing a voice: an embedding back-end, with a cohort of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..mixture.product import product
from ..runtime.stateful import Stateful
from ..scoring.normalisation import AdaptiveSNorm
from .embedding import EmbeddingBackend
from .quantised import Quantised
from .supervector import Supervector

RATE = 16000
# Longer speech is embedded a stretch at a time, which bounds memory.
STRETCH_SAMPLES = 60 * RATE
# A row sums its windows' unit vectors and session factors, each times a weight w, and then w, w^2 and w * seconds.
N_SUMS = 3
# A model is a direction, a session, and then the measures that a `Side` names.
N_EXTRAS = 5
MAX_WINDOW_COSINE = 0.9
# Shorter windows are single words, which are alike for what they say. They count for much less.
SOUND_WINDOW_SECONDS = 1.1
# Added to each factor's variance, as a share of their mean.
FACTOR_FLOOR = 0.02
# An ordinary recording often has this cosine with a fault's direction.
CHANCE_MARK = 0.04


@dataclass(frozen=True)
class Embedded:
    """N speakers or tests, in one view."""

    directions: Tensor  # [N, E], of length 1
    sessions: Tensor  # [N, R]: how their recordings differ from ordinary ones, which have a length of about 1
    marks: Tensor  # [N, K]: how plainly they bear the mark of each of K faults
    measures: Tensor  # [N, N_EXTRAS]


class View(Stateful):
    """backend: turns speech into an embedding for each window, and projects them to where the cosine compares them.

    is_wide: whether it relies on frequencies that a telephone lacks.
    top: how many of the nearest cohort members normalise a score.
    """

    usual_steadiness: Tensor

    def __init__(self, backend: EmbeddingBackend, is_wide: bool = True, top: int = 30) -> None:
        super().__init__()
        self.backend = backend
        self.is_wide = is_wide
        self.normalisation = AdaptiveSNorm(top)
        self.cohort = Quantised()  # [N, E], of length 1
        self.declare("usual_steadiness")

    @property
    def size(self) -> int:
        return self.cohort.values.shape[1]

    @property
    def n_factors(self) -> int:
        return 0

    @property
    def row_size(self) -> int:
        return self.size + self.n_factors + N_SUMS

    @property
    def model_size(self) -> int:
        return self.size + self.n_factors + N_EXTRAS

    def frames(self, speech: Tensor) -> Tensor:
        """[samples] at 16 kHz -> [T, D]."""
        assert self.backend.frontend is not None
        return self.backend.frontend(speech, RATE)

    def describe(self, speech: Tensor, importance: float = 1.0) -> Tensor:
        """[samples] at 16 kHz -> a row [E + R + N_SUMS] that adds up over recordings; empty if there are no frames.

        importance: how much each of its seconds counts.
        """
        rows = []
        for stretch in speech.tensor_split(1 + len(speech) // STRETCH_SAMPLES):
            frames = self.frames(stretch)
            if len(frames):
                windows = self._embed(frames)
                window_seconds = len(stretch) / RATE / len(windows)
                weight = importance * window_seconds
                sums = len(windows) * torch.tensor([weight, weight**2, weight * window_seconds])
                rows.append(torch.cat([weight * windows.sum(0), sums]))
        return torch.stack(rows).sum(0) if rows else torch.empty(0)

    def fit_cohort(self, rows: Tensor, usual_quantile: float) -> None:
        """From the rows of other people's speech."""
        vectors, _, sums = self._parts(rows)
        self.cohort.store(normalize(vectors))
        steadiness, _ = _steadiness(vectors, sums)
        self.usual_steadiness = steadiness.quantile(usual_quantile)

    def enroll(self, rows: Tensor) -> Tensor:
        """[N, row_size] -> [N, model_size]."""
        vectors, factors, sums = self._parts(rows)
        directions = normalize(vectors)
        measures = torch.stack([sums[:, 0], *_steadiness(vectors, sums)], 1)
        statistics = self.normalisation.statistics(product(directions, self.cohort().T))
        return torch.cat([directions, self._sessions(factors), measures, statistics], 1)

    def unpack(self, models: Tensor) -> Embedded:
        """From [N, model_size]."""
        directions, sessions, measures = models.split([self.size, self.n_factors, N_EXTRAS], dim=1)
        directions = directions.contiguous()
        return Embedded(directions, sessions, self._marks(directions), measures)

    def fetch(self, prefix: str) -> dict[str, Tensor]:
        """The state that comes from a published model, which is downloaded if need be."""
        return self.backend.encoder.fetch(f"{prefix}backend.encoder.")

    def learnt_state(self) -> dict[str, Tensor]:
        """All other state. A whitening is large, and loses nothing that matters in half precision."""
        fetched = self.fetch("")
        state = {key: tensor for key, tensor in self.state_dict().items() if key not in fetched}
        return {key: tensor.half() if key.endswith("whitening") else tensor for key, tensor in state.items()}

    def _embed(self, frames: Tensor) -> Tensor:
        """[T, D] -> [windows, E + R], on the CPU."""
        return self.backend.comparer.project(self.backend.encode(frames)).float().cpu()

    def _parts(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The sums of the unit vectors [N, E], the mean factors [N, R], and the other sums [N, N_SUMS]."""
        vectors, factors, sums = rows.tensor_split([-self.n_factors - N_SUMS, -N_SUMS], dim=1)
        return vectors, factors / sums[:, :1], sums

    def _sessions(self, factors: Tensor) -> Tensor:
        return factors

    def _marks(self, directions: Tensor) -> Tensor:
        return directions[:, :0]


class SessionView(View):
    """A view from a `Supervector`, which also says what it can of the recording.

    No channel is taken out in full, so two recordings with the same unusual session factors are alike whoever speaks.
    And each kind of fault leaves a mark: it turns all supervectors a little in one direction.
    """

    usual_factors: Tensor  # [R]
    factor_scaling: Tensor  # [R, R]

    def __init__(self, backend: EmbeddingBackend, is_wide: bool = True, top: int = 30) -> None:
        super().__init__(backend, is_wide, top)
        self.fault_directions = Quantised()  # [K, E], of length 1
        self.declare("usual_factors", "factor_scaling")

    @property
    def n_factors(self) -> int:
        return self._supervector.rank

    def fit_sessions(self, rows: Tensor) -> None:
        """From the rows of ordinary recordings."""
        _, factors, _ = self._parts(rows)
        covariance = factors.T.cov()
        floor = FACTOR_FLOOR * covariance.diagonal().mean() * torch.eye(self.n_factors)
        self.usual_factors = factors.mean(0)
        self.factor_scaling = torch.linalg.cholesky(self.n_factors * (covariance + floor)).inverse()

    def fit_marks(self, without_fault: Tensor, with_each_fault: Sequence[Tensor]) -> None:
        """From the rows of the same recordings as they were, and with each fault."""
        means = torch.stack([normalize(self._parts(rows)[0]).mean(0) for rows in (without_fault, *with_each_fault)])
        self.fault_directions.store(normalize(means[1:] - means[0]))

    @property
    def _supervector(self) -> Supervector:
        assert isinstance(self.backend.encoder, Supervector)
        return self.backend.encoder

    def _embed(self, frames: Tensor) -> Tensor:
        supervectors, factors = self._supervector.analyse(self.backend.windows(frames))
        return torch.cat([self.backend.comparer.project(supervectors).float(), factors], 1).cpu()

    def _sessions(self, factors: Tensor) -> Tensor:
        return (factors - self.usual_factors) @ self.factor_scaling.T

    def _marks(self, directions: Tensor) -> Tensor:
        return (product(directions, self.fault_directions().T) - CHANCE_MARK).relu()


def _steadiness(vectors: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
    """[N, E] and [N, N_SUMS] -> `Side.steadiness` and `Side.evidence`, from the mean cosine of two windows."""
    weights, squared_weights, weighted_seconds = sums.T
    pairs = (weights.square() - squared_weights).clamp(min=0)
    mean_cosine = (vectors.square().sum(1) - squared_weights) / pairs.clamp(min=1e-3 * squared_weights)
    mean_cosine = mean_cosine.clamp(max=MAX_WINDOW_COSINE)
    window_seconds = weighted_seconds / weights
    soundness = (window_seconds / SOUND_WINDOW_SECONDS).clamp(max=1) ** 3
    return mean_cosine / (1 - mean_cosine) / window_seconds, soundness * pairs / weights
