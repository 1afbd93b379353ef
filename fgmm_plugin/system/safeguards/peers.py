"""Unproven speakers as each other's impostors. Those who were recorded alike show how strangers score there."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ..development import evenly
from ..speakers import Enrolled, Gallery, Speaker
from ..system import System
from .excerpts import excerpt_scores, uncalibrated

# Speakers are compared within groups of at most this many, which bounds the cost.
MAX_GROUP = 10
# Two who both pass as the other, with this fraction of the other's own score, are one person under two names.
SAME_PERSON_FRACTION = 0.6


@dataclass(frozen=True)
class PeerEvidence:
    """How a speaker and their peers score on each other's models. With no peers, only `own_score` is known."""

    own_score: float
    n_peers: int = 0
    highest_on_own_model: float = math.nan  # of the peers' scores
    mean: float = math.nan  # of all the group's impostor scores
    deviation: float = math.nan


class Peers:
    def __init__(self, system: System, enrolled: Enrolled) -> None:
        self.system = system
        self.enrolled = enrolled
        self._evidence: dict[str, PeerEvidence] = {}

    def evidence(self, name: str) -> PeerEvidence:
        if name not in self._evidence:
            self._evidence |= self._compare(self._group_of(name))
        return self._evidence[name]

    @cached_property
    def usual_own_score(self) -> float | None:
        """The median over some of the proven speakers; None if there are none."""
        names = evenly([name for name in self.enrolled.names() if self.enrolled.is_proven(name)], MAX_GROUP)
        speakers = self._readable(names)
        if not speakers:
            return None
        return float(excerpt_scores(self.system, speakers, Gallery.of(speakers)).mean(1).diagonal().median())

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        names = [name for name in self.enrolled.names() if not self.enrolled.is_proven(name)]
        n_groups = max(1, math.ceil(len(names) / MAX_GROUP))
        groups: dict[str, list[str]] = {}
        for indices in np.array_split(np.arange(len(names)), n_groups):
            group = [names[index] for index in indices]
            groups |= dict.fromkeys(group, group)
        return groups

    def _group_of(self, name: str) -> list[Speaker]:
        peers = self._readable([member for member in self._groups.get(name, []) if member != name])
        return sorted([self.enrolled.speaker(name), *peers], key=lambda speaker: speaker.name)

    def _readable(self, names: list[str]) -> list[Speaker]:
        """One who is damaged or was just removed must not shut anyone else out."""
        speakers = []
        for name in names:
            with suppress(InputError):
                speakers.append(self.enrolled.speaker(name))
        return speakers

    def _compare(self, speakers: list[Speaker]) -> dict[str, PeerEvidence]:
        scores = excerpt_scores(self.system, speakers, Gallery.of(speakers))  # [speakers, excerpts, models]
        mean_scores = scores.mean(1)
        is_impostor = ~self._is_same_person(speakers, mean_scores)
        impostor_scores = scores.transpose(1, 2)[is_impostor]

        evidence = {}
        for index, speaker in enumerate(speakers):
            own_score = float(mean_scores[index, index])
            on_own_model = scores[is_impostor[:, index], :, index]
            if not len(on_own_model):
                evidence[speaker.name] = PeerEvidence(own_score)
                continue
            evidence[speaker.name] = PeerEvidence(
                own_score=own_score,
                n_peers=len(on_own_model),
                highest_on_own_model=float(on_own_model.max()),
                mean=float(impostor_scores.mean()),
                deviation=float(impostor_scores.std(correction=0)),
            )
        return evidence

    def _is_same_person(self, speakers: list[Speaker], mean_scores: Tensor) -> Tensor:
        """[speakers, speakers], given each one's mean score on each model."""
        is_self = torch.eye(len(speakers), dtype=torch.bool)
        # Without a threshold to trust, or on a channel that is not known, different people can score as high.
        if not self.system.has_enough_voices:
            return is_self
        is_checked = torch.tensor([self.system.channels.is_familiar(speaker.quality) for speaker in speakers])
        threshold = uncalibrated(self.system, self.system.calibration.threshold())
        is_high = mean_scores >= (SAME_PERSON_FRACTION * mean_scores.diagonal()).clamp(min=threshold)
        return is_self | (is_high & is_high.T & is_checked & is_checked[:, None])
