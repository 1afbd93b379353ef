"""One enrolled speaker as a safetensors file, named by a hash of the speaker's name.

Tensors, for each branch B:  B.model, B.moments for its statistics, and B.rows for its features. Then quality,
          and perhaps voiceprint.
Metadata:  name, heard (the recordings), proven, system (its identity), checksum, and with a voiceprint, witness.
Format 1 lacks quality, proven, system and checksum.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import BinaryIO

import safetensors.torch
import torch
import xxhash
from torch import Tensor

from ..frontend.quality import N_MEASURES, Quality
from ..runtime.stateful import save_tensors
from ..system.speakers import Models, Speaker, Voiceprint

FILE_NAME = re.compile(r"[0-9a-f]{32}\.safetensors")
# A safetensors file starts with the length of its JSON header. Ours are far shorter than this limit.
LENGTH_BYTES = 8
MAX_HEADER_BYTES = 100_000_000


def file_name(speaker_name: str) -> str:
    """Any name is safe this way, on any file system."""
    return hashlib.sha256(speaker_name.encode()).hexdigest()[:32] + ".safetensors"


def write_speaker(folder: Path, speaker: Speaker, system_identity: str) -> None:
    tensors = {"quality": speaker.quality.measures}
    for branch, (models, features) in enumerate(zip(speaker.models, speaker.features, strict=True)):
        tensors[f"{branch}.model"] = models.tensors
        tensors[f"{branch}.moments"] = models.statistics
        tensors[f"{branch}.rows"] = features
    metadata = {"name": speaker.name, "heard": " ".join(speaker.recordings), "system": system_identity}
    metadata["proven"] = json.dumps(speaker.is_proven)
    if speaker.voiceprint:
        tensors["voiceprint"] = speaker.voiceprint.rows
        metadata["witness"] = speaker.voiceprint.witness
    metadata["checksum"] = _checksum(tensors, metadata)
    save_tensors(folder / file_name(speaker.name), tensors, metadata)


def read_speaker(path: Path) -> tuple[Speaker, str | None]:
    """The speaker, and the identity of their system, which is None in format 1. Raises if the file is damaged."""
    # One open file for both reads, since another process may replace it at any moment.
    with path.open("rb", buffering=0) as file:
        metadata = _read_metadata(file)
        file.seek(0)
        tensors = safetensors.torch.load(file.read())
    is_format_1 = metadata.keys() == {"name", "heard"}
    if not is_format_1 and metadata["checksum"] != _checksum(tensors, metadata):
        raise ValueError("it differs from the file that was saved")
    if path.name != file_name(metadata["name"]):
        raise ValueError(f"it holds the speaker {metadata['name']!r}")

    branches = range(sum(key.endswith(".rows") for key in tensors))
    speaker = Speaker(
        name=metadata["name"],
        models=[Models(tensors[f"{branch}.model"], tensors[f"{branch}.moments"]) for branch in branches],
        features=[tensors[f"{branch}.rows"] for branch in branches],
        recordings=tuple(metadata["heard"].split()),
        quality=Quality(tensors.get("quality", torch.empty(0, N_MEASURES))),
        is_proven=_is_proven(metadata),
        voiceprint=Voiceprint(tensors["voiceprint"], metadata["witness"]) if "voiceprint" in tensors else None,
    )
    return speaker, metadata.get("system")


def is_proven(path: Path) -> bool:
    """`Speaker.is_proven`, from the header alone. A file that cannot be read proves nothing."""
    try:
        with path.open("rb") as file:
            return _is_proven(_read_metadata(file))
    except (OSError, ValueError, LookupError):
        return False


def stored_checksum(path: Path) -> str:
    """What the header gives, without checking it."""
    with path.open("rb") as file:
        return _read_metadata(file).get("checksum", "")


def stored_name(path: Path) -> str | None:
    """The speaker's name if what is left of the header holds it. The rest of the file may be damaged."""
    try:
        with path.open("rb") as file:
            quoted = re.search(rb'"name":("(?:[^"\\]|\\.)*")', _read_header(file))
        if quoted is None:
            return None
        name = json.loads(quoted[1])
        return name if path.name == file_name(name) else None
    except (OSError, ValueError):
        return None


def _is_proven(metadata: dict[str, str]) -> bool:
    if "proven" in metadata:
        return bool(json.loads(metadata["proven"]))
    # In format 1, those whom the recipe enrolled.
    return not metadata["heard"]


def _read_header(file: BinaryIO) -> bytes:
    length = int.from_bytes(file.read(LENGTH_BYTES), "little")
    return file.read(min(length, MAX_HEADER_BYTES))


def _read_metadata(file: BinaryIO) -> dict[str, str]:
    try:
        return dict(json.loads(_read_header(file))["__metadata__"])
    except (ValueError, LookupError, TypeError):
        raise ValueError("its header is unreadable") from None


def _checksum(tensors: dict[str, Tensor], metadata: dict[str, str]) -> str:
    """Covers everything in the file but the checksum itself."""
    texts = sorted((key, text) for key, text in metadata.items() if key != "checksum")
    checksum = xxhash.xxh3_128(json.dumps(texts).encode())
    for key in sorted(tensors):
        tensor = tensors[key].detach().cpu()
        checksum.update(json.dumps([key, str(tensor.dtype), list(tensor.shape)]).encode())
        if tensor.numel():
            checksum.update(tensor.contiguous().view(-1).view(torch.uint8).numpy().data)
    return checksum.hexdigest()
