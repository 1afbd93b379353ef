import subprocess
import sys

import pytest
from helpers import TINY_NETWORK, results, scores

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
# Small shards and chunks, so that both ranks have work in every step.
SCRIPT = """
import os
from fgmm_plugin import cli
from fgmm_plugin.system import branch
from fgmm_plugin.frontend import speech
from fgmm_plugin.mixture import moments, training

speech.SHARD_SECONDS = 20
branch.TEST_BATCH = 8
branch.ENROL_BATCH = 4
moments.CHUNK_CELLS["cpu"] = 1 << 17
if os.environ.get("DYING_RANK") == os.environ["RANK"]:
    training.maximise = lambda *_: os.kill(os.getpid(), 9)
cli.main()
"""


@pytest.fixture
def two_ranks(voices, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    (tmp_path / "script.py").write_text(SCRIPT)

    def run(*arguments):
        recipe = ["run", "custom", "--data_folder", voices, "--output_folder", tmp_path / "out"]
        command = [*TORCHRUN, tmp_path / "script.py", *recipe, "--distributed_backend", "gloo", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run


def test_two_ranks_give_one_set_of_files_with_the_same_scores(two_ranks, trained, tmp_path):
    done = two_ranks("--backend", "t2_uv", "--n_components", "16")
    assert done.stdout.count("Written to") == 1, done.stderr
    assert scores(tmp_path / "out") == pytest.approx(scores(trained("t2_uv")), abs=2e-3)
    assert {p.name for p in (tmp_path / "out").iterdir()} == {p.name for p in trained("t2_uv").iterdir()} | {"cache"}


def test_two_ranks_train_a_network(two_ranks, tmp_path):
    done = two_ranks("--backend", "xvector", *(f"--{key}={value}" for key, value in TINY_NETWORK.items()))
    assert done.returncode == 0, done.stderr
    assert results(tmp_path / "out")["eer"] < 0.35


def test_a_dead_rank_ends_the_run(two_ranks, tmp_path, monkeypatch):
    monkeypatch.setenv("DYING_RANK", "1")
    done = two_ranks("--n_components", "16")
    assert done.returncode != 0
    assert "SIGKILL" in done.stderr
    assert not (tmp_path / "out/results.json").exists()
