"""Train the weights of `ready` and `ready_large` from the public downloads. README.md here lists them.

python -m fgmm_plugin.recipes.ready.train DATA OUT [--views NAME ...]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from fgmm_plugin.backends import ReadyBackend, View
from fgmm_plugin.cli import reporting_errors
from fgmm_plugin.frontend.traits import Traits
from fgmm_plugin.runtime.progress import progress
from fgmm_plugin.runtime.stateful import load_tensors, save_tensors
from fgmm_plugin.system.ready_made import READY_MODELS, untrained_system

from .corpora import read_noises, read_voices
from .trials import TEST_SECONDS, Fold, make_folds
from .views import Material, train_view


def main(arguments: Sequence[str] | None = None) -> None:
    backends = {name: untrained_system(name).ready_made for name in READY_MODELS}
    views = {name: view for backend in backends.values() for name, view in backend.views.items()}
    parser = argparse.ArgumentParser(description="Train the ready models.")
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("output_folder", type=Path)
    parser.add_argument("--views", nargs="*", choices=views, default=views, help="train these, and keep the others")
    options = parser.parse_args(arguments)
    stages = options.output_folder / "stages"

    if options.views:
        # Prepare: voices, the trials to calibrate on, and training pieces for each band.
        voices = read_voices(options.data_folder)
        noises = read_noises(options.data_folder)
        folds = make_folds(voices, noises)
        save_tensors(stages / "trials.safetensors", describe_trials(folds))
        bands = {views[name].is_wide for name in options.views}
        materials = {is_wide: Material.draw(voices, noises, is_wide) for is_wide in bands}

        # Train each view: once for each fold, to score its trials, and then on everything.
        for name in progress("Views", list(options.views)):
            view = views[name]
            scores = cross_fit(view, materials[view.is_wide], folds)
            train_view(view, materials[view.is_wide])
            save_tensors(stages / f"{name}.safetensors", view.learnt_state() | {"scores": scores})

    # Fuse and calibrate each model whose views are trained. Its file holds only what no earlier one does.
    written: set[str] = set()
    for name, backend in backends.items():
        if all((stages / f"{view}.safetensors").exists() for view in backend.views):
            state = calibrate(backend, stages, new_views=backend.views.keys() - written)
            save_tensors(options.output_folder / f"{name}.safetensors", state)
            print(f"Written to {options.output_folder / name}.safetensors")
            written |= backend.views.keys()


def describe_trials(folds: Sequence[Fold]) -> dict[str, Tensor]:
    descriptions = [fold.describe() for fold in folds]
    return {key: torch.cat([description[key] for description in descriptions]) for key in descriptions[0]}


def cross_fit(view: View, material: Material, folds: Sequence[Fold]) -> Tensor:
    """[N]: the scores of all folds' trials."""
    scores = []
    for fold in folds:
        train_view(view, material.without(fold.leaves_out))
        scores.append(fold.score(view))
    return torch.cat(scores)


def calibrate(backend: ReadyBackend, stages: Path, new_views: set[str]) -> dict[str, Tensor]:
    """The state of the back-end's fusion and calibration, and of the `new_views`."""
    trials = load_tensors(stages / "trials.safetensors")
    trained = {name: load_tensors(stages / f"{name}.safetensors") for name in backend.views}
    scores = torch.stack([view_state.pop("scores") for view_state in trained.values()], 1)
    is_scored = scores.isfinite().all(1)
    scores = scores[is_scored]
    tests = Traits(trials["tests"][is_scored])
    models = Traits(trials["models"][is_scored])
    is_target = trials["is_target"][is_scored]

    backend.fusion.fit(scores, tests, models, is_target)
    aligned = backend.fusion(scores, tests, models)
    length_classes = torch.bucketize(tests.seconds.contiguous(), torch.tensor(TEST_SECONDS[:-1]))
    backend.calibration.fit(aligned, is_target, tests.seconds, groups=length_classes)
    backend.fusion.add_margin()

    state = backend.fusion.state_dict(prefix="fusion.") | backend.calibration.state_dict(prefix="calibration.")
    for name in new_views:
        state |= {f"views.{name}.{key}": tensor for key, tensor in trained[name].items()}
    return state


if __name__ == "__main__":
    with reporting_errors(), torch.no_grad():
        main()
