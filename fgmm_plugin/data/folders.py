"""Finding the recordings in a folder, and saying what else it holds."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError
from . import audio

logger = logging.getLogger(__name__)
# How audio files start, so that one that is damaged as well as oddly named is still an error.
AUDIO_MAGIC = re.compile(
    rb"(RIFF|RIFX|RF64)....WAVE|FORM....AIF|\.snd\0|caff\0|NIST_1A|ajkg[\1\2]|fLaC|OggS\0|ID3[\2-\4]|#!AMR"
    rb"|....ftyp(M4A|M4B|3gp|mp4|iso|dash|qt)",
    re.DOTALL,
)
# A folder that holds all the names of one of these sets was written by a run: its output, its model or its cache.
RUN_FOLDER_CONTENTS = (
    {"results.json", "hyperparams.yaml"},
    {"results.json", "report.html"},
    {"model.json", "system.safetensors"},
    {".fgmm-cache.lock"},
)
# The folders that a run makes in its output folder.
RUN_SUBFOLDERS = re.compile(r"model(\.\d+)?|cache|prepared|plots|scores")
MAX_NAMED = 20
_run_folders: ContextVar[frozenset[Path]] = ContextVar("run_folders", default=frozenset())


@contextmanager
def passing_over(*folders: str | Path) -> Iterator[None]:
    """Within this, a run's output and cache folders are not taken for data, even while they are empty."""
    token = _run_folders.set(frozenset(Path(folder).resolve() for folder in folders))
    try:
        yield
    finally:
        _run_folders.reset(token)


