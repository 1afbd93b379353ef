"""What a recipe or a command line asks for: a list of changes to the shipped files."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yaml import Node

from .files import is_shipped
from .layers import Layer, arguments, walk
from .values import to_node


@dataclass(frozen=True)
class Change:
    """One setting's new value."""

    label: str  # as its author would know it: "--vad.range_db", or "mine.yaml: seed"
    path: tuple[str, ...]  # a top-level key, then any arguments or list positions within it
    value: Node | str  # text comes from a command line, and is not yet parsed
    file: Path | None = None  # None for the command line
    scope: str | None = None  # the back-end that it is meant for, or "mixtures"; None for all
    must_take_effect: bool = True
    may_be_axis: bool = True

    def within(self, name: str, value: Node) -> "Change":
        """The change to one item of this change's mapping."""
        return replace(self, label=f"{self.label}.{name}", path=(*self.path, *name.split(".")), value=value)


def from_overrides(overrides: Mapping[str, Any]) -> list[Change]:
    """The changes in `--key value` pairs, or in a caller's dictionary."""
    changes = []
    for key, value in overrides.items():
        given = value if isinstance(value, str) else to_node(value)
        changes.append(Change(f"--{key}", tuple(key.split(".")), given))
    return changes


def from_recipe(path: Path, layer: Layer) -> list[Change]:
    """The changes in one recipe file. A shipped recipe serves every back-end, so not all of its changes apply."""
    is_users = not is_shipped(path)
    appearances = Counter(id(part) for node in layer.values() for part in walk(node))
    changes = []
    for key, node in layer.items():
        # A key with a YAML anchor has its effect through the aliases.
        is_aliased = all(appearances[id(part)] > 1 for part in arguments(node).values() or [node])
        must_take_effect = is_users and not is_aliased
        changes.append(Change(f"{path}: {key}", tuple(key.split(".")), node, path, None, must_take_effect))
    return changes
