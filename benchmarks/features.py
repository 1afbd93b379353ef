"""From audio files to MFCC. Ours also hashes the files, gates the frames and writes them to disk."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile

from .harness import fastest, race


def ours(paths):
    from fgmm_plugin.data.segments import Segment
    from fgmm_plugin.frontend import Cepstra, EnergyGate
    from fgmm_plugin.frontend.speech import StoredSpeech
    from fgmm_plugin.runtime.cache import Cache

    def extract():
        with tempfile.TemporaryDirectory() as folder, Cache(Path(folder)) as cache:
            segments = [Segment.whole(path.name, "", path) for path in paths]
            return StoredSpeech(segments, 16000, cache).extract(Cepstra(vad=EnergyGate()))[0].lengths

    return fastest(extract)


def speechbrain(paths):
    from speechbrain.dataio.dataio import read_audio
    from speechbrain.lobes.features import MFCC

    mfcc = MFCC(deltas=False, context=False, n_mels=40, n_mfcc=21)
    return fastest(lambda: [len(mfcc(read_audio(str(path))[None])[0]) for path in paths])


def as_many_frames(ours, theirs):
    """The two pad differently at the ends, so it is the number of frames that is compared."""
    gap = np.abs(np.asarray(ours) - np.asarray(theirs)).max()
    assert gap <= 3, f"the numbers of frames differ by {gap}"
    return f"as many frames, to within {gap}" if ours is not theirs else ""


def features(_):
    for count, seconds, kind in [(2000, 1, "wav"), (1000, 3, "flac"), (4, 600, "wav")]:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.{kind}") for number in range(count)]
            for number, path in enumerate(paths):
                soundfile.write(
                    path, np.random.default_rng(number).integers(-9000, 9000, 16000 * seconds, "int16"), 16000
                )
            race(
                f"Features, {count:,} {kind.upper()} files of {seconds} s, noise",
                {"ours": ours, "SpeechBrain": speechbrain},
                (paths,),
                as_many_frames,
            )
