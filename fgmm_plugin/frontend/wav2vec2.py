"""A frozen self-supervised encoder (wav2vec 2.0, WavLM or HuBERT), and its frames as a front end."""

import json
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import xxhash
from torch import Tensor

from ..errors import InputError, check_range
from ..mixture.precision import full_precision, full_precision_layers
from ..mixture.product import product
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from ..runtime.stateful import Stateful, tensor_to_text, text_to_tensor
from .toolkit import Waveform
from .transformer_files import empty_network, fetch_network, folder_digests, require_transformers

DEFAULT_SOURCE = "facebook/wav2vec2-base-960h"
RATE = 16000
MAX_LAYERS = 48
# The network hears about this many samples at a time. That bounds memory, and gives enrolment the context of a test.
WINDOW = 2 * RATE
# Levels are measured over 25 ms every 20 ms, which are the published networks' own frames.
FRAME = 400
HOP = 320
LOUD_QUANTILE = 0.95
# A window is a pause if its loud frames are this far under those of the recording's loudest window.
PAUSE_DB = 25.0
MIN_POWER = 1e-20
MIN_DEVIATION = 1e-6

# Where the hooks put what the layers compute. Each call has its own list, so threads can share a network.
_recorded: ContextVar[list[Tensor]] = ContextVar("recorded")


class Activations(NamedTuple):
    """What L layers make of one window's T frames."""

    attention: Tensor  # [L, T, H]: what each layer's self-attention gathered from the other frames
    outputs: Tensor  # [L, T, H]
    quietness: Tensor  # [T]: dB under the window's loud frames; 0 for those


class Wav2Vec2(Stateful):
    """The first `n_layers` transformer layers of the model at `source`, a folder or a name on Hugging Face.

    Only `fetch` reads the source. Its weights then belong to this module's state, so a stored model stands alone.
    """

    architecture: Tensor  # the network's sizes, as JSON

    def __init__(self, source: str, n_layers: int) -> None:
        super().__init__()
        check_range("layers", n_layers, 1, MAX_LAYERS, whole=True)
        require_transformers()
        self.source = str(source)
        self.n_layers = n_layers
        self.network: torch.nn.Module | None = None
        self.declare("architecture")

    def fetch(self) -> None:
        """Read or download the weights, unless they are here already."""
        if self.network is None:
            network, architecture = fetch_network(self.source, self.n_layers)
            self.architecture = text_to_tensor(json.dumps(architecture)).to(self.architecture.device)
            self._adopt(network)

    @full_precision
    @full_precision_layers
    @torch.no_grad()
    def forward(self, window: Tensor) -> Activations:
        """One window [samples] at 16 kHz. Its gain and offset make no difference."""
        if self.network is None:
            raise InputError("wav2vec2 is not trained yet: call fit, or load a checkpoint")
        window = window.to(self.architecture.device)
        centred = window - window.mean()
        standardised = centred / centred.var().clamp(min=MIN_POWER).sqrt()
        recorded: list[Tensor] = []
        token = _recorded.set(recorded)
        try:
            self.network(standardised[None])
        finally:
            _recorded.reset(token)
        attention = torch.cat(recorded[0::2])
        outputs = torch.cat(recorded[1::2])

        levels = _frame_levels(standardised)
        quietness = (levels.quantile(LOUD_QUANTILE) - levels).clamp(min=0)
        # A network with other strides has another number of frames.
        n_frames = outputs.shape[1]
        nearest = torch.arange(n_frames) * len(levels) // n_frames
        return Activations(attention, outputs, quietness[nearest])

    def train(self, mode: bool = True) -> Self:
        """It stays frozen, with no dropout, whatever is trained around it."""
        return super().train(False)

    def cache_identity(self) -> object:
        """What its results depend on. The library's own objects hold much else, which changes as they are used."""
        if self.network is None:
            return self.source, self.n_layers, folder_digests(self.source)
        weights = xxhash.xxh3_128()
        for tensor in self.state_dict().values():
            weights.update(tensor.cpu().contiguous().numpy().data)
        return weights.hexdigest()

    def _adopt(self, network: Any) -> None:
        for layer in network.encoder.layers:
            layer.attention.register_forward_hook(_record)
            layer.register_forward_hook(_record)
        for module in network.modules():
            if isinstance(module, torch.nn.Linear) and module.bias is not None:
                module.forward = partial(_linear, module)  # type: ignore[method-assign]
        self.network = network.to(self.architecture.device)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        stored = state_dict.get(f"{prefix}architecture", ())
        if len(stored):
            try:
                network = empty_network(json.loads(tensor_to_text(state_dict[f"{prefix}architecture"])), self.n_layers)
            except Exception as error:  # the library's errors have no common base
                raise ValueError(f"its encoder cannot be built: {error}") from None
            names = network.state_dict()
            network.load_state_dict({name: state_dict[f"{prefix}network.{name}"] for name in names}, assign=True)
            self._adopt(network)
        super()._load_from_state_dict(state_dict, prefix, *args)


