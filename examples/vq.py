"""A back-end from outside the package: a codebook for each speaker, scored by distortion."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fgmm_plugin import GMM
from fgmm_plugin.backends import Backend, TrainingSet


class Codebooks(Backend):
    spread: Tensor

    def __init__(self, size: int = 16, **common: Any) -> None:
        super().__init__(**common)
        self.size = self.min_rows = size
        self.declare("spread")  # a buffer, so that it is saved with the model

    def fit(self, training: TrainingSet) -> None:
        self.spread = training.frames[:100_000].std(0)

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        books = (GMM(self.size, max_iter=0).fit(frames / self.spread) for frames in speakers)
        return torch.stack([book.mixture_.means.float() for book in books])

    def score(self, utterances: Sequence[Tensor], models: Tensor) -> Tensor:
        distortions = [torch.cdist((frames / self.spread)[None], models).amin(2).mean(1) for frames in utterances]
        return -torch.stack(distortions)[..., None]
