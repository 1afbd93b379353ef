"""A large UBM from frames on disk, which are one hour of speech repeated. 100 hours take 3 GB of temporary space."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from .harness import isolated, line

FRAMES_AN_HOUR = 360_000
ITERATIONS = 2


@contextmanager
def shards(folder, hours):
    from fgmm_plugin.frontend.store import Shard
    from fgmm_plugin.runtime.cache import Cache
    from fgmm_plugin.runtime.files import digest

    with Cache(folder) as cache:
        yield [Shard(cache, digest(hour)) for hour in range(hours)]


def write(folder, speech):
    import torch

    frames = torch.from_numpy(speech.training(FRAMES_AN_HOUR, 20))
    with shards(folder, 100) as hours:
        for shard in hours:
            shard.write([frames])
    return 0, None


def train(folder, hours):
    from fgmm_plugin import GMM
    from fgmm_plugin.frontend.store import Utterances

    model = GMM(1024, max_iter=ITERATIONS, tol=0)
    with shards(folder, hours) as stored:
        marks = [time.perf_counter()]
        model.fit(Utterances(stored).frames, on_iteration=lambda _: marks.append(time.perf_counter()))
    return marks[-1] - marks[0], marks[-1] - marks[-2]


def scale(options):
    with tempfile.TemporaryDirectory() as name:
        isolated(write, Path(name), options.speech)
        results = {hours: isolated(train, Path(name), hours) for hours in (10, 100)}
        for hours, result in results.items():
            work = f"UBM of 1,024, {hours} hours x 20, start and {ITERATIONS} iterations"
            line(work, "ours", result, results[10], f"{result.answer:.1f} s an iteration")
