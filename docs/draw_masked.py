"""Draws masked.png, from a synthetic voice or from your own recording: python docs/draw_masked.py [AUDIO]"""

import math
import sys
from pathlib import Path

import numpy as np
import torch

from fgmm_plugin.data import audio
from fgmm_plugin.data.conditions import ColouredNoise, Shortened
from fgmm_plugin.data.synthetic import Voice
from fgmm_plugin.frontend import IntervalBands
from fgmm_plugin.report.figures import panels, save

RATE = 16000
DB = 10 / math.log(10)  # a natural log of energy, in decibels
TICKS_HZ = [250, 500, 1000, 2000, 4000, 7000]

frontend = IntervalBands()
if len(sys.argv) > 1:
    recording = audio.read(Path(sys.argv[1]), RATE)
else:
    recording = Voice.number(3).say(1.7, RATE, np.random.default_rng(0))
waveform = Shortened(2.0)(recording, RATE)
clean, _ = frontend.analyse(torch.from_numpy(waveform), RATE)
noisy, _ = frontend.analyse(torch.from_numpy(ColouredNoise(10, 0)(waveform, RATE)), RATE)

is_point = (noisy.half_widths == 0).numpy()
times = np.arange(len(is_point)) * frontend.hop_ms / 1000
bands = np.arange(frontend.n_bands)
ticks = np.interp(TICKS_HZ, frontend.band_centres(RATE), bands)
frame = int(np.abs(is_point.mean(1) - 0.5).argmin())

figure, (observed, points, section) = panels(3, (4.2, 3.4))
images = {
    observed: ("A test in white noise at 10 dB: upper ends", DB * noisy.highest.numpy()),
    points: ("Its points; the blank cells are intervals", np.ma.array(DB * noisy.estimates.numpy(), mask=~is_point)),
}
for panel, (title, levels) in images.items():
    image = panel.pcolormesh(times, bands, levels.T, vmin=-35, vmax=15)
    panel.axvline(times[frame], color="tab:red", linewidth=1)
    panel.set_yticks(ticks, TICKS_HZ)
    panel.set(xlabel="Seconds", ylabel="Hz")
    panel.set_title(title, fontsize=10)
figure.colorbar(image, ax=points, label="dB")

is_interval = ~is_point[frame]
lowest = DB * noisy.lowest[frame].numpy()
highest = DB * noisy.highest[frame].numpy()
section.vlines(bands[is_interval], lowest[is_interval], highest[is_interval], linewidth=3, alpha=0.4, label="intervals")
section.plot(bands[~is_interval], highest[~is_interval], "o", markersize=4, label="points")
section.plot(bands, DB * clean.estimates[frame], color="black", linewidth=1, label="before the noise")
section.set_xticks(ticks, TICKS_HZ)
section.set(xlabel="Hz", ylabel="dB")
section.set_title("The frame at the red line", fontsize=10)
section.legend(fontsize=8, frameon=False)
save(figure, Path(__file__).with_name("masked.png"))
