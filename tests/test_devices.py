"""What a GPU needs, as far as a CPU can show it: full precision, and tensors on one device."""

import runpy
import shutil
import threading
from operator import attrgetter

import pytest
import torch
from helpers import ROOT, clusters, say, scores
from pretend_gpu import PretendGPU, is_on_gpu
from speechbrain.lobes.models.Xvector import Xvector
from torch.utils._python_dispatch import TorchDispatchMode

from fgmm_plugin import GMM, T2FGMM, SpeakerRecognizer
from fgmm_plugin.backends import (
    EmbeddingBackend,
    IVector,
    MixtureBackend,
    SessionBackend,
    SupervectorBackend,
    TrainingSet,
    Type2Backend,
    full_precision,
)
from fgmm_plugin.backends.networks import Network
from fgmm_plugin.mixture import type2
from fgmm_plugin.mixture.precision import full_precision_layers
from fgmm_plugin.runtime.parallel import ProcessGroup

Codebooks = runpy.run_path(str(ROOT / "examples/vq.py"))["Codebooks"]
OPERATIONS = ["cuda.matmul", "mkldnn.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.conv", "mkldnn.rnn"]
CALLERS = {
    "speechbrain": lambda: None,
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "one operation exact": lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "ieee"),
    "one layer exact": lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee"),
    "everything rounded": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
}
BACKENDS = {
    "exact": lambda: MixtureBackend(GMM(6, max_iter=2)),
    "top": lambda: MixtureBackend(GMM(6, max_iter=2), scoring="top"),
    "linear": lambda: MixtureBackend(GMM(6, max_iter=2), scoring="linear"),
    "type-2": lambda: Type2Backend(T2FGMM(6, max_iter=2, uncertainty="variance")),
    "uncertain means": lambda: Type2Backend(T2FGMM(6, max_iter=2, fuzzy=True), adapt="none"),
    "session": lambda: SessionBackend(GMM(6, max_iter=2), rank=2),
    "i-vector": lambda: EmbeddingBackend(IVector(GMM(6, max_iter=2), rank=3, iterations=1), "plda"),
    "supervector": lambda: SupervectorBackend(GMM(6, max_iter=2), n_blocks=1, n_coarse=3, rank=2),
    "network": lambda: EmbeddingBackend(Network(Xvector(in_channels=5, tdnn_channels=[4] * 5, lin_neurons=4))),
    "example": Codebooks,
}
needs_fp32_precision = pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch is before 2.9")


def precisions():
    return {name: attrgetter(name)(torch.backends).fp32_precision for name in OPERATIONS}


def all_settings():
    settings = precisions()
    for name in ("cuda.matmul.allow_tf32", "cudnn.allow_tf32"):
        try:
            settings[name] = attrgetter(name)(torch.backends)
        except RuntimeError:
            settings[name] = "contradicted"
    return settings


@pytest.fixture
def as_speechbrain_leaves_torch():
    def reset():
        torch.backends.fp32_precision = "none"
        torch.backends.mkldnn.matmul.fp32_precision = "none"
        torch.backends.cuda.matmul.allow_tf32 = True
        torch.backends.cudnn.allow_tf32 = True

    reset()
    yield
    reset()


