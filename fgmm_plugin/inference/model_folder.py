"""A trained system on disk. No file is a pickle, and each changes only by being replaced whole.

model.json           the format version, the sample rate, checksums and facts about training
hyperparams.yaml     the front ends, back-ends and scorer
system.safetensors   what training learnt
speakers/            a safetensors file for each speaker, named by a hash, with the name inside
"""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors import SafetensorError, safe_open
from torch import Tensor
from yaml import Node

from ..config.layers import STANDARD, dump, read_layer, walk
from ..config.settings import build
from ..errors import InputError, one_line
from ..runtime.files import file_digest, read_text, write_file
from ..runtime.stateful import save_tensors
from ..system.branch import Models
from ..system.system import System
from ..system.training import Trained

FORMAT_VERSION = 1
CHECKED = ("hyperparams.yaml", "system.safetensors")
# All that a model's YAML may name unless it is trusted. None of these writes files or runs other code when built.
_CLASSES = {
    "fgmm_plugin": "GMM FGMM T2FGMM FCM GustafsonKessel system.System scoring.Calibration",
    "fgmm_plugin.backends": "MixtureBackend Type2Backend SessionBackend EmbeddingBackend IVector TrainedNetwork "
    "PretrainedNetwork FunctionEncoder Resemblyzer",
    "fgmm_plugin.frontend": "Cepstra EnergyGate EnergyZcrVAD NoiseMask RabinerSambur ToolkitFeatures Waveform",
    "fgmm_plugin.data.conditions": "ColouredNoise RandomChannel Shortened Telephone",
    "speechbrain.lobes": "features.Fbank features.MFCC models.Xvector.Xvector models.ECAPA_TDNN.ECAPA_TDNN",
}
SAFE_TAGS = (
    {f"!new:{module}.{name}" for module, names in _CLASSES.items() for name in names.split()}
    | {"!name:torch.nn.LeakyReLU", "!name:torch.nn.ReLU"}
    | {STANDARD + kind for kind in ("map", "seq", "str", "int", "float", "bool", "null")}
)


@dataclass(frozen=True)
class Speaker:
    name: str
    models: list[Models]  # for each branch
    rows: list[Tensor]  # for each branch, what the model was made from, so that audio can be added
    heard: tuple[str, ...] = ()  # digests of the audio enrolled since training


class ModelFolder:
    def __init__(self, path: Path) -> None:
        self.path, described = path, path / "model.json"
        if not described.is_file():
            hint = f"; did you mean {path / 'model'}?" if (path / "model/model.json").is_file() else ""
            raise InputError(f"{path}: {'not a model folder' if path.exists() else 'no such model folder'}{hint}")
        with _reading(described):
            self.facts: dict[str, Any] = json.loads(read_text(described))
            if (version := self.facts["format_version"]) != FORMAT_VERSION:
                raise InputError(
                    f"{path}: model format {version} is newer than this release, which reads {FORMAT_VERSION}; "
                    "upgrade fgmm_plugin"
                )
            self.sample_rate = int(self.facts["sample_rate"])

    @classmethod
    def create(cls, path: Path, hyperparams: str, trained: Trained) -> None:
        write_file(path / "hyperparams.yaml", hyperparams)
        trained.system.save(path / "system.safetensors")
        for index, name in enumerate(trained.gallery.names):
            models = [own[index : index + 1] for own in trained.gallery.models]
            _write_speaker(path, Speaker(name, models, [own[index] for own in trained.rows]))
        checksums = {name: _checksum(path / name) for name in CHECKED} | {"speakers": _listing(path)}
        facts = {"format_version": FORMAT_VERSION, "checksums": checksums} | trained.facts
        write_file(path / "model.json", json.dumps(facts, indent=2) + "\n")

    @classmethod
    def is_as_created(cls, path: Path) -> bool:
        """Whether a recipe wrote this folder, and nobody has been enrolled or removed since."""
        try:
            return cls(path).facts["checksums"]["speakers"] == _listing(path)
        except (InputError, KeyError):
            return False

    def load_system(self, trust: bool = False) -> System:
        source = self.path / "hyperparams.yaml"
        layer = read_layer(source)
        if not trust and (unsafe := [part for node in layer.values() for part in walk(node) if not _is_safe(part)]):
            raise InputError(
                f"{source} line {unsafe[0].start_mark.line + 1}: names something outside fgmm_plugin, which "
                "could run any code. If you trust the model, pass --trust or trust=True"
            )
        for name in CHECKED:
            with _reading(self.path / name):
                if _checksum(self.path / name) != self.facts["checksums"][name]:
                    raise ValueError("it differs from the file that was saved")
        # Built from the checked nodes rather than the file, so that no other parser reads it differently.
        system = build(io.StringIO(dump(layer)), "system", source)
        with _reading(self.path / "system.safetensors"):
            system.use_norm(self.facts["score_norm"])
            system.recover(self.path / "system.safetensors")
        return system

    def speaker_files(self) -> list[Path]:
        return sorted((self.path / "speakers").glob("*.safetensors"))

    def speaker_file(self, name: str) -> Path:
        return _speaker_file(self.path, name)

    def read_speaker(self, path: Path, n_branches: int, with_rows: bool = False) -> Speaker:
        with _reading(path), safe_open(path, "pt") as file:
            described, branches = file.metadata(), range(n_branches)
            # Copies, since a mapped file could not be replaced on Windows.
            models = [
                Models(*(file.get_tensor(f"{i}.{part}").clone() for part in ("model", "moments"))) for i in branches
            ]
            rows = [file.get_tensor(f"{i}.rows").clone() for i in branches if with_rows]
            return Speaker(described["name"], models, rows, tuple(described["heard"].split()))

    def write_speaker(self, speaker: Speaker) -> None:
        _write_speaker(self.path, speaker)

    def lock(self) -> FileLock:
        return FileLock(self.path / ".lock")


def _is_safe(node: Node) -> bool:
    # HyperPyYAML reads text in round brackets as a tuple, and parses it again with no limit on its tags.
    is_tuple = isinstance(node.value, str) and node.value.lstrip().startswith("(")
    return node.tag in SAFE_TAGS and not (is_tuple and re.search(r"[^\d\s().,-]", node.value))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _speaker_file(folder: Path, name: str) -> Path:
    return folder / "speakers" / f"{_hash(name)}.safetensors"


def _write_speaker(folder: Path, speaker: Speaker) -> None:
    tensors: dict[str, Tensor] = {}
    for i, (models, rows) in enumerate(zip(speaker.models, speaker.rows, strict=True)):
        tensors |= {f"{i}.model": models.tensors, f"{i}.moments": models.moments, f"{i}.rows": rows}
    save_tensors(_speaker_file(folder, speaker.name), tensors, {"name": speaker.name, "heard": " ".join(speaker.heard)})


def _checksum(path: Path) -> str:
    """Text is summed as it reads, since git and editors change line endings."""
    return _hash(read_text(path)) if path.suffix == ".yaml" else file_digest(path)


def _listing(folder: Path) -> str:
    sizes = sorted(f"{path.name} {path.stat().st_size}" for path in (folder / "speakers").glob("*.safetensors"))
    return _hash("\n".join(sizes))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{path}: missing, truncated or damaged ({one_line(error)[:200]})") from None
