"""The threshold of an unproven speaker, where a score does not depend on who else is enrolled."""

import math
from functools import cached_property

from ...frontend.quality import Quality
from ..channels import ramp
from ..speakers import Enrolled
from ..system import System
from .excerpts import N_EXCERPTS, at_rate, gaussian_tail, uncalibrated
from .peers import MAX_GROUP, PeerEvidence, Peers

# Fractions of the way from the system's threshold to the own score: with no peer, and with one.
LONE_FRACTIONS = (0.4, 0.25)
# A model learns less of the channel from less speech than this, and its own score is the more inflated.
FULL_ENROLMENT_SECONDS = 12.0
# The peers' few trials estimate a threshold roughly. Where the channel check is evidence too, chance must not raise it,
# so it is lowered by this many standard errors.
PEER_DISCOUNT = 0.6
# An own score is a sign of a strange channel from the first to the second of these multiples of the usual one.
HIGH_OWN_SCORE = (1.15, 1.6)
# Between these, the witness comes to have the last word.
SUSPECT_OWN_SCORE = (0.9, 1.1)
# With only N background speakers, 1% of strangers get past this / sqrt(N) of the own score, and at most the maximum.
FEW_VOICES_FRACTION = 1.55
MAX_FEW_VOICES_FRACTION = 0.63
# For embeddings with no normalisation, it is this fraction of the way from the peers' mean, whatever N.
EMBEDDING_FRACTION = 0.48


class OpenSetRule:
    """The highest of the thresholds that the speaker's channel, the peers and the number of voices each call for."""

    def __init__(self, system: System, enrolled: Enrolled) -> None:
        self.system = system
        self.peers = Peers(system, enrolled)

    def threshold(self, name: str, quality: Quality, caution: float, rate: float, system_threshold: float) -> float:
        """`caution` is the fraction that the channel calls for."""
        evidence = self.peers.evidence(name)
        fraction = max(caution, self._lone_fraction(quality, evidence.n_peers), self._unchecked_fraction(evidence))
        thresholds = [system_threshold + fraction * (evidence.own_score - system_threshold)]
        if evidence.n_peers:
            thresholds.append(self._from_peers(evidence, rate))
        if not self.system.has_enough_voices:
            thresholds.append(self._for_few_voices(evidence, rate))
        return max(thresholds)

    def suspicion(self, name: str) -> float:
        """From 0 to 1: how likely it is that the speaker's model has learnt a channel which strangers could share."""
        if not self.system.channels.are_alike or self.peers.usual_own_score is None:
            return 1.0
        return ramp(self.peers.evidence(name).own_score / self.peers.usual_own_score, *SUSPECT_OWN_SCORE)

    def _lone_fraction(self, quality: Quality, n_peers: int) -> float:
        """If the training channels were varied, any may be one that strangers share, until peers show otherwise."""
        if n_peers >= len(LONE_FRACTIONS) or not self.system.has_background or not self.system.channels.are_varied:
            return 0.0
        return LONE_FRACTIONS[n_peers] * min(float(quality.seconds.sum()) / FULL_ENROLMENT_SECONDS, 1.0)

    def _unchecked_fraction(self, evidence: PeerEvidence) -> float:
        """A format-1 system knows no channels. A strange one then shows only in how high the own score is."""
        if len(self.system.channels.profiles) or self.peers.usual_own_score is None:
            return 0.0
        return ramp(evidence.own_score / self.peers.usual_own_score, *HIGH_OWN_SCORE)

    def _from_peers(self, evidence: PeerEvidence, rate: float) -> float:
        deviation = max(evidence.deviation, self._usual_deviation)
        threshold = evidence.mean + deviation * gaussian_tail(rate)
        if self.system.channels.are_alike:
            n_pairs = math.comb(evidence.n_peers + 1, 2)
            threshold -= PEER_DISCOUNT * deviation / math.sqrt(n_pairs)
        # One peer on the speaker's channel, among many who are not, hardly moves the mean.
        allows_no_peer_in = rate <= 1 / (N_EXCERPTS * MAX_GROUP)
        if allows_no_peer_in:
            return max(threshold, evidence.highest_on_own_model)
        return threshold

    def _for_few_voices(self, evidence: PeerEvidence, rate: float) -> float:
        # Against a cohort or a UBM, a typical impostor scores 0. Plain embeddings have no such point.
        has_only_embeddings = all(branch.backend.encode for branch in self.system.branches)
        if self.system.score_norm != "none" or not has_only_embeddings:
            fraction = min(
                FEW_VOICES_FRACTION / math.sqrt(int(self.system.n_training_speakers)), MAX_FEW_VOICES_FRACTION
            )
            return at_rate(fraction, rate) * evidence.own_score
        if not evidence.n_peers:
            return -math.inf
        return evidence.mean + at_rate(EMBEDDING_FRACTION, rate) * (evidence.own_score - evidence.mean)

    @cached_property
    def _usual_deviation(self) -> float:
        """That of the impostors in the development trials."""
        deviation = self.system.calibration.impostor_deviation
        return uncalibrated(self.system, deviation) - uncalibrated(self.system, 0.0)
