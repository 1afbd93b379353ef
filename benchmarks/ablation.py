"""What each piece of `best` adds: python -m benchmarks.ablation RECIPE DATA_FOLDER OUTPUT_FOLDER

Views join one by one, weighted by their shares with no fitting. A star marks a detectable difference from the
row above.
"""

import sys
from pathlib import Path

import torch

from fgmm_plugin.config.layers import references
from fgmm_plugin.config.settings import Settings
from fgmm_plugin.evaluation import Scores, measure
from fgmm_plugin.experiment import Experiment, build_system, prepare_corpus
from fgmm_plugin.experiment.job import Job
from fgmm_plugin.frontend.quality import Quality
from fgmm_plugin.runtime.cache import Cache
from fgmm_plugin.runtime.parallel import SINGLE_PROCESS
from fgmm_plugin.system.system import noisiness

recipe, data, output = sys.argv[1:]
common = {"data_folder": data, "backend": "best", "conditions": "clean,babble:10,white:10"}
settings = Settings.compose(recipe, common)
job = Job(settings, Path(output), SINGLE_PROCESS, Cache(Path(output, "cache")))
experiment = Experiment(job, prepare_corpus(job))
rows = {}

for name, changes in {
    "gmm": {"backend": "gmm"},
    "mel, uncompensated": {"model": "!ref <mel>", "session_rank": 0},
}.items():
    trained, training = experiment.train(build_system(Settings.compose(recipe, common | changes)))
    rows[name] = [experiment.test(trained, training, condition).scores for condition in experiment.conditions]

trained, _ = experiment.train(system := build_system(settings))
trials = experiment.corpus.trials
for condition in experiment.conditions.values():
    speech = experiment.store.of(experiment.corpus.test).under(condition)
    system.prefetch(speech)
    weights = torch.lerp(*system.fusion_prior, noisiness(Quality.of(speech).snr)[trials.tests, None])
    views = system.branch_scores(system.features(speech), trained.enrolled.gallery(), trials)
    fused = (views * weights).cumsum(1) / weights.cumsum(1)
    for name, scores in zip(references(settings.nodes["model"]), fused.T, strict=True):
        rows.setdefault(f"+ {name}", []).append(Scores(trials, scores.nan_to_num(-100).numpy()))

print("| EER (%) |", " | ".join(experiment.conditions), "|")
above = None
for name, runs in rows.items():
    measured = [measure([scores]) for scores in runs]
    verdicts = [now.difference(before, "eer").verdict for now, before in zip(measured, above or measured, strict=True)]
    cells = [
        f"{100 * now.estimate('eer').value:.2f}{'*' * (v in ('better', 'worse'))}"
        for now, v in zip(measured, verdicts, strict=True)
    ]
    print(f"| {name} |", " | ".join(cells), "|")
    above = measured
