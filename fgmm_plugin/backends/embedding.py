"""The embedding back-end: encode, average, compare."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..errors import check_choice
from ..runtime.progress import progress
from ..runtime.stateful import load_tensors, save_tensors
from .comparers import PLDA, Cosine
from .contract import Backend, TrainingSet
from .encoders import Encoder

MAX_TRAINING_PIECES = 200_000
# A long recording is encoded in windows of this many pieces, which bounds memory.
WINDOW_PIECES = 15


class EmbeddingBackend(Backend):
    """comparer: "cosine", "raw_cosine" (not centred on the background's mean) or "plda".

    piece_frames: the length that background speech is cut to for the comparer, in the front end's frames.
    """

    def __init__(
        self, encoder: Encoder, comparer: str = "cosine", lda_dim: int = 150, piece_frames: int = 200, **common: Any
    ) -> None:
        super().__init__(**common)
        check_choice("comparer", comparer, ("cosine", "raw_cosine", "plda"))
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

    @torch.no_grad()
    def encode(self, frames: Tensor) -> Tensor:
        windows = frames.tensor_split(-(-len(frames) // (WINDOW_PIECES * self.piece_frames)))
        return torch.stack([self.encoder(window) for window in windows]).float().cpu()

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        return torch.stack([self.comparer.project(vectors).mean(0) for vectors in speakers])

    def score(self, utterances: Sequence[Tensor], models: Tensor) -> Tensor:
        tests = self.enroll(utterances)
        return self.comparer(tests, models.to(tests))[..., None]

    def summary(self) -> dict[str, Any]:
        return self.encoder.summary() | {"pretrained": self.encoder.pretrained}

    def _vectors(self, pieces: Sequence[Tensor], training: TrainingSet) -> Tensor:
        path = training.checkpoint("vectors", self.encoder, self.piece_frames)
        cached = path and path.exists()
        training.processes.wait()
        if path and cached:
            return load_tensors(path)["vectors"]
        with progress("Background embeddings", total=len(training.processes.share(pieces))) as bar:

            def encode(frames: Tensor) -> Tensor:
                bar.update()
                return self.encode(frames)[0]

            vectors = torch.stack(training.processes.map(encode, pieces))
        if path and training.processes.is_main:
            save_tensors(path, {"vectors": vectors})
        return vectors
