"""Thresholds where a score is a speaker's margin over the other enrolled ones.

A stranger wins such a margin too, just by being least unlike one of them. So a test is accepted if its
margin is positive and

    weight * margin / own margin + (1 - weight) * fit >= needed

where `fit` is a `VoiceFit`. Solved for the margin, that is a threshold for each test. It replaces the system's, and can
lie on either side of it.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from cachetools import LRUCache
from torch import Tensor

from ...frontend.store import Lazy
from ..speakers import Enrolled
from ..system import System
from .excerpts import at_rate, excerpt_scores, gaussian_tail
from .voice_fit import BroadGaussian, VoiceFit

# The margin counts as much as the fit at this many speakers, and never more than the maximum.
EVEN_WEIGHT_SPEAKERS = 15
MAX_MARGIN_WEIGHT = 0.7
# The weighted sum of the two, each as a fraction of the speaker's own, is about this Gaussian for strangers.
STRANGER_MEAN = -0.51
STRANGER_DEVIATION = 0.3
# By the margin alone, among N speakers, 1% of strangers get past this / sqrt(N), and at most the maximum.
MARGIN_FRACTION = 1.15
MAX_MARGIN_FRACTION = 0.85
MAX_REMEMBERED_VOICES = 1000


class ClosedSetRule:
    def __init__(self, system: System, enrolled: Enrolled) -> None:
        self.system = system
        self.enrolled = enrolled
        self.frame_branch = system.frame_branch
        self._own_margins: dict[str, float] = {}
        self._voice_fits: LRUCache[str, VoiceFit] = LRUCache(MAX_REMEMBERED_VOICES)

    def thresholds(
        self,
        name: str,
        features: Sequence[Sequence[Tensor]],
        tests: list[int],
        caution: float,
        rate: float,
        system_threshold: float,
    ) -> Tensor:
        """One for each of `tests`, which index each branch's `features`.

        `caution` is the fraction that the speaker's channel calls for.
        """
        n_speakers = len(self.enrolled.gallery().names)
        # Someone who is enrolled under two names has no margin.
        own_margin = max(self._own_margin(name), system_threshold, 1e-6)
        if self.frame_branch is None:
            fraction = at_rate(min(MARGIN_FRACTION / math.sqrt(n_speakers), MAX_MARGIN_FRACTION), rate)
            return torch.full((len(tests),), max(fraction, caution) * own_margin)

        utterances = features[self.frame_branch]
        fits = self._voice_fit(name)(Lazy(lambda test: self._cepstra(utterances[test]), tests))
        margin_weight = min(n_speakers / (n_speakers + EVEN_WEIGHT_SPEAKERS), MAX_MARGIN_WEIGHT)
        # The broad Gaussian has learnt some of the channel too, so less caution does.
        needed = STRANGER_MEAN + STRANGER_DEVIATION * gaussian_tail(rate) + caution / 2
        margin_fractions = (needed - (1 - margin_weight) * fits) / margin_weight
        return own_margin * margin_fractions.clamp(min=0)

    def _own_margin(self, name: str) -> float:
        if name not in self._own_margins:
            gallery = self.enrolled.gallery()
            [scores] = excerpt_scores(self.system, [self.enrolled.speaker(name)], gallery)
            self._own_margins[name] = float(scores[:, gallery.names.index(name)].mean())
        return self._own_margins[name]

    def _voice_fit(self, name: str) -> VoiceFit:
        if name not in self._voice_fits:
            self._voice_fits[name] = VoiceFit(self._frames_of(name), self._everyone)
        return self._voice_fits[name]

    @cached_property
    def _everyone(self) -> BroadGaussian:
        return BroadGaussian(self._frames_of(name) for name in self.enrolled.gallery().names)

    def _frames_of(self, name: str) -> Tensor:
        assert self.frame_branch is not None
        return self._cepstra(self.enrolled.speaker(name).features[self.frame_branch])

    def _cepstra(self, frames: Tensor) -> Tensor:
        assert self.frame_branch is not None
        return self.system.branches[self.frame_branch].backend.as_cepstra(frames) if len(frames) else frames
