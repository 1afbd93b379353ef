"""The table in docs/speed.md, from LibriSpeech. Kaldi and Resemblyzer take part if they are installed."""

import argparse
import os
import platform
import tempfile
import time
from pathlib import Path

from . import commands, device, features, fitting, iteration, scale, scoring
from .harness import isolated
from .speech import Speech

DEFAULT_PARTS = [
    fitting.fit,
    fitting.other_fits,
    fitting.many,
    iteration.em,
    scoring.exact,
    scoring.shortcuts,
    commands.recipes,
    commands.recognition,
    commands.crowd,
    features.features,
]
OTHER_PARTS = [fitting.large_fit, commands.calls, scale.scale, device.on_device]
PARTS = {part.__name__: part for part in DEFAULT_PARTS + OTHER_PARTS}


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    others = ", ".join(part.__name__ for part in OTHER_PARTS)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all but {others})")
    parser.add_argument("--librispeech", type=Path, default="LibriSpeech", help="the corpus (default: ./LibriSpeech)")
    parser.add_argument("--an4", help="the corpus's folder; adds a comparison of four back-ends to the recipes")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for on_device, which cuda runs alone")
    parser.add_argument("--shrink", type=int, choices=range(1, 51), default=1, metavar="N", help="N times less work")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if not any(options.librispeech.glob("test-clean/*/*/*.flac")):
        parser.error(f"{options.librispeech}: holds no test-clean; get it from openslr.org/12, and give --librispeech")
    return options


def main():
    options = parse_arguments()
    defaults = DEFAULT_PARTS if options.device == "cpu" else [device.on_device]
    started = time.monotonic()
    print(f"{platform.platform()}, {os.cpu_count()} cores\n")
    print("| Work | Who | Seconds | Ratio to the first | Peak MB | Answer |\n|---|---|--:|--:|--:|---|", flush=True)
    with tempfile.TemporaryDirectory() as name:
        options.speech = Speech(Path(name))
        isolated(options.speech.extract, options.librispeech)
        for part in [PARTS[name] for name in options.parts] or defaults:
            part(options)
    print(f"\n{(time.monotonic() - started) / 60:.1f} minutes in all")


if __name__ == "__main__":
    main()
