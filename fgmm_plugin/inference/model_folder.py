"""A trained system on disk. No file is a pickle, and each changes only by being replaced whole.

    model.json           the format version, the sample rate, checksums and metadata about training
    hyperparams.yaml     the front ends, back-ends and scorer
    system.safetensors   what training learnt
    speakers/            a file for each speaker; see `speaker_file`
    speaker-names.json   the names again, so that a speaker whose file is damaged can still be named

Writers hold the folder's lock. Readers need none and write nothing, so a folder may be read-only.
"""

import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors import SafetensorError

from ..config.evaluate import build
from ..config.layers import dump, read_layer
from ..errors import InputError, one_line
from ..runtime.files import FileVersion, file_digest, file_version, read_text, unfinished_writes, write_file
from ..runtime.stateful import load_tensors
from ..system import Speaker, System, TrainedSystem
from . import speaker_file
from .migration import upgrade_state
from .safe_yaml import check_safe
from .swap import clear_abandoned_staging, finish_swap, swap_is_pending

FORMAT_VERSION = 2
METADATA_FILE = "model.json"
HYPERPARAMS_FILE = "hyperparams.yaml"
STATE_FILE = "system.safetensors"
NAMES_FILE = "speaker-names.json"
LOCK_FILE = ".lock"
SPEAKERS_FOLDER = "speakers"
SYSTEM_FILES = (HYPERPARAMS_FILE, STATE_FILE)
# What reading a damaged file, or computing with its content, can raise.
DAMAGE_ERRORS = (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError)


class ModelFolder:
    """A model folder as it was when opened. Its speakers may change afterwards, but not its system.

    metadata: the content of model.json.
    system_identity: a digest of all that speakers' models depend on. Each speaker file carries it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        _await_swap(path)
        metadata_path = path / METADATA_FILE
        if not metadata_path.is_file():
            raise InputError(f"{path}: {_why_no_model(path)}")
        with _reading(metadata_path):
            self._metadata_version = file_version(metadata_path)
            self.metadata: dict[str, Any] = json.loads(read_text(metadata_path))
            self.format_version = int(self.metadata["format_version"])
            if self.format_version > FORMAT_VERSION:
                raise InputError(
                    f"{path}: model format {self.format_version} is newer than this release, which reads up to "
                    f"{FORMAT_VERSION}; upgrade fgmm_plugin"
                )
            self.sample_rate = int(self.metadata["sample_rate"])
            self.system_identity = _system_identity(self.metadata)

    @classmethod
    def create(cls, path: Path, hyperparams: str, trained: TrainedSystem) -> None:
        """Write a trained system and its speakers into a new folder. `hyperparams` is the system's YAML."""
        write_file(path / HYPERPARAMS_FILE, hyperparams)
        trained.system.save(path / STATE_FILE)
        checksums = {name: _checksum(path / name) for name in SYSTEM_FILES}
        metadata = {"format_version": FORMAT_VERSION, "checksums": checksums} | asdict(trained.summary)
        identity = _system_identity(metadata)

        names = trained.enrolled.gallery().names
        for name in names:
            speaker_file.write_speaker(path / SPEAKERS_FOLDER, trained.enrolled.speaker(name), identity)
        _write_names(path, names)
        checksums["speakers"] = _speakers_digest(path, FORMAT_VERSION)
        write_file(path / METADATA_FILE, json.dumps(metadata, indent=2) + "\n")

    @classmethod
    def is_as_created(cls, path: Path) -> bool:
        """Whether a recipe wrote this folder, and since then no file was edited and nobody enrolled or removed."""
        try:
            folder = cls(path)
            folder._check_system_files()
            return folder.metadata["checksums"]["speakers"] == _speakers_digest(path, folder.format_version)
        except DAMAGE_ERRORS:
            return False

    def load_system(self, trust: bool = False) -> System:
        """trust: allow classes from outside this package, which can run any code."""
        source = self.path / HYPERPARAMS_FILE
        layer = read_layer(source)
        if not trust:
            check_safe(layer, source)
        with _reading(self.path / STATE_FILE):
            state = load_tensors(self.path / STATE_FILE)
        self._check_system_files()

        # Built from the checked nodes rather than the file, so that no other parser reads it differently.
        system = build(io.StringIO(dump(layer)), "system", source)
        with _reading(self.path / STATE_FILE):
            if self.format_version == 1:
                state = upgrade_state(state, self.metadata)
            system.load_state_dict(state)
        return system

    def check_not_retrained(self) -> None:
        """Refuse to go on if the folder now holds another system, whose speakers would be scored wrongly."""
        _await_swap(self.path)
        if file_version(self.path / METADATA_FILE) == self._metadata_version:
            return
        current = ModelFolder(self.path)
        if current.system_identity != self.system_identity:
            raise InputError(f"{self.path}: was trained again since it was loaded; load it again")
        self._metadata_version = current._metadata_version

    def speaker_files(self) -> list[Path]:
        return _speaker_files(self.path)

    def speaker_versions(self) -> dict[str, FileVersion]:
        """Each speaker file's, by its name. Paths are too slow for thousands."""
        versions = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path / SPEAKERS_FOLDER) as entries:
            for entry in entries:
                if speaker_file.FILE_NAME.fullmatch(entry.name) and (version := file_version(entry)):
                    versions[entry.name] = version
        return versions

    def speakers_version(self) -> FileVersion | None:
        """Changes when anyone is enrolled or removed."""
        return file_version(self.path / SPEAKERS_FOLDER)

    def speaker_path(self, name: str) -> Path:
        """Where this speaker's file is, or would be."""
        return self.path / SPEAKERS_FOLDER / speaker_file.file_name(name)

    def speaker_names(self) -> dict[Path, str]:
        """Each speaker file's speaker, damaged or not. Where the name is lost, the file's own name stands in."""
        recorded = _read_names(self.path)
        return {
            path: recorded.get(path.name) or speaker_file.stored_name(path) or path.name
            for path in self.speaker_files()
        }

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the lock that `write_speaker` and `delete_speaker` need, and clear what killed writers left."""
        self.check_not_retrained()
        with locked(self.path):
            self.check_not_retrained()
            for leftover in _leftovers(self.path):
                leftover.unlink(missing_ok=True)
            yield

    def write_speaker(self, speaker: Speaker) -> None:
        speaker_file.write_speaker(self.path / SPEAKERS_FOLDER, speaker, self.system_identity)
        self._update_names()

    def delete_speaker(self, path: Path) -> None:
        path.unlink()
        self._update_names()
        # A killed run leaves copies of its speakers beside the model.
        clear_abandoned_staging(self.path.parent)

    def _update_names(self) -> None:
        names = {path.name: name for path, name in self.speaker_names().items() if name != path.name}
        if names == _read_names(self.path):
            return
        try:
            _write_names(self.path, names.values())
        except OSError:
            # The speaker's change is made, and must not be reported as failed. No list is better than a stale one.
            (self.path / NAMES_FILE).unlink(missing_ok=True)

    def _check_system_files(self) -> None:
        for name in SYSTEM_FILES:
            with _reading(self.path / name):
                if _checksum(self.path / name) != self.metadata["checksums"][name]:
                    self.check_not_retrained()
                    raise ValueError("it differs from the file that was saved")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock that enrolment, removal and a rerun's swap share. `path` need not hold a model yet."""
    lock = FileLock(path / LOCK_FILE)
    try:
        lock.acquire()
    except OSError as error:
        raise InputError(f"{path}: cannot be changed ({error.strerror}); copy it to a writable folder") from None
    try:
        finish_swap(path)
        yield
    finally:
        lock.release()


