"""Upgrades what an older release stored, in memory, to what this release's modules expect."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

State = dict[str, Tensor]
Step = Callable[[State, Mapping[str, Any]], State]


def _move_session_mixtures(state: State, metadata: Mapping[str, Any]) -> State:
    """A `SessionBackend` was a `MixtureBackend`; now it holds one. It compensated if it had loadings."""
    state = dict(state)
    for prefix in _prefixes_of("own_floor", state):
        if prefix + "loadings" not in state:
            continue
        state[prefix + "is_compensated"] = torch.tensor(state[prefix + "loadings"].numel() > 0)
        mixture_keys = [key for key in state if key.startswith((prefix + "ubm.", prefix + "own_floor"))]
        for key in mixture_keys:
            state[prefix + "plain." + key.removeprefix(prefix)] = state.pop(key)
    return state


def _record_background(state: State, metadata: Mapping[str, Any]) -> State:
    """A `MixtureBackend` had a floor for its speakers only if it had no background and `adapt` was "auto".

    Under any other `adapt` the fact was not stored, and nothing depends on it.
    """
    state = dict(state)
    for prefix in _prefixes_of("own_floor", state):
        floor = state.pop(prefix + "own_floor")
        state[prefix + "speaker_variance_floor"] = floor
        state[prefix + "has_background"] = torch.tensor(floor.numel() == 0)
    return state


def _prefixes_of(buffer: str, state: State) -> list[str]:
    """The modules that have a buffer of this name, as prefixes such as "parts.0.backend."."""
    return [key.removesuffix(buffer) for key in state if key.endswith("." + buffer)]


# Applied in order. Each takes the state and model.json's contents, and returns a new state.
FORMAT_1_STEPS: list[Step] = [_move_session_mixtures, _record_background]


def upgrade_state(state: State, metadata: Mapping[str, Any]) -> State:
    """The state dict of a format-1 `System`, as format 2 has it. `metadata` is the content of model.json."""
    for step in FORMAT_1_STEPS:
        state = step(state, metadata)
    return state
