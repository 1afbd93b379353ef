"""Encoders: from an utterance's frames to one vector."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..runtime.stateful import Stateful
from .contract import TrainingSet


class Encoder(Stateful):
    """`forward` takes one utterance, [T, D], and gives [E]. With no batch there is no padding to depend on."""

    pretrained = False

    def fit(self, training: TrainingSet) -> None:
        """Learn from the background speech, if there is anything to learn."""

    def summary(self) -> dict[str, Any]:
        return {}


class FunctionEncoder(Encoder):
    """Any callable from a NumPy waveform to a vector. It goes with the `Waveform` front end."""

    pretrained = True

    def __init__(self, function: Callable[[np.ndarray], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, samples: Tensor) -> Tensor:
        return torch.as_tensor(self.function(samples[:, 0].numpy())).flatten()


class Resemblyzer(torch.nn.Module):
    """Resemblyzer's pretrained voice encoder, as a function of a 16 kHz waveform."""

    def __init__(self) -> None:
        super().__init__()
        try:
            with warnings.catch_warnings(action="ignore"):
                from resemblyzer import VoiceEncoder
        except ImportError as error:
            raise InputError(
                f"the resemblyzer back-end needs its package ({error}): run `make resemblyzer`, or "
                "`pip install webrtcvad-wheels librosa && pip install --no-deps resemblyzer`"
            ) from None
        self.network = VoiceEncoder("cpu", verbose=False)

    def forward(self, waveform: np.ndarray) -> np.ndarray:
        from resemblyzer import normalize_volume, trim_long_silences

        # Its own preprocessing only ever raises the level, which would let gain move the scores.
        waveform = normalize_volume(waveform, -26)
        trimmed = trim_long_silences(waveform.clip(-1, 1))
        self.network.device = next(self.parameters()).device
        return self.network.embed_utterance(trimmed if len(trimmed) else waveform)
