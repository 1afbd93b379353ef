"""Recognising a voice from the command line loads only what that needs, and nothing is the worse for it."""

import pytest

from fgmm_plugin.config.plain import default_system
from fgmm_plugin.config.settings import Settings
from fgmm_plugin.runtime.fingerprint import fingerprint
from fgmm_plugin.system.ready_made import READY_MODELS


@pytest.mark.parametrize("name", READY_MODELS)
def test_a_ready_model_is_what_hyperpyyaml_builds(name):
    expected = Settings.compose("custom", {"backend": name, "data_folder": "."}).build("system")
    assert fingerprint(default_system(name)) == fingerprint(expected)
