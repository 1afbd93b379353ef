"""The base of every trained part: a torch module that SpeechBrain can checkpoint and transfer."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from wrapt import when_imported

from .files import write_file


class Stateful(torch.nn.Module):
    """Buffers take their shape from training, and again from whatever state is loaded into them."""

    def declare(self, *names: str) -> None:
        """Make empty buffers, for training to fill."""
        for name in names:
            self.register_buffer(name, torch.empty(0))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        # Torch copies into buffers in place, so each first takes the stored shape and type.
        for name, buffer in self.named_buffers(recurse=False, remove_duplicate=False):
            if prefix + name in state_dict:
                setattr(self, name, torch.empty_like(state_dict[prefix + name], device=buffer.device))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def save(self, path: str | Path) -> None:
        save_tensors(Path(path), self.state_dict())

    def recover(self, path: str | Path, end_of_epoch: bool = False) -> None:
        self.load_state_dict(load_tensors(Path(path)))

    def transfer(self, path: str | Path) -> None:
        self.recover(path)


@when_imported("speechbrain.utils.checkpoints")
def _register_hooks(checkpoints: Any) -> None:
    """Left until something else imports SpeechBrain, which takes a second."""
    checkpoints.mark_as_saver(Stateful.save)
    checkpoints.mark_as_loader(Stateful.recover)
    checkpoints.mark_as_transfer(Stateful.transfer)
    checkpoints.register_checkpoint_hooks(Stateful)


def serialise_tensors(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The content of a safetensors file."""
    # Safetensors refuses tensors that share memory.
    copies = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(copies, metadata)


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Replace `path` with a safetensors file."""
    write_file(path, serialise_tensors(tensors, metadata))


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Read rather than mapped, since a mapped file could not be replaced on Windows."""
    return safetensors.torch.load(path.read_bytes())


def text_to_tensor(text: str) -> Tensor:
    """Its UTF-8 bytes, since a state dict holds only tensors."""
    return torch.tensor(list(text.encode()), dtype=torch.uint8)


def tensor_to_text(tensor: Tensor) -> str:
    return bytes(tensor.tolist()).decode()
