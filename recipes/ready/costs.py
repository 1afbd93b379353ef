"""What the errors of a threshold of 0 cost. They are counted through a sigmoid, so that the cost has a gradient.

Scores are in units of about a stranger's spread. `width` scales the sigmoids.
"""

import torch
from torch import Tensor

from .trials import Labels, Role, Setting

# How much each kind of false reject counts.
REJECT_COSTS = {
    (Role.ANOTHER_DAY, Setting.AS_RECORDED): 0.6,
    (Role.ANOTHER_DAY, Setting.MISMATCHED): 0.15,
    (Role.ANOTHER_DAY, Setting.HEARD): 0.05,
    (Role.SAME_DAY, Setting.AS_RECORDED): 0.2,
    (Role.SAME_DAY, Setting.MISMATCHED): 0.03,
    (Role.SAME_DAY, Setting.HEARD): 0.08,
}
# A setting's false accepts cost this much if all its groups are at its rate.
ACCEPT_COST = 0.02
RATES = {Setting.AS_RECORDED: 0.01, Setting.MISMATCHED: 0.01, Setting.HEARD: 0.007, Setting.UNHEARD: 0.016}
# On a shared channel all models move alike, so only these settings bear on the ranking.
RANKING_COSTS = {
    (Role.ANOTHER_DAY, Setting.AS_RECORDED): 15.0,
    (Role.ANOTHER_DAY, Setting.MISMATCHED): 1.5,
    (Role.SAME_DAY, Setting.AS_RECORDED): 1.5,
    (Role.SAME_DAY, Setting.MISMATCHED): 1.5,
}
# A true speaker's score varies more than a stranger's, and there are fewer of them to learn from.
TARGET_WIDTH = 2.0
STRANGER_WIDTH = 0.6
RANKING_WIDTH = 1.6


class FalseRejects:
    def __init__(self, labels: Labels) -> None:
        self.costs = _shared_out(REJECT_COSTS, labels.roles, labels.settings)

    def __call__(self, scores: Tensor, width: float) -> Tensor:
        return self.costs @ torch.sigmoid(-scores / (TARGET_WIDTH * width))


class FalseAccepts:
    """One rate over all strangers would be spent on a few channels, and on long tests.

    So each setting's strangers are grouped by `classes` [N], and a group's cost grows with the square of its rate.
    """

    def __init__(self, labels: Labels, classes: Tensor) -> None:
        self.is_stranger = ~labels.is_target
        kinds = torch.stack([labels.settings, labels.roles, classes], 1)[self.is_stranger]
        groups, self.group_numbers, sizes = kinds.unique(dim=0, return_inverse=True, return_counts=True)
        settings = groups[:, 0]
        self.allowed = sizes * torch.tensor([RATES[setting] for setting in settings.tolist()])
        self.costs = ACCEPT_COST / settings.bincount()[settings].double()

    def __call__(self, scores: Tensor, width: float) -> Tensor:
        accepted = torch.sigmoid(scores[self.is_stranger] / (STRANGER_WIDTH * width))
        used = accepted.new_zeros(len(self.allowed)).index_add(0, self.group_numbers, accepted) / self.allowed
        return self.costs @ (used + used.square()) / 2


class Misrankings:
    """How often a test scores higher on a stranger's model than on its own. Identification rests on that."""

    def __init__(self, labels: Labels) -> None:
        own_trials = torch.full((int(labels.lineups.max()) + 1,), -1)
        own_trials[labels.lineups[labels.is_target]] = labels.is_target.nonzero()[:, 0]
        self.is_rival = ~labels.is_target & (own_trials[labels.lineups] >= 0)
        self.own_trials = own_trials[labels.lineups[self.is_rival]]
        self.costs = _shared_out(RANKING_COSTS, labels.roles[self.own_trials], labels.settings[self.own_trials])

    def __call__(self, scores: Tensor, width: float) -> Tensor:
        leads = scores[self.is_rival] - scores[self.own_trials]
        return self.costs @ torch.sigmoid(leads / (RANKING_WIDTH * width))


def _shared_out(costs: dict[tuple[Role, Setting], float], roles: Tensor, settings: Tensor) -> Tensor:
    """[N]: each kind's cost in equal parts among its trials."""
    shares = torch.zeros(len(roles)).double()
    for (role, setting), cost in costs.items():
        is_of_kind = (roles == role) & (settings == setting)
        shares[is_of_kind] = cost / is_of_kind.sum().double()
    return shares
