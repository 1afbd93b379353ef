"""The disk cache that features, training checkpoints and scores share.

    KIND-KEY.fgmm-cache   an entry: its content, then a checksum
    .fgmm-job-ID/         a running job: a lock that it holds, the entries it needs, and its unfinished writes
    .fgmm-cache.lock      held while entries are reserved or pruned

The folder may hold other files too. Nothing but the above is counted, read or deleted.
"""

import os
import re
import shutil
import uuid
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import safetensors.torch
import xxhash
from filelock import FileLock, Timeout
from torch import Tensor

from ..errors import check_range
from .files import FileVersion, file_version
from .stateful import serialise_tensors

DEFAULT_LIMIT_GB = 20.0
CHECKSUM_BYTES = 16
READ_BYTES = 1 << 20
# Pruning lists the folder, so it waits until this fraction of the limit has been written since the last time.
PRUNE_EVERY = 0.02
ENTRY_NAME = re.compile(r"\w+-[0-9a-f]{32}\.fgmm-cache")
JOB_NAME = re.compile(r"\.fgmm-job-[0-9a-f]{32}")


@dataclass
class SharedWork:
    """Seconds of work that systems share through the cache, from which each one's own time can be told."""

    feature_seconds: float = 0.0  # spent on features, which count for no system
    reused_seconds: float = 0.0  # that restored checkpoints once took to train, which count for each system


class Cache:
    """One job's use of a cache folder. Close it, or use it in a `with` block, when the job is done.

    limit_gb: past this size the least recently used entries are deleted, except those that a running job has
        asked for. A job that needs more than the limit gets it until it ends.
    """

    def __init__(self, folder: Path, limit_gb: float = DEFAULT_LIMIT_GB) -> None:
        check_range("cache_limit_gb", limit_gb, 0)
        self.folder = folder.absolute()
        self.limit_bytes = limit_gb * 1e9
        self.shared_work = SharedWork()
        self._job: _Job | None = None
        self._entries: dict[str, Entry] = {}
        self._bytes_since_pruning = 0

    def entry(self, kind: str, key: str) -> "Entry":
        """The entry for `key`, a `fingerprint` or `digest`, written or not. It is kept until this job ends."""
        name = f"{kind}-{key}.fgmm-cache"
        if name not in self._entries:
            if not ENTRY_NAME.fullmatch(name):
                raise ValueError(f"a cache entry needs one word and a digest; got {kind!r} and {key!r}")
            self._reserve(name)
            self._entries[name] = Entry(self, self.folder / name)
        return self._entries[name]

    def prune(self) -> None:
        """Delete the least recently used entries that no running job needs, until the rest fit the limit."""
        self._bytes_since_pruning = 0
        with self._lock():
            self._clear_dead_jobs()
            needed = {name for folder in self._job_folders() for name in _Job.reserved(folder)}
            statuses = self._stored_entries()
            total_bytes = sum(status.st_size for status in statuses.values())
            for name in sorted(statuses.keys() - needed, key=lambda name: statuses[name].st_mtime_ns):
                if total_bytes <= self.limit_bytes:
                    break
                with suppress(FileNotFoundError, PermissionError):
                    (self.folder / name).unlink()
                    total_bytes -= statuses[name].st_size

    def close(self) -> None:
        """Give up this job's entries, and bring the folder within its limit."""
        if self._job is None:
            return
        self._job.end()
        self._job = None
        self._entries = {}
        if self.folder.is_dir():
            self.prune()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _lock(self) -> FileLock:
        return FileLock(self.folder / ".fgmm-cache.lock")

    def _running_job(self) -> "_Job":
        if self._job is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._lock():
                self._clear_dead_jobs()
                self._job = _Job(self.folder / f".fgmm-job-{uuid.uuid4().hex}")
        return self._job

    def _reserve(self, name: str) -> None:
        job = self._running_job()
        with self._lock():
            job.reserve(name)
        # The modification time records the last use. Access times are often not kept.
        with suppress(FileNotFoundError, PermissionError):
            os.utime(self.folder / name)

    def _store(self, path: Path, chunks: Iterable[bytes | memoryview]) -> None:
        scratch = self._running_job().folder / uuid.uuid4().hex
        checksum = _new_checksum(path)
        try:
            with scratch.open("wb") as file:
                for chunk in chunks:
                    checksum.update(chunk)
                    file.write(chunk)
                file.write(checksum.digest())
                self._bytes_since_pruning += file.tell()
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
        if self._bytes_since_pruning > PRUNE_EVERY * self.limit_bytes:
            self.prune()

    def _stored_entries(self) -> dict[str, os.stat_result]:
        statuses = {}
        for path in self.folder.iterdir():
            if ENTRY_NAME.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    statuses[path.name] = path.lstat()
        return statuses

    def _job_folders(self) -> list[Path]:
        return [path for path in self.folder.iterdir() if JOB_NAME.fullmatch(path.name)]

    def _clear_dead_jobs(self) -> None:
        for folder in self._job_folders():
            if not _Job.is_running(folder):
                shutil.rmtree(folder, ignore_errors=True)


