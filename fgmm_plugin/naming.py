"""What the systems of a comparison are called."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .errors import InputError, suggestion


@dataclass(frozen=True)
class SystemName:
    """As text it is such as "fgmm 64 m=1.02".

    backend: or a score file.
    n_components: None for a system that is not a mixture.
    swept: the key and value of each other axis of the sweep that the system has.
    chosen: what the user calls the back-end.
    """

    backend: str
    n_components: int | None = None
    swept: tuple[tuple[str, str], ...] = ()
    chosen: str = ""
    shows_size: bool = True

    def __str__(self) -> str:
        return " ".join([self.family, *(f"{key}={value}" for key, value in self.swept)])

    @property
    def title(self) -> str:
        return self.chosen or self.backend

    @property
    def family(self) -> str:
        """The name without the swept settings."""
        return f"{self.title} {self.n_components}" if self.n_components and self.shows_size else self.title

    @property
    def settings(self) -> dict[str, str]:
        """The swept settings, and the size."""
        size = {"n_components": str(self.n_components)} if self.n_components else {}
        return size | dict(self.swept)


def as_number(text: str) -> float | None:
    """The number that a swept value spells, if it is one."""
    is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)
    return float(text) if is_number else None


def chosen_names(given: Any, backends: Sequence[str]) -> dict[str, str]:
    """The user's names by back-end, from a mapping, a list of one for each, or the text `A,B` or `gmm=A,fgmm=B`."""
    if not given:
        return {}
    if isinstance(given, str):
        given = _from_text(given, backends)
    if not isinstance(given, dict):
        given = list(given) if isinstance(given, list | tuple) else [given]
        if len(given) != len(backends):
            raise InputError(
                f"names gives {len(given)} for these {len(backends)}: {', '.join(backends)}; give one for each, "
                f"or name only some, as in {backends[0]}=NAME. A name that holds a comma needs double quotes"
            )
        given = dict(zip(backends, given, strict=True))

    # A recipe may name back-ends that this comparison leaves out.
    names = {backend: " ".join(str(given[backend] or "").split()) for backend in backends if backend in given}
    for title, count in Counter(names.get(backend) or backend for backend in backends).items():
        if count > 1:
            raise InputError(f"names gives {count} systems the name {title!r}")
    return names


def find_baseline(wanted: str, systems: Sequence[SystemName]) -> str:
    """A back-end or score file, given by either of its names, or else one system's whole name. By default the first."""
    if not wanted:
        return systems[0].backend
    backends = {system.title: system.backend for system in systems}
    backends |= {system.backend: system.backend for system in systems}
    known = {str(system): str(system) for system in systems} | backends
    if wanted not in known:
        raise InputError(
            f"baseline {wanted!r} is not among the back-ends, score files or systems{suggestion(wanted, known)}"
        )
    return known[wanted]


def _from_text(text: str, backends: Sequence[str]) -> list[str] | dict[str, str]:
    [parts] = csv.reader([" ".join(text.split())], skipinitialspace=True)
    pairs = [[side.strip() for side in part.split("=", 1)] for part in parts]
    is_mapping = any(len(pair) == 2 and pair[0] in backends for pair in pairs)
    if not is_mapping:
        return parts
    for part, pair in zip(parts, pairs, strict=True):
        if len(pair) != 2 or pair[0] not in backends:
            raise InputError(f"names: {part!r} is not SYSTEM=NAME for one of {', '.join(backends)}")
    return {pair[0]: pair[1] for pair in pairs}
