"""Finding the nearest of many speakers, without preparing all their models again whenever one of them changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ..backends import MixtureBackend, full_precision
from ..backends.subspace import BaumWelchStatistics
from ..data.trials import Trials
from ..frontend.speech import Waveforms
from ..scoring.normalisation import standardise
from ..system import Gallery, Speaker, System

# Up to this many speakers are simply all scored, and all prepared again.
FEW_SPEAKERS = 256
# With more changes than this since they were prepared, so are any number.
MAX_CHANGES = 64
SHORTLIST = 32


@dataclass(frozen=True)
class Match:
    """The speaker at `index` of `gallery`, and a recording's score against them."""

    gallery: Gallery
    index: int
    score: float

    @property
    def name(self) -> str:
        return self.gallery.names[self.index]


@dataclass(frozen=True)
class Search:
    """Everyone enrolled: those who were there when it was prepared, less any who changed since, and the recent ones."""

    system: System
    settled: list[Speaker]
    gallery: Gallery  # of the settled
    screen: "LinearScreen | None"
    is_current: Tensor  # [settled]
    recent: Gallery | None = None

    @classmethod
    def of(cls, system: System, speakers: Sequence[Speaker]) -> Self:
        speakers = sorted(speakers, key=lambda speaker: speaker.name)
        gallery = Gallery.of(speakers)
        screen = LinearScreen(system, gallery) if len(speakers) > FEW_SPEAKERS and LinearScreen.suits(system) else None
        return cls(system, speakers, gallery, screen, torch.ones(len(speakers), dtype=torch.bool))

    @property
    def is_whole(self) -> bool:
        """Whether `gallery` is everyone."""
        return self.recent is None and bool(self.is_current.all())

    def __len__(self) -> int:
        return int(self.is_current.sum()) + (len(self.recent.names) if self.recent else 0)

    def updated(self, speakers: Sequence[Speaker]) -> Self:
        """For everyone as they are now. A speaker who has not changed is the same object."""
        settled_ids = set(map(id, self.settled))
        current_ids = set(map(id, speakers))
        n_changes = len(settled_ids ^ current_ids)
        # In a closed set, each score depends on all the other speakers.
        if len(speakers) <= FEW_SPEAKERS or n_changes > MAX_CHANGES or self.system.normalisation.is_closed_set:
            return self.of(self.system, speakers)
        is_current = torch.tensor([id(speaker) in current_ids for speaker in self.settled])
        recent = [speaker for speaker in speakers if id(speaker) not in settled_ids]
        return replace(self, is_current=is_current, recent=Gallery.of(recent) if recent else None)

    def nearest(self, speech: Waveforms) -> Match:
        """For one recording."""
        if self.screen:
            shortlist = self.screen.shortlist(speech, self.is_current)
            matches = [self._best(speech, Gallery.of([self.settled[index] for index in shortlist]))]
        else:
            matches = [self._best(speech, self.gallery, self.is_current)]
        if self.recent:
            matches.append(self._best(speech, self.recent))
        return max(matches, key=lambda match: match.score)

    def _best(self, speech: Waveforms, gallery: Gallery, is_current: Tensor | None = None) -> Match:
        [scores] = score_all(self.system, speech, gallery)
        if is_current is not None:
            scores = scores.masked_fill(~is_current, -torch.inf)
        index = int(scores.argmax())
        return Match(gallery, index, float(scores[index]))


class Everyone:
    """Keeps a roster's `Search` from one change of its speakers to the next."""

    def __init__(self, system: System) -> None:
        self.system = system
        self._search: Search | None = None
        self._is_stale = False

    def changed(self) -> None:
        self._is_stale = True
        if self._search is not None and len(self._search.settled) <= FEW_SPEAKERS:
            self._search = None

    def search(self, speakers: Sequence[Speaker]) -> Search:
        if self._search is None:
            self._search = Search.of(self.system, speakers)
        elif self._is_stale:
            self._search = self._search.updated(speakers)
        self._is_stale = False
        return self._search

    def gallery(self, speakers: Sequence[Speaker]) -> Gallery:
        if not self.search(speakers).is_whole:
            self._search = None
        return self.search(speakers).gallery


class LinearScreen:
    """Picks the mixtures that are worth scoring frame by frame.

    With the UBM's posteriors fixed, the log-likelihood ratio of means that are shifted by d standard deviations is
    sum over components of F . d - N |d|^2 / 2, which takes one product for all speakers.
    """

    def __init__(self, system: System, gallery: Gallery) -> None:
        [self.branch] = system.branches
        [models] = gallery.models
        assert isinstance(self.branch.backend, MixtureBackend)
        self.ubm = self.branch.backend.ubm.estimator
        prior = self.ubm.mixture_
        means = models.tensors[:, : prior.means.numel()].to(prior.means).view(-1, *prior.means.shape)
        shifts = ((means - prior.means) / prior.variances.sqrt()).float()
        self.coefficients = torch.cat([shifts.flatten(1), -shifts.square().sum(2) / 2], 1)
        self.cohort_statistics = models.statistics if system.normalisation.needs_cohort_speech else None

    @staticmethod
    def suits(system: System) -> bool:
        backend, *others = (branch.backend for branch in system.branches)
        if others or system.normalisation.is_closed_set or not isinstance(backend, MixtureBackend):
            return False
        return backend.adaptation == "m" and not backend.ubm.estimator.mixture_.full

    @full_precision
    def shortlist(self, speech: Waveforms, is_current: Tensor) -> list[int]:
        """The best by that ratio, and the best once it is Z-normalised."""
        [frames] = self.branch.features(speech)
        statistics = BaumWelchStatistics.of(self.ubm, [frames])
        sums = torch.cat([statistics.first_order.flatten(), statistics.occupancies[0]])
        ratios = (self.coefficients @ sums / len(frames)).cpu().masked_fill(~is_current, -torch.inf)
        rankings = [ratios]
        if self.cohort_statistics is not None:
            rankings.append(standardise(ratios, self.cohort_statistics))
        return torch.stack(rankings).topk(SHORTLIST).indices.unique().tolist()


def score_all(system: System, speech: Waveforms, gallery: Gallery) -> Tensor:
    """Each recording against each speaker, [U, M]."""
    trials = Trials.all_pairs(gallery.names, [str(number) for number in range(len(speech.waveforms))])
    return system.score(speech, gallery, trials).view(len(speech.waveforms), -1)
