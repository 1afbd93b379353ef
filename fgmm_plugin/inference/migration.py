"""Upgrades what an older release stored, in memory, to what this release's modules expect."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

State = dict[str, Tensor]
Step = Callable[[State, Mapping[str, Any]], State]

# Applied in order. Each takes the state and model.json's contents, and returns a new state.
FORMAT_1_STEPS: list[Step] = []


def upgrade_state(state: State, metadata: Mapping[str, Any]) -> State:
    """The state dict of a format-1 `System`, as format 2 has it. `metadata` is the content of model.json."""
    for step in FORMAT_1_STEPS:
        state = step(state, metadata)
    return state
