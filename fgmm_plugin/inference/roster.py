"""A model folder's enrolled speakers, kept in step with what other processes do to it."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cachetools import LRUCache

from ..errors import InputError, one_line, suggestion
from ..runtime.files import FileVersion, file_version
from ..system import Gallery, Safeguards, Speaker, System
from .consistency import is_consistent
from .enrolment import Enrolment, make_speaker
from .model_folder import DAMAGE_ERRORS, SPEAKERS_FOLDER, ModelFolder
from .search import Everyone, Search
from .speaker_file import FILE_NAME, is_proven, read_speaker

# A gallery keeps its models prepared for scoring. That of everyone is kept, and those of this many single speakers.
MAX_SINGLE_GALLERIES = 32


class Roster:
    """Reads speakers when they are first needed, and again when their files change.

    A speaker whose file is damaged, or belongs to another system, stays enrolled. Whatever needs their model raises
    an `InputError` that names them, until they are removed or replaced.
    """

    def __init__(self, folder: ModelFolder, system: System) -> None:
        self.folder = folder
        self.system = system
        # By file name: each checked speaker without their features, and the version that they were read from.
        self._speakers: dict[str, Speaker] = {}
        self._versions: dict[str, FileVersion | None] = {}
        self._listed_at: FileVersion | None = None  # the folder's version when everyone was last read
        self._everyone = Everyone(system)
        self._singles: LRUCache[str, Gallery] = LRUCache(MAX_SINGLE_GALLERIES)
        self._safeguards: tuple[FileVersion | None, Safeguards] | None = None
        self._memory_lock = threading.RLock()

    def names(self) -> list[str]:
        """Everyone enrolled, those with damaged files included. No model is read."""
        names = sorted(self.folder.speaker_names().values())
        self.folder.check_not_retrained()
        return names

    def is_enrolled(self, name: str) -> bool:
        return self.folder.speaker_path(name).exists()

    def require(self, name: str) -> None:
        self.folder.check_not_retrained()
        if not self.is_enrolled(name):
            raise self._not_enrolled(name)

    def problems(self) -> list[str]:
        """A line for each speaker who cannot be scored. Reads every file."""
        self.folder.check_not_retrained()
        lines = []
        for path in self.folder.speaker_files():
            try:
                self._remembered(path)
            except InputError as error:
                lines.append(str(error))
        return lines

    def speaker(self, name: str) -> Speaker:
        """One speaker, checked. Features are not kept in memory, so this reads the file."""
        self.folder.check_not_retrained()
        speaker = self._read(self.folder.speaker_path(name))
        if speaker is None:
            raise self._not_enrolled(name)
        return speaker

    def is_proven(self, name: str) -> bool:
        """Only the file's header is read."""
        return bool(self.system.has_enough_voices) and is_proven(self.folder.speaker_path(name))

    def safeguards(self) -> Safeguards:
        """Thresholds for the speakers as they are now."""
        with self._memory_lock:
            version = self.folder.speakers_version()
            if self._safeguards is None or self._safeguards[0] != version:
                known = list(self._speakers.values()) if version and version == self._listed_at else None
                enrolled = self if known is None else _Listed(self, known)
                self._safeguards = (version, Safeguards(self.system, enrolled, self.folder.sample_rate))
            return self._safeguards[1]

    def gallery(self, name: str | None = None) -> Gallery:
        """One speaker, which reads no other's file, or everyone."""
        with self._memory_lock:
            return self._everyone.gallery(self._all()) if name is None else self._gallery_of_one(name)

    def search(self) -> Search:
        with self._memory_lock:
            return self._everyone.search(self._all())

    def gallery_with(self, name: str, everyone: bool) -> tuple[Gallery, int]:
        """A gallery that holds this speaker, alone or among `everyone`, and their place in it."""
        self.require(name)
        gallery = self.gallery(None if everyone else name)
        if name not in gallery.names:  # removed a moment ago
            raise self._not_enrolled(name)
        return gallery, gallery.names.index(name)

    def add(self, name: str, recordings: Sequence[Enrolment], afresh: bool) -> Speaker:
        """Enrol a speaker, adding to their stored audio unless `afresh` is set."""
        path = self.folder.speaker_path(name)
        with self.folder.changing():
            stored = None if afresh else self._read(path)
            speaker = make_speaker(self.system, name, recordings, stored)
            self.folder.write_speaker(speaker)
        self._forget(path.name)
        return speaker

    def remove(self, name: str) -> None:
        """Delete a speaker's file without reading it. `name` may be the file's, as `names` gives for a lost one."""
        with self.folder.changing():
            path = self.folder.speaker_path(name)
            if not path.exists() and FILE_NAME.fullmatch(name):
                path = path.with_name(name)
            if not path.exists():
                raise self._not_enrolled(name)
            self.folder.delete_speaker(path)
        self._forget(path.name)

    def _gallery_of_one(self, name: str) -> Gallery:
        self.folder.check_not_retrained()
        path = self.folder.speaker_path(name)
        speaker = self._remembered(path)
        if speaker is None:
            raise self._not_enrolled(name)
        if path.name not in self._singles:
            self._singles[path.name] = Gallery.of([speaker])
        return self._singles[path.name]

    def _all(self) -> list[Speaker]:
        """Everyone, checked and without features."""
        self.folder.check_not_retrained()
        listed_at = self.folder.speakers_version()
        versions = self.folder.speaker_versions()
        if versions != self._versions:
            for removed in self._versions.keys() - versions:
                self._forget(removed)
            for name in sorted(name for name, version in versions.items() if version != self._versions.get(name)):
                self._remembered(self.folder.path / SPEAKERS_FOLDER / name)
        if listed_at != self._listed_at:
            self._safeguards = None
        self._listed_at = listed_at
        # A rerun may have swapped the files while they were being listed.
        self.folder.check_not_retrained()
        if not self._speakers:
            raise InputError(f"{self.folder.path}: nobody is enrolled")
        return list(self._speakers.values())

    def _remembered(self, path: Path) -> Speaker | None:
        """The speaker without features, from memory unless the file has changed. None if it is gone."""
        with self._memory_lock:
            version = file_version(path)
            if path.name in self._versions and self._versions[path.name] != version:
                self._forget(path.name)
            if path.name not in self._speakers and (speaker := self._read(path)):
                self._speakers[path.name] = replace(speaker, features=[], voiceprint=None)
                self._versions[path.name] = version
                self._everyone.changed()
            return self._speakers.get(path.name)

    def _forget(self, name: str) -> None:
        """Drop all that was made from the file of this name."""
        with self._memory_lock:
            self._speakers.pop(name, None)
            self._versions.pop(name, None)
            self._singles.pop(name, None)
            self._safeguards = None
            self._listed_at = None
            self._everyone.changed()

    def _read(self, path: Path) -> Speaker | None:
        """The whole speaker, checked against this system. None if there is no such file."""
        try:
            speaker, identity = read_speaker(path)
        except FileNotFoundError:
            return None
        except PermissionError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except DAMAGE_ERRORS as error:
            raise self._unusable(path, f"has a truncated or damaged file ({one_line(error)[:100]})") from None
        if identity == self.folder.system_identity:
            return speaker
        if identity is not None or self.folder.format_version > 1:
            raise self._unusable(path, "was enrolled with another system")
        if not is_consistent(self.system, speaker):
            raise self._unusable(path, "has a damaged file, or was enrolled with another system")
        return speaker

    def _unusable(self, path: Path, cause: str) -> InputError:
        self.folder.check_not_retrained()
        name = self.folder.speaker_names().get(path, path.name)
        return InputError(f"{path}: the speaker {name!r} {cause}; remove them, or enrol them again with --replace")

    def _not_enrolled(self, name: str) -> InputError:
        others = set(self.names()) - {name}
        return InputError(f"{self.folder.path}: no speaker {name!r} is enrolled{suggestion(name, others)}")


class _Listed:
    """A roster whose speakers have all just been read, so that the safeguards need not open each file again."""

    def __init__(self, roster: Roster, speakers: Sequence[Speaker]) -> None:
        self.gallery = roster.gallery
        self.speaker = roster.speaker
        self._has_enough_voices = bool(roster.system.has_enough_voices)
        self._is_proven = {speaker.name: speaker.is_proven for speaker in speakers}

    def names(self) -> list[str]:
        return sorted(self._is_proven)

    def is_proven(self, name: str) -> bool:
        return self._has_enough_voices and self._is_proven.get(name, False)
