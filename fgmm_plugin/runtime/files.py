"""Reading text, replacing files safely, and naming things by their content."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

SCRATCH_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")

# Differs once a file has been written to or replaced.
FileVersion = tuple[int, int, int, int]


def file_version(path: Path | os.DirEntry) -> FileVersion | None:
    """None if there is no such file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_text(path: Path) -> str:
    """UTF-8 text, with or without a byte-order mark. Raises `InputError` if it cannot be read."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 ('CSV UTF-8' in a spreadsheet)") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def unfinished_writes(folder: Path) -> list[Path]:
    """The scratch files of `replacing`. If nothing is writing to the folder, kills left them."""
    return [path for path in folder.glob(".*.partial") if SCRATCH_NAME.fullmatch(path.name)]


def write_file(path: Path, content: str | bytes) -> None:
    """Replace `path`, so that a kill, a power cut or a full disk leaves either the old file or the new."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def digest(*parts: object) -> str:
    """A key for values whose `repr` tells all about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """A key for a file's content."""
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
