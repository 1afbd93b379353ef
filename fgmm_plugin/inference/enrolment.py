"""Making a speaker of recordings."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..frontend.quality import Quality
from ..system import Speaker, System, witness
from ..system.branch import join_features
from ..system.speakers import Voiceprint


@dataclass(frozen=True)
class Enrolment:
    """One recording, ready to be enrolled."""

    digest: str  # of its samples
    features: list[Tensor]  # for each branch, its frames or embeddings [R, W]
    quality: Quality
    voiceprint: Voiceprint | None = None
    is_too_real: bool = False  # a person, where the system has heard only synthetic voices


def make_speaker(system: System, name: str, recordings: Sequence[Enrolment], stored: Speaker | None = None) -> Speaker:
    """A speaker made from these recordings, after any that are `stored`. One that is among those adds nothing."""
    features = [stored.features] if stored else []
    qualities = [stored.quality] if stored else []
    voiceprints = [stored.voiceprint] if stored else []
    digests = list(stored.recordings) if stored else []
    for recording in recordings:
        if recording.digest not in digests:
            features.append(recording.features)
            qualities.append(recording.quality)
            voiceprints.append(recording.voiceprint)
            digests.append(recording.digest)

    joined = []
    for branch, parts in zip(system.branches, zip(*features, strict=True), strict=True):
        joined.append(branch.backend.pool(join_features(parts)))
    gallery = system.enroll([name], [[branch_features] for branch_features in joined])
    quality = Quality.join(qualities)
    return Speaker(name, gallery.models, joined, quality, False, tuple(digests), witness.join(voiceprints))


def speech_seconds(system: System, features: Sequence[Tensor], quality: Quality) -> float:
    """How much speech there is in these recordings, given each branch's features of them."""
    if system.is_ready_made:
        return system.ready_made.speech_seconds(features[0])
    return float(quality.seconds.sum())
