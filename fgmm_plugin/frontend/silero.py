"""Telling speech from other sound with Silero's voice activity network (Silero Team, MIT licence).

The weights come from the `silero-vad` package. Its own runner takes one window at a time and, on import, sets torch
to one thread. So its layers are run here, on many windows at once.
"""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import linear, max_pool1d, pad

from ..errors import check_range
from .grid import Grid, at_rate, deviation, power_spectrum
from .memo import memoised
from .vad import SILENCE_DB, Decision, EnergyGate, level, peak

WEIGHTS = "silero_vad/data/silero_vad_16k.safetensors"
RATE = 16000
WINDOW = 512  # samples, for each probability
CONTEXT = 64  # samples before the window, which the network also sees
FFT_SIZE = 256
STRIDES = (1, 2, 2, 1)
WINDOWS_AT_ONCE = 1024
STRETCH_SECONDS = 30

# The loudest windows are brought to this level, so that a recording's gain changes nothing.
PEAK_DB = -20.0
# A recording holds speech if its likeliest windows average this: three of a short word, and up to six.
MIN_PROBABILITY = 0.65
FEWEST_WINDOWS = 3
MOST_WINDOWS = 6
# The network starts unsure, and one word alone gives it little time. Up to this many windows, less will do.
ONE_WORD_WINDOWS = 20
ONE_WORD_PROBABILITY = 0.5
# Speech fills more of the spectrum than a few pure tones. Those are muted, since the network takes some chords for
# a vowel, and a loud beep must not set the level.
MIN_FILLED_HZ = 500.0
FILLED_RANGE_DB = 50.0
FIRST_BIN_ABOVE_HUM = 5
MIN_BEEP_WINDOWS = 3
# Speech is every window that is this likely, with so many on either side.
SPEECH_PROBABILITY = 0.3
MARGIN_WINDOWS = 2


