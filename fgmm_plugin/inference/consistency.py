"""Checks a format-1 speaker, whose file has no checksum and names no system.

The file holds the features that the models were made from. So the speaker is enrolled again, and the result is
compared with what was stored. The tolerances allow for another machine's rounding.
"""

import warnings

import torch
from torch import Tensor

from ..backends import Backend
from ..mixture import CollapseWarning
from ..system import Speaker, System
from ..system.branch import Branch
from ..system.speakers import Models

# Of a model's values, as a fraction of their root mean square.
VALUE_TOLERANCE = 0.01
# Of the mean and standard deviation of a model's cohort scores, as a fraction of that deviation.
MOMENT_TOLERANCE = 0.05
# Of a model's score on its own features, as a fraction of that score.
SCORE_TOLERANCE = 0.1
# Below this, a value may be zero on one machine and not on another.
NEGLIGIBLE = 1e-6


@torch.no_grad()
def is_consistent(system: System, speaker: Speaker) -> bool:
    """Whether this system makes the speaker's stored models from their stored features."""
    if len(speaker.models) != len(system.branches):
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CollapseWarning)
        try:
            return all(
                _model_agrees(branch.backend, models.tensors, features) and _moments_agree(branch, models)
                for branch, models, features in zip(system.branches, speaker.models, speaker.features, strict=True)
            )
        except torch.OutOfMemoryError:
            raise
        except (ValueError, RuntimeError, IndexError):  # features of another width, or values that cannot be scored
            return False


def _model_agrees(backend: Backend, stored: Tensor, features: Tensor) -> bool:
    """`stored` [1, ...] is the model and `features` [R, W] is what it was made from."""
    remade = backend.enroll([features]).cpu()
    if stored.shape != remade.shape:
        return False
    was_zeroed = (stored == 0) & (remade.abs() > NEGLIGIBLE)
    if was_zeroed.any():
        return False
    if _are_close(stored, remade):
        return True

    # Adaptation and averaging give one answer whatever the order of the frames, so there a mismatch is final.
    reordered = backend.enroll([features.flip(0)]).cpu()
    if _are_close(reordered, remade):
        return False

    # Training from a random start can end elsewhere on another machine. Such a model need only fit as well.
    has_zeroed_frames = (features == 0).all(dim=1).any()
    if has_zeroed_frames:
        return False
    scores = backend([features], torch.cat([stored, remade, reordered]))[0].mean(dim=1)
    worst_remade = scores[1:].min()
    margin = SCORE_TOLERANCE * worst_remade.abs() + 3 * (scores[1] - scores[2]).abs()
    return bool(scores[0] >= worst_remade - margin)


def _are_close(model: Tensor, reference: Tensor) -> bool:
    scale = reference.double().square().mean().sqrt()
    return bool((model.double() - reference.double()).abs().max() <= VALUE_TOLERANCE * scale)


def _moments_agree(branch: Branch, stored: Models) -> bool:
    remade = branch.with_statistics(stored.tensors).statistics
    deviation = remade[:, 1:]
    return bool(((stored.statistics - remade).abs() <= MOMENT_TOLERANCE * deviation).all())
