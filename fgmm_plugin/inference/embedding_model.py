"""A back-end in the place of a network, in scripts that were written for SpeechBrain's x-vectors or ECAPA."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from ..backends import Backend
from ..data.inputs import as_clip
from ..errors import InputError
from ..frontend.speech import Waveforms
from ..runtime.stateful import Stateful
from ..system.ready_made import READY_MODELS, ready_system
from .model_folder import ModelFolder
from .vectors import embed, embed_frames, without_padding


class EmbeddingModel(Stateful):
    """Gives supervectors, i-vectors or a ready model's vectors. Its back-ends' `fit` trains it, not gradients.

    backends: one, or several whose vectors are joined.
    sample_rate: that of any waveforms that it is given.
    model_rate: that at which the back-ends were trained, if it is another.
    """

    def __init__(
        self, backends: Backend | Sequence[Backend], sample_rate: int = 16000, model_rate: int | None = None
    ) -> None:
        super().__init__()
        listed = [backends] if isinstance(backends, Backend) else backends
        self.backends: Sequence[Backend] = torch.nn.ModuleList(listed)  # type: ignore[assignment]
        self.sample_rate = sample_rate
        self.model_rate = model_rate or sample_rate
        self._checked_width = 0

    @classmethod
    def load(cls, source: str | Path, sample_rate: int = 16000, trust: bool = False) -> Self:
        """source: a model folder, "ready" or "ready_large"."""
        if source in READY_MODELS:
            backend = ready_system(str(source)).ready_made
            return cls(backend, sample_rate, backend.rate)
        folder = ModelFolder(Path(source).expanduser())
        return cls([branch.backend for branch in folder.load_system(trust).branches], sample_rate, folder.sample_rate)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Frames [batch, T, D] like those it was trained on, or waveforms [batch, samples] -> [batch, 1, E].

        lengths: [batch], each row's share of T. What lies beyond it is never read.
        """
        if features.ndim not in (2, 3) or not len(features):
            raise InputError(f"expected [batch, frames, features] or [batch, samples]; got {list(features.shape)}")
        embed_row = self._embed_waveform if features.ndim == 2 else self._embed_frames
        rows = without_padding(features.detach().cpu().float(), lengths)
        vectors = [embed_row(row, f"row {number} of the batch") for number, row in enumerate(rows)]
        return torch.stack(vectors)[:, None].to(features.device)

    def _embed_waveform(self, samples: Tensor, name: str) -> Tensor:
        if any(backend.frontend is None for backend in self.backends):
            raise InputError("a back-end without a frontend takes frames, [batch, frames, features]")
        waveform = as_clip(samples, self.sample_rate).read(self.model_rate, self.sample_rate)
        return embed(self.backends, Waveforms([waveform], self.model_rate), name)

    def _embed_frames(self, frames: Tensor, name: str) -> Tensor:
        if len(self.backends) > 1:
            raise InputError("fused back-ends each have their own front end; give them waveforms, [batch, samples]")
        [backend] = self.backends
        self._check_width(backend, frames.shape[1])
        return embed_frames(backend, frames, name)

    def _check_width(self, backend: Backend, width: int) -> None:
        if backend.frontend is None or width == self._checked_width:
            return
        noise = torch.randn(self.model_rate, generator=torch.Generator().manual_seed(0))
        frames = backend.frontend(noise, self.model_rate)
        if len(frames) and frames.shape[1] != width:
            raise InputError(
                f"these frames have {width} features and the model's front end gives {frames.shape[1]}; compute "
                "those that it was trained on, or give it the waveforms"
            )
        self._checked_width = width
