"""Train the weights of `ready` and `ready_large` from the public downloads. README.md here lists them.

python -m fgmm_plugin.recipes.ready.train DATA OUT [--views NAME ...]
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from fgmm_plugin.backends import ReadyBackend, View
from fgmm_plugin.cli import reporting_errors
from fgmm_plugin.frontend.traits import Traits
from fgmm_plugin.runtime.progress import progress
from fgmm_plugin.runtime.stateful import load_tensors, save_tensors
from fgmm_plugin.scoring.quality_fusion import Comparisons, QualityFusion, Side
from fgmm_plugin.system.ready_made import READY_MODELS, untrained_system

from .corpora import read_noises, read_voices
from .trials import TEST_SECONDS, Fold, make_folds
from .views import Material, ViewTrainer

# Shorter recordings show more of what was said than of their channel.
MIN_ORDINARY_SECONDS = 3.5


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
        # Prepare: voices, the trials to calibrate on, and pieces to train on.
        voices = read_voices(options.data_folder)
        noises = read_noises(options.data_folder)
        folds = make_folds(voices, noises)
        save_tensors(stages / "trials.safetensors", joined([fold.describe() for fold in folds]))
        material = Material.draw(voices, noises)

        # Train each view: once for each fold, to score its trials, and then on everything.
        for name in progress("Views", list(options.views)):
            trainer = ViewTrainer(views[name], material)
            save_tensors(stages / f"{name}.trials.safetensors", cross_fit(trainer, folds))
            trainer.train()
            save_tensors(stages / f"{name}.safetensors", views[name].learnt_state())

    # Fuse and calibrate each model whose views are trained. Its file holds only what no earlier one does.
    written: set[str] = set()
    for name, backend in backends.items():
        if all((stages / f"{view}.safetensors").exists() for view in backend.views):
            state = calibrate(backend, stages, new_views=backend.views.keys() - written)
            save_tensors(options.output_folder / f"{name}.safetensors", state)
            print(f"Written to {options.output_folder / name}.safetensors")
            written |= backend.views.keys()


def cross_fit(trainer: ViewTrainer, folds: Sequence[Fold]) -> dict[str, Tensor]:
    """`Fold.score`, for all folds' trials."""
    results = []
    for fold in folds:
        trainer.train(fold.leaves_out)
        results.append(fold.score(trainer.view))
    return joined(results)


def calibrate(backend: ReadyBackend, stages: Path, new_views: set[str]) -> dict[str, Tensor]:
    """The state of the back-end's fusion and calibration, and of the `new_views`."""
    comparisons, trials = read_trials(stages, list(backend.views))
    fusion = fit_fusion(backend.views, comparisons, trials)
    own_views = {name: view for name, view in backend.views.items() if not view.backend.encoder.pretrained}
    if len(own_views) < len(backend.views):
        on_all_channels = fit_fusion(own_views, *read_trials(stages, list(own_views)))
        fusion.borrow_terms(on_all_channels, comparisons, trials["is_hard"])

    # The other non-targets are too easy to set a threshold on.
    counts = trials["is_target"] | trials["is_hard"]
    seconds = comparisons.tests.traits.seconds[counts]
    length_classes = torch.bucketize(seconds, torch.tensor(TEST_SECONDS[:-1]))
    backend.calibration.fit(fusion(comparisons)[counts], trials["is_target"][counts], seconds, groups=length_classes)
    fusion.add_margin()

    state = fusion.state_dict(prefix="fusion.") | backend.calibration.state_dict(prefix="calibration.")
    for name in new_views:
        trained = load_tensors(stages / f"{name}.safetensors")
        state |= {f"views.{name}.{key}": tensor for key, tensor in trained.items()}
    return state


def read_trials(stages: Path, views: Sequence[str]) -> tuple[Comparisons, dict[str, Tensor]]:
    """The trials that all these views scored, and `Fold.describe` of them."""
    results = [load_tensors(stages / f"{name}.trials.safetensors") for name in views]
    cosines = torch.stack([result["cosines"] for result in results], 1)
    is_scored = cosines.isfinite().all(1)
    trials = {key: values[is_scored] for key, values in load_tensors(stages / "trials.safetensors").items()}
    tests = Side.of(trials["tests"], [result["tests"][is_scored] for result in results])
    models = Side.of(trials["models"], [result["models"][is_scored] for result in results])
    usual_steadiness = torch.stack([load_tensors(stages / f"{name}.safetensors")["usual_steadiness"] for name in views])
    return Comparisons(cosines[is_scored], tests, models, usual_steadiness), trials


def fit_fusion(views: Mapping[str, View], comparisons: Comparisons, trials: dict[str, Tensor]) -> QualityFusion:
    as_recorded = torch.cat([trials[side][trials["is_as_recorded"]] for side in ("tests", "models")]).unique(dim=0)
    ordinary = Traits(as_recorded[Traits(as_recorded).seconds >= MIN_ORDINARY_SECONDS])
    fusion = QualityFusion([view.is_wide for view in views.values()])
    fusion.fit(comparisons, trials["is_target"], trials["is_hard"], ordinary)
    return fusion


def joined(parts: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}


if __name__ == "__main__":
    with reporting_errors(), torch.no_grad():
        main()
