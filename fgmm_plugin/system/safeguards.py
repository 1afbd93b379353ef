"""Each speaker's threshold, where development trials cannot vouch for the system's.

That is so for speakers who were enrolled later or recorded differently, and for systems with no background. The
evidence then comes from the speakers' stored features. A speaker's "own score" is that of their enrolment against
their model; it marks the top of the scale, and a threshold is set some share of the way up to it.

Scores here are normalised and fused, but not calibrated, so they hardly depend on a test's length.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from cachetools import LRUCache
from scipy.special import ndtri
from torch import Tensor

from ..data.trials import Trials
from ..errors import InputError
from ..frontend.quality import Quality
from ..frontend.speech import Speech
from ..frontend.store import Lazy
from .speakers import Enrolled, Gallery, Speaker
from .system import System
from .voice_fit import BroadGaussian, VoiceFit

N_EXCERPTS = 4
EXCERPT_FRAMES = 250
EXCERPT_SECONDS = 2.5
MAX_GROUP = 10
MAX_REMEMBERED = 1000

# Shares of the way from the system's threshold to a speaker's own score:
UNFAMILIAR_SHARE = 0.6  # for a channel that is all but refused
LONE_SHARES = (0.4, 0.25)  # with no peer, and with one, if the training channels were too varied to tell by
SAME_PERSON_SHARE = 0.45  # a peer who scores this high is the speaker under another name
# A model learns less of the channel from less speech than this, and its own score is the more inflated.
FULL_ENROLMENT_SECONDS = 20.0
# The peers' few trials estimate a threshold roughly, and chance must not raise it. So it is taken at this multiple of
# the rate.
PEER_RATE_FACTOR = 1.5

# In a system trained on few voices, 1% of strangers get past a share of the way from an impostor's score to the
# speaker's own. Among N voices it is about the first of these over sqrt(N), and at most the second.
COHORT_SHARE = (1.55, 0.63)  # N background speakers
MARGIN_SHARE = (1.15, 0.85)  # N enrolled, with a closed-set normalisation
EMBEDDING_SHARE = 0.48  # whatever N, from the peers' mean, for embeddings with no normalisation
# A closed set's margin counts as much as the voice's fit at this many speakers, and never more than the maximum.
EVEN_WEIGHT_SPEAKERS = 15
MAX_MARGIN_WEIGHT = 0.7
# The weighted sum of the two, each as a share of the speaker's own, is about this Gaussian for strangers.
STRANGER_MEAN = -0.54
STRANGER_DEVIATION = 0.3


@dataclass(frozen=True)
class PeerEvidence:
    """How a speaker and the others in their group of unproven speakers score on each other's models."""

    own_score: float
    n_peers: int
    highest_on_own_model: float  # of the peers' scores
    mean: float  # of all the group's impostor scores
    deviation: float


