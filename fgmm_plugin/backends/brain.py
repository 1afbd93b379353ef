"""Training a speaker network with SpeechBrain's Brain: margin softmax, masking, a checkpoint each epoch."""

import math
import sys
from functools import partial
from typing import Any

import numpy as np
import speechbrain as sb
import torch
from speechbrain.lobes.models.ECAPA_TDNN import Classifier
from speechbrain.nnet.losses import AdditiveAngularMargin, LogSoftmaxWrapper
from speechbrain.utils.epoch_loop import EpochCounter
from torch import Tensor

from .contract import TrainingSet
from .networks import TrainedNetwork

MARGIN, SCALE = 0.2, 30
WARM_UP = 0.1


class Crops(torch.utils.data.Dataset):
    """Random crops, masked in time and frequency. The epoch and index fix each, so a resumed run is the same."""

    def __init__(self, encoder: TrainedNetwork, training: TrainingSet, counter: EpochCounter) -> None:
        self.encoder, self.counter = encoder, counter
        self.pieces, self.speakers = training.pieces(3 * encoder.crop_frames)

    def __len__(self) -> int:
        return self.encoder.steps * self.encoder.batch_size

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        random, length = (
            np.random.default_rng([self.encoder.seed, self.counter.current, index]),
            self.encoder.crop_frames,
        )
        choice = int(random.integers(len(self.pieces)))
        piece = self.pieces[choice]
        crop = piece[(torch.arange(length) + int(random.integers(max(1, len(piece) - length + 1)))) % len(piece)]
        for view in (crop, crop.T):
            width = random.integers(len(view) // 8 + 1)
            start = random.integers(len(view) - width)
            view[start : start + width] = view.mean(0)
        return crop, self.speakers[choice]


class SpeakerBrain(sb.Brain):
    def on_stage_start(self, stage: sb.Stage, epoch: int) -> None:
        torch.manual_seed(self.hparams.encoder.seed + epoch)

    def _wrap_distributed(self) -> None:
        """SpeechBrain's own also synchronises batch norms, which torch cannot do on the CPU."""
        if self.device != "cpu" or not torch.distributed.is_initialized():
            super()._wrap_distributed()
            return
        for name, module in self.modules.items():
            self.modules[name] = torch.nn.parallel.DistributedDataParallel(module)

    def on_fit_batch_start(self, batch: Any, should_step: bool) -> None:
        encoder = self.hparams.encoder
        done = (self.hparams.counter.current - 1 + self.step / (encoder.steps + 1)) / encoder.epochs
        for group in self.optimizer.param_groups:
            group["lr"] = encoder.learning_rate * min(done / WARM_UP, 0.5 + 0.5 * math.cos(math.pi * done))

    def compute_forward(self, batch: list[Tensor], stage: sb.Stage) -> Tensor:
        return self.modules.classifier(self.modules.network(batch[0].to(self.device)))

    def compute_objectives(self, cosines: Tensor, batch: list[Tensor], stage: sb.Stage) -> Tensor:
        return self.hparams.loss(cosines, batch[1][:, None].to(self.device))

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int) -> None:
        encoder = self.hparams.encoder
        encoder.losses = torch.cat([encoder.losses, encoder.losses.new_tensor([stage_loss])])
        if self.hparams.checkpoint and self.hparams.is_main:
            self.hparams.checkpoint.save(self._training_state())

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if self.hparams.resume:
            self._restore(self.hparams.resume)

    def _training_state(self) -> dict[str, Tensor]:
        """All that a resumed run needs, for one cache entry.

        SpeechBrain's Checkpointer writes several files in turn, so a kill can leave a checkpoint that is not whole.
        """
        state = {"epoch": torch.tensor(self.hparams.counter.current)}
        state |= self.hparams.encoder.state_dict(prefix="encoder.")
        state |= self.hparams.classifier.state_dict(prefix="classifier.")
        for index, moments in self.optimizer.state_dict()["state"].items():
            state |= {f"optimizer.{index}.{name}": value for name, value in moments.items()}
        return state

    def _restore(self, state: dict[str, Tensor]) -> None:
        self.hparams.counter.current = int(state["epoch"])
        self.hparams.encoder.load_state_dict(_under("encoder.", state))
        self.hparams.classifier.load_state_dict(_under("classifier.", state))
        optimizer_state = self.optimizer.state_dict()
        for key, value in _under("optimizer.", state).items():
            index, name = key.split(".")
            optimizer_state["state"].setdefault(int(index), {})[name] = value
        self.optimizer.load_state_dict(optimizer_state)


def _under(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def train(encoder: TrainedNetwork, training: TrainingSet) -> None:
    processes, counter = training.processes, EpochCounter(encoder.epochs)
    crops = Crops(encoder, training, counter)
    with torch.no_grad():
        size = len(encoder.eval()(crops[0][0]))
    torch.manual_seed(encoder.seed)
    classifier = Classifier(size, out_neurons=int(crops.speakers.max()) + 1)
    checkpoint = training.checkpoint("network", SpeakerBrain, encoder, processes.size)
    resume = checkpoint.load() if checkpoint else None
    processes.wait()
    brain = SpeakerBrain(
        modules={"network": encoder.network, "classifier": classifier},
        opt_class=partial(torch.optim.AdamW, weight_decay=0.01),
        hparams={
            "encoder": encoder,
            "counter": counter,
            "classifier": classifier,
            "checkpoint": checkpoint,
            "resume": resume,
            "is_main": processes.is_main,
            "loss": LogSoftmaxWrapper(AdditiveAngularMargin(MARGIN, SCALE)),
        },
        run_opts={
            "device": str(encoder.device),
            "distributed_backend": torch.distributed.get_backend() if processes.size > 1 else "nccl",
        },
    )
    # Ranks divide each batch, so their number changes neither the batch size nor the schedule.
    batches = [
        batch.tolist()[processes.rank :: processes.size] for batch in torch.arange(len(crops)).split(encoder.batch_size)
    ]
    brain.fit(
        counter,
        torch.utils.data.DataLoader(crops, batch_sampler=batches),
        progressbar=processes.is_main and sys.stderr.isatty(),
    )
    for buffer in encoder.buffers():
        # Batch-norm statistics and losses differ by rank; all take the first rank's.
        buffer.copy_(processes.sum(buffer * processes.is_main))
