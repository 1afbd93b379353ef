"""A back-end from outside the package: a codebook for each speaker, scored by distortion."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fgmm_plugin import GMM
from fgmm_plugin.backends import Backend, TrainingSet, full_precision


class Codebooks(Backend):
    """Frames and models arrive on the CPU; the work is done on whichever device the buffers are."""

    spread: Tensor

    def __init__(self, size: int = 16, **common: Any) -> None:
        super().__init__(**common)
        self.size = size
        self.min_rows = size  # a codebook needs a frame for each code word
        self.declare("spread")  # a buffer, so that it is saved with the model

    def fit(self, training: TrainingSet) -> None:
        """Learn each feature's standard deviation, [D]."""
        self.spread = training.frames[:100_000].std(0).to(self.spread.device)

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        """Each speaker's frames [T, D] -> codebooks [M, size, D]."""
        codebooks = []
        for frames in speakers:
            # With no EM iterations, the mixture's means are those of its k-means initialisation.
            kmeans = GMM(self.size, max_iter=0, init_params="kmeans").fit(self.standardise(frames))
            codebooks.append(kmeans.mixture_.means.float())
        return torch.stack(codebooks)

    @full_precision  # SpeechBrain lets GPUs round the products inside cdist
    def score(self, utterances: Sequence[Tensor], models: Tensor) -> Tensor:
        """Minus the mean distance from a frame to the nearest code word, [U, M, 1]."""
        codebooks = models.to(self.spread.device)
        distortions = []
        for frames in utterances:
            distances = torch.cdist(self.standardise(frames)[None], codebooks)  # [M, T, size]
            distortions.append(distances.amin(2).mean(1))
        return -torch.stack(distortions)[..., None]

    def standardise(self, frames: Tensor) -> Tensor:
        return frames.to(self.spread.device) / self.spread
