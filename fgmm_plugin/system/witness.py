"""The ready model as a second opinion on people who were enrolled after a system's training.

A trained system cannot know how strangers score on a newcomer's channel. The ready model's rate holds there too.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from ..backends.ready import SHIPPED, ReadyBackend
from ..frontend.speech import Waveforms
from ..frontend.traits import Traits
from ..runtime.files import file_digest
from .ready_made import ready_system
from .speakers import Voiceprint
from .system import System

NAME = "ready"
MIN_HALVED_SECONDS = 2.0
# A voiceprint that lacks some of the speaker's audio must have this much speech.
MIN_PARTIAL_SECONDS = 10.0
# The witness knows a voice if it takes one half of the enrolment for the other, by this much.
KNOWN_MARGIN = 1.0
PLAIN_TRAIT = 0.2


def serves(system: System) -> bool:
    """A closed set's thresholds follow each test, and need no second opinion. The witness knows only real voices."""
    return not (system.is_ready_made or system.is_closed_set or system.channels.is_synthetic)


def voiceprint(speech: Waveforms) -> Voiceprint:
    """Of one recording: a row for each of its halves, or one if it is short."""
    [waveform] = speech.at_rate(_backend().rate).waveforms
    n_parts = 2 if len(waveform) >= MIN_HALVED_SECONDS * _backend().rate else 1
    rows = [_encode(part) for part in np.array_split(waveform, n_parts)]
    return Voiceprint(torch.cat([row for row in rows if len(row)] or [torch.empty(0, 0)]), _identity())


def join(voiceprints: Sequence[Voiceprint | None]) -> Voiceprint | None:
    """Those of one speaker's recordings, as two halves. One that is not current stays only until others replace it."""
    usable = [voiceprint for voiceprint in voiceprints if voiceprint and is_current(voiceprint)]
    rows = [row for voiceprint in usable for row in voiceprint.rows]
    outdated = next((voiceprint for voiceprint in voiceprints if voiceprint and not is_current(voiceprint)), None)
    if len(rows) < 2:
        return outdated
    halves = torch.stack([sum(rows[0::2], torch.tensor(0.0)), sum(rows[1::2], torch.tensor(0.0))])
    if len(usable) < len(voiceprints) and _backend().speech_seconds(halves) < MIN_PARTIAL_SECONDS:
        return outdated
    return Voiceprint(halves, _identity())


def is_current(enrolled: Voiceprint) -> bool:
    """Whether this release's weights made it."""
    return enrolled.witness == _identity()


def knows(enrolled: Voiceprint) -> bool:
    """Whether it would accept this speaker. In loud noise, for one, it rejects nearly everyone."""
    first, second = enrolled.rows.split(1)
    return float(_backend()([first], _backend().enroll([second]))) >= threshold(0.01) + KNOWN_MARGIN


def hears_fault(enrolled: Voiceprint) -> bool:
    """Whether the enrolment has one of the faults that a trained system's check of channels can miss."""
    traits = Traits(enrolled.rows.sum(0))
    return any(traits[name] > PLAIN_TRAIT for name in ("cut", "muffled", "clipped"))


def score(enrolled: Voiceprint, test: Waveforms) -> float | None:
    """The log-likelihood ratio of one recording; None if it is too short."""
    row = _encode(test.at_rate(_backend().rate).waveforms[0])
    return float(_backend()([row], _backend().enroll([enrolled.rows]))) if len(row) else None


def threshold(false_accept_rate: float) -> float:
    return _backend().calibration.threshold(false_accept_rate)


def _encode(waveform: np.ndarray) -> torch.Tensor:
    return _backend().encode(torch.from_numpy(waveform)[:, None])


@cache
def _backend() -> ReadyBackend:
    return ready_system(NAME).ready_made


@cache
def _identity() -> str:
    return file_digest(SHIPPED / f"{NAME}.safetensors")
