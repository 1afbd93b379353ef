"""The embedding back-end: encode, average, compare."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..errors import check_choice, check_range
from ..mixture.precision import full_precision, full_precision_layers
from ..runtime.progress import progress
from .comparers import PLDA, Cosine
from .contract import Backend
from .encoders import Encoder
from .training_set import TrainingSet


class EmbeddingBackend(Backend):
    """A model is the mean of a speaker's embeddings, in the comparer's space.

    comparer: "cosine", "raw_cosine" (not centred on the background's mean) or "plda".
    lda_dim: see `PLDA`.
    piece_frames: the length that background speech is cut to for the comparer, in the front end's frames.
    window_pieces: a recording longer than this many pieces is encoded in windows, which bounds memory.
    max_training_pieces: how many pieces the comparer learns from; None is the class's own limit.
    """

    max_training_pieces = 200_000

    def __init__(
        self,
        encoder: Encoder,
        comparer: str = "cosine",
        lda_dim: int = 150,
        piece_frames: int = 200,
        window_pieces: int = 15,
        max_training_pieces: int | None = None,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        check_choice("comparer", comparer, ("cosine", "raw_cosine", "plda"))
        check_range("window_pieces", window_pieces, 1, whole=True)
        if max_training_pieces is not None:
            check_range("max_training_pieces", max_training_pieces, 1, whole=True)
            self.max_training_pieces = max_training_pieces
        self.encoder = encoder
        self.comparer = PLDA(lda_dim) if comparer == "plda" else Cosine(centre=comparer == "cosine")
        self.piece_frames = piece_frames
        self.window_pieces = window_pieces
        self.eval()

    def fit(self, training: TrainingSet) -> None:
        self.comparer.check(training.n_background_speakers)
        self.encoder.fit(training)
        self.eval()
        if self.comparer.needs_fitting:
            pieces, speakers = training.pieces(self.piece_frames, self.max_training_pieces)
            self.comparer.fit(self._background_embeddings(pieces, training).double(), speakers)

    @full_precision
    @full_precision_layers
    @torch.no_grad()
    def encode(self, frames: Tensor) -> Tensor:
        """One utterance's frames [T, D] -> an embedding for each window, [windows, E], on the CPU."""
        return self.encoder.encode_each(self.windows(frames)).float().cpu()

    def windows(self, frames: Tensor) -> Sequence[Tensor]:
        """Frames [T, D] in as few equal parts as are short enough to encode."""
        return frames.tensor_split(math.ceil(len(frames) / (self.window_pieces * self.piece_frames)))

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        return torch.stack([self.comparer.project(embeddings).mean(0) for embeddings in speakers])

    def score(self, utterances: Sequence[Tensor], models: Tensor) -> Tensor:
        tests = self.enroll(utterances)  # a test is averaged just as a speaker is
        return self.comparer(tests, models.to(tests))[..., None]

    def summary(self) -> dict[str, Any]:
        return self.encoder.summary() | {"pretrained": self.encoder.pretrained}

    def _background_embeddings(self, pieces: Sequence[Tensor], training: TrainingSet) -> Tensor:
        """[N, E], from the cache if it has them."""
        processes = training.processes
        cutting = self.piece_frames, self.window_pieces, self.max_training_pieces
        checkpoint = training.checkpoint("embeddings", type(self), self.encoder, cutting)
        cached = checkpoint.load() if checkpoint else None
        # No process may write before all have read, or only some would go on to encode.
        processes.wait()
        if cached:
            return cached["embeddings"]

        with progress("Background embeddings", total=len(processes.share(pieces))) as bar:

            def encode_piece(frames: Tensor) -> Tensor:
                bar.update()
                return self.encode(frames)[0]

            embeddings = torch.stack(processes.map(encode_piece, pieces))
        if checkpoint and processes.is_main:
            checkpoint.save({"embeddings": embeddings})
        return embeddings
