"""Train the weights of `ready` and `ready_large` from the public downloads. README.md here lists them.

python -m fgmm_plugin.recipes.ready.train DATA OUT [--views NAME ...]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from fgmm_plugin.backends import ReadyBackend
from fgmm_plugin.cli import reporting_errors
from fgmm_plugin.frontend.traits import Traits
from fgmm_plugin.runtime.progress import progress
from fgmm_plugin.runtime.stateful import load_tensors, save_tensors
from fgmm_plugin.scoring.comparisons import Comparisons, Side
from fgmm_plugin.scoring.quality_fusion import QualityFusion
from fgmm_plugin.system.ready_made import READY_MODELS, untrained_system

from .corpora import read_noises, read_voices
from .fusion import Parameters, train_fusion
from .trials import Fold, Labels, Role, Setting, make_folds
from .views import Material, ViewTrainer

# Shorter recordings show more of what was said than of their channel.
MIN_ORDINARY_SECONDS = 3.5
# A model with a further view is calibrated on few channels, so all its scores lose this much, in cosines.
FURTHER_MARGIN = 0.009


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
    parameters = None
    for name, backend in backends.items():
        if all((stages / f"{view}.safetensors").exists() for view in backend.views):
            parameters = calibrate(backend, stages, start=parameters)
            state = learnt_state(backend, stages, new_views=backend.views.keys() - written)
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


def calibrate(backend: ReadyBackend, stages: Path, start: Parameters | None) -> Parameters:
    """Fit the back-end's fusion and calibration. `start` and the result are `train_fusion`'s."""
    trials, labels = read_trials(stages, list(backend.views))
    fusion = backend.fusion
    assert isinstance(fusion, QualityFusion)
    is_as_recorded = labels.settings == Setting.AS_RECORDED
    sides = [side.traits.totals[is_as_recorded] for side in (trials.tests, trials.models)]
    as_recorded = torch.cat(sides).unique(dim=0)
    ordinary = Traits(as_recorded[Traits(as_recorded).seconds >= MIN_ORDINARY_SECONDS])
    fusion.wide_novelty.fit(ordinary)
    fusion.narrow_novelty.fit(ordinary)
    parameters = train_fusion(fusion, trials, labels, start)

    # The threshold is set for hard strangers who share a channel. The others are too easy.
    shares_channel = (labels.settings == Setting.HEARD) | (labels.settings == Setting.UNHEARD)
    is_stranger = (labels.roles == Role.HARD_STRANGER) & shares_channel
    is_target = (labels.roles == Role.ANOTHER_DAY) & is_as_recorded
    counts = is_stranger | is_target
    seconds = trials.tests.traits.seconds[counts]
    backend.calibration.fit(fusion(trials)[counts], is_target[counts], seconds, groups=torch.zeros(len(seconds)))
    if start:
        fusion.term_weights[0] += FURTHER_MARGIN
    return parameters


def learnt_state(backend: ReadyBackend, stages: Path, new_views: set[str]) -> dict[str, Tensor]:
    """That of the back-end's fusion and calibration, and of the `new_views`."""
    state = backend.fusion.state_dict(prefix="fusion.") | backend.calibration.state_dict(prefix="calibration.")
    for name in new_views:
        trained = load_tensors(stages / f"{name}.safetensors")
        state |= {f"views.{name}.{key}": tensor for key, tensor in trained.items()}
    return state


def read_trials(stages: Path, views: Sequence[str]) -> tuple[Comparisons, Labels]:
    """The trials that all these views scored."""
    results = [load_tensors(stages / f"{name}.trials.safetensors") for name in views]
    is_scored = torch.stack([result["cosines"].isfinite() for result in results]).all(0)
    cosines, sessions, marks = (
        torch.stack([result[key][is_scored] for result in results], 1) for key in ("cosines", "sessions", "marks")
    )
    trials = {key: values[is_scored] for key, values in load_tensors(stages / "trials.safetensors").items()}
    tests = Side.of(trials.pop("tests"), [result["tests"][is_scored] for result in results])
    models = Side.of(trials.pop("models"), [result["models"][is_scored] for result in results])
    usual_steadiness = torch.stack([load_tensors(stages / f"{name}.safetensors")["usual_steadiness"] for name in views])
    comparisons = Comparisons(cosines, sessions, marks, tests, models, usual_steadiness)
    return comparisons, Labels(**trials)


def joined(parts: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}


if __name__ == "__main__":
    with reporting_errors(), torch.no_grad():
        main()
