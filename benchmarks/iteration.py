"""One EM iteration from the same start, which every contestant must take to the same means."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from . import kaldi, lightning
from .harness import fastest, race, same

STEPS = 3


def start_on(frames, n_components):
    """Weights, means and variances: random frames, each with the variance of all."""
    means = np.random.default_rng(0).choice(frames, n_components, replace=False).astype(float)
    return np.full(n_components, 1 / n_components), means, np.tile(frames.var(0, dtype=float), (n_components, 1))


def _per_step(run):
    """What further iterations add, which leaves out each library's set-up."""
    # A first run also pays for touching new memory; hence at least two of each.
    short, means = fastest(lambda: run(1), 2)
    long, _ = fastest(lambda: run(1 + STEPS), 2)
    return (long - short) / STEPS, means


def _estimator_step(make, frames, start):
    weights, means, variances = start
    given = {"weights_init": weights, "means_init": means, "precisions_init": 1 / variances}
    return _per_step(
        lambda steps: make(len(weights), covariance_type="diag", max_iter=steps, tol=0, **given).fit(frames).means_
    )


def our_step(speech, n_frames, n_features, n_components, kind="GMM", device="cpu"):
    import torch

    import fgmm_plugin

    frames = speech.training(n_frames, n_features)
    start = start_on(frames, n_components)
    return _estimator_step(getattr(fgmm_plugin, kind), torch.from_numpy(frames).to(device), start)


def sklearn_step(speech, n_frames, n_features, n_components):
    from sklearn.mixture import GaussianMixture

    frames = speech.training(n_frames, n_features)
    # Its default would run k-means, and then use the given start.
    make = partial(GaussianMixture, init_params="random_from_data")
    return _estimator_step(make, frames, start_on(frames, n_components))


def torchgmm_step(speech, n_frames, n_features, n_components, device="cpu"):
    frames = speech.training(n_frames, n_features)
    start = start_on(frames, n_components)
    batches = lightning.batches(frames, device)
    return _per_step(
        lambda steps: lightning.train(lightning.mixture(*start), batches, steps, device).means.cpu().numpy()
    )


def kaldi_step(speech, n_frames, n_features, n_components):
    frames = speech.training(n_frames, n_features)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = kaldi.write_jobs(folder, frames)
        model = kaldi.write_model(folder / "start", *start_on(frames, n_components))
        unpruned = ("--min-gaussian-occupancy=0", "--min-gaussian-weight=0")
        seconds, _ = fastest(lambda: kaldi.em_step(model, jobs, folder / "next", update_options=unpruned))
        return seconds, kaldi.read_model(folder / "next")[1]


def em(options):
    contestants = {"ours": our_step, "scikit-learn": sklearn_step, "torchgmm": torchgmm_step}
    contestants |= {"Kaldi": kaldi_step} if kaldi.AVAILABLE else {}
    size = (100_000 // options.shrink, 40, 256)
    race("One EM iteration, {:,} x {}, {}".format(*size), contestants, (options.speech, *size), same(0.02))
