"""SpeechBrain's speaker networks as encoders: trained here, or with published weights."""

import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, check_range
from ..runtime.files import file_digest
from .contract import TrainingSet
from .encoders import Encoder

MIN_SPEAKERS = 8
# The networks' dilated convolutions reflect this many frames at the edges.
MIN_FRAMES = 16
WEIGHTS = "embedding_model.ckpt"
HUB_TIMEOUT = 10


class Network(Encoder):
    """`network` maps [batch, T, D] to [batch, 1, E], as SpeechBrain's Xvector and ECAPA_TDNN do."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, frames: Tensor) -> Tensor:
        frames = frames.repeat(-(-MIN_FRAMES // len(frames)), 1).to(self.device)
        # SpeechBrain's statistics pooling adds a little noise, also at inference.
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.default_generator.manual_seed(0)
            if self.device.type == "cuda":
                torch.cuda.manual_seed(0)
            return self.network(frames[None]).flatten()


class TrainedNetwork(Network):
    """Learns to tell the background speakers apart, from `epochs` x `steps` batches of random crops."""

    losses: Tensor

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
        for name, value in {"epochs": epochs, "steps": steps, "batch_size": batch_size}.items():
            check_range(name, value, 1 + (name == "batch_size"), whole=True)
        check_range("crop_frames", crop_frames, MIN_FRAMES, whole=True)
        self.epochs, self.steps, self.batch_size, self.crop_frames = epochs, steps, batch_size, crop_frames
        self.learning_rate, self.seed = learning_rate, seed
        self.declare("losses")

    def fit(self, training: TrainingSet) -> None:
        from .brain import train

        count = len(set(training.speakers)) if training.is_background else 0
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
        path = self._fetch()
        try:
            self.network.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
        except (RuntimeError, OSError, EOFError, TypeError, pickle.UnpicklingError) as error:
            detail = " ".join(str(error).split())[:200]
            raise InputError(f"{path}: not weights for this network; set its sizes to the model's ({detail})") from None

    def _fetch(self) -> Path:
        folder = Path(self.source).expanduser()
        if (folder / WEIGHTS).is_file():
            return folder / WEIGHTS
        if folder.exists() or self.source.count("/") != 1 or self.source.startswith(("/", ".", "~")):
            raise InputError(f"{folder}: not a folder that holds {WEIGHTS}")
        import huggingface_hub as hub

        try:
            if isinstance(cached := hub.try_to_load_from_cache(self.source, WEIGHTS), str):
                return Path(cached)
            # Asked once first, since the download itself retries for a long time when there is no network.
            hub.get_hf_file_metadata(hub.hf_hub_url(self.source, WEIGHTS), timeout=HUB_TIMEOUT)
            return Path(hub.hf_hub_download(self.source, WEIGHTS))
        except Exception as error:  # the client's errors have no common base
            raise InputError(
                f"could not download {self.source} ({type(error).__name__}). Put its {WEIGHTS}, from "
                f"https://huggingface.co/{self.source}, in a folder and pass --source FOLDER"
            ) from None
