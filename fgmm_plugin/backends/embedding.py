"""The embedding back-end: encode, average, compare."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..errors import check_choice, check_range
from ..mixture.precision import full_precision, full_precision_layers
from ..runtime.progress import progress
from .comparers import PLDA, Cosine
from .contract import Backend, TrainingSet
from .encoders import Encoder

MAX_TRAINING_PIECES = 200_000


class EmbeddingBackend(Backend):
    """comparer: "cosine", "raw_cosine" (not centred on the background's mean) or "plda".

    piece_frames: the length that background speech is cut to for the comparer, in the front end's frames.
    window_pieces: a recording longer than this many pieces is encoded in windows, which bounds memory.
    """

    def __init__(
        self,
        encoder: Encoder,
        comparer: str = "cosine",
        lda_dim: int = 150,
        piece_frames: int = 200,
        window_pieces: int = 15,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        check_choice("comparer", comparer, ("cosine", "raw_cosine", "plda"))
        check_range("window_pieces", window_pieces, 1, whole=True)
        self.window_pieces = window_pieces
        self.encoder, self.piece_frames = encoder, piece_frames
        self.comparer = PLDA(lda_dim) if comparer == "plda" else Cosine(centre=comparer == "cosine")
        self.eval()

    def fit(self, training: TrainingSet) -> None:
        self.comparer.check(len(set(training.speakers)) if training.is_background else 0)
        self.encoder.fit(training)
        self.eval()
        if self.comparer.learns:
            pieces, speakers = training.pieces(self.piece_frames, MAX_TRAINING_PIECES)
            self.comparer.fit(self._vectors(pieces, training).double(), speakers)

    @full_precision
    @full_precision_layers
    @torch.no_grad()
    def encode(self, frames: Tensor) -> Tensor:
        windows = frames.tensor_split(-(-len(frames) // (self.window_pieces * self.piece_frames)))
        return torch.stack([self.encoder(window) for window in windows]).float().cpu()

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        return torch.stack([self.comparer.project(vectors).mean(0) for vectors in speakers])

    def score(self, utterances: Sequence[Tensor], models: Tensor) -> Tensor:
        tests = self.enroll(utterances)
        return self.comparer(tests, models.to(tests))[..., None]

    def summary(self) -> dict[str, Any]:
        return self.encoder.summary() | {"pretrained": self.encoder.pretrained}

    def _vectors(self, pieces: Sequence[Tensor], training: TrainingSet) -> Tensor:
        entry = training.checkpoint("vectors", EmbeddingBackend, self.encoder, self.piece_frames)
        cached = entry.load() if entry else None
        training.processes.wait()
        if cached:
            return cached["vectors"]
        with progress("Background embeddings", total=len(training.processes.share(pieces))) as bar:

            def encode(frames: Tensor) -> Tensor:
                bar.update()
                return self.encode(frames)[0]

            vectors = torch.stack(training.processes.map(encode, pieces))
        if entry and training.processes.is_main:
            entry.save({"vectors": vectors})
        return vectors
