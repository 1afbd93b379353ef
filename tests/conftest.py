import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from fgmm_plugin.cli import main
from fgmm_plugin.data.synthetic import write_corpus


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
def voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    write_corpus(folder, speakers=6, background=12, tests=6)
    return folder


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def trained(voices, cache, tmp_path_factory):
    """The output folder of the custom recipe with these settings; run once, and not to be changed."""
    folders = {}

    def run(backend="gmm", **settings):
        settings = {"backend": backend, "data_folder": voices, "cache_folder": cache} | settings
        if not any(name in str(backend) for name in ("xvector", "ecapa", "resemblyzer", "wav2vec2", "vq.yaml")):
            settings.setdefault("n_components", 16)
        if (key := repr(settings)) not in folders:
            output = tmp_path_factory.mktemp("run")
            main(["run", "custom", f"--output_folder={output}", *(f"--{k}={v}" for k, v in settings.items())])
            folders[key] = output
        return folders[key]

    return run


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained() / "model", tmp_path / "moved model")


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("FGMM_CORPORA"):
        pytest.skip("FGMM_CORPORA does not name a folder of real speech")
    return Path(os.environ["FGMM_CORPORA"])
