"""One EM iteration from the same start, and whole fits judged on held-out frames."""

import logging
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from . import kaldi
from .harness import fastest, frames, isolated, line, race, same

STEPS = 4
BATCH = 8192
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False, "enable_checkpointing": False}


def _start(count, features, components):
    x = frames(count, features)
    return x, (
        np.full(components, 1 / components),
        x[:components].astype(float),
        np.tile(x.var(0, dtype=float), (components, 1)),
    )


def _per_step(run):
    """What further iterations add, which leaves out each library's set-up."""
    # A difference doubles the noise, and a first run also pays for touching new memory; hence three of each.
    (short, means), (long, _) = fastest(lambda: run(1), 3), fastest(lambda: run(1 + STEPS), 3)
    return (long - short) / STEPS, means


def _estimator_step(make, size):
    x, (weights, means, variances) = _start(*size)
    given = {"weights_init": weights, "means_init": means, "precisions_init": 1 / variances}
    return _per_step(
        lambda steps: make(len(weights), covariance_type="diag", max_iter=steps, tol=0, **given).fit(x).means_
    )


def our_step(*size, kind="GMM"):
    import fgmm_plugin

    return _estimator_step(getattr(fgmm_plugin, kind), size)


def sklearn_step(*size):
    from sklearn.mixture import GaussianMixture

    return _estimator_step(GaussianMixture, size)


def torchgmm_step(*size, batch):
    import torch
    from pytorch_lightning import Trainer
    from torchgmm.base.data import DataLoader, collate_tensor, dataset_from_tensors
    from torchgmm.bayes.gmm import GaussianMixtureModel, GaussianMixtureModelConfig
    from torchgmm.bayes.gmm.lightning_module import GaussianMixtureLightningModule

    logging.disable(logging.WARNING)
    x, (weights, means, variances) = _start(*size)
    loader = DataLoader(dataset_from_tensors(x), batch_size=batch, collate_fn=collate_tensor)

    def run(steps):
        # Its estimator takes no start, so this is the loop that its `fit` runs, in the mode with one pass a step.
        model = GaussianMixtureModel(GaussianMixtureModelConfig(len(weights), x.shape[1], "diag"))
        for buffer, values in (
            (model.component_probs, weights),
            (model.means, means),
            (model.precisions_cholesky, variances**-0.5),
        ):
            buffer.copy_(torch.from_numpy(values))
        Trainer(max_epochs=steps, accelerator="cpu", **QUIET).fit(GaussianMixtureLightningModule(model, 0), loader)
        return model.means.numpy()

    return _per_step(run)


def kaldi_step(*size):
    x, start = _start(*size)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts = {
            folder / f"{i}.acc": kaldi.write_frames(folder / f"{i}.ark", part)
            for i, part in enumerate(np.array_split(x, kaldi.CORES))
        }
        model = kaldi.write_model(folder / "start", *start)

        def step():
            kaldi.run_all([("gmm-global-acc-stats", model, archive, sums) for sums, archive in parts.items()])
            kaldi.run("gmm-global-sum-accs", folder / "sum", *parts)
            kaldi.run(
                "gmm-global-est",
                "--min-gaussian-occupancy=0",
                "--min-gaussian-weight=0",
                model,
                folder / "sum",
                folder / "next",
            )

        return fastest(step)[0], kaldi.read_model(folder / "next")[1]


def _fits(fit, score, models, count, features):
    sets = [(frames(count, features, 0, source), frames(20_000, features, 1, source)) for source in range(models)]
    seconds, fitted = fastest(lambda: [fit(x) for x, _ in sets])
    return seconds, np.mean([score(model, held_out) for model, (_, held_out) in zip(fitted, sets, strict=True)])


def our_fit(components, kind, *size):
    from fgmm_plugin import GMM

    return _fits(lambda x: GMM(components, kind).fit(x), GMM.score, *size)


