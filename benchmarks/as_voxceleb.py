"""LibriSpeech in VoxCeleb's layout, for scripts that expect it: python -m benchmarks.as_voxceleb LIBRISPEECH OUT

Chapters stand for videos. The trials, in OUT/veri_test2.txt, pair utterances from different chapters of test-clean.
The first utterance of each reader in train-clean-100 is there to train on. Each is cut to 8 s, VoxCeleb's mean length.
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import soundfile

SECONDS = 8
CHAPTERS = 2
UTTERANCES = 3
NONTARGETS_PER_TARGET = 8


def copy(path, output):
    reader, chapter, number = path.stem.split("-")
    name = f"id{10000 + int(reader)}/{chapter}/{int(number):05d}.wav"
    (output / "wav" / name).parent.mkdir(parents=True, exist_ok=True)
    samples, rate = soundfile.read(path, dtype="int16")
    soundfile.write(output / "wav" / name, samples[: SECONDS * rate], rate)
    return name


def trials(names):
    targets = []
    nontargets = []
    for first, second in combinations(names, 2):
        if Path(first).parts[0] != Path(second).parts[0]:
            nontargets.append(f"0 {first} {second}\n")
        elif Path(first).parent != Path(second).parent:
            targets.append(f"1 {first} {second}\n")
    count = min(NONTARGETS_PER_TARGET * len(targets), len(nontargets))
    chosen = np.random.default_rng(0).choice(nontargets, count, replace=False)
    return targets + chosen.tolist()


if __name__ == "__main__":
    corpus, output = map(Path, sys.argv[1:])
    for reader in sorted(corpus.glob("train-clean-100/*/")):
        copy(min(reader.glob("*/*.flac")), output)
    tests = []
    for reader in sorted(corpus.glob("test-clean/*/")):
        chapters = sorted(reader.glob("*/"))[:CHAPTERS]
        if len(chapters) == CHAPTERS:
            tests += [path for chapter in chapters for path in sorted(chapter.glob("*.flac"))[:UTTERANCES]]
    (output / "veri_test2.txt").write_text("".join(trials([copy(path, output) for path in tests])))