def own_files(path: Path) -> list[Path]:
    """The files in a model folder that this package wrote, but for the lock. Empty if it is no model folder."""
    try:
        metadata = json.loads(read_text(path / METADATA_FILE))
        is_model = "format_version" in metadata and STATE_FILE in metadata["checksums"]
    except DAMAGE_ERRORS:
        return []
    if not is_model:
        return []
    top_files = [path / name for name in (METADATA_FILE, *SYSTEM_FILES, NAMES_FILE)]
    return [file for file in top_files if file.is_file()] + _speaker_files(path) + _leftovers(path)


def _await_swap(path: Path) -> None:
    """If a rerun is moving its model in, wait for it. If it was killed meanwhile, finish for it."""
    if swap_is_pending(path):
        with locked(path):
            pass


def _why_no_model(path: Path) -> str:
    if not path.exists():
        return "no such model folder"
    if (path / "model" / METADATA_FILE).is_file():
        return f"not a model folder; did you mean {path / 'model'}?"
    return "not a model folder"


def _speaker_files(path: Path) -> list[Path]:
    candidates = (path / SPEAKERS_FOLDER).glob("*.safetensors")
    speakers = [file for file in candidates if speaker_file.FILE_NAME.fullmatch(file.name)]
    return sorted(speakers, key=lambda file: file.name)


def _leftovers(path: Path) -> list[Path]:
    return unfinished_writes(path) + unfinished_writes(path / SPEAKERS_FOLDER)


def _read_names(path: Path) -> dict[str, str]:
    """File name -> speaker. The speaker files hold the names too, so this list may be missing or damaged."""
    try:
        names = json.loads(read_text(path / NAMES_FILE))
        return {speaker_file.file_name(name): name for name in names}
    except (*DAMAGE_ERRORS, AttributeError):
        return {}


def _write_names(path: Path, names: Iterable[str]) -> None:
    write_file(path / NAMES_FILE, json.dumps(sorted(names), indent=0, ensure_ascii=False) + "\n")


def _system_identity(metadata: dict[str, Any]) -> str:
    checksums = [metadata["checksums"][name] for name in SYSTEM_FILES]
    return _text_digest(json.dumps([*checksums, int(metadata["sample_rate"])]))


def _speakers_digest(path: Path, format_version: int) -> str:
    """Changes when a speaker is enrolled or removed."""
    lines = []
    for file in _speaker_files(path):
        line = f"{file.name} {file.stat().st_size}"
        if format_version > 1:
            line += f" {speaker_file.stored_checksum(file)}"
        lines.append(line)
    return _text_digest("\n".join(lines))


def _checksum(path: Path) -> str:
    """Text is summed as it reads, since git and editors change line endings."""
    return _text_digest(read_text(path)) if path.suffix == ".yaml" else file_digest(path)


def _text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong as damage to this file."""
    try:
        yield
    except InputError:
        raise
    except DAMAGE_ERRORS as error:
        raise InputError(f"{path}: missing, truncated or damaged ({one_line(error)[:200]})") from None
