import argparse
import os
import platform

from . import commands, features, scale, scoring, training

PARTS = [
    training.em,
    training.fit,
    scoring.exact,
    scoring.shortcuts,
    features.features,
    commands.recipes,
    commands.calls,
    scale.scale,
]

if __name__ == "__main__":
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser("python -m benchmarks", description="Kaldi takes part if it is on the PATH.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--librispeech", help="the corpus's folder, for the whole-process comparison")
    parser.add_argument("--an4", help="the corpus's folder, for the sweep")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores\n")
    print("| Work | Who | Seconds | Ratio to the first | Peak MB | Answer |\n|---|---|--:|--:|--:|---|")
    for name in options.parts or parts:
        parts[name](options)
