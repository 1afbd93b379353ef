"""The mathematics of mixtures. It knows tensors, not files or speakers.

Every model here is a distance and a membership rule, run through one training loop. To read it with the papers open:

    parameters.py       a mixture, and the distances (3.3), (3.6), (4.2)
    memberships.py      the posterior (2.5) and the fuzzy membership (3.4)
    statistics.py       the E step
    updates.py          the M step (2.6)-(2.8), (4.6)-(4.11), and MAP adaptation
    training.py         the loop of algorithms 1 to 3
    type2.py            Gayathri's bounds (8)-(13)
    intervals.py        those bounds for features that are intervals themselves
    estimators.py       GMM's settings and training; fuzzy.py has its subclasses
    fitted.py           what a trained one does, under scikit-learn's names

Training starts from summary.py, outliers.py, initialisation.py (or given_start.py) and stepwise.py, which uses
resizing.py. together.py trains many models at once, and scoring.py scores many. scikit_learn.py and weighting.py serve
that library's users. The rest is there for speed and precision.

Equation numbers are those of Tran, Le and Wagner (1998) unless marked otherwise. Shapes are written with T frames,
D features, C components, M models and U utterances.
"""

from .estimators import GMM, CollapseWarning, ConvergenceWarning
from .fuzzy import FCM, FGMM, T2FGMM, GustafsonKessel
from .parameters import Mixture

__all__ = ["FCM", "FGMM", "GMM", "T2FGMM", "CollapseWarning", "ConvergenceWarning", "GustafsonKessel", "Mixture"]