def expand(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files as they are given, with each folder replaced by its recordings."""
    files = []
    for path in map(Path, paths):
        found = find_audio(path) if _is_folder(path) else [path]
        if not found:
            raise InputError(f"{path}: holds no audio files")
        files += found
    return files


def find_audio(folder: Path) -> list[Path]:
    """The files at any depth that hold audio or are meant to, in order. One warning names all the others."""
    return _recordings(_Listing.of(folder))


def find_speakers(folder: Path, leave_out: Collection[Path] = ()) -> dict[Path, list[Path]]:
    """The recordings in each of the speakers' folders that `folder` holds.

    leave_out: files and folders in it that serve another purpose.
    """
    listing = _Listing.of(folder, leave_out)
    speakers: dict[Path, list[Path]] = {path: [] for path in listing.subfolders}
    for path in _recordings(listing):
        if path.parent == folder:
            raise InputError(f"{path}: belongs to no speaker; move it into a folder named after its speaker")
        speakers[folder / path.relative_to(folder).parts[0]].append(path)
    found = {path: files for path, files in speakers.items() if files}
    # With those on the way to them, such as results/ for results/custom-gmm/.
    around_runs = {around for path in listing.run_folders for around in (path, *path.parents)}
    empty = sorted(speakers.keys() - found.keys() - around_runs)
    if found and empty:
        raise InputError(f"{empty[0]}: holds no audio; add this speaker's recordings or move the folder away")
    return found


def find_named(
    folder: Path, pattern: re.Pattern[str], expected: str, companions: Collection[str] = ()
) -> list[tuple[re.Match[str], Path]]:
    """A corpus's recordings: those whose lower-case path matches, in order. Of copies with one `id` group, the first.

    expected: describes them, in case there are none.
    companions: the suffixes of the files that the corpus keeps beside its recordings, which need no warning.
    """
    listing = _Listing.of(folder)
    found: dict[str, tuple[re.Match[str], Path]] = {}
    unexpected = []
    extras = list(listing.unopened)
    for path in listing.files:
        if path.suffix.lower() in companions:
            continue
        name = pattern.search(path.absolute().as_posix().lower())
        if name is None and path.suffix.lower() in audio.SUFFIXES:
            unexpected.append(path)
        elif name is None or name["id"] in found:
            extras.append(path)
        elif _is_meant_as_audio(path):
            found[name["id"]] = (name, path)
        else:
            unexpected.append(path)
    if not found:
        raise InputError(f"{folder}: found no {expected}")
    if unexpected:
        logger.warning("%s: not part of the corpus, so passed over: %s", folder, _named(unexpected, folder))
    if extras:
        logger.info("%s: passed over documents and second copies: %s", folder, _named(extras, folder))
    return sorted(found.values(), key=lambda entry: entry[0].string)


def warn_of_unused(folder: Path, used: Collection[Path]) -> None:
    """Name what lies directly in `folder` and is neither one of `used` nor a run's."""
    listing = _Listing.of(folder, used)
    entries = [*listing.files, *listing.unopened]
    unused = sorted({folder / path.relative_to(folder).parts[0] for path in entries})
    if unused:
        logger.warning("%s: in no list, so passed over: %s", folder, _named(unused, folder))


def as_text(name: str) -> str:
    r"""A file's name as text that can be written anywhere: a byte that is not UTF-8 becomes an escape, as in \xe9."""
    return os.fsencode(name).decode(errors="backslashreplace")


@dataclass
class _Listing:
    """Everything under a folder. Links are followed."""

    folder: Path
    files: list[Path] = field(default_factory=list)
    subfolders: list[Path] = field(default_factory=list)  # those directly in it
    unopened: list[Path] = field(default_factory=list)  # hidden files and folders, and second ways to a folder
    run_folders: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, folder: Path, leave_out: Collection[Path] = ()) -> "_Listing":
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        listing = cls(folder)
        listing._add(folder, {path.absolute() for path in leave_out}, visited=set(), in_run=False)
        return listing

    def _add(self, folder: Path, leave_out: set[Path], visited: set[Path], in_run: bool) -> None:
        """in_run: the folder is part of a run's output, whose files need no mention."""
        real = folder.resolve()
        if real in visited:
            self.unopened.append(folder)
            return
        visited.add(real)
        entries = _entries(folder)
        names = {entry.name for entry in entries}
        if real in _run_folders.get() or any(contents <= names for contents in RUN_FOLDER_CONTENTS):
            self.run_folders.append(folder)
            # Unless it is the data folder itself, which a run may write into as well.
            in_run = in_run or folder != self.folder
        for entry in entries:
            path = folder / entry.name
            if leave_out and path.absolute() in leave_out:
                continue
            if entry.name.startswith((".", "__MACOSX")):
                if not in_run:
                    self.unopened.append(path)
            elif _is_folder(entry):
                is_output = folder in self.run_folders and RUN_SUBFOLDERS.fullmatch(entry.name) is not None
                self._add(path, leave_out, visited, in_run or is_output)
                if folder == self.folder:
                    self.subfolders.append(path)
                    if is_output:
                        self.run_folders.append(path)
            # No run writes audio, so a recording counts even there.
            elif not in_run or path.suffix.lower() in audio.SUFFIXES:
                self.files.append(path)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None


def _is_folder(entry: Path | os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False  # such as a link that leads round in a circle; reading it names the cause


def _recordings(listing: _Listing) -> list[Path]:
    recordings = []
    others = []
    for path in listing.files:
        if _is_meant_as_audio(path):
            recordings.append(path)
        else:
            others.append(path)
    others += listing.unopened
    if others:
        logger.warning("%s: hidden or not audio, so passed over: %s", listing.folder, _named(others, listing.folder))
    return recordings


def _is_meant_as_audio(path: Path) -> bool:
    """A file that is named or starts like audio is not read here: whoever reads it reports what is wrong with it."""
    if path.suffix.lower() in audio.SUFFIXES:
        return True
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(12)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return AUDIO_MAGIC.match(head) is not None or audio.has_audio_track(path)


def _named(paths: Sequence[Path], folder: Path) -> str:
    """The first few by name, and the rest by their kinds."""
    names = ", ".join(as_text(path.relative_to(folder).as_posix()) for path in paths[:MAX_NAMED])
    kinds = Counter(as_text(path.suffix.lower()) or "without a suffix" for path in paths[MAX_NAMED:])
    if not kinds:
        return names
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(MAX_NAMED))
    return f"{names} and {kinds.total()} more ({counts})"
