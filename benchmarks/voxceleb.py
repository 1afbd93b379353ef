"""The VoxCeleb recipe's CPU time and memory, on generated noise in VoxCeleb's layout.

    python -m benchmarks.voxceleb [--files 5000 20000 150000] [--backend gmm]

Files last a quarter of a second, so this shows what grows with the number of files and trials, not with the speech.
"""

import argparse
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter

from .harness import isolated

RATE = 8000
FILE_SECONDS = 0.25
# VoxCeleb1-E's proportions.
FILES_PER_SPEAKER = 120
TRIALS_PER_FILE = 580 / 150
FILES_PER_VIDEO = 7
BACKGROUND_SPEAKERS = 60
BACKGROUND_FILES_EACH = 20
REPEATED_TRIALS = 100
STEPS = ("Prepare", "Train and enrol", "Test", "Write")


def write_speaker(folder, speaker, n_files):
    """Noise through a filter of the speaker's own. Returns the files' names."""
    random = np.random.default_rng(speaker)
    noise = random.standard_normal((n_files, round(FILE_SECONDS * RATE)))
    waveforms = lfilter(random.normal(0, 0.02, 12), 1, noise)
    names = [f"id{speaker:05d}/video{index // FILES_PER_VIDEO:06d}/{index + 1:05d}.wav" for index in range(n_files)]
    for name, waveform in zip(names, waveforms, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, waveform, RATE)
    return names


def write_trials(path, names):
    """Each file is the model of a few trials, of which half are targets."""
    random = np.random.default_rng(0)
    models = np.linspace(0, len(names), round(TRIALS_PER_FILE * len(names)) - REPEATED_TRIALS, False, dtype=int)
    speakers, utterances = np.divmod(models, FILES_PER_SPEAKER)
    n_speakers = len(names) // FILES_PER_SPEAKER
    is_target = np.arange(len(models)) % 2
    test_speakers = (speakers + (1 - is_target) * random.integers(1, n_speakers, len(models))) % n_speakers
    test_utterances = (utterances + random.integers(1, FILES_PER_SPEAKER, len(models))) % FILES_PER_SPEAKER
    tests = test_speakers * FILES_PER_SPEAKER + test_utterances
    lines = [f"{label} {names[a]} {names[b]}\n" for label, a, b in zip(is_target, models, tests, strict=True)]
    path.write_text("".join(lines + lines[:REPEATED_TRIALS]))


def write_tree(folder, n_files):
    for speaker in range(BACKGROUND_SPEAKERS):
        write_speaker(folder / "dev/aac", speaker, BACKGROUND_FILES_EACH)
    names = []
    for speaker in range(n_files // FILES_PER_SPEAKER):
        names += write_speaker(folder / "wav", 10001 + speaker, FILES_PER_SPEAKER)
    write_trials(folder / "list_test_all2.txt", names)


def run(folder, backend):
    """Each step's CPU seconds, with those of worker processes; and the numbers of files and of scored trials."""
    from fgmm_plugin.config.settings import Settings
    from fgmm_plugin.experiment import Experiment, build_system, prepare_corpus, start_run, write_run

    seconds = []

    @contextmanager
    def step():
        started = sum(os.times()[:4])
        yield
        seconds.append(sum(os.times()[:4]) - started)

    overrides = {"data_folder": str(folder / "data"), "output_folder": str(folder / "out"), "backend": backend}
    settings = Settings.compose("voxceleb/extended", overrides)
    with start_run(settings) as job:
        system = build_system(settings)
        with step():
            experiment = Experiment(job, prepare_corpus(job))
        with step():
            trained, training = experiment.train(system)
        with step():
            result = experiment.test(trained, training, "clean")
        with step():
            write_run(job, experiment, trained, [result])
    return seconds, (len(experiment.corpus.test), len(result.scores.values))


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.voxceleb", description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, nargs="+", default=[5000, 20_000, 150_000])
    parser.add_argument("--backend", default="gmm")
    options = parser.parse_args()
    print(f"| Files | Trials | {' | '.join(STEPS)} | CPU ms a file | Peak MB |\n|{'--:|' * (4 + len(STEPS))}")
    for size in options.files:
        with tempfile.TemporaryDirectory() as name:
            write_tree(Path(name, "data"), size)
            result = isolated(run, Path(name), options.backend)
        n_files, n_trials = result.answer
        steps = " | ".join(f"{seconds:.1f}" for seconds in result.seconds)
        per_file = 1000 * sum(result.seconds) / n_files
        print(f"| {n_files:,} | {n_trials:,} | {steps} | {per_file:.2f} | {result.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
