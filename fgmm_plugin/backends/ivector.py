"""I-vectors (Dehak and others, 2011): the total-variability factors of an utterance's UBM statistics."""

from typing import Any

from torch import Tensor

from ..errors import InputError, check_range
from ..mixture import GMM
from .contract import TrainingSet
from .encoders import Encoder
from .subspace import Offsets, gram, posterior, train_loadings, training_offsets
from .ubm import UBM


class IVector(Encoder):
    loadings: Tensor
    grams: Tensor

    def __init__(self, estimator: GMM, rank: int = 100, iterations: int = 8, piece_frames: int = 300) -> None:
        super().__init__()
        check_range("the i-vector's rank", rank, 1, 2000, whole=True)
        check_range("the i-vector's iterations", iterations, 1, whole=True)
        self.ubm, self.rank, self.iterations, self.piece_frames = (UBM(estimator), rank, iterations, piece_frames)
        self.declare("loadings", "grams")

    def fit(self, training: TrainingSet) -> None:
        self.ubm.fit(training)
        offsets, _ = training_offsets(self.ubm.estimator, training, self.piece_frames)
        if len(offsets.counts) <= self.rank:
            raise InputError(
                f"{len(offsets.counts)} pieces of background speech are too few for i-vectors of rank {self.rank}; "
                "add speech or lower --ivector_rank"
            )
        self.loadings = train_loadings(offsets, self.rank, self.iterations, self.ubm.template.random_state or 0)
        self.grams = gram(self.loadings)

    def forward(self, frames: Tensor) -> Tensor:
        return posterior(Offsets.of(self.ubm.estimator, [frames]), self.loadings, self.grams)[0][0]

    def summary(self) -> dict[str, Any]:
        return self.ubm.summary()
