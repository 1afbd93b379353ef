"""One vector for each recording, for those who compare or cluster voices themselves. The cosine compares them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import singledispatch
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..backends import Backend, MixtureBackend, ReadyBackend, SessionBackend, full_precision
from ..errors import InputError
from ..frontend.speech import Waveforms
from ..mixture.updates import adapt
from ..runtime.files import replacing


def embed(backends: Sequence[Backend], speech: Waveforms, name: str) -> Tensor:
    """One recording -> [E]. Several back-ends' vectors are joined, so that a cosine is the mean of theirs."""
    vectors = []
    for backend in backends:
        assert backend.frontend is not None
        [[frames]] = speech.extract(backend.frontend)
        vectors.append(embed_frames(backend, frames, name))
    return vectors[0] if len(vectors) == 1 else _joined(vectors)


@full_precision
@torch.no_grad()
def embed_frames(backend: Backend, frames: Tensor, name: str) -> Tensor:
    """The frames [T, D] of the recording `name` -> float32 [E], on the CPU."""
    features = backend.encode(frames) if backend.encode and len(frames) else frames
    if not len(features):
        raise InputError(f"{name}: silent or too short")
    return _vector(backend, features).flatten().float().cpu()


def without_padding(batch: Tensor, lengths: Tensor | None) -> list[Tensor]:
    """[batch, T, ...] -> each row, cut to its length, which is a share of T as in SpeechBrain."""
    if lengths is None:
        return list(batch)
    lengths = torch.as_tensor(lengths).double()
    if lengths.shape != batch.shape[:1] or not ((lengths > 0) & (lengths <= 1)).all():
        raise InputError(
            f"lengths are one for each of the {len(batch)} rows, as shares of the longest: above 0 and at most 1; "
            f"got {lengths.flatten()[:8].tolist()}"
        )
    counts = (lengths * batch.shape[1]).round().long().tolist()
    return [row[:count] for row, count in zip(batch, counts, strict=True)]


def check_export_path(path: Path) -> None:
    """Only an earlier export is ever replaced."""
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: the output's name must end in .npz")
    if not path.exists():
        return
    with suppress(BadZipFile), ZipFile(path) as archive:
        if archive.namelist() == ["files.npy", "embeddings.npy"]:
            return
    raise InputError(f"{path}: exists, and is not a file of embeddings; name another")


def export(path: Path, files: Sequence[str], vectors: Tensor) -> None:
    """Write the arrays `files` [N] and `embeddings` [N, E]."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, files=np.array(files), embeddings=vectors.numpy())


@singledispatch
def _vector(backend: Backend, features: Tensor) -> Tensor:
    """The model that the recording alone would enrol."""
    return backend.enroll([features])[0]


@_vector.register
def _supervector(backend: MixtureBackend, features: Tensor) -> Tensor:
    """The MAP shifts of the UBM's means, in standard deviations and times the roots of its weights."""
    ubm = backend.ubm.estimator
    prior = ubm.mixture_
    adapted = adapt(ubm.statistics([features]), prior, ubm.constraints_, backend.relevance, "m")
    return (adapted.means[0] - prior.means) * (prior.weights[:, None] / prior.variances).sqrt()


@_vector.register
def _compensated_supervector(backend: SessionBackend, features: Tensor) -> Tensor:
    return backend.enroll([features])[0] if backend.is_compensated else _supervector(backend.plain, features)


@_vector.register
def _directions(backend: ReadyBackend, features: Tensor) -> Tensor:
    voice = backend.prepare(backend.enroll([features]))
    return _joined([view.directions[0] for view in voice.views])


def _joined(vectors: Sequence[Tensor]) -> Tensor:
    return normalize(torch.cat([normalize(vector, dim=0) for vector in vectors]), dim=0)