def sklearn_fit(components, kind, *size):
    from sklearn.mixture import GaussianMixture

    return _fits(
        lambda x: GaussianMixture(components, covariance_type=kind, random_state=0).fit(x), GaussianMixture.score, *size
    )


def torchgmm_fit(components, kind, *size):
    import torch
    from torchgmm.bayes import GaussianMixture

    logging.disable(logging.WARNING)

    def fit(x):
        # Its k-means starts take longer than its EM, and end in NaN in batches; so it starts from random frames.
        options = {"batch_size": min(BATCH, len(x)), "trainer_params": QUIET | {"accelerator": "cpu"}}
        means = torch.from_numpy(x[:components])
        return GaussianMixture(components, covariance_type=kind, init_means=means, **options).fit(x)

    return _fits(fit, lambda model, x: -model.score(x), *size)


def kaldi_fit(components, kind, models, count, features):
    """With the 20 iterations of its recipes: it has no test for convergence."""
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, str(source)) for source in range(models)]
        sets = [
            [
                kaldi.write_frames(path.with_suffix(f".{seed}"), frames(size, features, seed, source))
                for seed, size in enumerate((count, 20_000))
            ]
            for source, path in enumerate(paths)
        ]
        options = (
            f"--num-gauss={components}",
            f"--num-frames={count}",
            "--num-iters=20",
            f"--num-threads={max(1, kaldi.CORES // models)}",
        )
        commands = [
            ("gmm-global-init-from-feats", *options, own[0], path) for own, path in zip(sets, paths, strict=True)
        ]
        seconds = fastest(lambda: kaldi.run_all(commands))[0]
        return seconds, np.mean(
            [kaldi.mean_log_likelihood(path, own[1]) for own, path in zip(sets, paths, strict=True)]
        )


def product_peak():
    import torch

    from fgmm_plugin.mixture.product import product

    square = torch.randn(2048, 2048)
    seconds = min(
        fastest(lambda multiply=multiply: multiply(square, square))[0] for multiply in (product, torch.matmul)
    )
    return seconds, 2 * 2048**3 / seconds


def em(_):
    peak = isolated(product_peak)
    for number, (count, features, components) in enumerate([(200_000, 40, 512), (30_000, 39, 100), (2000, 13, 10)]):
        contestants = {"ours": our_step, "scikit-learn": sklearn_step}
        for batch in (2048, BATCH)[: 1 + (count > BATCH)]:
            contestants[f"torchgmm, batches of {batch}"] = partial(torchgmm_step, batch=batch)
        contestants |= {"Kaldi": kaldi_step} if kaldi.AVAILABLE else {}
        ours = race(
            f"EM iteration, {count:,} x {features}, {components}",
            contestants,
            (count, features, components),
            same(0.02),
        )
        if not number:
            share = 4 * count * (2 * features + 1) * components / ours.seconds / peak.answer
            line("", "ours, FGMM", isolated(partial(our_step, kind="FGMM"), count, features, components), ours)
            line(
                "Product of two 2,048 x 2,048",
                "torch",
                peak,
                note=f"{peak.answer / 1e9:.0f} GFLOP/s; our EM reaches {share:.0%}",
            )


def _held_out(_, found):
    return f"held-out {found:.3f}" if np.isfinite(found) else "failed with NaN, so its time says nothing"


def fit(_):
    sizes = [
        (512, "diag", 1, 200_000, 40),
        (64, "full", 1, 50_000, 20),
        (128, "diag", 16, 8000, 20),
        (10, "diag", 1, 2000, 13),
    ]
    for components, kind, models, count, features in sizes:
        contestants = {"ours": our_fit, "scikit-learn": sklearn_fit, "torchgmm": torchgmm_fit}
        contestants |= {"Kaldi": kaldi_fit} if kaldi.AVAILABLE and kind == "diag" else {}
        work = f"Fit, {f'{models} of ' * (models > 1)}{count:,} x {features}, {components} {kind}"
        race(work, contestants, (components, kind, models, count, features), _held_out)
