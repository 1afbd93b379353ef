"""An output folder in which only what we wrote, and nobody has changed since, is ever deleted or replaced.

    .fgmm/files.json   for each group of files (a run, a report), their names and checksums
    .fgmm/staging/     the new files, until all are written
    .fgmm/.lock        held from the first new file until the last is in place
    kept.N/            files that had to make way, and that we could not show to be ours and unchanged

The old files all go before any new one arrives, so the folder never mixes two runs.
"""

import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock

from ..errors import InputError
from ..runtime.files import file_digest, write_file

logger = logging.getLogger(__name__)

# In place of a checksum, for a file that was recognised by its content in a folder without a record.
UNVERIFIED = "unverified"
# Each says that the rest of its group is there, so it is the first to go and the last to arrive.
SUMMARIES = ("results.json", "report.html")
PARTIAL_FILE = re.compile(r"\.[0-9a-f]{32}\.partial")

# A file's name within the folder -> its checksum. While a file is being replaced it has two.
Checksums = dict[str, list[str]]


class OutputFolder:
    """One group of files in the folder `path`. Groups can share a folder, and leave each other alone.

    recognise: names the group's files by their content, in a folder that has no record of them.
    option: the command-line option that chose the folder, for messages.
    """

    def __init__(
        self,
        path: Path,
        group: str,
        recognise: Callable[[Path], Iterable[str]] | None = None,
        option: str = "--output_folder",
    ) -> None:
        self.path = path
        self.group = group
        self.recognise = recognise
        self.option = option
        self._record_file = path / ".fgmm" / "files.json"
        self._stage = path / ".fgmm" / "staging"

    def check(self, names: Iterable[str]) -> None:
        """Refuse, before any work is done, if someone else's file has one of the names that will be written."""
        recorded = self.recorded()
        for name in names:
            path = self.path / name
            for parent in path.parents:
                if os.path.lexists(parent) and not parent.is_dir():
                    raise self.in_the_way(parent, "is a file, where a folder is needed")
            if not os.path.lexists(path):
                continue
            if name not in recorded:
                raise self.in_the_way(path, "was not written by fgmm")
            if UNVERIFIED not in recorded[name] and _checksum(path) not in recorded[name]:
                raise self.in_the_way(path, "was changed after fgmm wrote it")

    def in_the_way(self, path: Path, cause: str) -> InputError:
        return InputError(f"{path}: {cause}, and is in the way; move or delete it, or give another {self.option}")

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder, whose files take the place of the group's if the block succeeds."""
        with self.staging() as stage:
            yield stage
            with self.swapping():
                pass

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty folder for the new files, with the output folder locked. Only `swapping` installs them."""
        self._stage.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._stage.parent / ".lock"):
            shutil.rmtree(self._stage, ignore_errors=True)  # left by a kill
            self._stage.mkdir()
            try:
                yield self._stage
            finally:
                shutil.rmtree(self._stage, ignore_errors=True)

    @contextmanager
    def swapping(self) -> Iterator[None]:
        """Within `staging`: withdraw the old files, run the block, and move the staged files in."""
        old = self.recorded()
        new = {name: [file_digest(self._stage / name)] for name in files_within(self._stage)}
        # Both versions are ours until the swap ends, so that the run after a kill can clear either.
        self.record({name: old.get(name, []) + new.get(name, []) for name in old | new})

        names = sorted(old | new, key=lambda name: name not in SUMMARIES)
        self._withdraw(names, old, new)
        yield
        for name in reversed(names):
            if name in new and not (self.path / name).exists():
                _move(self._stage / name, self.path / name)
        self.record(new)
        self._clear_partial_files(names)

    def recorded(self) -> Checksums:
        """The files that the group is known to have."""
        groups = self._read_record()
        if self.group in groups:
            return groups[self.group]
        names = self.recognise(self.path) if self.recognise else []
        return {name: [UNVERIFIED] for name in names}

    def record(self, checksums: Checksums) -> None:
        """Set what `recorded` gives. Call it within any group's `staging`."""
        groups = self._read_record()
        groups[self.group] = checksums
        write_file(self._record_file, json.dumps(groups, indent=1) + "\n")

    def _read_record(self) -> dict[str, Checksums]:
        """A damaged record counts as none, and so claims nothing."""
        try:
            groups = json.loads(self._record_file.read_bytes())
            return {
                group: {name: list(checksums) for name, checksums in files.items() if _stays_inside(name)}
                for group, files in groups.items()
            }
        except (OSError, ValueError, TypeError, AttributeError):
            return {}

    def _withdraw(self, names: list[str], old: Checksums, new: Checksums) -> None:
        """Clear the old files, and the places of the new. What may be someone's work is moved, not deleted."""
        keep_in = first_free_name(self.path / "kept")
        for name in names:
            path = self.path / name
            if not os.path.lexists(path):
                continue
            checksum = _checksum(path)
            if checksum in new.get(name, []):
                continue  # already what it is to be
            if checksum in old.get(name, []):
                path.unlink()
            elif name in new or UNVERIFIED in old[name]:
                _move(path, keep_in / name)
        if keep_in.exists():
            logger.warning("files that may have been changed since they were written are kept in %s", keep_in)

    def _clear_partial_files(self, names: list[str]) -> None:
        """Release 0.1 wrote in place, so its kills left these beside the files."""
        for folder in {(self.path / name).parent for name in names} | {self._record_file.parent}:
            for path in folder.glob(".*.partial"):
                if PARTIAL_FILE.fullmatch(path.name):
                    path.unlink(missing_ok=True)


def files_within(folder: Path) -> list[str]:
    """The names of the files at any depth, relative to `folder`."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def first_free_name(path: Path) -> Path:
    """The first of `path`.1, `path`.2 and so on that does not exist."""
    numbered = (path.with_name(f"{path.name}.{number}") for number in count(1))
    return next(candidate for candidate in numbered if not os.path.lexists(candidate))


def _checksum(path: Path) -> str | None:
    """None for a folder or a link, since we write neither."""
    if path.is_symlink() or not path.is_file():
        return None
    return file_digest(path)


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, destination)
