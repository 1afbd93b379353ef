"""Embeddings from a frozen self-supervised encoder: pool its middle layers, whiten, and take the cosine."""

from collections.abc import Sequence
from typing import Any

import torch
import xxhash
from cachetools import LRUCache
from torch import Tensor

from ..errors import InputError, check_range
from ..frontend.toolkit import Waveform
from ..frontend.wav2vec2 import DEFAULT_SOURCE, MAX_LAYERS, RATE, WINDOW, Wav2Vec2, speech_windows
from ..mixture.precision import full_precision
from .comparers import WhitenedCosine
from .embedding import EmbeddingBackend
from .encoders import Encoder
from .training_set import TrainingSet

# A frame's weight in the mean halves with every so many dB that it lies under the loud ones.
HALVING_DB = 13.0
# Some five hours of speech, which is ample for the whitening.
MAX_WINDOWS = 10_000


class PooledLayers(Encoder):
    """For each of `layers`, counted from 1, the mean of its outputs and the mean of its self-attention's."""

    pretrained = True

    def __init__(self, source: str, layers: Sequence[int]) -> None:
        super().__init__()
        self.layers = list(layers)
        self.wav2vec2 = Wav2Vec2(source, max(layers))
        # Training meets the same windows again in the cohort and in enrolment. A loaded model remembers none.
        self._seen: LRUCache[bytes, Tensor] | None = None

    def fit(self, training: TrainingSet) -> None:
        self.wav2vec2.fetch()
        if self._seen is None:
            self._seen = LRUCache(2 * MAX_WINDOWS)

    def fetch(self, prefix: str = "") -> dict[str, Tensor]:
        self.wav2vec2.fetch()
        return self.state_dict(prefix=prefix)

    def forward(self, window: Tensor) -> Tensor:
        """[samples] -> [2 * layers * H], on the CPU."""
        if self._seen is None:
            return self._pool(window)
        key = xxhash.xxh3_128_digest(window.numpy().tobytes())
        if key not in self._seen:
            self._seen[key] = self._pool(window)
        return self._seen[key]

    def cache_identity(self) -> object:
        return self.layers, self.wav2vec2

    @full_precision
    def _pool(self, window: Tensor) -> Tensor:
        activations = self.wav2vec2(window)
        indices = [layer - 1 for layer in self.layers]
        frames = torch.cat([activations.outputs[indices], activations.attention[indices]])
        weights = 0.5 ** (activations.quietness / HALVING_DB)
        return (weights @ frames / weights.sum()).flatten().cpu()


class Wav2Vec2Backend(EmbeddingBackend):
    """An embedding for every 2 s of speech. Only the whitening is learnt, from the background or the enrolled.

    source: a wav2vec 2.0, WavLM or HuBERT model, as a folder or a name on Hugging Face.
    layers: the transformer layers to pool, counted from 1. Later ones are neither run nor stored.
    between_weight, prior_speakers: see `WhitenedCosine`.
    """

    cohort_norm = "as"
    max_training_pieces = MAX_WINDOWS

    def __init__(
        self,
        source: str = DEFAULT_SOURCE,
        layers: int | Sequence[int] = (2, 3, 4),
        between_weight: float = 0.4,
        prior_speakers: float = 60.0,
        **common: Any,
    ) -> None:
        chosen = list(layers) if isinstance(layers, Sequence) else [layers]
        if not 0 < len(chosen) <= MAX_LAYERS:
            raise InputError(f"layers must list from 1 to {MAX_LAYERS} layers, such as 2,3,4")
        for layer in chosen:
            check_range("layers", layer, 1, MAX_LAYERS, whole=True)
        super().__init__(PooledLayers(source, chosen), piece_frames=WINDOW, frontend=Waveform(RATE), **common)
        self.comparer = WhitenedCosine(2 * len(chosen), between_weight, prior_speakers)
        self.eval()

    def encode(self, frames: Tensor) -> Tensor:
        """One utterance [samples, 1] -> an embedding for each window that is no pause, [windows, E], on the CPU."""
        return torch.stack([self.encoder(window) for window in speech_windows(frames[:, 0])])
