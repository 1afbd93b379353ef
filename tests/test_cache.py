import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import say, scores, write

import fgmm_plugin
from fgmm_plugin import GMM, InputError
from fgmm_plugin.backends.ubm import UBM
from fgmm_plugin.data.segments import Recording, Segment
from fgmm_plugin.experiment.experiment import Experiment
from fgmm_plugin.frontend import Cepstra
from fgmm_plugin.frontend.speech import StoredSpeech
from fgmm_plugin.runtime import sources
from fgmm_plugin.runtime.cache import Cache
from fgmm_plugin.runtime.files import digest
from fgmm_plugin.runtime.fingerprint import fingerprint

PACKAGE = Path(fgmm_plugin.__file__).parent
KILOBYTE_IN_GB = 1e-6


def zero_middle(content):
    middle = len(content) // 2
    return content[:middle] + bytes(64) + content[middle + 64 :]


def truncate(content):
    return content[: len(content) // 2]


def fill(cache, *names):
    for name in names:
        cache.entry("test", digest(name)).write(bytes(980))


def stored(folder, names):
    return "".join(name for name in names if list(folder.glob(f"test-{digest(name)}.*")))


@pytest.mark.parametrize("damage", [zero_middle, truncate, lambda _: b""])
def test_a_damaged_entry_is_a_missing_one(tmp_path, damage):
    with Cache(tmp_path) as cache:
        entry = cache.entry("test", digest(1))
        assert entry.load() is None
        entry.save({"values": torch.arange(999.0)})
        assert entry.is_intact()
        assert entry.load()["values"].tolist() == list(range(999))
        entry.path.write_bytes(damage(entry.path.read_bytes()))
        assert entry.load() is None
    with Cache(tmp_path) as cache:
        assert not cache.entry("test", digest(1)).is_intact()


@pytest.mark.parametrize("damage", [zero_middle, truncate])
def test_a_run_on_a_damaged_cache_gives_the_same_scores(fgmm, voices, tmp_path, damage):
    options = ("--data_folder", voices, "--cache_folder", tmp_path / "cache", "--n_components", 8)
    fgmm("run", "custom", *options, "--output_folder", tmp_path / "first").ok()
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.stat().st_size > 500]
    assert len(files) > 3
    for path in files:
        path.write_bytes(damage(path.read_bytes()))
    fgmm("run", "custom", *options, "--output_folder", tmp_path / "second").ok()
    assert scores(tmp_path / "second") == scores(tmp_path / "first")


def test_the_least_recently_used_entries_go_and_the_users_files_stay(tmp_path):
    theirs = [tmp_path / name for name in ("notes.txt", f"{digest(0)}.npy", ".fgmm-job-notes/a", "features/a.npy")]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(9999))
    with Cache(tmp_path) as cache:
        fill(cache, *"abcd")
        for age, name in enumerate("dcba"):
            os.utime(cache.entry("test", digest(name)).path, (999 - age, 999 - age))
    with Cache(tmp_path, 3 * KILOBYTE_IN_GB) as cache:
        assert cache.entry("test", digest("a")).read()
        fill(cache, "e")
        assert stored(tmp_path, "abcde") == "ade"
    assert stored(tmp_path, "abcde") == "ade"
    assert all(path.stat().st_size == 9999 for path in theirs)


def test_a_running_job_keeps_what_it_needs_whatever_the_limit(tmp_path):
    with Cache(tmp_path, 0) as running:
        fill(running, "a", "b")
        with Cache(tmp_path, 0) as other:
            fill(other, "c")
        assert stored(tmp_path, "abc") == "ab"
    assert [path.name for path in tmp_path.iterdir()] == [".fgmm-cache.lock"]
    with pytest.raises(InputError, match="cache_limit_gb"):
        Cache(tmp_path, -1)


