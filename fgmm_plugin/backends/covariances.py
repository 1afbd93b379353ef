"""Covariance supervectors: how a stretch of speech bends each component of a small UBM, less what the recording did."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..mixture import GMM
from .subspace import BaumWelchStatistics
from .supervector import Supervector

# Added to each component's variances, as a share of those of all frames.
RIDGE = 0.01
FRAMES_AT_ONCE = 500


class CovarianceSupervector(Supervector):
    """Frames [T, D] -> [C * D * (D + 3) / 2]: the shifts of each component's means, and of its full covariance.

    Each window is taken about its own mean. A channel moves covariances less than means, and a few broad components
    keep their frames when it does. The arguments are `Supervector`'s.
    """

    transforms: Tensor  # [C, 1 + D, 1 + D]: take (1, frame) to (1, z), where z is N(0, I) in each component

    def __init__(
        self,
        estimator: GMM,
        n_blocks: int = 2,
        n_coarse: int = 8,
        rank: int = 20,
        session_frames: int = 300,
        limit: float | None = None,
    ) -> None:
        super().__init__(estimator, n_blocks, n_coarse, 0, rank, session_frames, limit)
        self.declare("transforms")

    def _count_shifts(self, n_features: int) -> int:
        return n_features * (n_features + 3) // 2

    def _fit_components(self, frames: Tensor) -> None:
        sums = sum(map(self._products, frames.split(FRAMES_AT_ONCE)), torch.tensor(0.0).double())
        moments = sums / sums[:, :1, :1].clamp(min=1e-3)
        means = moments[:, 1:, :1]
        deviations = frames.std(0).to(moments).clamp(min=1e-6)
        correlations = (moments[:, 1:, 1:] - means * means.mT) / deviations.outer(deviations)
        values, vectors = torch.linalg.eigh(correlations)
        # The symmetric root keeps each z close to one feature, so that the limit acts on like things.
        inverse_root = vectors / (values[:, None] + RIDGE).sqrt() @ vectors.mT / deviations
        transforms = pad(torch.cat([-inverse_root @ means, inverse_root], 2), (0, 0, 1, 0))
        transforms[:, 0, 0] = 1
        self.transforms = transforms.float()

    def _statistics(self, windows: Sequence[Tensor]) -> BaumWelchStatistics:
        """The sums of z, then those of the upper triangle of z z' - I."""
        size = self.transforms.shape[1]
        rows, columns = torch.triu_indices(size, size, device=self.transforms.device)[:, 1:]
        is_variance = rows == columns
        occupancies = []
        shifts = []
        for window in windows:
            sums = self.transforms @ self._products(window) @ self.transforms.mT
            occupancies.append(sums[:, 0, 0].clone())
            shifts.append(sums[:, rows, columns] - sums[:, :1, 0] * is_variance)
        # By chance, a square varies twice as much as a product of two.
        return BaumWelchStatistics(torch.stack(occupancies), torch.stack(shifts).div_((1 + is_variance).sqrt()))

    def _products(self, window: Tensor) -> Tensor:
        """[T, D] -> each component's sum of (1, x) (1, x)', [C, 1 + D, 1 + D], with x a frame about the mean."""
        window = window.to(self.ubm.device, torch.float32)
        responsibilities = self.ubm.responsibilities(self._coarse(window))
        extended = pad(window - window.mean(0), (1, 0), value=1.0)
        return (responsibilities[:, None] * extended.T) @ extended
