"""Training a view: its back-end on short pieces through random channels, then its cohort."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fgmm_plugin.backends import SessionView, TrainingSet, View
from fgmm_plugin.frontend.silero import without_pauses
from fgmm_plugin.runtime.workers import map_in_workers
from fgmm_plugin.system.development import evenly

from .channels import Noises, draw_channel, draw_faults, draw_lone_fault
from .corpora import COMMANDS, DEV_READERS, LEARNERS, RATE, READERS, Voice

PIECE_SECONDS = 3.0
# A voice gives this many pieces for each root of a second of its speech, so that long ones don't drown the others.
PIECES_PER_ROOT_SECOND = 1.3
# Only LibriSpeech has second sessions, and the widest choice of microphones.
LIBRISPEECH_WEIGHT = 2.8
MIN_PIECES = 4
# Only the narrow views learn from pieces that came through a telephone.
TELEPHONE_SHARE = 0.3
# A pretrained encoder is slow and has only a whitening to learn, so it takes this many pieces of each voice.
PRETRAINED_PIECES = {READERS: 4, DEV_READERS: 8, LEARNERS: 2, COMMANDS: 1}
# Someone in the cohort scores low on their own model, so it has none of the readers whom recipes test.
COHORT_SIZES = {READERS: 215, LEARNERS: 85, COMMANDS: 60}
COHORT_SECONDS = 10.0
MIN_COHORT_SECONDS = 7.0
# The share of the cohort whose steadiness counts as usual.
USUAL_STEADINESS = 0.75
# So many pieces with no fault show what ordinary sessions are like.
ORDINARY_PIECES = 800
# A view learns the mark of each of these faults from the same pieces with and without it.
MARKED_PIECES = 200
DISTORTIONS = ("bent", "crossed", "clipped", "rough")
OTHER_MARKED_FAULTS = (
    "quantised",
    "compressed",
    "gated",
    "suppressed",
    "coded",
    "aliased",
    "dispersed",
    "noisy",
    "hall",
    "uneven",
)


@dataclass(frozen=True)
class Piece:
    """Speech without pauses, [samples], as it came through a channel."""

    voice: Voice
    samples: Tensor
    faults: set[str]


@dataclass(frozen=True)
class Material:
    """What all views are trained on."""

    pieces: list[Piece]
    wide_cohort: list[Piece]
    narrow_cohort: list[Piece]
    unmarked: list[Piece]
    marked: list[list[Piece]]  # for each fault, those same pieces with it

    @classmethod
    def draw(cls, voices: Sequence[Voice], noises: Noises) -> "Material":
        talkers = [voice for voice in voices for _ in range(_count_pieces(voice))]
        cohort = _choose_cohort(voices)
        pieces = _draw_pieces(talkers, PIECE_SECONDS, TELEPHONE_SHARE, noises)
        unmarked = evenly([piece for piece in pieces if not piece.faults], MARKED_PIECES)
        return cls(
            pieces=pieces,
            unmarked=unmarked,
            marked=_mark(unmarked, noises),
            wide_cohort=_draw_pieces(cohort, COHORT_SECONDS, 0.0, noises),
            narrow_cohort=_draw_pieces(cohort, COHORT_SECONDS, TELEPHONE_SHARE, noises),
        )


class ViewTrainer:
    """Trains one view, as often as is asked, on frames that it computes once."""

    def __init__(self, view: View, material: Material) -> None:
        self.view = view
        self.material = material
        self.cohort = material.wide_cohort if view.is_wide else material.narrow_cohort
        self.pieces = [piece for piece in material.pieces if not (view.is_wide and "telephone" in piece.faults)]
        if view.backend.encoder.pretrained:
            self.pieces = _first_of_each_voice(self.pieces)
        self.frames = list(map_in_workers(lambda piece: view.frames(piece.samples), self.pieces))

    def train(self, leaves_out: Callable[[Piece], bool] = lambda _: False) -> None:
        kept = [index for index, piece in enumerate(self.pieces) if not leaves_out(piece)]
        frames = [self.frames[index] for index in kept]
        speakers = [self.pieces[index].voice.name for index in kept]
        self.view.backend.fit(TrainingSet(frames, speakers))
        cohort = [piece for piece in self.cohort if not leaves_out(piece)]
        self.view.fit_cohort(self._describe(cohort), USUAL_STEADINESS)
        if isinstance(self.view, SessionView):
            faultless = [self.pieces[index] for index in kept if not self.pieces[index].faults]
            self.view.fit_sessions(self._describe(evenly(faultless, ORDINARY_PIECES)))
            self._fit_marks(self.view, leaves_out)

    def _fit_marks(self, view: SessionView, leaves_out: Callable[[Piece], bool]) -> None:
        sets = [self.material.unmarked, *self.material.marked]
        kept = [[piece for piece in pieces if not leaves_out(piece)] for pieces in sets]
        without_fault, *with_each_fault = (self._describe(pieces) for pieces in kept if pieces)
        view.fit_marks(without_fault, with_each_fault)

    def _describe(self, pieces: Sequence[Piece]) -> Tensor:
        return torch.stack([self.view.describe(piece.samples) for piece in pieces])


def _mark(pieces: Sequence[Piece], noises: Noises) -> list[list[Piece]]:
    """The pieces with each fault by itself. The distortions come twice, since treble may be raised before them."""
    random = np.random.default_rng(0)
    kinds = [(fault, False) for fault in DISTORTIONS + OTHER_MARKED_FAULTS] + [(fault, True) for fault in DISTORTIONS]

    def with_fault(piece: Piece, fault: str, is_emphasised: bool) -> Piece:
        effect = draw_lone_fault(fault, is_emphasised, noises, random)
        return Piece(piece.voice, torch.from_numpy(effect(piece.samples.numpy())), {fault})

    return [[with_fault(piece, *kind) for piece in pieces] for kind in kinds]


def _choose_cohort(voices: Sequence[Voice]) -> list[Voice]:
    cohort = []
    for corpus, size in COHORT_SIZES.items():
        candidates = [voice for voice in voices if voice.corpus == corpus and voice.seconds >= MIN_COHORT_SECONDS]
        cohort += evenly(candidates, size)
    return cohort


def _count_pieces(voice: Voice) -> int:
    weight = LIBRISPEECH_WEIGHT if voice.corpus in (READERS, DEV_READERS) else 1.0
    return max(MIN_PIECES, round(weight * PIECES_PER_ROOT_SECOND * math.sqrt(voice.seconds)))


def _first_of_each_voice(pieces: Sequence[Piece]) -> list[Piece]:
    by_voice: dict[Voice, list[Piece]] = {}
    for piece in pieces:
        by_voice.setdefault(piece.voice, []).append(piece)
    return [piece for voice, own in by_voice.items() for piece in own[: PRETRAINED_PIECES[voice.corpus]]]


def _draw_pieces(talkers: Sequence[Voice], seconds: float, telephone_share: float, noises: Noises) -> list[Piece]:
    """One for each of the talkers, from any place in any of their sessions."""

    def draw(index: int) -> tuple[Tensor, set[str]]:
        random = np.random.default_rng([index, round(seconds)])
        sessions = talkers[index].sessions
        session = sessions[random.integers(len(sessions))]
        length = min(len(session), round(seconds * RATE))
        start = random.integers(len(session) - length + 1)
        faults = draw_faults(telephone_share, random)
        waveform = draw_channel(faults, noises, random)(session[start : start + length])
        return without_pauses(torch.from_numpy(waveform)), faults

    drawn = zip(talkers, map_in_workers(draw, range(len(talkers))), strict=True)
    return [Piece(voice, samples, faults) for voice, (samples, faults) in drawn if len(samples) >= RATE // 2]
