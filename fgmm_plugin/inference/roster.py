"""A model folder's enrolled speakers, kept in step with what other processes do to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError, suggestion
from ..system.branch import Models
from ..system.system import Gallery, System
from .model_folder import ModelFolder, Speaker

# Galleries hold prepared models; this many of the last used are kept.
MAX_GALLERIES = 32


class Roster:
    def __init__(self, folder: ModelFolder, system: System) -> None:
        self.folder, self.system = folder, system
        self.cohorts = [branch.cohort() for branch in system.branches]
        self._speakers: dict[tuple[Path, int, int], Speaker] = {}
        self._galleries: dict[tuple[tuple[Path, int, int], ...], Gallery] = {}
        self.names()

    def names(self) -> list[str]:
        return sorted(self.gallery().names) if self.folder.speaker_files() else []

    def gallery(self, name: str | None = None) -> Gallery:
        """One speaker, or all."""
        paths = self.folder.speaker_files() if name is None else [self.require(name)]
        if not paths:
            raise InputError(f"{self.folder.path}: nobody is enrolled")
        versions = tuple((path, (status := path.stat()).st_mtime_ns, status.st_size) for path in paths)
        if (gallery := self._galleries.pop(versions, None)) is None:
            read = {v: self._speakers.get(v) or self.folder.read_speaker(v[0], len(self.cohorts)) for v in versions}
            self._speakers = read if name is None else self._speakers | read
            gallery = self.gallery_of(list(read.values()))
        self._galleries = dict(list(self._galleries.items())[1 - MAX_GALLERIES :]) | {versions: gallery}
        return gallery

    def gallery_of(self, speakers: Sequence[Speaker]) -> Gallery:
        models = [Models.join(own) for own in zip(*(speaker.models for speaker in speakers), strict=True)]
        return Gallery([speaker.name for speaker in speakers], models, self.cohorts)

    def require(self, name: str) -> Path:
        if not (path := self.folder.speaker_file(name)).exists():
            raise InputError(f"{self.folder.path}: no speaker {name!r} is enrolled{suggestion(name, self.names())}")
        return path

    def train(self, name: str, rows: list[Tensor]) -> Speaker:
        return Speaker(name, self.system.enroll([name], [[own] for own in rows]).models, rows)

    def add(self, name: str, clips: dict[str, list[Tensor]], afresh: bool) -> None:
        """`clips` has each recording's rows for each branch, under a digest. One enrolled before adds nothing."""
        with self._changing():
            path, parts, heard = self.folder.speaker_file(name), [], tuple[str, ...]()
            if path.exists() and not afresh:
                old = self.folder.read_speaker(path, len(self.cohorts), with_rows=True)
                parts, heard = [old.rows], old.heard
            new = [digest for digest in clips if digest not in heard]
            parts += [clips[digest] for digest in new]
            rows = [torch.cat([part for part in own if len(part)] or own) for own in zip(*parts, strict=True)]
            self.folder.write_speaker(replace(self.train(name, rows), heard=(*heard, *new)))

    def remove(self, name: str) -> None:
        with self._changing():
            self.require(name).unlink()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self.folder.lock():
            if ModelFolder(self.folder.path).facts["checksums"] != self.folder.facts["checksums"]:
                raise InputError(f"{self.folder.path}: was trained again since it was loaded; load it again")
            yield
            # File times can be too coarse to tell two quick changes apart.
            self._speakers, self._galleries = {}, {}
