"""Encoders: from an utterance's frames to one embedding."""

import atexit
import shutil
import tempfile
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, check_choice
from ..runtime.stateful import Stateful
from .training_set import TrainingSet

LEVEL_DBFS = -26


class Encoder(Stateful):
    """`forward` takes one utterance, [T, D], and gives [E]. With no batch there is no padding to depend on."""

    pretrained = False

    def fit(self, training: TrainingSet) -> None:
        """Learn from the background speech, if there is anything to learn."""

    def fetch(self, prefix: str = "") -> dict[str, Tensor]:
        """Get whatever weights come from a published model, and return their part of the state."""
        return {}

    def encode_each(self, windows: Sequence[Tensor]) -> Tensor:
        """Several stretches of frames, each [T, D] -> [N, E]. Override it if work can be shared among them."""
        return torch.stack([self(frames) for frames in windows])

    def summary(self) -> dict[str, Any]:
        """What results.json says of the training."""
        return {}


class FunctionEncoder(Encoder):
    """Any callable from a NumPy waveform to a vector. It goes with the `Waveform` front end."""

    pretrained = True

    def __init__(self, function: Callable[[np.ndarray], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, samples: Tensor) -> Tensor:
        """[samples, 1] -> [E]."""
        embedding = self.function(samples[:, 0].numpy())
        return torch.as_tensor(embedding).flatten()


class Resemblyzer(torch.nn.Module):
    """Resemblyzer's pretrained voice encoder, as a function of a 16 kHz waveform.

    preprocessing: "makers" is Resemblyzer's own, which raises quiet audio and leaves loud audio as it is.
        "levelled" brings all audio to one level, so that gain cannot move a score. Both shorten long silences.
    """

    def __init__(self, preprocessing: str = "levelled") -> None:
        super().__init__()
        check_choice("preprocessing", preprocessing, ("makers", "levelled"))
        self.preprocessing = preprocessing
        try:
            with warnings.catch_warnings(action="ignore"):
                _import_librosa()
                from resemblyzer import VoiceEncoder
        except ImportError as error:
            raise InputError(
                f"the resemblyzer back-end needs its package ({error}): run `make resemblyzer`, or "
                "`pip install webrtcvad-wheels librosa && pip install --no-deps resemblyzer`"
            ) from None
        self.network = VoiceEncoder("cpu", verbose=False)

    def forward(self, waveform: np.ndarray) -> np.ndarray:
        """[samples] -> [256]."""
        from resemblyzer import normalize_volume, preprocess_wav, trim_long_silences

        if self.preprocessing == "makers":
            speech = preprocess_wav(waveform)
        else:
            waveform = normalize_volume(waveform, LEVEL_DBFS)
            speech = trim_long_silences(waveform.clip(-1, 1))
        if len(speech) == 0:
            # Its detector heard nothing. Embedding no samples would make all such recordings one speaker.
            speech = waveform
        self.network.device = next(self.parameters()).device
        return self.network.embed_utterance(speech)


def _import_librosa() -> None:
    """Resemblyzer's features come from librosa, which refuses to load unless Numba has a folder to cache in."""
    try:
        import_module("librosa.filters")
    except RuntimeError:
        import numba

        folder = tempfile.mkdtemp(prefix="fgmm-numba-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
        import_module("librosa.filters")
