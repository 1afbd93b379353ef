"""Train and test one system, in the steps that `fgmm run` takes. Copy this file and change any of them.

python train.py hparams/FILE.yaml --data_folder DIR [--backend NAME] [--KEY VALUE ...]
"""

import sys

from fgmm_plugin.cli import parse_recipe_arguments, reporting_errors
from fgmm_plugin.experiment import Experiment, build_system, prepare_corpus, start_run, write_run


def main() -> None:
    # Settings: the defaults, front end, back-end, recipe and command line, merged.
    settings = parse_recipe_arguments(sys.argv[1:])

    # Checks the output folder, opens the log and the cache, and joins the other ranks under torchrun.
    with start_run(settings) as job:
        system = build_system(settings)

        # Prepare: background, enrolment and test segments, and the trials between them.
        corpus = prepare_corpus(job)
        experiment = Experiment(job, corpus)

        # Train: the back-ends, normalisation and calibration, then a model for each speaker.
        trained, training = experiment.train(system)

        # Test: a score for every trial, under each condition.
        results = [experiment.test(trained, training, condition) for condition in experiment.conditions]

        # Write: the model, scores and figures.
        if job.processes.is_main:
            print(write_run(job, experiment, trained, results))


if __name__ == "__main__":
    with reporting_errors():
        main()
