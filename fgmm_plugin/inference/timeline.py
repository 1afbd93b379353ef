"""Dividing a recording into turns: stretches in which one enrolled speaker, or none of them, seems to talk."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..frontend import silero
from ..frontend.grid import at_rate
from .results import Turn

# A speaker can change between cells. Each cell is judged by a window around it that crosses no pause.
CELL_SECONDS = 0.5
WINDOW_SECONDS = 1.5
MIN_PAUSE_SECONDS = 0.15
MIN_SPEECH_SECONDS = 0.25
# What a change of speaker costs, in log-likelihood ratio: within speech, and at a pause.
CHANGE_COST = 3.0
CHANGE_COST_AT_PAUSE = 1.5
# A stranger can score above nobody, and must not join the turn of the speaker whom they resemble. So each speaker is
# two labels, whose margins scatter about these levels.
MARGIN_LEVELS = (1.5, 4.5)
MARGIN_VARIANCE = 1.5
# Windows can miss a change, and a stretch of several voices would take the name of the one that fills most of it. So
# it is heard again in pieces, which are long enough to tell.
PIECE_SECONDS = 3.0
# A longer pause ends a turn.
MAX_PAUSE_SECONDS = 1.0


@dataclass(frozen=True)
class Span:
    """In seconds from the start of the recording."""

    start: float
    end: float

    def of(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        return waveform[round(self.start * rate) : round(self.end * rate)]


@dataclass(frozen=True)
class Cell(Span):
    window: Span


def speech_cells(waveform: np.ndarray, rate: int) -> list[Cell]:
    """The speech in [samples], in order."""
    cells = []
    for speech in _speech_spans(waveform, rate):
        count = max(1, round((speech.end - speech.start) / CELL_SECONDS))
        for start, end in pairwise(np.linspace(speech.start, speech.end, count + 1).tolist()):
            centred_start = (start + end - WINDOW_SECONDS) / 2
            window_start = max(min(centred_start, speech.end - WINDOW_SECONDS), speech.start)
            cells.append(Cell(start, end, Span(window_start, min(window_start + WINDOW_SECONDS, speech.end))))
    return cells


def find_stretches(cells: Sequence[Cell], margins: Tensor) -> list[list[Cell]]:
    """margins: [cells, speakers], how far each window's score lies above that of a voice which is nobody's."""
    # The log-likelihood ratios of Gaussians about each level, against nobody's about 0.
    ratios = torch.cat([level * (margins - level / 2) / MARGIN_VARIANCE for level in MARGIN_LEVELS], 1)
    with_nobody = torch.nn.functional.pad(ratios.nan_to_num(0.0), (0, 1))
    # Windows overlap, so each counts only for its cell's share of it.
    shares = torch.tensor([(cell.end - cell.start) / (cell.window.end - cell.window.start) for cell in cells])
    pauses = [following.start - cell.end for cell, following in pairwise(cells)]
    costs = [CHANGE_COST_AT_PAUSE if pause > 0 else CHANGE_COST for pause in pauses]
    labels = best_path((with_nobody * shares[:, None]).numpy(), costs)

    stretches = [[cells[0]]]
    for cell, pause, is_change in zip(cells[1:], pauses, np.diff(labels) != 0, strict=True):
        if is_change or pause > MAX_PAUSE_SECONDS:
            stretches.append([cell])
        else:
            stretches[-1].append(cell)
    return stretches


def pieces_of(stretch: Sequence[Cell]) -> list[Span]:
    """Parts of about `PIECE_SECONDS`."""
    count = max(1, round(len(stretch) * CELL_SECONDS / PIECE_SECONDS))
    parts = np.array_split(np.arange(len(stretch)), count)
    return [Span(stretch[part[0]].start, stretch[part[-1]].end) for part in parts]


def join_alike(pieces: Sequence[Span], margins: Tensor) -> list[Span]:
    """Join the neighbours that point to one speaker. `margins` [pieces, speakers] are positive for those."""
    best_margins, nearest = margins.nan_to_num(-torch.inf).max(1)
    spans = [pieces[0]]
    for index, piece in enumerate(pieces[1:], 1):
        if nearest[index] == nearest[index - 1] and min(best_margins[index - 1 : index + 1]) > 0:
            piece = Span(spans.pop().start, piece.end)
        spans.append(piece)
    return spans


def join_turns(turns: Sequence[Turn]) -> list[Turn]:
    """One turn for those that follow each other closely under one name. Unknown ones may be different people."""
    joined: list[Turn] = []
    for turn in turns:
        is_same = bool(joined) and turn.speaker is not None and turn.speaker == joined[-1].speaker
        if is_same and turn.start - joined[-1].end <= MAX_PAUSE_SECONDS:
            turn = Turn(joined.pop().start, turn.end, turn.speaker)
        joined.append(turn)
    return joined


def best_path(gains: np.ndarray, costs: Sequence[float]) -> np.ndarray:
    """Viterbi: the labels [T] with the most `gains` [T, labels], less costs[t] for a change between t and t + 1."""
    totals = gains[0]
    labels = np.arange(gains.shape[1])
    origins = []
    for step_gains, cost in zip(gains[1:], costs, strict=True):
        after_change = totals.max() - cost
        origins.append(np.where(totals >= after_change, labels, totals.argmax()))
        totals = np.maximum(totals, after_change) + step_gains
    path = [totals.argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.array(path[::-1])


def _speech_spans(waveform: np.ndarray, rate: int) -> list[Span]:
    samples, _ = at_rate(torch.from_numpy(waveform), rate, silero.RATE)
    is_speech = silero.speech_mask(samples).numpy()
    edges = np.flatnonzero(np.diff(is_speech, prepend=False, append=False)) * silero.WINDOW / silero.RATE
    spans: list[Span] = []
    for start, end in edges.clip(max=len(waveform) / rate).reshape(-1, 2).tolist():
        if spans and start - spans[-1].end < MIN_PAUSE_SECONDS:
            start = spans.pop().start
        spans.append(Span(start, end))
    return [span for span in spans if span.end - span.start >= MIN_SPEECH_SECONDS]
