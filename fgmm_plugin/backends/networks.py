"""SpeechBrain's speaker networks as encoders: trained here, or with published weights."""

import math
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, check_range, gist
from ..runtime import hub
from ..runtime.files import file_digest
from .encoders import Encoder
from .training_set import TrainingSet

MIN_SPEAKERS = 8
# The networks' dilated convolutions reflect this many frames at the edges.
MIN_FRAMES = 16
WEIGHTS = "embedding_model.ckpt"


class Network(Encoder):
    """`network` maps [batch, T, D] to [batch, 1, E], as SpeechBrain's Xvector and ECAPA_TDNN do."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, frames: Tensor) -> Tensor:
        repeats = math.ceil(MIN_FRAMES / len(frames))
        frames = frames.repeat(repeats, 1).to(self.device)
        # SpeechBrain's statistics pooling adds a little noise, also at inference. A fixed seed makes it repeatable.
        with torch.random.fork_rng([self.device] if frames.is_cuda else []):
            torch.default_generator.manual_seed(0)
            if frames.is_cuda:
                torch.cuda.manual_seed(0)
            return self.network(frames[None]).flatten()


class TrainedNetwork(Network):
    """Learns to tell the background speakers apart, from `epochs` x `steps` batches of random crops."""

    losses: Tensor  # [epochs]

    def __init__(
        self,
        network: torch.nn.Module,
        epochs: int = 10,
        steps: int = 100,
        batch_size: int = 32,
        crop_frames: int = 150,
        learning_rate: float = 0.003,
        seed: int = 0,
    ) -> None:
        super().__init__(network)
        check_range("epochs", epochs, 1, whole=True)
        check_range("steps", steps, 1, whole=True)
        check_range("batch_size", batch_size, 2, whole=True)  # batch normalisation needs two
        check_range("crop_frames", crop_frames, MIN_FRAMES, whole=True)
        self.epochs = epochs
        self.steps = steps
        self.batch_size = batch_size
        self.crop_frames = crop_frames
        self.learning_rate = learning_rate
        self.seed = seed
        self.declare("losses")

    def fit(self, training: TrainingSet) -> None:
        from .brain import train  # only training needs SpeechBrain's losses

        count = training.n_background_speakers
        if count < MIN_SPEAKERS:
            raise InputError(
                f"training an encoder needs at least {MIN_SPEAKERS} background speakers and there are {count}; "
                "add background speech, or use a mixture or a pretrained back-end"
            )
        train(self, training)

    def summary(self) -> dict[str, Any]:
        return {"objective": self.losses.tolist()}


class PretrainedNetwork(Network):
    """Takes its weights from `source`: a folder in SpeechBrain's format, or a name on Hugging Face.

    Only the weights are read, as plain tensors; the source's own YAML, which could run code, is not.
    """

    pretrained = True

    def __init__(self, network: torch.nn.Module, source: str) -> None:
        super().__init__(network)
        self.source = str(source)
        # Cache keys are made from attributes, and must change with the weights in the folder.
        local = Path(self.source, WEIGHTS).expanduser()
        self.source_digest = file_digest(local) if local.is_file() else None

    def fit(self, training: TrainingSet) -> None:
        path = self._find_weights()
        try:
            self.network.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
        except (RuntimeError, OSError, EOFError, TypeError, pickle.UnpicklingError) as error:
            detail = gist(error)
            raise InputError(f"{path}: not weights for this network; set its sizes to the model's ({detail})") from None

    def _find_weights(self) -> Path:
        folder = Path(self.source).expanduser()
        if (folder / WEIGHTS).is_file():
            return folder / WEIGHTS
        hub.check_hub_name(self.source, [WEIGHTS])
        return hub.cached_file(self.source, WEIGHTS) or hub.download(self.source, WEIGHTS, [WEIGHTS])
