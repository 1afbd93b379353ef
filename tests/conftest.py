import functools
import gc
import json
import os
import shutil
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
from cachetools import LRUCache, cached
from filelock import FileLock

from fgmm_plugin.cli import main
from fgmm_plugin.data import audio
from fgmm_plugin.data.synthetic import Voice, write_corpus
from fgmm_plugin.runtime.files import digest

# These start first, so that no worker is left with one of them while the others idle.
SLOW_FILES = {"decisions", "real_speech", "ready", "embeddings", "recipes", "install", "wav2vec2", "distributed"}

# Torch and SpeechBrain leave so many objects that each full collection takes tenths of a second.
gc.set_threshold(50_000)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOW_FILES)


@pytest.fixture(scope="session", autouse=True)
def say_each_thing_once():
    """The voice and the generator's state decide what is said, and many tests ask for the same."""
    say = Voice.say

    def key(voice, seconds, rate, random):
        return voice.formants.tobytes(), voice.pitch, seconds, rate, repr(random.bit_generator.state)

    @cached(LRUCache(1500), key, threading.Lock())
    def say_and_state(voice, seconds, rate, random):
        return say(voice, seconds, rate, random), random.bit_generator.state

    def say_again(voice, seconds, rate, random):
        waveform, random.bit_generator.state = say_and_state(voice, seconds, rate, random)
        return waveform.copy()

    with patch.object(Voice, "say", say_again):
        yield


@pytest.fixture(scope="session", autouse=True)
def wait_for_no_disk():
    with patch("os.fsync", lambda _: None):
        yield


@dataclass
class Finished:
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.err
        return self

    def json(self):
        return json.loads(self.ok().out)

    def refused(self, *words):
        """One line, which names the cause."""
        errors = [line for line in self.err.splitlines() if "warning" not in line]
        assert self.code != 0
        assert len(errors) == 1, self.err
        for word in words:
            assert str(word) in errors[0]


@pytest.fixture
def fgmm(capsys):
    def call(*arguments):
        capsys.readouterr()
        try:
            main(list(map(str, arguments)))
            code = 0
        except SystemExit as stop:
            code = stop.code
        return Finished(code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """The folder of this name, which `make` fills for whichever worker asks first."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent

    def folder(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                make(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return folder


@pytest.fixture(scope="session")
def voices(made_once):
    return made_once("voices", lambda folder: write_corpus(folder, speakers=6, background=12, tests=6))


@pytest.fixture(scope="session")
def cache(made_once):
    return made_once("cache", Path.mkdir)


@pytest.fixture(scope="session")
def trained(voices, cache, made_once):
    """The output folder of the custom recipe with these settings; run once, and not to be changed."""

    def run(backend="gmm", **changes):
        settings = {"backend": backend, "data_folder": voices, "cache_folder": cache} | changes
        if not any(name in str(backend) for name in ("xvector", "ecapa", "resemblyzer", "wav2vec2", "vq.yaml")):
            settings.setdefault("n_components", 16)
        arguments = [f"--{key}={value}" for key, value in settings.items()]

        def train(output):
            # Every run draws its DET curve, but only those with no changes take the time to render it.
            blank = patch("fgmm_plugin.report.figures.save", lambda _, path: path.touch())
            with blank if changes else nullcontext():
                main(["run", "custom", f"--output_folder={output}", *arguments])

        return made_once(f"run-{digest(arguments)}", train)

    return run


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained() / "model", tmp_path / "moved model")


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("FGMM_CORPORA"):
        pytest.skip("FGMM_CORPORA does not name a folder of real speech")
    folder = Path(os.environ["FGMM_CORPORA"])
    probe = audio.probe
    probe_once = functools.cache(probe)

    def probe_corpora_once(source):
        """Their files never change, and many manifests name them."""
        return probe_once(source) if isinstance(source, Path) and source.is_relative_to(folder) else probe(source)

    with patch.object(audio, "probe", probe_corpora_once):
        yield folder
