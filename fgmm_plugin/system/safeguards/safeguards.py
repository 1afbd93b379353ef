"""Which threshold each trial gets: the system's, or one from the rule that suits the system."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...data.trials import Trials
from ...frontend.quality import Quality
from ...frontend.speech import Speech, Waveforms
from .. import witness
from ..speakers import Enrolled, Voiceprint
from ..system import System
from .closed_set import ClosedSetRule
from .excerpts import uncalibrated
from .open_set import OpenSetRule

# The fraction of the way to a speaker's own score, on a channel that is all but refused.
UNFAMILIAR_FRACTION = 0.7
# For a kind of voice that training lacked, strangers of that kind can score even above the own score.
NOVEL_PITCH_FRACTION = 1.4
# Of the system and the witness, one holds a newcomer to the stated rate. The other may allow this many times it.
LENIENCY = 10.0
# Where nothing suggests a strange channel, the witness stops only what it would reject at this many times the rate.
TRUSTING_LENIENCY = 30.0
# Where it hears a fault, and the newcomer's own score stands out too, it aims this many times under the rate.
SUSPECT_STRICTNESS = 2.0
# In place of a witness that an upgrade took away.
UNWITNESSED_FRACTION = 0.8
MAX_RATE = 0.5


class Safeguards:
    """Thresholds for the speakers as they are enrolled now. Make a new one when they change."""

    def __init__(self, system: System, enrolled: Enrolled, sample_rate: int) -> None:
        self.system = system
        self.enrolled = enrolled
        self.sample_rate = sample_rate
        self._open_set = OpenSetRule(system, enrolled)
        self._closed_set = ClosedSetRule(system, enrolled)
        self._is_closed_set = system.is_closed_set
        self._channels: dict[str, _SpeakersChannel] = {}

    def thresholds(
        self, speech: Speech, trials: Trials, false_accept_rate: float | None = None, n_claims: int = 1
    ) -> Tensor:
        """The log-likelihood ratio [N] at which each trial is accepted; infinite for a speaker with a `refusal`.

        n_claims: among how many speakers the rate is shared, as when identifying.
        """
        calibration = self.system.calibration
        calibrated_threshold = calibration.threshold(false_accept_rate, n_claims)
        thresholds = torch.full((len(trials),), calibrated_threshold, dtype=torch.float64)
        guarded = [index for index, name in enumerate(trials.model_names) if self._is_guarded(name)]
        if not guarded or not calibration.aims_at_rate(false_accept_rate):
            return thresholds

        rate = (false_accept_rate or calibration.false_accept_rate) / n_claims
        system_threshold = uncalibrated(self.system, calibrated_threshold)
        seconds = Quality.of(speech).seconds
        features = self.system.features(speech) if self._is_closed_set else []
        trials_by_model = _trials_by_model(trials)
        for index in guarded:
            name = trials.model_names[index]
            channel = self._channel(name)
            members = trials_by_model[index]
            tests = trials.tests[members].tolist()
            if channel.defect:
                thresholds[members] = torch.inf
            elif self._is_closed_set:
                margins = self._closed_set.thresholds(name, features, tests, channel.caution, rate, system_threshold)
                thresholds[members] = calibration(margins, seconds[tests])
            else:
                raised = self._open_set.threshold(name, channel.quality, channel.caution, rate, system_threshold)
                if raised > system_threshold:
                    ratios = calibration(torch.full((len(tests),), raised), seconds[tests])
                    thresholds[members] = ratios.clamp(min=calibrated_threshold)
        return thresholds

    def witnessed_threshold(
        self, name: str, speech: Waveforms, score: float, false_accept_rate: float | None = None, n_claims: int = 1
    ) -> float:
        """That of one trial with this `score`, after the `witness` has had its say on a newcomer."""
        calibration = self.system.calibration
        threshold = float(self.thresholds(speech, Trials.all_pairs([name], ["test"]), false_accept_rate, n_claims))
        if not self._is_guarded(name) or not calibration.aims_at_rate(false_accept_rate):
            return threshold
        channel = self._channel(name)
        rate = (false_accept_rate or calibration.false_accept_rate) / n_claims
        lenient_threshold = threshold if channel.caution else calibration.threshold(min(LENIENCY * rate, MAX_RATE))
        if channel.voiceprint is None or score < lenient_threshold:
            return threshold
        opinion = witness.score(channel.voiceprint, speech)
        if opinion is None:
            return threshold
        suspicion = self._open_set.suspicion(name)
        if self.system.channels.are_alike and witness.hears_fault(channel.voiceprint):
            rate /= SUSPECT_STRICTNESS**suspicion
        if opinion >= witness.threshold(rate):
            return lenient_threshold

        # It doubts. The more the channel is in doubt too, the less of that the test can bear.
        doubted_rate = rate * TRUSTING_LENIENCY ** (1 - suspicion)
        shortfall = witness.threshold(min(doubted_rate, MAX_RATE)) - opinion
        return max(threshold, score + shortfall) if shortfall > 0 else threshold

    def refusal(self, name: str) -> str | None:
        """Why no threshold can keep strangers out for this speaker, if so. Enrolment checks those who come later."""
        if not self._is_guarded(name) or not self._channel(name).defect:
            return None
        return (
            f"the audio of the speaker {name!r} is unlike the others', so strangers recorded that way would pass for "
            f"them: {self._channel(name).defect}. Enrol them again from other audio, or train with several people "
            "recorded like this"
        )

    def warning(self, name: str) -> str | None:
        """Why this speaker's own attempts will mostly be rejected, if so."""
        if not self._is_guarded(name) or self._channel(name).caution < 1:
            return None
        return (
            f"no background speaker has a voice as high or as low as that of {name!r}, so strangers with such voices "
            "score as they do, and most of their own attempts will be rejected. Train with such background speakers"
        )

    def _is_guarded(self, name: str) -> bool:
        if self.system.is_ready_made:
            return False
        return self._is_closed_set or not self.enrolled.is_proven(name)

    def _is_suspect(self, name: str) -> bool:
        """Whether their model has more likely than not learnt a channel that strangers could share."""
        return self._open_set.suspicion(name) > 0.5

    def _channel(self, name: str) -> "_SpeakersChannel":
        if name not in self._channels:
            speaker = self.enrolled.speaker(name)
            channels = self.system.channels
            was_trained_on = not speaker.recordings
            caution = UNFAMILIAR_FRACTION * channels.unfamiliarity(speaker.quality, was_trained_on)
            if self.system.has_background:
                caution = max(caution, NOVEL_PITCH_FRACTION * channels.pitch_novelty(speaker.quality, was_trained_on))
            defect = None
            if was_trained_on and len(speaker.quality):
                defect = channels.defect(speaker.quality, self.sample_rate)
            voiceprint = speaker.voiceprint
            if voiceprint and not witness.is_current(voiceprint):
                caution = max(caution, UNWITNESSED_FRACTION if self._is_suspect(name) else 0.0)
                voiceprint = None
            elif voiceprint and not witness.knows(voiceprint) and not self._is_suspect(name):
                voiceprint = None
            self._channels[name] = _SpeakersChannel(speaker.quality, caution, defect, voiceprint)
        return self._channels[name]


@dataclass(frozen=True)
class _SpeakersChannel:
    quality: Quality
    caution: float  # the fraction of the way to their own score that it calls for
    defect: str | None
    voiceprint: Voiceprint | None  # if the witness has a say


def _trials_by_model(trials: Trials) -> list[np.ndarray]:
    """For each model, the numbers of its trials."""
    counts = np.bincount(trials.models, minlength=len(trials.model_names))
    return np.split(trials.models.argsort(kind="stable"), counts.cumsum()[:-1])
