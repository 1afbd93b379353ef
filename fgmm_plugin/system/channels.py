"""The channels that a system was trained on, and how far a speaker's recordings lie from them.

A speaker's model also learns the microphone, the room and the noise. If the training speakers had nothing like them,
every stranger on that channel resembles the model more than any impostor did when the threshold was set.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..frontend.quality import N_BANDS, Quality, band_centres
from ..runtime.stateful import Stateful
from .development import evenly

MAX_SPEAKERS = 300
# A channel counts as known if this many training speakers were on it.
NEIGHBOURS = 2

# A band is missing if it lies this far under that of nearly all training speakers.
MISSING_BAND_DB = 20.0
# A few speakers may all be strong in a band. With N of them, others may lie a further this / N under the weakest.
FEW_SPEAKERS_DB = 12.0
# One recording by itself shows its band and its noise less surely, by this much.
LEEWAY_DB = 3.0
# Audio grows unfamiliar as its SNR falls from the first to the second of these under `usual_snr`.
# Past that it is refused, unless its SNR is above `NEVER_NOISY_DB`.
NOISIER_DB = (2.5, 7.0)
NEVER_NOISY_DB = 20.0
USUAL_SNR_QUANTILE = 0.15
# Short recordings hold no pause, so they understate their SNR by up to this much.
SHORT_RECORDING_DB = 6.0
# Likewise for a profile's distance from the known ones, as a multiple of the distance that is usual among those.
FURTHER = (1.2, 1.65)
MAX_DISTANCE = 2.0
# The demo's synthetic voices are all vowels. Speech is not like them if its frication and its distance both exceed
# one of these pairs.
UNLIKE_SYNTHETIC = ((13.0, 1.1), (11.0, 1.75))
FRICATIVE_RATE = 16000  # the least at which frication alone tells them apart
# The profiles' covariance is shrunk towards this spread, as if so many more speakers had shown it.
PRIOR_SPREAD_DB = 2.0
PRIOR_SPEAKERS = 10
# A few similar voices must not make every other voice seem far.
MIN_USUAL_DISTANCE = 6.0
# What was said moves a profile as much as who said it, at this many seconds of speech.
STEADY_SECONDS = 2.0
# The parts of a profile that hum, in the lowest two bands, leaves alone. Hum calls for caution, not for refusal.
ABOVE_HUM = torch.arange(3 * N_BANDS) % N_BANDS >= 2
# A voice grows strange as its pitch moves from the first to the second of these from the known ones, in semitones.
STRANGER_SEMITONES = (2.2, 3.8)
MAX_PITCH_NEIGHBOURS = 5
FAMILIAR_BELOW = 0.25
# Noise floors that differ by more than this among the training speakers are from many different channels.
VARIED_DB = 6.0


class Channels(Stateful):
    """A system from a format-1 folder knows no profiles, and has only general limits on the band and the noise."""

    profiles: Tensor  # [speakers, 3 * N_BANDS], see `Quality.profile`
    usual_distance: Tensor  # [2]: over all bands, and over those above hum
    usual_snr: Tensor
    pitches: Tensor  # [speakers]
    weakest_spectrum: Tensor  # [N_BANDS]
    is_synthetic: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.declare("profiles", "usual_distance", "usual_snr", "pitches", "weakest_spectrum", "is_synthetic")

    def fit(self, background: Sequence[Quality], enrolled: Sequence[Quality], is_synthetic: bool = False) -> None:
        """Each item holds one speaker's recordings."""
        groups = [evenly(_audible(group), MAX_SPEAKERS) for group in (background, enrolled)]
        speakers = [speaker for group in groups for speaker in group]
        self.profiles = torch.cat([speaker.pooled().profile for speaker in speakers]).double()
        self.usual_distance = torch.tensor(
            [_usual_distance(self.profiles), _usual_distance(self.profiles[:, ABOVE_HUM])]
        )
        self.pitches = torch.cat([speaker.pooled().pitch for speaker in speakers])
        self.is_synthetic = torch.tensor(is_synthetic)

        # The enrolled speakers' channel is a known one even if they are few beside the background.
        snrs = [torch.tensor([_snr(speaker) for speaker in group]) for group in groups if group]
        self.usual_snr = torch.cat(snrs).quantile(USUAL_SNR_QUANTILE).minimum(snrs[-1].median())
        self.weakest_spectrum = _weakest(self.profiles[:, :N_BANDS])

    @property
    def are_varied(self) -> bool:
        """Whether the speakers had channels of their own. Lying among those does not show that a channel is known."""
        if len(self.profiles) < 2:
            return False
        return bool(self.profiles[:, N_BANDS : 2 * N_BANDS].std(0).mean() > VARIED_DB)

    @property
    def are_alike(self) -> bool:
        """Whether the speakers are known to have shared a channel."""
        return len(self.profiles) >= PRIOR_SPEAKERS and not self.are_varied

    def lacks_band(self, quality: Quality, leeway_db: float = 0.0) -> Tensor:
        """[U]: whether each recording is without a band that the training speech had."""
        return self._shortfall(quality).amax(1) > MISSING_BAND_DB + leeway_db

    def describe_lack(self, quality: Quality, rate: int) -> str:
        """For one recording that `lacks_band`."""
        hertz = float(band_centres(rate)[self._shortfall(quality).argmax()])
        return (
            f"it has next to no sound around {hertz:,.0f} Hz, unlike the model's training speech, "
            "as after a telephone line or upsampling"
        )

    def defect(self, quality: Quality, rate: int, leeway_db: float = 0.0) -> str | None:
        """Why these recordings, taken together, are plainly of another kind: their band or their noise."""
        if self.lacks_band(quality.pooled(), leeway_db):
            return self.describe_lack(quality.pooled(), rate)
        least_snr = min(float(self.usual_snr) - NOISIER_DB[1], NEVER_NOISY_DB)
        if _snr(quality) < least_snr - leeway_db:
            return (
                f"it is noisier than the model's training speech, at about {_snr(quality):.0f} dB SNR "
                f"against {float(self.usual_snr):.0f} or more"
            )
        return None

    def mismatch(self, quality: Quality, rate: int) -> str | None:
        """Why a new speaker with these recordings cannot be told from strangers recorded alike; None if they can."""
        distance = self._distance(quality, above_hum=True)
        defect = self.defect(quality, rate)
        if self.is_synthetic:
            frication = float(quality.pooled().frication)
            is_unlike = any(frication > least and distance > nearest for least, nearest in UNLIKE_SYNTHETIC)
            if not len(self.profiles):
                is_unlike = frication > UNLIKE_SYNTHETIC[0][0] and rate >= FRICATIVE_RATE
            if defect or is_unlike:
                return f"the model was trained on synthetic voices, and {defect or 'this does not sound like them'}"
        elif distance > MAX_DISTANCE and not defect:
            return "its microphone or room is unlike those of the model's training speech"
        return defect

    def unfamiliarity(self, quality: Quality, was_trained_on: bool) -> float:
        """From 0 for recordings like the training speech to 1 for those close to a `mismatch`."""
        if not len(quality):
            return 0.0
        by_noise = ramp(float(self.usual_snr) - _snr(quality), *NOISIER_DB)
        by_distance = ramp(self._distance(quality, was_trained_on), *FURTHER)
        return max(by_noise, by_distance)

    def pitch_novelty(self, quality: Quality, was_trained_on: bool) -> float:
        """From 0 to 1 for a voice unlike any in training, such as a woman's after training on men.

        Its model then learns that kind of voice, just as it would learn a new channel.
        """
        if not len(quality) or not len(self.pitches):
            return 0.0
        gaps = (self.pitches.cpu() - quality.pooled().pitch).abs()
        # Among many men, a few have voices nearly as high as a woman's.
        neighbours = min(max(len(gaps) // 10, NEIGHBOURS), MAX_PITCH_NEIGHBOURS)
        if was_trained_on:
            neighbours += 1
        return ramp(float(gaps.kthvalue(min(neighbours, len(gaps))).values), *STRANGER_SEMITONES)

    def is_familiar(self, quality: Quality) -> bool:
        """Whether a newcomer's channel and voice are known to be like the training speakers'."""
        if not len(quality) or not len(self.profiles):
            return False
        return max(self.unfamiliarity(quality, False), self.pitch_novelty(quality, False)) < FAMILIAR_BELOW

    def _shortfall(self, quality: Quality) -> Tensor:
        """[U, N_BANDS]: how far each band lies under that of nearly all training speakers, in dB.

        The lowest bands don't count, since they hold little but hum and the deepest voices.
        """
        return (self.weakest_spectrum.cpu() - quality.spectrum) * ABOVE_HUM[:N_BANDS]

    def _distance(self, quality: Quality, was_trained_on: bool = False, above_hum: bool = False) -> float:
        """As a multiple of the usual one. A speaker who `was_trained_on` is not their own neighbour."""
        if not len(self.profiles):
            return 0.0
        pooled = quality.pooled()
        neighbours = NEIGHBOURS + 1 if was_trained_on else NEIGHBOURS
        parts = ABOVE_HUM if above_hum else slice(None)
        distance = _neighbour_distance(pooled.profile[0, parts].double(), self.profiles.cpu()[:, parts], neighbours)
        unsteadiness = math.sqrt(1 + STEADY_SECONDS / float(pooled.seconds))
        return distance / float(self.usual_distance[int(above_hum)]) / unsteadiness


def _audible(speakers: Sequence[Quality]) -> list[Quality]:
    return [speaker for speaker in speakers if speaker.is_audible.any()]


def _weakest(spectra: Tensor) -> Tensor:
    """[N_BANDS]: the level that nearly all speakers reach, judging by these [speakers, N_BANDS]."""
    if len(spectra) < PRIOR_SPEAKERS:
        return spectra.amin(0) - FEW_SPEAKERS_DB / len(spectra)
    return spectra.kthvalue(1 + NEIGHBOURS, dim=0).values


def _snr(quality: Quality) -> float:
    """Of the recordings together, in dB."""
    shortness = (1.5 - quality.seconds).clamp(0, 1)
    snrs = quality.snr_above_hum + SHORT_RECORDING_DB * shortness
    return float(snrs @ quality.seconds / quality.seconds.sum())


def _neighbour_distance(profile: Tensor, profiles: Tensor, neighbours: int) -> float:
    """The Mahalanobis distance from [P] within which that many of the profiles [N, P] lie."""
    centred = profiles - profiles.mean(0)
    prior = PRIOR_SPEAKERS * PRIOR_SPREAD_DB**2 * torch.eye(len(profile), dtype=profile.dtype)
    covariance = (centred.T @ centred + prior) / (len(profiles) - 1 + PRIOR_SPEAKERS)
    whitened = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), (profiles - profile).T, upper=False)
    return float(whitened.norm(dim=0).kthvalue(min(neighbours, len(profiles))).values)


def _usual_distance(profiles: Tensor) -> float:
    """The median distance of a speaker from the others, measured as a newcomer's would be."""
    if len(profiles) < 2:
        return MIN_USUAL_DISTANCE
    distances = []
    for index in evenly(range(len(profiles)), 41):
        others = profiles[torch.arange(len(profiles)) != index]
        distances.append(_neighbour_distance(profiles[index], others, NEIGHBOURS))
    return max(float(torch.tensor(distances).median()), MIN_USUAL_DISTANCE)


def ramp(value: float, at_0: float, at_1: float) -> float:
    """0 up to `at_0`, 1 from `at_1`, and a straight line between."""
    return min(max((value - at_0) / (at_1 - at_0), 0.0), 1.0)
