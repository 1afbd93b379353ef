"""Mixing a recording's channels into one, so that none cancels another."""

from collections.abc import Iterable, Iterator

import numpy as np

# The samples that are decoded and mixed at a time.
BLOCK = 1 << 14
# A channel that correlates with the loudest one by less than this was wired the other way round.
INVERTED_BELOW = -0.3
# Polarity is judged on the audio up to the point where this many samples were louder than a quiet room.
LOUD_SAMPLES = 1 << 20
LOUD_POWER = 1e-5


def mix(samples: np.ndarray, signs: np.ndarray | None = None) -> np.ndarray:
    """float32 [samples, channels] -> [samples]: the mean of the channels, each times its sign [channels]."""
    channels = samples.shape[1]
    if channels == 1:
        return samples[:, 0]
    if signs is None:
        signs = polarity(_in_blocks(samples), channels)
    total = samples[:, 0] * signs[0]
    for channel in range(1, channels):
        total += samples[:, channel] * signs[channel]
    return total / np.float32(channels)


def polarity(blocks: Iterable[np.ndarray], channels: int) -> np.ndarray:
    """Blocks of [samples, channels] -> [channels]: -1 for those out of phase with the first, and 1 for the rest."""
    scatter = np.zeros((channels, channels))
    loud_samples = 0
    for block in blocks:
        centred = np.array(block.T, np.float64, order="C")
        centred -= centred.mean(axis=1, keepdims=True)
        # Not a matrix product: NumPy's thread pool would fight torch's.
        products = np.einsum("it,jt->ij", centred, centred)
        scatter += products
        if products.diagonal().max() > LOUD_POWER * len(block):
            loud_samples += len(block)
        if loud_samples >= LOUD_SAMPLES:
            break
    energies = scatter.diagonal()
    loudest = energies.argmax()
    is_inverted = scatter[loudest] < INVERTED_BELOW * np.sqrt(energies * energies[loudest])
    return np.where(is_inverted == is_inverted[0], 1, -1).astype(np.float32)


def _in_blocks(samples: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(samples), BLOCK):
        yield samples[start : start + BLOCK]
