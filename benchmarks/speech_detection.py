"""How often the recogniser refuses audio as not speech: python -m benchmarks.speech_detection ESC_10 FOLDER...

ESC_10 holds sounds that are not speech, and each FOLDER speech. Of each, at most 400 files are heard.
"""

import sys
from pathlib import Path

import numpy as np
from tabulate import tabulate

from fgmm_plugin import InputError
from fgmm_plugin.data import audio
from fgmm_plugin.data.conditions import ColouredNoise, Shortened, Telephone
from fgmm_plugin.data.folders import expand
from fgmm_plugin.data.inputs import as_clip
from fgmm_plugin.inference.hearing import Hearing
from fgmm_plugin.system.development import evenly
from fgmm_plugin.system.ready_made import untrained_system

from .people import clipped

RATE = 16000
MAX_FILES = 400
HEARING = Hearing(untrained_system("ready"), RATE)


def tone(hertz, length):
    return np.sqrt(2) * np.sin(2 * np.pi * hertz * np.arange(length, dtype=np.float32) / RATE)


CONDITIONS = {
    "as recorded": lambda waveform, _: waveform,
    "middle 2 s": Shortened(2.0),
    "white noise, 5 dB": ColouredNoise(5, 0),
    "telephone": Telephone(),
    "hum, 0 dB": lambda waveform, _: waveform + waveform.std() * tone(50, len(waveform)),
    "after a beep 30 dB louder": lambda waveform, _: np.r_[30 * waveform.std() * tone(1000, RATE), waveform],
    "after such a square one": lambda waveform, _: np.r_[30 * waveform.std() * np.sign(tone(440, RATE)), waveform],
    "clipped at 3%": clipped(0.03),
}


def load(folder):
    return [audio.read(path, RATE) for path in evenly(expand([Path(folder)]), MAX_FILES)]


def is_refused(waveform):
    try:
        HEARING.check_is_speech("", HEARING.sound(as_clip(waveform, RATE)))
    except InputError:
        return True
    return False


def refused(waveforms):
    count = sum(map(is_refused, waveforms))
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
