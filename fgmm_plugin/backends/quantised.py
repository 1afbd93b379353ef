"""A large matrix that is stored in a byte for each value."""

from typing import Any

import torch
from torch import Tensor

from ..runtime.stateful import Stateful

LARGEST_BYTE = 127


class Quantised(Stateful):
    """Each row, along the last axis, has its own scale. Rounding errors are about 1% of a value's usual size."""

    values: Tensor  # [..., N], int8
    scales: Tensor  # [..., 1]

    def __init__(self) -> None:
        super().__init__()
        self.declare("values", "scales")
        self._expanded: tuple[Tensor, Tensor] | None = None

    def store(self, matrix: Tensor) -> None:
        scales = matrix.abs().amax(-1, keepdim=True).float().clamp(min=1e-30) / LARGEST_BYTE
        self.values = (matrix / scales).round().to(self.values.device, torch.int8)
        self.scales = scales.to(self.scales.device)

    def forward(self) -> Tensor:
        """The matrix in float32. It is kept until storing, loading or a move to a device replaces the bytes."""
        if self._expanded is None or self._expanded[0] is not self.values:
            self._expanded = (self.values, self.values * self.scales)
        return self._expanded[1]

    def cache_identity(self) -> Any:
        return self.values, self.scales
