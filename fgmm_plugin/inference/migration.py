"""Upgrades what an older release stored, in memory, to what this release's modules expect.

Back-ends upgrade their own part as they load it, since users also checkpoint them alone: see `backends.migration`.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from ..data.corpus import SYNTHETIC
from ..frontend.quality import N_BANDS
from ..runtime.stateful import text_to_tensor
from ..system.system import ENOUGH_BACKGROUND

ORDINARY_SNR = 26.0
# Telephones take away this band, at 0.6 of half the sample rate, and even low-rate MP3 keeps it. Speech usually has
# this much there, in dB about its mean.
TELLING_BAND = 17
ORDINARY_DB = -7.0
UNKNOWN_DB = -200.0

State = dict[str, Tensor]
Step = Callable[[State, Mapping[str, Any]], State]


def _rename_branches(state: State, metadata: Mapping[str, Any]) -> State:
    """A system's branches were its `parts`. Each had a second reference to its back-end's front end."""
    renamed = {}
    for key, tensor in state.items():
        if re.match(r"parts\.\d+\.frontend\.", key):
            continue
        key = re.sub(r"^parts\.", "branches.", key)
        renamed[re.sub(r"^(branches\.\d+\.)cohort_rows$", r"\1cohort_features", key)] = tensor
    return renamed


def _record_training(state: State, metadata: Mapping[str, Any]) -> State:
    """What only model.json told: the normalisation and, in the advice on the threshold, a lack of background."""
    was_trained_alone = "add background speakers" in metadata["threshold_note"]
    has_enough_voices = not was_trained_alone and metadata["training_speakers"] >= ENOUGH_BACKGROUND
    return state | {
        "has_enough_voices": torch.tensor(has_enough_voices),
        "chosen_norm": text_to_tensor(metadata["score_norm"]),
        "has_background": torch.tensor(not was_trained_alone),
        "n_training_speakers": torch.tensor(metadata["training_speakers"]),
    }


def _assume_ordinary_channels(state: State, metadata: Mapping[str, Any]) -> State:
    """The training channels were not recorded, so they are taken to be quiet and to fill the band.

    The limits on what counts as speech are no longer needed.
    """
    state = {key: tensor for key, tensor in state.items() if key != "speech_limits"}
    weakest_spectrum = torch.full((N_BANDS,), UNKNOWN_DB, dtype=torch.float64)
    weakest_spectrum[TELLING_BAND] = ORDINARY_DB
    return state | {
        "channels.profiles": torch.empty(0, 3 * N_BANDS, dtype=torch.float64),
        "channels.usual_distance": torch.ones(2),
        "channels.usual_snr": torch.tensor(ORDINARY_SNR),
        "channels.weakest_spectrum": weakest_spectrum,
        "channels.pitches": torch.empty(0),
        "channels.is_synthetic": torch.tensor(metadata.get("data") == SYNTHETIC),
    }


# Applied in order. Each takes the state and model.json's contents, and returns a new state.
FORMAT_1_STEPS: list[Step] = [_rename_branches, _record_training, _assume_ordinary_channels]


def upgrade_state(state: State, metadata: Mapping[str, Any]) -> State:
    """The state dict of a format-1 `System`, as format 2 has it. `metadata` is the content of model.json."""
    for step in FORMAT_1_STEPS:
        state = step(state, metadata)
    return state
