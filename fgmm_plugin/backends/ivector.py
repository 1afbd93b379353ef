"""I-vectors (Dehak and others, 2011): the total-variability factors of an utterance's UBM statistics."""

from typing import Any

from torch import Tensor

from ..errors import InputError, check_range
from ..mixture import GMM
from .encoders import Encoder
from .subspace import BaumWelchStatistics, factor_posterior, gram_matrices, train_loadings, training_statistics
from .training_set import TrainingSet
from .ubm import UBM


class IVector(Encoder):
    """Frames [T, D] -> an i-vector [rank].

    estimator: the UBM's settings.
    iterations: of EM for the total-variability matrix.
    piece_frames: the length that background speech is cut to for that.
    """

    loadings: Tensor  # [C, D, rank]: the total-variability matrix
    grams: Tensor  # [C, rank, rank]

    def __init__(self, estimator: GMM, rank: int = 100, iterations: int = 8, piece_frames: int = 300) -> None:
        super().__init__()
        check_range("the i-vector's rank", rank, 1, 2000, whole=True)
        check_range("the i-vector's iterations", iterations, 1, whole=True)
        self.ubm = UBM(estimator)
        self.rank = rank
        self.iterations = iterations
        self.piece_frames = piece_frames
        self.declare("loadings", "grams")

    def fit(self, training: TrainingSet) -> None:
        self.ubm.fit(training)
        pieces, _ = training_statistics(self.ubm.estimator, training, self.piece_frames)
        if len(pieces) <= self.rank:
            raise InputError(
                f"{len(pieces)} pieces of background speech are too few for i-vectors of rank {self.rank}; "
                "add speech or lower --ivector_rank"
            )
        self.loadings = train_loadings(pieces, self.rank, self.iterations, self.ubm.seed)
        self.grams = gram_matrices(self.loadings)

    def forward(self, frames: Tensor) -> Tensor:
        statistics = BaumWelchStatistics.of(self.ubm.estimator, [frames])
        factors, _ = factor_posterior(statistics, self.loadings, self.grams)
        return factors[0]

    def summary(self) -> dict[str, Any]:
        return self.ubm.summary()
