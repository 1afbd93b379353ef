"""Models that serve one trial list and are then dropped, as those of VoxCeleb's 145,000 enrolment utterances are.

Nobody will be verified against them later. So they are not stored, and get no threshold of their own.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..data.corpus import Corpus
from ..frontend.speech import StoredSpeech
from ..runtime.disk_rows import DiskRows
from ..runtime.progress import progress
from .branch import ENROL_BATCH, Branch
from .speakers import Models

MAX_STORED_UTTERANCES = 1000
# Each process enrols this many models before they go to disk.
MODELS_AT_ONCE = 4 * ENROL_BATCH


def has_passing_models(corpus: Corpus) -> bool:
    """Whether the models are of single utterances rather than of people, and too many to store."""
    n_utterances = sum(name != segments[0].speaker for name, segments in corpus.models.items())
    return n_utterances > MAX_STORED_UTTERANCES


def enrol_on_disk(branch: Branch, features: Sequence[Tensor], store: StoredSpeech) -> Models:
    """A model from each item of `features`. Memory holds a few of them at a time, however many there are."""
    processes = store.processes
    block_size = MODELS_AT_ONCE * processes.size
    tensors = DiskRows(store.cache.folder)
    statistics = []
    for first in progress("Utterance models", range(0, len(features), block_size)):
        trained = branch.train_models(features[first : first + block_size], processes)
        tensors.append(trained)
        statistics.append(branch.with_statistics(trained, processes).statistics)
    return Models(tensors, torch.cat(statistics))  # type: ignore[arg-type]