class Wav2Vec2Frames(Stateful):
    """One layer's frames, 50 a second, projected onto `n_features` directions that training finds. Gives [T, D].

    range_db: frames further than this under their window's loud ones are dropped.
    """

    mean: Tensor  # [H]
    projection: Tensor  # [H, D]

    def __init__(
        self, source: str = DEFAULT_SOURCE, layer: int = 3, n_features: int = 100, range_db: float = 30.0
    ) -> None:
        super().__init__()
        check_range("n_features", n_features, 1, whole=True)
        check_range("range_db", range_db, 1)
        self.wav2vec2 = Wav2Vec2(source, layer)
        self.n_features = n_features
        self.range_db = range_db
        self.declare("mean", "projection")

    def fit_to_speech(
        self, waveforms: Sequence[np.ndarray], rate: int, processes: ProcessGroup = SINGLE_PROCESS
    ) -> None:
        """Fetch the encoder, and learn the projection from a few minutes of speech, each waveform [samples]."""
        self.wav2vec2.fetch()

        def encode(waveform: np.ndarray) -> list[Tensor]:
            return list(self._encode(torch.from_numpy(waveform), rate))

        windows = [frames for recording in processes.map(encode, waveforms) for frames in recording]
        if not windows:
            raise InputError("all training audio is silent or too short")
        width = windows[0].shape[1]
        check_range("n_features", self.n_features, 1, width, whole=True)
        self.mean, self.projection = processes.from_main(_steady_directions(windows, self.n_features))

    @full_precision
    def forward(self, waveform: Tensor, rate: int) -> Tensor:
        windows = [(frames - self.mean) @ self.projection for frames in self._encode(waveform, rate)]
        return torch.cat(windows) if windows else torch.empty(0, self.n_features)

    def _encode(self, waveform: Tensor, rate: int) -> Iterator[Tensor]:
        """Each window's loud frames, [T, H]."""
        for window in speech_windows(Waveform(RATE)(waveform, rate)[:, 0]):
            activations = self.wav2vec2(window)
            yield activations.outputs[-1, activations.quietness < self.range_db]

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        # It stays on the CPU, since front ends run in forked workers, which cannot use a GPU.
        return self


def speech_windows(samples: Tensor) -> list[Tensor]:
    """[samples] in equal parts of about `WINDOW`, without those that are pauses."""
    if len(samples) == 0:
        return []
    count = max(1, round(len(samples) / WINDOW))
    bounds = [len(samples) * index // count for index in range(1, count)]
    windows = samples.tensor_split(bounds)
    levels = [float(_frame_levels(window).quantile(LOUD_QUANTILE)) for window in windows]
    lowest = max(levels) - PAUSE_DB
    return [window for window, level in zip(windows, levels, strict=True) if level >= lowest]


def _frame_levels(window: Tensor) -> Tensor:
    """[samples] -> [frames], in dB."""
    return 10 * window.unfold(0, FRAME, HOP).var(1).clamp(min=MIN_POWER).log10()


def _linear(layer: torch.nn.Linear, inputs: Tensor) -> Tensor:
    """What the layer computes, by the fastest product. That saves a third of the time on some processors."""
    outputs = product(inputs.flatten(0, -2), layer.weight.T) + layer.bias
    return outputs.unflatten(0, inputs.shape[:-1])


def _record(module: torch.nn.Module, inputs: object, output: Tensor | tuple[Tensor, ...]) -> None:
    _recorded.get([]).append(output[0] if isinstance(output, tuple) else output)


def _steady_directions(windows: Sequence[Tensor], count: int) -> tuple[Tensor, Tensor]:
    """From windows' frames, each [T, H]: their mean [H], and a projection [H, count].

    The frames' principal components mostly tell speech sounds apart. A voice lasts through a window, so this keeps
    the directions in which the windows' means vary most beside the frames.
    """
    frames = torch.cat(list(windows)).double()
    mean = frames.mean(0)
    deviations = frames.std(0).clamp(min=MIN_DEVIATION)
    frames = (frames - mean) / deviations
    window_means = (torch.stack([window.mean(0) for window in windows]) - mean) / deviations

    identity = torch.eye(len(mean), dtype=torch.float64)
    frame_covariance = frames.T @ frames / len(frames)
    # With fewer windows than directions, the frames' own covariance decides the rest.
    steady_covariance = (window_means.T @ window_means + frame_covariance) / len(windows)
    whiten = torch.linalg.cholesky(frame_covariance + identity).inverse()
    _, directions = torch.linalg.eigh(whiten @ steady_covariance @ whiten.T)  # in rising order
    projection = whiten.T @ directions[:, -count:] / deviations[:, None]
    return mean.float(), projection.float()
