"""Training a speaker network with SpeechBrain's Brain: margin softmax, masking, a checkpoint each epoch."""

import math
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import speechbrain as sb
import torch
from speechbrain.lobes.models.ECAPA_TDNN import Classifier
from speechbrain.nnet.losses import AdditiveAngularMargin, LogSoftmaxWrapper
from speechbrain.utils.epoch_loop import EpochCounter
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from .training_set import TrainingSet

if TYPE_CHECKING:
    from .networks import TrainedNetwork

ANGULAR_MARGIN = 0.2
LOGIT_SCALE = 30
WEIGHT_DECAY = 0.01
# The fraction of training over which the learning rate rises. It then falls as a cosine.
WARM_UP = 0.1
CROPS_PER_PIECE = 3
# A mask covers at most one part in this many of the frames, or of the features.
MASK_DIVISOR = 8


class Crops(Dataset):
    """Random crops [crop_frames, D], masked in time and frequency, each with its speaker's number.

    The epoch and the index fix each crop, so a resumed run is the same as an unbroken one.
    """

    def __init__(self, encoder: "TrainedNetwork", training: TrainingSet, epochs: EpochCounter) -> None:
        self.encoder = encoder
        self.epochs = epochs
        self.pieces, self.speakers = training.pieces(CROPS_PER_PIECE * encoder.crop_frames)

    def __len__(self) -> int:
        return self.encoder.steps * self.encoder.batch_size

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        random = np.random.default_rng([self.encoder.seed, self.epochs.current, index])
        choice = int(random.integers(len(self.pieces)))
        crop = _random_crop(self.pieces[choice], self.encoder.crop_frames, random)
        _mask_in_place(crop, random)
        _mask_in_place(crop.T, random)
        return crop, self.speakers[choice]


def _random_crop(frames: Tensor, length: int, random: np.random.Generator) -> Tensor:
    """A copy of `length` frames in a row. Too few frames are repeated."""
    n_starts = max(1, len(frames) - length + 1)
    start = int(random.integers(n_starts))
    return frames[(start + torch.arange(length)) % len(frames)]