class Safeguards:
    """Thresholds for the speakers as they are enrolled now. Make a new one when they change."""

    def __init__(self, system: System, enrolled: Enrolled, sample_rate: int) -> None:
        self.system = system
        self.enrolled = enrolled
        self.sample_rate = sample_rate
        self._peer_evidence: dict[str, PeerEvidence] = {}
        self._channels: dict[str, tuple[Quality, bool]] = {}
        self._cautions: dict[str, float] = {}
        self._own_margins: dict[str, float] = {}
        self._voice_fits: LRUCache[str, VoiceFit] = LRUCache(MAX_REMEMBERED)

    def thresholds(
        self, speech: Speech, trials: Trials, false_accept_rate: float | None = None, n_claims: int = 1
    ) -> Tensor:
        """The log-likelihood ratio [N] at which each trial is accepted; infinite for a speaker with a `refusal`.

        n_claims: among how many speakers the rate is shared, as when identifying.
        """
        calibration = self.system.calibration
        system_threshold = calibration.threshold(false_accept_rate, n_claims)
        thresholds = torch.full((len(trials),), system_threshold, dtype=torch.float64)
        guarded = [index for index, name in enumerate(trials.model_names) if self._is_guarded(name)]
        if not guarded or not calibration.aims_at_rate(false_accept_rate):
            return thresholds

        rate = (false_accept_rate or calibration.false_accept_rate) / n_claims
        usual = calibration.inverse(system_threshold, EXCERPT_SECONDS)
        seconds = Quality.of(speech).seconds
        features = self.system.features(speech)
        order = torch.from_numpy(trials.models.argsort(kind="stable"))
        trials_by_model = order.split(np.bincount(trials.models, minlength=len(trials.model_names)).tolist())
        for index in guarded:
            name = trials.model_names[index]
            members = trials_by_model[index]
            tests = trials.tests[members.numpy()]
            if self.refusal(name):
                thresholds[members] = torch.inf
            elif self._is_among_enrolled:
                margins = self._closed_set_thresholds(name, features, tests, rate, usual)
                thresholds[members] = calibration(margins, seconds[tests])
            elif (raised := self._open_set_threshold(name, rate, usual)) > usual:
                ratios = calibration(torch.full((len(tests),), raised), seconds[tests])
                thresholds[members] = ratios.clamp(min=system_threshold)
        return thresholds

    def refusal(self, name: str) -> str | None:
        """Why no threshold can keep strangers out for this speaker, if so. Enrolment checks those who come later."""
        if not self._is_guarded(name):
            return None
        quality, was_trained_on = self._channel(name)
        if not was_trained_on or not len(quality):
            return None
        defect = self.system.channels.defect(quality, self.sample_rate)
        if defect is None:
            return None
        return (
            f"the audio of the speaker {name!r} is unlike the others', so strangers recorded that way would pass for "
            f"them: {defect}. Enrol them again from other audio, or train with several people recorded like this"
        )

    def _is_guarded(self, name: str) -> bool:
        return self._is_among_enrolled or not self.enrolled.is_proven(name)

    @cached_property
    def _is_among_enrolled(self) -> bool:
        """Whether a score only sets the speaker against the other enrolled ones, or against a UBM made of them."""
        has_own_ubm = not self.system.has_background and self._frame_branch is not None
        return self.system.normalisation.is_closed_set or has_own_ubm

    def _channel(self, name: str) -> tuple[Quality, bool]:
        """The quality of the speaker's recordings, and whether they all date from training."""
        if name not in self._channels:
            speaker = self.enrolled.speaker(name)
            self._channels[name] = (speaker.quality, not speaker.recordings)
        return self._channels[name]

    def _caution(self, name: str) -> float:
        """The share that the speaker's channel calls for."""
        if name not in self._cautions:
            self._cautions[name] = UNFAMILIAR_SHARE * self.system.channels.unfamiliarity(*self._channel(name))
        return self._cautions[name]

    # With background speakers, or with embeddings

    def _open_set_threshold(self, name: str, rate: float, usual: float) -> float:
        is_on_training_channel = self.system.channels.are_alike and self._caution(name) == 0
        if is_on_training_channel and self.system.has_enough_voices:
            return usual
        evidence = self._evidence(name)
        share = max(self._caution(name), self._lone_share(name, evidence.n_peers))
        candidates = [usual + share * (evidence.own_score - usual)]
        if not self.system.has_enough_voices:
            candidates.append(self._few_voices_threshold(evidence, rate))
        if not evidence.n_peers:
            return max(candidates)

        # Peers who were recorded alike show how well strangers on that channel score.
        deviation = max(evidence.deviation, self._usual_deviation)
        candidates.append(evidence.mean + deviation * _gaussian_tail(min(PEER_RATE_FACTOR * rate, 0.5)))
        if rate <= 1 / (N_EXCERPTS * MAX_GROUP):
            candidates.append(evidence.highest_on_own_model)
        return max(candidates)

    def _few_voices_threshold(self, evidence: PeerEvidence, rate: float) -> float:
        # Against a cohort or a UBM, a typical impostor scores 0. Plain embeddings have no such point.
        if self.system.score_norm != "none" or self._frame_branch is not None:
            share = _few_voices_share(int(self.system.n_training_speakers), *COHORT_SHARE)
            return _at_rate(share, rate) * evidence.own_score
        if not evidence.n_peers:
            return -math.inf
        return evidence.mean + _at_rate(EMBEDDING_SHARE, rate) * (evidence.own_score - evidence.mean)

    def _lone_share(self, name: str, n_peers: int) -> float:
        """Until peers show how strangers score on a speaker's channel, it is taken to be one that they share."""
        if n_peers >= len(LONE_SHARES) or not self.system.has_background or not self.system.channels.are_varied:
            return 0.0
        quality, _ = self._channel(name)
        return LONE_SHARES[n_peers] * min(float(quality.seconds.sum()) / FULL_ENROLMENT_SECONDS, 1.0)

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        """For each unproven speaker, the group that they are compared within. Its size bounds the cost."""
        names = [name for name in self.enrolled.names() if not self.enrolled.is_proven(name)]
        groups: dict[str, list[str]] = {}
        if names:
            for indices in np.array_split(range(len(names)), math.ceil(len(names) / MAX_GROUP)):
                group = [names[index] for index in indices]
                groups |= dict.fromkeys(group, group)
        return groups

    @cached_property
    def _usual_deviation(self) -> float:
        calibration = self.system.calibration
        at_zero = calibration.inverse(0.0, EXCERPT_SECONDS)
        return calibration.inverse(calibration.impostor_deviation, EXCERPT_SECONDS) - at_zero

    def _evidence(self, name: str) -> PeerEvidence:
        if name not in self._peer_evidence:
            speakers = [self.enrolled.speaker(name), *self._usable_peers(name)]
            self._peer_evidence |= self._compare(sorted(speakers, key=lambda speaker: speaker.name))
        return self._peer_evidence[name]

    def _usable_peers(self, name: str) -> list[Speaker]:
        peers = []
        for other in self._groups.get(name, []):
            if other == name:
                continue
            try:
                peers.append(self.enrolled.speaker(other))
            except InputError:  # damaged or just removed, which must not shut this speaker out
                continue
        return peers

    def _compare(self, speakers: list[Speaker]) -> dict[str, PeerEvidence]:
        scores = self._excerpt_scores(speakers, Gallery.of(speakers))
        own_scores = scores.mean(1).diagonal()
        is_impostor = ~self._is_same_person(speakers, scores.mean(1))
        impostor_scores = scores.transpose(1, 2)[is_impostor]

        evidence = {}
        for index, speaker in enumerate(speakers):
            on_own_model = scores[is_impostor[:, index], :, index]
            if not len(on_own_model):
                evidence[speaker.name] = PeerEvidence(float(own_scores[index]), 0, math.nan, math.nan, math.nan)
                continue
            evidence[speaker.name] = PeerEvidence(
                own_score=float(own_scores[index]),
                n_peers=len(on_own_model),
                highest_on_own_model=float(on_own_model.max()),
                mean=float(impostor_scores.mean()),
                deviation=float(impostor_scores.std(correction=0)),
            )
        return evidence

    def _is_same_person(self, speakers: list[Speaker], mean_scores: Tensor) -> Tensor:
        """[speakers, speakers], given each one's mean score on each model."""
        is_same = torch.eye(len(speakers), dtype=torch.bool)
        # On a channel that nothing has checked, different people can score as high as this.
        is_checked = torch.tensor([len(speaker.quality) > 0 for speaker in speakers])
        usual = self.system.calibration.inverse(self.system.calibration.threshold(), EXCERPT_SECONDS)
        is_high = mean_scores >= usual + SAME_PERSON_SHARE * (mean_scores.diagonal() - usual)
        return is_same | (is_high & is_high.T & is_checked & is_checked[:, None])

    # Among the enrolled speakers alone

    def _closed_set_thresholds(
        self, name: str, features: Sequence[Sequence[Tensor]], tests: np.ndarray, rate: float, usual: float
    ) -> Tensor:
        """A score is then the margin over the other speakers, which a stranger wins too by being least unlike one.

        So the margin that is asked for grows as the utterance fits the speaker's voice less well.
        """
        n_speakers = len(self.enrolled.gallery().names)
        own_margin = max(self._own_margin(name), usual, 1e-6)
        caution = self._caution(name)
        if self._frame_branch is None:
            share = max(_at_rate(_few_voices_share(n_speakers, *MARGIN_SHARE), rate), caution)
            return torch.full((len(tests),), share * own_margin)

        utterances = Lazy(features[self._frame_branch].__getitem__, tests.tolist())
        fits = self._voice_fit(name)(utterances)
        margin_weight = min(n_speakers / (n_speakers + EVEN_WEIGHT_SPEAKERS), MAX_MARGIN_WEIGHT)
        needed = STRANGER_MEAN + STRANGER_DEVIATION * _gaussian_tail(rate) + caution / 2
        shares = (needed - (1 - margin_weight) * fits) / margin_weight
        return own_margin * shares.clamp(min=0)

    def _own_margin(self, name: str) -> float:
        if name not in self._own_margins:
            gallery = self.enrolled.gallery()
            scores = self._excerpt_scores([self.enrolled.speaker(name)], gallery)
            self._own_margins[name] = float(scores[0, :, gallery.names.index(name)].mean())
        return self._own_margins[name]

    @cached_property
    def _frame_branch(self) -> int | None:
        """The first branch that keeps frames rather than embeddings."""
        for index, branch in enumerate(self.system.branches):
            if not branch.backend.encode and list(branch.backend.enrol_under) == [None]:
                return index
        return None

    def _voice_fit(self, name: str) -> VoiceFit:
        assert self._frame_branch is not None
        if name not in self._voice_fits:
            self._voice_fits[name] = VoiceFit(self.enrolled.speaker(name).features[self._frame_branch], self._everyone)
        return self._voice_fits[name]

    @cached_property
    def _everyone(self) -> BroadGaussian:
        assert self._frame_branch is not None
        names = self.enrolled.gallery().names
        return BroadGaussian(self.enrolled.speaker(name).features[self._frame_branch] for name in names)

    # Both

    def _excerpt_scores(self, speakers: Sequence[Speaker], gallery: Gallery) -> Tensor:
        """Excerpts of the speakers' enrolment against all of the gallery, [speakers, N_EXCERPTS, models]."""
        excerpts = []
        for branch in range(len(self.system.branches)):
            excerpts.append([excerpt for speaker in speakers for excerpt in _excerpts(speaker.features[branch])])
        trials = Trials.all_pairs(gallery.names, [str(number) for number in range(len(excerpts[0]))])
        scores = self.system.fusion(self.system.branch_scores(excerpts, gallery, trials))
        return scores.view(len(speakers), N_EXCERPTS, -1)


def _excerpts(features: Tensor) -> list[Tensor]:
    """`N_EXCERPTS` stretches of frames or embeddings [R, W], spread over them. A short enrolment is repeated."""
    length = min(math.ceil(len(features) / N_EXCERPTS), EXCERPT_FRAMES)
    starts = [number * len(features) // N_EXCERPTS for number in range(N_EXCERPTS)]
    return [features[start : start + length] for start in starts]


def _gaussian_tail(rate: float) -> float:
    """How many standard deviations this share of a Gaussian lies beyond."""
    return float(-ndtri(rate))


def _few_voices_share(n_voices: int, scale: float, most: float) -> float:
    return min(scale / math.sqrt(n_voices), most)


def _at_rate(share: float, rate: float) -> float:
    """A share that holds for 1% of false accepts, for another rate."""
    return share * _gaussian_tail(rate) / _gaussian_tail(0.01)