def test_a_killed_job_leaves_nothing_behind_once_another_runs(tmp_path):
    script = f"""
import os, pathlib
from fgmm_plugin.runtime.cache import Cache
cache = Cache(pathlib.Path({str(tmp_path)!r}))
cache.entry("test", {digest("a")!r}).write(bytes(980))
pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9)
cache.entry("test", {digest("b")!r}).write(b"voice data")
"""

    def files_with_voice_data():
        return [path for path in tmp_path.rglob("*") if path.is_file() and b"voice data" in path.read_bytes()]

    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert files_with_voice_data()
    with Cache(tmp_path, 0) as cache:
        fill(cache, "c")
        assert not files_with_voice_data()
        assert stored(tmp_path, "abc") == "c"


def test_a_run_keeps_the_cache_within_its_limit(fgmm, trained, voices, tmp_path):
    options = ("--data_folder", voices, "--output_folder", tmp_path, "--n_components", 16)
    fgmm("run", "custom", *options, "--cache_limit_gb", 0.001).ok()
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) <= 1e6
    assert scores(tmp_path) == scores(trained())


@pytest.mark.parametrize(
    ("edited", "invalidated"),
    [
        ("data/audio.py", {"features", "ubm", "scores"}),
        ("frontend/grid.py", {"features", "ubm", "scores"}),
        ("mixture/updates.py", {"ubm", "scores"}),
        ("scoring/calibration.py", {"scores"}),
        ("report/text.py", set()),
        ("cli/app.py", set()),
    ],
)
def test_an_edit_invalidates_only_what_depends_on_it(edited, invalidated, monkeypatch):
    def keys():
        sources.source_digest.cache_clear()
        features = fingerprint(StoredSpeech, Cepstra())
        return {
            "features": features,
            "ubm": fingerprint(features, UBM, GMM()),
            "scores": fingerprint(Experiment, Cepstra(), GMM()),
        }

    def read_edited(path):
        source = read_source(path)
        return (
            sources.SourceFile("edited", source.imported_files, source.imported_libraries) if path == target else source
        )

    before, read_source, target = keys(), sources._read_source, PACKAGE / edited
    assert target.is_file()
    with monkeypatch.context() as patch:
        patch.setattr(sources, "_read_source", read_edited)
        after = keys()
    assert keys() == before
    assert {kind for kind in before if after[kind] != before[kind]} == invalidated


def test_a_users_function_is_keyed_on_the_modules_that_it_imports(tmp_path, monkeypatch):
    (tmp_path / "my_encoder.py").write_text("def embed(x):\n    from my_layers import GAIN\n    return GAIN * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    from my_encoder import embed

    keys = []
    for gain in (1, 2, 1):
        (tmp_path / "my_layers.py").write_text(f"GAIN = {gain}\n")
        sources.source_digest.cache_clear()
        sources._read_source.cache_clear()
        keys.append(fingerprint(embed))
    assert keys[0] == keys[2] != keys[1]

    # A process that starts after the edit gets nothing from this one, which may have loaded the older code.
    monkeypatch.setattr(sources, "STARTED", time.time() + 1)
    sources.source_digest.cache_clear()
    sources._read_source.cache_clear()
    assert fingerprint(embed) != keys[2]
    assert fingerprint(lambda x: x + 1) != fingerprint(lambda x: x + 2)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_a_key_does_not_depend_on_where_objects_lie_in_memory():
    layers = [torch.nn.LayerNorm(2), torch.nn.LayerNorm(2)]
    first, second = [(torch.jit.script(layer), threading.Lock()) for layer in layers]
    assert fingerprint(first) == fingerprint(second)
    next(second[0].parameters()).data.add_(1)
    assert fingerprint(first) != fingerprint(second)


def test_channels_of_one_file_are_kept_apart(tmp_path):
    callers = [say(0)[:24000], say(1)[:24000]]
    path = write(tmp_path / "call.wav", np.stack(callers, 1), subtype="FLOAT")
    segments = [Segment("", "", Recording.open(path, channel), 0, 24000) for channel in (0, 1)]
    with Cache(tmp_path / "cache") as cache:
        [utterances] = StoredSpeech(segments, 16000, cache).extract(Cepstra())
        for frames, waveform in zip(utterances, callers, strict=True):
            np.testing.assert_allclose(frames, Cepstra()(torch.from_numpy(waveform).float(), 16000), atol=1e-3)
