"""Recognising a voice from the command line loads only what that needs, and nothing is the worse for it."""

import subprocess
import sys

import pytest
from helpers import say, write

from fgmm_plugin.config.plain import default_system
from fgmm_plugin.config.settings import Settings
from fgmm_plugin.runtime.fingerprint import fingerprint
from fgmm_plugin.system.ready_made import READY_MODELS


@pytest.mark.parametrize("name", READY_MODELS)
def test_a_ready_model_is_what_hyperpyyaml_builds(name):
    expected = Settings.compose("custom", {"backend": name, "data_folder": "."}).build("system")
    assert fingerprint(default_system(name)) == fingerprint(expected)


def test_same_loads_nothing_slow_that_it_does_not_need(tmp_path):
    script = "import sys; from fgmm_plugin.cli import main; main(); print(*sys.modules, file=sys.stderr)"
    path = write(tmp_path / "a.flac", say(0))
    finished = subprocess.run(
        [sys.executable, "-c", script, "same", path, path, "--json"], capture_output=True, text=True
    )
    loaded = set(finished.stderr.split())
    assert "accepted" in finished.stdout and "torch" in loaded
    slow = {"speechbrain", "polars", "sklearn", "numba", "matplotlib", "transformers", "torch._dynamo"}
    assert not loaded & {*slow, "scipy.optimize", "scipy.signal", "scipy.special", "scipy.stats"}