def _mask_in_place(values: Tensor, random: np.random.Generator) -> None:
    """Replaces a random stretch of the first axis by the mean over that axis."""
    width = random.integers(len(values) // MASK_DIVISOR + 1)
    start = random.integers(len(values) - width)
    values[start : start + width] = values.mean(0)


class SpeakerBrain(sb.Brain):
    """Trains the encoder's network, with a classifier on top that is then thrown away.

    Each epoch's checkpoint is one cache entry. SpeechBrain's Checkpointer writes several files in turn, so a kill
    could leave it with a checkpoint that is not whole.
    """

    def __init__(
        self, encoder: "TrainedNetwork", classifier: Classifier, epochs: EpochCounter, training: TrainingSet
    ) -> None:
        processes = training.processes
        self.checkpoint = training.checkpoint("network", SpeakerBrain, encoder, processes.size)
        self.restored = self.checkpoint.load() if self.checkpoint else None
        self.is_writer = processes.is_main
        self.encoder = encoder
        self.classifier = classifier
        self.epochs = epochs
        self.margin_loss = LogSoftmaxWrapper(AdditiveAngularMargin(ANGULAR_MARGIN, LOGIT_SCALE))
        # No process may write before all have read, or they would resume from different epochs.
        processes.wait()
        run_options = {"device": str(encoder.device)}
        if processes.size > 1:
            run_options["distributed_backend"] = torch.distributed.get_backend()
        super().__init__(
            modules={"network": encoder.network, "classifier": classifier},
            opt_class=partial(torch.optim.AdamW, weight_decay=WEIGHT_DECAY),
            hparams={},
            run_opts=run_options,
        )

    def on_fit_start(self) -> None:
        super().on_fit_start()  # makes the optimiser
        if self.restored:
            self._load_training_state(self.restored)

    def on_stage_start(self, stage: sb.Stage, epoch: int) -> None:
        torch.manual_seed(self.encoder.seed + epoch)

    def on_fit_batch_start(self, batch: Any, should_step: bool) -> None:
        epochs_done = self.epochs.current - 1 + self.step / (self.encoder.steps + 1)
        fraction_done = epochs_done / self.encoder.epochs
        warm_up = fraction_done / WARM_UP
        decay = 0.5 + 0.5 * math.cos(math.pi * fraction_done)
        for group in self.optimizer.param_groups:
            group["lr"] = self.encoder.learning_rate * min(warm_up, decay)

    def compute_forward(self, batch: list[Tensor], stage: sb.Stage) -> Tensor:
        """The cosine of each crop's embedding with each speaker, [batch, 1, speakers]."""
        crops, _ = batch
        embeddings = self.modules.network(crops.to(self.device))
        return self.modules.classifier(embeddings)

    def compute_objectives(self, cosines: Tensor, batch: list[Tensor], stage: sb.Stage) -> Tensor:
        _, speakers = batch
        return self.margin_loss(cosines, speakers[:, None].to(self.device))

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int) -> None:
        losses = self.encoder.losses
        self.encoder.losses = torch.cat([losses, losses.new_tensor([stage_loss])])
        if self.checkpoint and self.is_writer:
            self.checkpoint.save(self._training_state())

    def _wrap_distributed(self) -> None:
        """SpeechBrain's own also synchronises batch norms, which torch cannot do on the CPU."""
        if self.device != "cpu" or not torch.distributed.is_initialized():
            super()._wrap_distributed()
            return
        for name, module in self.modules.items():
            self.modules[name] = torch.nn.parallel.DistributedDataParallel(module)

    def _training_state(self) -> dict[str, Tensor]:
        state = {"epoch": torch.tensor(self.epochs.current)}
        state |= self.encoder.state_dict(prefix="encoder.")
        state |= self.classifier.state_dict(prefix="classifier.")
        for parameter, moments in self.optimizer.state_dict()["state"].items():
            state |= {f"optimizer.{parameter}.{name}": value for name, value in moments.items()}
        return state

    def _load_training_state(self, state: dict[str, Tensor]) -> None:
        self.epochs.current = int(state["epoch"])
        self.encoder.load_state_dict(_with_prefix("encoder.", state))
        self.classifier.load_state_dict(_with_prefix("classifier.", state))
        optimizer_state = self.optimizer.state_dict()
        for key, value in _with_prefix("optimizer.", state).items():
            parameter, name = key.split(".")
            optimizer_state["state"].setdefault(int(parameter), {})[name] = value
        self.optimizer.load_state_dict(optimizer_state)


def _with_prefix(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def train(encoder: "TrainedNetwork", training: TrainingSet) -> None:
    """Trains the encoder in place, from its last checkpoint if there is one."""
    processes = training.processes
    epochs = EpochCounter(encoder.epochs)
    crops = Crops(encoder, training, epochs)
    first_crop, _ = crops[0]
    with torch.no_grad():
        embedding_size = len(encoder.eval()(first_crop))
    torch.manual_seed(encoder.seed)
    classifier = Classifier(embedding_size, out_neurons=int(crops.speakers.max()) + 1)

    # Processes divide each batch, so their number changes neither the batch size nor the schedule.
    whole_batches = torch.arange(len(crops)).split(encoder.batch_size)
    batches = [list(processes.share(batch.tolist())) for batch in whole_batches]
    brain = SpeakerBrain(encoder, classifier, epochs, training)
    brain.fit(epochs, DataLoader(crops, batch_sampler=batches), progressbar=processes.is_main and sys.stderr.isatty())

    # Batch-norm statistics and losses differ by process. All take the main one's.
    for buffer in encoder.buffers():
        contribution = buffer if processes.is_main else torch.zeros_like(buffer)
        buffer.copy_(processes.sum(contribution))
