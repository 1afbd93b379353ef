"""Upgrades a back-end's state from format 1, whether it comes from a model folder or from a user's own checkpoint."""

import torch
from torch import Tensor


def upgrade_state(state: dict[str, Tensor], prefix: str) -> None:
    """Change, in place, the keys of the back-end at `prefix`. Only mixture and session back-ends have old ones."""
    if prefix + "own_floor" not in state:
        return
    if prefix + "loadings" in state:
        _move_session_mixture(state, prefix)
    else:
        _record_background(state, prefix)


def _move_session_mixture(state: dict[str, Tensor], prefix: str) -> None:
    """A `SessionBackend` was a `MixtureBackend`; now it holds one. It compensated if it had loadings."""
    state[prefix + "is_compensated"] = torch.tensor(state[prefix + "loadings"].numel() > 0)
    mixture_keys = [key for key in state if key.startswith((prefix + "ubm.", prefix + "own_floor"))]
    for key in mixture_keys:
        state[prefix + "plain." + key.removeprefix(prefix)] = state.pop(key)


def _record_background(state: dict[str, Tensor], prefix: str) -> None:
    """A `MixtureBackend` had a floor for its speakers only if it had no background and `adapt` was "auto".

    Under any other `adapt` the fact was not stored, and nothing depends on it.
    """
    floor = state.pop(prefix + "own_floor")
    state[prefix + "speaker_variance_floor"] = floor
    state[prefix + "has_background"] = torch.tensor(floor.numel() == 0)
