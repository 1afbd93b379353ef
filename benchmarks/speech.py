"""Real frames for the benchmarks: MFCC of LibriSpeech's test-clean, reader by reader, in the order they were spoken."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

N_CEPSTRA = 20
# Each reader's last frames are never trained on.
HELD_OUT_FRAMES = 2500


@dataclass(frozen=True)
class Speech:
    """A folder with one array of frames for each reader: 20 cepstra, their slopes, and the slopes of those."""

    folder: Path

    def extract(self, corpus):
        import soundfile
        import torch

        from fgmm_plugin.frontend import Cepstra, EnergyGate
        from fgmm_plugin.runtime.workers import map_in_workers

        cepstra = Cepstra(N_CEPSTRA, deltas=2, vad=EnergyGate(), bandwidth=0.875)

        def write(reader):
            recordings = (soundfile.read(path, dtype="float32") for path in sorted(reader.glob("*/*.flac")))
            frames = [cepstra(torch.from_numpy(waveform), rate) for waveform, rate in recordings]
            np.save(self.folder / reader.name, torch.cat(frames))

        list(map_in_workers(write, sorted(corpus.glob("test-clean/*/"))))
        return 0.0, None

    def readers(self, n_features):
        return [np.load(path, mmap_mode="r")[:, :n_features] for path in sorted(self.folder.glob("*.npy"))]

    def training(self, n_frames, n_features):
        """An equal share of each reader's first frames. They repeat if the corpus has too few."""
        readers = self.readers(n_features)
        share = -(-n_frames // len(readers))
        frames = np.concatenate([reader[:-HELD_OUT_FRAMES][:share] for reader in readers])
        return np.resize(frames, (n_frames, n_features))

    def held_out(self, n_features):
        return np.concatenate([reader[-HELD_OUT_FRAMES:] for reader in self.readers(n_features)])

    def speakers(self, count, n_frames, n_features):
        """For each of `count` speakers, a stretch of one reader to train on, and that reader's held-out frames.

        Readers take turns. No two stretches are the same, and their lengths vary by up to a tenth from `n_frames`.
        """
        readers = self.readers(n_features)
        n_turns = -(-count // len(readers))
        lengths = np.random.default_rng(0).integers(0.9 * n_frames, 1.1 * n_frames, count)
        speakers = []
        for number, length in enumerate(lengths):
            turn, index = divmod(number, len(readers))
            frames, held_out = np.split(readers[index], [-HELD_OUT_FRAMES])
            start = turn * (len(frames) - length) // n_turns
            speakers.append((np.array(frames[start : start + length]), held_out))
        return speakers
