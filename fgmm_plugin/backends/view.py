"""One of a ready model's ways of hearing a voice: an embedding back-end, with a cohort of its own."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..mixture.product import product
from ..runtime.stateful import Stateful
from ..scoring.normalisation import AdaptiveSNorm
from .embedding import EmbeddingBackend
from .quantised import Quantised

RATE = 16000
# Longer speech is embedded a stretch at a time, which bounds memory.
STRETCH_SAMPLES = 60 * RATE
# A row is the sum of its windows' unit vectors, each times a weight w, and then the sums of w, w^2 and w * seconds.
N_SUMS = 3
# A model is a direction, and then the measures that a `Side` names.
N_EXTRAS = 5
MAX_WINDOW_COSINE = 0.9
# Shorter windows are single words, which are alike for what they say. They count for much less.
SOUND_WINDOW_SECONDS = 1.1


@dataclass(frozen=True)
class Embedded:
    """N speakers or tests, in one view."""

    directions: Tensor  # [N, E], of length 1
    measures: Tensor  # [N, N_EXTRAS]

    @classmethod
    def of(cls, models: Tensor) -> Self:
        """From [N, E + N_EXTRAS], as `View.enroll` gives them."""
        return cls(models[:, :-N_EXTRAS].contiguous(), models[:, -N_EXTRAS:])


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

    def frames(self, speech: Tensor) -> Tensor:
        """[samples] at 16 kHz -> [T, D]."""
        assert self.backend.frontend is not None
        return self.backend.frontend(speech, RATE)

    def describe(self, speech: Tensor, importance: float = 1.0) -> Tensor:
        """[samples] at 16 kHz -> a row [E + N_SUMS] that adds up over recordings; empty if there are no frames.

        importance: how much each of its seconds counts.
        """
        rows = []
        for stretch in speech.tensor_split(1 + len(speech) // STRETCH_SAMPLES):
            frames = self.frames(stretch)
            if len(frames):
                windows = self.backend.comparer.project(self.backend.encode(frames)).float().cpu()
                window_seconds = len(stretch) / RATE / len(windows)
                weight = importance * window_seconds
                sums = len(windows) * torch.tensor([weight, weight**2, weight * window_seconds])
                rows.append(torch.cat([weight * windows.sum(0), sums]))
        return torch.stack(rows).sum(0) if rows else torch.empty(0)

    def fit_cohort(self, rows: Tensor, usual_quantile: float) -> None:
        """From the rows [N, E + N_SUMS] of other people's speech."""
        self.cohort.store(normalize(rows[:, :-N_SUMS]))
        steadiness, _ = _steadiness(rows)
        self.usual_steadiness = steadiness.quantile(usual_quantile)

    def enroll(self, rows: Tensor) -> Tensor:
        """[N, E + N_SUMS] -> [N, E + N_EXTRAS]."""
        directions = normalize(rows[:, :-N_SUMS])
        measures = torch.stack([rows[:, -N_SUMS], *_steadiness(rows)], 1)
        statistics = self.normalisation.statistics(product(directions, self.cohort().T))
        return torch.cat([directions, measures, statistics], 1)

    def fetch(self, prefix: str) -> dict[str, Tensor]:
        """The state that comes from a published model, which is downloaded if need be."""
        return self.backend.encoder.fetch(f"{prefix}backend.encoder.")

    def learnt_state(self) -> dict[str, Tensor]:
        """All other state. A whitening is large, and loses nothing that matters in half precision."""
        fetched = self.fetch("")
        state = {key: tensor for key, tensor in self.state_dict().items() if key not in fetched}
        return {key: tensor.half() if key.endswith("whitening") else tensor for key, tensor in state.items()}


def _steadiness(rows: Tensor) -> tuple[Tensor, Tensor]:
    """[N, E + N_SUMS] -> `Side.steadiness` and `Side.evidence`, from the mean cosine of two windows."""
    weights, squared_weights, weighted_seconds = rows[:, -N_SUMS:].T
    pairs = (weights.square() - squared_weights).clamp(min=0)
    mean_cosine = (rows[:, :-N_SUMS].square().sum(1) - squared_weights) / pairs.clamp(min=1e-3 * squared_weights)
    mean_cosine = mean_cosine.clamp(max=MAX_WINDOW_COSINE)
    window_seconds = weighted_seconds / weights
    soundness = (window_seconds / SOUND_WINDOW_SECONDS).clamp(max=1) ** 3
    return mean_cosine / (1 - mean_cosine) / window_seconds, soundness * pairs / weights
