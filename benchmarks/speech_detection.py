"""How often the recogniser refuses audio as not speech: python -m benchmarks.speech_detection ESC_10 FOLDER...

ESC_10 holds sounds that are not speech, and each FOLDER speech. Of each, at most 400 files are heard.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

from fgmm_plugin.data import audio
from fgmm_plugin.data.conditions import ColouredNoise, Shortened, Telephone
from fgmm_plugin.data.folders import expand
from fgmm_plugin.frontend.silero import holds_speech
from fgmm_plugin.system.development import evenly

RATE = 16000
MAX_FILES = 400


def tone(hertz, length):
    return np.sqrt(2) * np.sin(2 * np.pi * hertz * np.arange(length, dtype=np.float32) / RATE)


CONDITIONS = {
    "as recorded": lambda waveform, _: waveform,
    "middle 2 s": Shortened(2.0),
    "white noise, 5 dB": ColouredNoise(5, 0),
    "telephone": Telephone(),
    "hum, 0 dB": lambda waveform, _: waveform + waveform.std() * tone(50, len(waveform)),
    "after a beep 30 dB louder": lambda waveform, _: np.r_[30 * waveform.std() * tone(1000, RATE), waveform],
}


def load(folder):
    return [audio.read(path, RATE) for path in evenly(expand([Path(folder)]), MAX_FILES)]


def refused(waveforms):
    count = sum(not holds_speech(torch.from_numpy(waveform).float(), RATE) for waveform in waveforms)
    return f"{count} of {len(waveforms)}"


if __name__ == "__main__":
    sounds, *folders = sys.argv[1:]
    print(f"Not speech: {refused(load(sounds))} refused")
    rows = []
    for folder in folders:
        speech = load(folder)
        cells = [refused([condition(waveform, RATE) for waveform in speech]) for condition in CONDITIONS.values()]
        rows.append([Path(folder).name, *cells])
    print(tabulate(rows, ["Speech refused", *CONDITIONS], "github"))
