"""Any torch module that takes a batch of waveforms, as SpeechBrain's do, as a front end."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from ..errors import InputError, one_line
from .toolkit import ToolkitFeatures

DEFAULT_RATE = 16000
RATE_ARGUMENTS = {"rate", "sample_rate", "sampling_rate", "sr", "fs"}


class ModuleFeatures(torch.nn.Module):
    """Runs `module` on one utterance at a time, frozen, and keeps its weights with the model. Gives [T, D].

    module: [batch, samples] -> [batch, T, ...], or a tuple that starts with that. It is given relative lengths too if
        it needs them.
    sample_rate: what the module expects. By default the rate that it or a part of it states, or else 16 kHz.
    subtract_mean: each feature's mean over the utterance, as SpeechBrain's recipes do.
    as_recorded: see `ToolkitFeatures`.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        sample_rate: int | None = None,
        subtract_mean: bool = False,
        as_recorded: bool = False,
    ) -> None:
        super().__init__()
        self.module = module.eval()
        self.sample_rate = sample_rate or _stated_rate(module)
        self.subtract_mean = subtract_mean
        self.as_recorded = as_recorded
        _, self.needs_lengths = _second_argument(module)

    @torch.no_grad()
    def forward(self, waveform: Tensor, rate: int) -> Tensor:
        features = ToolkitFeatures(self._frames, self.sample_rate, as_recorded=self.as_recorded)
        frames = features.uncentred(waveform, rate)
        return frames - frames.mean(0) if self.subtract_mean else frames

    def train(self, mode: bool = True) -> Self:
        """Dropout or running statistics would make a recording's features differ from call to call."""
        return self

    def _apply(self, *_: Any, **__: Any) -> Self:
        """It stays on the CPU, since forked workers extract the features."""
        return self

    def _frames(self, waveforms: Tensor) -> Tensor:
        """[1, samples] -> [1, T, D]."""
        name = type(self.module).__name__
        try:
            output = self.module(waveforms, torch.ones(1)) if self.needs_lengths else self.module(waveforms)
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            cause = one_line(error)
            raise InputError(f"the front end {name} fails on waveforms {list(waveforms.shape)}: {cause}") from error
        frames = output[0] if isinstance(output, tuple | list) else output
        if not isinstance(frames, Tensor) or frames.ndim < 3 or len(frames) != 1:
            found = list(frames.shape) if isinstance(frames, Tensor) else type(frames).__name__
            raise InputError(f"the front end {name} must give [batch, frames, features]; for one it gave {found}")
        if not frames.isfinite().all():
            raise InputError(f"the front end {name} gave features that are not finite")
        return frames.flatten(2).float()


def as_extractor(frontend: Any) -> Callable[[Tensor, int], Tensor] | None:
    """Wrap a module unless it is a front end already: one that takes a waveform and its rate."""
    if not isinstance(frontend, torch.nn.Module):
        return frontend
    name, is_needed = _second_argument(frontend)
    takes_rate = name in RATE_ARGUMENTS or (is_needed and "len" not in name)
    return frontend if takes_rate else ModuleFeatures(frontend)


def _second_argument(module: torch.nn.Module) -> tuple[str, bool]:
    """Its name, if `forward` has one, and whether it must be given."""
    if isinstance(module, torch.jit.ScriptModule):
        _self, *arguments = module.forward.schema.arguments  # type: ignore[attr-defined]
        found = [(argument.name, not argument.has_default_value()) for argument in arguments]
    else:
        parameters = inspect.signature(module.forward).parameters.values()
        named = [parameter for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
        found = [(parameter.name, parameter.default is parameter.empty) for parameter in named]
    return found[1] if len(found) > 1 else ("", False)


def _stated_rate(module: torch.nn.Module) -> int:
    rates = (getattr(part, "sample_rate", None) for part in module.modules())
    return next((rate for rate in rates if isinstance(rate, int)), DEFAULT_RATE)