def training_set(**options):
    utterances = torch.from_numpy(clusters(4800)).float().split(200)
    return TrainingSet(utterances, [str(index // 2) for index in range(24)], **options)


def train_and_score(backend):
    training = training_set()
    backend.fit(training)
    features = [backend.encode(frames) if backend.encode else frames for frames in training.utterances[:3]]
    return backend(features, backend.enroll(features).cpu())


class Products(TorchDispatchMode):
    """Records the precision that a GPU and a CPU would give each float32 product."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        is_product = name in ("mm", "bmm", "addmm", "mv", "matmul", "linear", "_linear_pointwise", "_euclidean_dist")
        if (is_product or name == "convolution") and args[0].dtype == torch.float32:
            settings = ("cuda.matmul", "mkldnn.matmul") if is_product else ("cudnn.conv", "mkldnn.conv")
            self.seen |= {(name, precisions()[setting]) for setting in settings}
        return operation(*args, **kwargs or {})


@needs_fp32_precision
@pytest.mark.parametrize("name", BACKENDS)
def test_no_product_from_training_to_scores_is_rounded(as_speechbrain_leaves_torch, name):
    torch.backends.fp32_precision = "tf32"
    with Products() as products:
        train_and_score(BACKENDS[name]())
    assert {precision for _, precision in products.seen} == {"ieee"}, products.seen


@needs_fp32_precision
@pytest.mark.parametrize("caller", CALLERS)
def test_the_callers_precision_is_restored_however_it_was_set(as_speechbrain_leaves_torch, caller):
    CALLERS[caller]()
    before = all_settings()
    with pytest.raises(KeyError), full_precision, full_precision_layers:
        inside = precisions()
        raise KeyError
    assert set(inside.values()) == {"ieee"}
    assert all_settings() == before


@needs_fp32_precision
def test_a_thread_that_finishes_leaves_full_precision_on_for_the_others(as_speechbrain_leaves_torch):
    entered, may_leave = threading.Event(), threading.Event()

    @full_precision
    def work():
        entered.set()
        may_leave.wait()

    thread = threading.Thread(target=work)
    thread.start()
    entered.wait()
    with full_precision:
        may_leave.set()
        thread.join()
        assert precisions()["cuda.matmul"] == "ieee"
    assert precisions()["cuda.matmul"] == "tf32"


def test_autocast_is_suspended_and_changes_no_model():
    x = clusters().astype("float32")
    with torch.autocast("cpu"):
        model = GMM(4).fit(x)
        found = model.score_samples(x)
        assert torch.is_autocast_enabled("cpu")
    assert (found == GMM(4).fit(x).score_samples(x)).all()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda gpu, cpu: gpu + cpu,
        lambda gpu, cpu: torch.cat([gpu[:1], cpu]),
        lambda gpu, cpu: cpu[gpu > 0],
        lambda gpu, cpu: cpu.sum().add_(gpu.sum()),
        lambda gpu, cpu: gpu.exp().numpy(),
    ],
)
def test_the_pretend_gpu_refuses_what_a_real_one_does(mistake):
    with PretendGPU():
        gpu, cpu = torch.ones(3, device="cuda"), torch.ones(3)
        mistake(gpu.cpu(), cpu)
        with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
            mistake(gpu, cpu)


@pytest.mark.parametrize("name", BACKENDS)
def test_no_back_end_mixes_devices(name):
    with PretendGPU():
        assert train_and_score(BACKENDS[name]().to("cuda")).device.type == "cuda"


def test_a_run_and_its_model_keep_to_their_devices(fgmm, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    on_cpu = trained("t2_uv")
    with PretendGPU():
        fgmm("run", on_cpu / "hyperparams.yaml", "--output_folder", tmp_path, "--device", "cuda").ok()
        recognizer = SpeakerRecognizer.from_hparams(tmp_path / "model", run_opts={"device": "cuda"})
        assert all(map(is_on_gpu, recognizer.mods.buffers()))
        assert recognizer.verify("voice00", say(0)).score > recognizer.verify("voice01", say(0)).score
    assert scores(tmp_path) == pytest.approx(scores(on_cpu), abs=1e-3)


def test_batches_with_splits_and_merges_mix_no_devices():
    x = clusters(17_000).astype("float32")
    with PretendGPU():
        assert is_on_gpu(GMM(9, max_iter=1, tol=1, device="cuda").fit(x, warn_at_max_iter=False).mixture_.means)


@pytest.mark.skipif(not shutil.which("g++"), reason="torch needs a C++ compiler to compile for a CPU")
@pytest.mark.parametrize("has_widths", [False, True])
def test_the_formula_that_a_gpu_compiles_gives_the_cpu_kernels_bounds(monkeypatch, has_widths):
    x = torch.from_numpy(clusters(features=7)).float()
    model = T2FGMM(11, init_params="k-means++", max_iter=0).fit(x)
    bank = model.interval_bank(model.mixture_[None])
    monkeypatch.setattr(type2, "COMPILE_FROM_CELLS", 0)
    monkeypatch.setattr(type2, "MAX_CELLS", 6 * 7 * 1500)
    # One kernel must serve every size: past a few, torch would stop compiling.
    for n_frames, stance in [(1500, "default"), (321, "fail_on_recompile")]:
        features = x[:n_frames].T
        arguments = bank.table[0], features, features.abs().sqrt() if has_widths else None
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(bank.tensor_distances(*arguments), bank.bounds(*arguments), atol=1e-3, rtol=1e-5)


def test_ranks_exchange_statistics_on_the_cpu():
    """A pickled GPU tensor is rebuilt on its sender's GPU, where the receiver cannot join it to its own."""
    sent = []

    class Recording(ProcessGroup):
        def map(self, function, items):
            results = super().map(function, items)
            sent.extend(tensor for result in results for tensor in vars(result).values())
            return results

    with PretendGPU():
        SessionBackend(GMM(4, max_iter=1), rank=2).to("cuda").fit(training_set(processes=Recording()))
        assert {tensor.device.type for tensor in sent} == {"cpu"}