class Entry:
    """One cached result. A missing entry and a damaged one look the same: both are to be computed."""

    def __init__(self, cache: Cache, path: Path) -> None:
        self.cache = cache
        self.path = path
        self._intact_version: FileVersion | None = None

    def load(self) -> dict[str, Tensor] | None:
        """The tensors that `save` stored, on the CPU, or None."""
        content = self.read()
        return None if content is None else safetensors.torch.load(content)

    def save(self, tensors: dict[str, Tensor]) -> None:
        self.write(serialise_tensors(tensors))

    def read(self) -> bytes | None:
        """The bytes that `write` stored, or None."""
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        content = stored[:-CHECKSUM_BYTES]
        checksum = _new_checksum(self.path)
        checksum.update(content)
        return content if checksum.digest() == stored[-CHECKSUM_BYTES:] else None

    def write(self, *chunks: bytes | memoryview) -> None:
        """Store the chunks end to end, from the start of `path`. A kill leaves the old entry or the new."""
        self.cache._store(self.path, chunks)
        self._intact_version = file_version(self.path)

    def is_intact(self) -> bool:
        """Whether `path` can be read in place. Sums the file in pieces, and only again if it has changed."""
        version = file_version(self.path)
        if version is None:
            return False
        if version != self._intact_version:
            self._intact_version = version if self._matches_checksum() else None
        return self._intact_version is not None

    def _matches_checksum(self) -> bool:
        checksum = _new_checksum(self.path)
        try:
            with self.path.open("rb") as file:
                content_bytes = os.fstat(file.fileno()).st_size - CHECKSUM_BYTES
                for start in range(0, content_bytes, READ_BYTES):
                    checksum.update(file.read(min(READ_BYTES, content_bytes - start)))
                return checksum.digest() == file.read()
        except OSError:
            return False


class _Job:
    """A running job's folder. The system frees its lock however the process ends, which tells the dead apart."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        lock = FileLock(folder / "lock", thread_local=False)
        lock.acquire()
        self.end = weakref.finalize(self, _Job._clear, folder, lock, os.getpid())

    def reserve(self, name: str) -> None:
        with (self.folder / "reserved").open("a") as file:
            print(name, file=file)

    @staticmethod
    def reserved(folder: Path) -> set[str]:
        try:
            return set((folder / "reserved").read_text().split())
        except FileNotFoundError:
            return set()

    @staticmethod
    def is_running(folder: Path) -> bool:
        try:
            with FileLock(folder / "lock", blocking=False):
                return False
        except (Timeout, PermissionError):  # another user's job cannot be tested, so it counts as running
            return True
        except FileNotFoundError:
            return False

    @staticmethod
    def _clear(folder: Path, lock: FileLock, owner: int) -> None:
        # A forked worker inherits the job, but it is the parent's to end.
        if os.getpid() == owner:
            lock.release()
            shutil.rmtree(folder, ignore_errors=True)


def _new_checksum(path: Path) -> xxhash.xxh3_128:
    """Starts from the entry's name, so that one entry cannot pass for another."""
    return xxhash.xxh3_128(path.name.encode())
