"""Training a view: its back-end on short pieces through random channels, then its cohort."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fgmm_plugin.backends import TrainingSet, View
from fgmm_plugin.frontend.silero import without_pauses
from fgmm_plugin.runtime.workers import map_in_workers
from fgmm_plugin.system.development import evenly

from .channels import draw_channel
from .corpora import COMMANDS, DEV_READERS, LEARNERS, RATE, READERS, Voice

PIECE_SECONDS = 3.0
# A voice gives this many pieces for each root of a second of its speech, so that long ones don't drown the others.
PIECES_PER_ROOT_SECOND = 0.9
# Only LibriSpeech has second sessions, and the widest choice of microphones.
LIBRISPEECH_WEIGHT = 2.5
MIN_PIECES = 4
# How often each kind of channel is drawn, for the views that hear the wide band and for the others.
ODD_SHARES = dict.fromkeys(("hall", "clipped", "uneven", "humming"), 0.05)
WIDE_SHARES = {"plain": 0.3, "room": 0.15, "coded": 0.08, "muffled": 0.06, "thin": 0.06, "noisy": 0.15} | ODD_SHARES
NARROW_SHARES = {"plain": 0.15, "room": 0.1, "noisy": 0.2, "telephone": 0.35} | ODD_SHARES
# A pretrained encoder is slow and has only a whitening to learn, so it takes one piece in this many.
PRETRAINED_EVERY = 4
# Someone in the cohort scores low on their own model, so it has none of the readers whom recipes test.
COHORT_SIZES = {READERS: 215, LEARNERS: 85, COMMANDS: 60}
COHORT_SECONDS = 10.0
MIN_COHORT_SECONDS = 7.0
# The share of the cohort whose steadiness counts as usual.
USUAL_STEADINESS = 0.75


@dataclass(frozen=True)
class Piece:
    """Speech without pauses, [samples], as it came through a channel."""

    voice: Voice
    samples: Tensor
    number: int  # among all that were drawn


@dataclass(frozen=True)
class Material:
    """What the views of one band are trained on."""

    pieces: list[Piece]
    cohort: list[Piece]

    @classmethod
    def draw(cls, voices: Sequence[Voice], noises: tuple[np.ndarray, ...], is_wide: bool) -> "Material":
        shares = WIDE_SHARES if is_wide else NARROW_SHARES
        talkers = [voice for voice in voices for _ in range(_count_pieces(voice))]
        pieces = _draw_pieces(talkers, PIECE_SECONDS, shares, noises)
        return cls(pieces, _draw_pieces(_choose_cohort(voices), COHORT_SECONDS, shares, noises))

    def without(self, is_left_out: Callable[[Voice], bool]) -> "Material":
        pieces = [piece for piece in self.pieces if not is_left_out(piece.voice)]
        cohort = [piece for piece in self.cohort if not is_left_out(piece.voice)]
        return Material(pieces, cohort)


def train_view(view: View, material: Material) -> None:
    pieces = material.pieces
    if view.backend.encoder.pretrained:
        pieces = [piece for piece in pieces if piece.number % PRETRAINED_EVERY == 0]
    frames = list(map_in_workers(lambda piece: view.frames(piece.samples), pieces))
    view.backend.fit(TrainingSet(frames, [piece.voice.name for piece in pieces]))
    view.fit_cohort(torch.stack([view.describe(piece.samples) for piece in material.cohort]), USUAL_STEADINESS)


def _choose_cohort(voices: Sequence[Voice]) -> list[Voice]:
    cohort = []
    for corpus, size in COHORT_SIZES.items():
        candidates = [voice for voice in voices if voice.corpus == corpus and voice.seconds >= MIN_COHORT_SECONDS]
        cohort += evenly(candidates, size)
    return cohort


def _count_pieces(voice: Voice) -> int:
    weight = LIBRISPEECH_WEIGHT if voice.corpus in (READERS, DEV_READERS) else 1.0
    return max(MIN_PIECES, round(weight * PIECES_PER_ROOT_SECOND * math.sqrt(voice.seconds)))


def _draw_pieces(
    talkers: Sequence[Voice], seconds: float, shares: dict[str, float], noises: tuple[np.ndarray, ...]
) -> list[Piece]:
    """One for each of the talkers, from any place in any of their sessions."""

    def draw(index: int) -> np.ndarray:
        random = np.random.default_rng([index, len(shares), round(seconds)])
        sessions = talkers[index].sessions
        session = sessions[random.integers(len(sessions))]
        length = min(len(session), round(seconds * RATE))
        start = random.integers(len(session) - length + 1)
        channel = draw_channel(random.choice(list(shares), p=list(shares.values())), noises, random)
        return without_pauses(torch.from_numpy(channel(session[start : start + length], RATE))).numpy()

    drawn = enumerate(map_in_workers(draw, range(len(talkers))))
    pieces = [Piece(talkers[number], torch.from_numpy(samples), number) for number, samples in drawn]
    return [piece for piece in pieces if len(piece.samples) >= RATE // 2]