@dataclass(frozen=True)
class SileroVAD(EnergyGate):
    """Keeps the frames that the network takes for speech, within `range_db` of the loudest of them."""

    threshold: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("threshold", self.threshold, 0, 1)

    def decide(self, measures: Tensor, grid: Grid, waveform: Tensor) -> Decision:
        probabilities = _probabilities(waveform, grid.rate)
        centres = torch.arange(len(measures)) * grid.hop + grid.length // 2
        windows = (centres * RATE // grid.rate // WINDOW).clamp(max=len(probabilities) - 1)
        is_speech = probabilities[windows] >= self.threshold
        return super().decide(measures.where(is_speech[:, None], -torch.inf), grid, waveform)


def holds_speech(waveform: Tensor, rate: int) -> bool:
    """Whether there is a tenth of a second or so of speech anywhere in [samples]."""
    # A long recording is heard only as far as its first speech.
    stretches = waveform.split(STRETCH_SECONDS * rate)
    return any(_is_convincing(_probabilities(stretch, rate)) for stretch in stretches)


def speech_mask(samples: Tensor) -> Tensor:
    """[samples] at 16 kHz -> for each window of 32 ms, whether it is speech or lies beside it."""
    probabilities = _probabilities(samples, RATE)
    return max_pool1d(probabilities[None], 2 * MARGIN_WINDOWS + 1, 1, MARGIN_WINDOWS)[0] >= SPEECH_PROBABILITY


def without_pauses(samples: Tensor) -> Tensor:
    """[samples] at 16 kHz -> those of them that are speech, end to end."""
    is_speech = speech_mask(samples).numpy().repeat(WINDOW)[: len(samples)]
    return torch.from_numpy(samples.numpy()[is_speech])


def without_beeps(waveform: Tensor, rate: int) -> Tensor:
    """[samples], with any pure tones muted that are louder than all else, and so would hide speech from a gate."""
    size = WINDOW * rate // RATE
    windows = waveform[: len(waveform) // size * size].view(-1, size)
    is_tones = torch.cat([_is_tones(batch) for batch in windows.split(WINDOWS_AT_ONCE)])
    if is_tones.all():
        return waveform
    levels = deviation(windows, 1)
    is_beep = is_tones & (levels > peak(levels[~is_tones]))
    if is_beep.sum() < MIN_BEEP_WINDOWS:
        return waveform
    # A beep starts and ends with a click, in the windows on either side.
    is_muted = max_pool1d(is_beep[None].float(), 3, stride=1, padding=1)[0] > 0
    return windows.masked_fill(is_muted[:, None], 0).flatten()


@torch.no_grad()
def speech_probabilities(samples: Tensor) -> Tensor:
    """[samples] at 16 kHz -> for each 32 ms, the probability that it is speech."""
    weights, lstm = _network()
    padded = pad(samples, (CONTEXT, -len(samples) % WINDOW))
    windows = padded.unfold(0, CONTEXT + WINDOW, WINDOW)
    state = None
    probabilities = []
    for batch in windows.split(WINDOWS_AT_ONCE):
        frames = pad(batch, (0, CONTEXT), "reflect").unfold(1, FFT_SIZE, FFT_SIZE // 2)
        activations = power_spectrum(frames * torch.hann_window(FFT_SIZE), FFT_SIZE).sqrt()
        for layer, stride in enumerate(STRIDES, 1):
            activations = _convolved(activations, weights[f"conv{layer}.weight"], weights[f"conv{layer}.bias"], stride)
        hidden, state = lstm(activations[:, 0], state)
        logits = hidden.relu() @ weights["final_conv.weight"].flatten() + weights["final_conv.bias"]
        probabilities.append(logits.sigmoid())
    return torch.cat(probabilities)


def _convolved(activations: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    """A layer on [n, steps, channels], as one product: `conv1d` is slow on so few steps."""
    patches = pad(activations, (0, 0, 1, 1)).unfold(1, weight.shape[-1], stride)
    return linear(patches.mT.flatten(2).contiguous(), weight.mT.flatten(1), bias).relu_()


@memoised
def _probabilities(waveform: Tensor, rate: int) -> Tensor:
    """`speech_probabilities`, for [samples] at any rate and level."""
    return speech_probabilities(_prepared(waveform, rate))


def _prepared(waveform: Tensor, rate: int) -> Tensor:
    """The waveform at 16 kHz and the standard level, in whole windows, with those that are pure tones muted."""
    samples, _ = at_rate(waveform, rate, RATE)
    windows = pad(samples - samples.mean(), (0, WINDOW - len(samples) % WINDOW)).view(-1, WINDOW)
    for batch in windows.split(WINDOWS_AT_ONCE):
        batch[_is_tones(batch)] = 0
    gain_db = PEAK_DB - max(peak(level(windows)), SILENCE_DB)
    return windows.flatten().mul_(10 ** (gain_db / 20))


def _is_convincing(probabilities: Tensor) -> bool:
    if len(probabilities) < FEWEST_WINDOWS:
        return False
    count = min(max(len(probabilities) // 5, FEWEST_WINDOWS), MOST_WINDOWS)
    least = ONE_WORD_PROBABILITY if len(probabilities) <= ONE_WORD_WINDOWS else MIN_PROBABILITY
    return bool(probabilities.topk(count).values.mean() >= least)


def _is_tones(windows: Tensor) -> Tensor:
    """Windows of 32 ms, [n, samples] -> [n]."""
    size = windows.shape[1]
    power = power_spectrum(windows * torch.hann_window(size), size)[:, FIRST_BIN_ABOVE_HUM:]
    is_filled = power > power.amax(1, keepdim=True) * 10 ** (-FILLED_RANGE_DB / 10)
    return is_filled.sum(1) * (RATE / WINDOW) < MIN_FILLED_HZ


@cache
def _network() -> tuple[dict[str, Tensor], torch.nn.LSTM]:
    weights = load_file(str(distribution("silero-vad").locate_file(WEIGHTS)))
    cell = {name.removeprefix("lstm_cell.") + "_l0": weights[name] for name in weights if name.startswith("lstm_cell.")}
    size = cell["weight_hh_l0"].shape[1]
    # Made without initial weights, which would draw on the caller's random numbers.
    lstm = torch.nn.LSTM(size, size, device="meta")
    lstm.load_state_dict(cell, assign=True)
    return weights, lstm
