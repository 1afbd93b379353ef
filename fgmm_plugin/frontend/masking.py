"""Making noisy and clean speech look alike."""

from dataclasses import dataclass

from torch import Tensor

from ..errors import check_range
from .vad import peak

QUIET_SHARE = 1 / 6


@dataclass(frozen=True)
class NoiseMask:
    """Subtracts the quietest frames' spectrum, then hides all that lies far under the speech, noise or not.

    floor_db: how far under the mean band energy the mask lies.
    range_db: frames further than this under the peak, after subtraction, are dropped.
    """

    floor_db: float = 25.0
    range_db: float = 20.0

    def __post_init__(self) -> None:
        check_range("floor_db", self.floor_db, 0, 120)
        check_range("range_db", self.range_db, 1, 120)

    def __call__(self, energies: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
        """Band energies [T, bands] and the frames kept so far -> both, masked."""
        kept = energies[keep]
        n_quiet = int(QUIET_SHARE * len(kept))
        quietest = kept.sum(1).topk(n_quiet, largest=False).indices
        noise = kept[quietest].sum(0) / max(1, n_quiet)
        energies = (energies - noise).clamp_(min=0)

        totals = energies.sum(1)
        keep = keep & (totals > peak(totals) * 10 ** (-self.range_db / 10))
        mask_level = energies[keep].mean() * 10 ** (-self.floor_db / 10)
        return energies + mask_level, keep
