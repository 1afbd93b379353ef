"""The mathematics of mixtures. It knows tensors, not files or speakers."""

from .estimators import GMM, CollapseWarning, ConvergenceWarning
from .fuzzy import FCM, FGMM, T2FGMM, GustafsonKessel
from .parameters import Mixture

__all__ = ["FCM", "FGMM", "GMM", "T2FGMM", "CollapseWarning", "ConvergenceWarning", "GustafsonKessel", "Mixture"]
