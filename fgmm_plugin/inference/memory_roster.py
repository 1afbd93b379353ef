"""Enrolled speakers who are written nowhere. It answers as `Roster` does, for a ready-made system."""

import threading
from collections.abc import Sequence

from ..errors import InputError, suggestion
from ..system import Gallery, Safeguards, Speaker, System
from .enrolment import Enrolment, make_speaker
from .search import Everyone, Search


class MemoryRoster:
    """model_name: that of the ready model which `system` is."""

    def __init__(self, model_name: str, system: System) -> None:
        self.model_name = model_name
        self.system = system
        self._speakers: dict[str, Speaker] = {}
        self._everyone = Everyone(system)
        self._lock = threading.RLock()

    def names(self) -> list[str]:
        with self._lock:
            return sorted(self._speakers)

    def problems(self) -> list[str]:
        return []

    def speaker(self, name: str) -> Speaker:
        with self._lock:
            if name not in self._speakers:
                raise InputError(f"no speaker {name!r} is enrolled{suggestion(name, self._speakers)}")
            return self._speakers[name]

    def is_proven(self, name: str) -> bool:
        return False

    def safeguards(self) -> Safeguards:
        return Safeguards(self.system, self, self.system.ready_made.rate)

    def gallery(self) -> Gallery:
        with self._lock:
            return self._everyone.gallery(self._all())

    def search(self) -> Search:
        with self._lock:
            return self._everyone.search(self._all())

    def gallery_with(self, name: str, everyone: bool) -> tuple[Gallery, int]:
        return Gallery.of([self.speaker(name)]), 0

    def add(self, name: str, recordings: Sequence[Enrolment], afresh: bool) -> Speaker:
        with self._lock:
            stored = None if afresh else self._speakers.get(name)
            self._speakers[name] = make_speaker(self.system, name, recordings, stored)
            self._everyone.changed()
            return self._speakers[name]

    def remove(self, name: str) -> None:
        with self._lock:
            del self._speakers[self.speaker(name).name]
            self._everyone.changed()

    def _all(self) -> list[Speaker]:
        if not self._speakers:
            raise InputError("nobody is enrolled")
        return list(self._speakers.values())
