"""All that experiments ask of a system: to be fitted, and to score trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..data.corpus import Corpus
from ..data.trials import Trials
from ..frontend.speech import StoredSpeech
from ..system.branch import Pairs
from ..system.system import System
from ..system.training import Trained as TrainedSystem
from ..system.training import train


@dataclass(frozen=True)
class TrainingSummary:
    sample_rate: int
    score_norm: str
    closed_set: bool
    training_speakers: int
    training_speech_seconds: float
    threshold: float
    threshold_note: str
    backends: list[dict[str, Any]]
    fusion_weights: dict[str, list[float]] | None = None


def fit(system: System, corpus: Corpus, store: StoredSpeech) -> tuple[TrainedSystem, TrainingSummary]:
    trained = train(system, corpus, store)
    return trained, TrainingSummary(**trained.facts)


def score(trained: TrainedSystem, speech: StoredSpeech, trials: Trials) -> np.ndarray:
    system = trained.system
    system.prefetch(speech)
    pairs = Pairs(torch.from_numpy(trials.tests).long(), torch.from_numpy(trials.models).long())
    return system.score(speech, system.cues(speech), trained.gallery, pairs).numpy()
