"""Sounds that are not speech."""

import numpy as np
from scipy import signal


def non_speech(rate, seconds=3.0, seed=0):
    random = np.random.default_rng(seed)
    t = np.arange(int(rate * seconds)) / rate
    white = random.standard_normal(len(t))

    def harmonics(pitch, count=25):
        phase = 2 * np.pi * np.cumsum(np.broadcast_to(pitch, t.shape)) / rate
        return sum(np.sin(k * phase) / k * (k * pitch < rate / 2) for k in range(1, count))

    def tones(*hertz):
        return sum(np.sin(2 * np.pi * f * t) for f in hertz)

    syllables = np.sin(2 * np.pi * 2 * t) ** 2
    notes = 130 * 2 ** (random.integers(0, 18, 100)[(t / 0.3).astype(int)] / 12)
    sounds = {
        "white noise": white,
        "pink noise": signal.lfilter([0.05, -0.096, 0.051, -0.0044], [1, -2.495, 2.017, -0.522], white),
        "brown noise": signal.lfilter([1], [1, -0.99], white),
        "band of noise": signal.sosfilt(signal.butter(4, [300, 900], "bandpass", fs=rate, output="sos"), white),
        "bursts of noise": white * syllables,
        "bursts of rumble": signal.lfilter([1], [1, -0.95], white) * syllables,
        "tone": tones(440),
        "low tone": tones(150),
        "noisy tone": tones(220) + 0.1 * white,
        "beeps": tones(1000) * (syllables > 0.5),
        "dial tone": tones(697, 1209),
        "chord": tones(261.6, 329.6, 392.0) * syllables,
        "chirp": signal.chirp(t, 100, seconds, 0.45 * rate),
        "hum": harmonics(50.0) + 0.02 * white,
        "buzz": harmonics(120.0, 60),
        "pulsed buzz": harmonics(140.0, 60) * syllables,
        "square wave": signal.square(2 * np.pi * 200 * t),
        "siren": harmonics(200 + 60 * np.sin(2 * np.pi * 1.5 * t)),
        "melody": harmonics(notes, 12) * np.exp(-6 * (t % 0.3)),
        "clicks": (np.arange(len(t)) % (rate // 7) == 0) * 1.0,
    }
    return {name: (0.3 * sound / np.abs(sound).max()).astype(np.float32) for name, sound in sounds.items()}
