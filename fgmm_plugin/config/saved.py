"""A run's hyperparams.yaml: the whole document, and a record of which layer each key came from.

The record lets `fgmm run OUT/hyperparams.yaml --backend other` drop the keys that the first back-end brought.
"""

from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError, suggestion
from .changes import Change
from .document import Document
from .effects import used_keys
from .evaluate import evaluate
from .files import MIXTURES, scope_name, shipped_keys
from .layers import Layer, dump, references
from .parts import backend_names
from .values import to_node

RECORDS = {owner: f"keys_from_{owner}" for owner in ("defaults", "frontend", "backend", MIXTURES)}


@dataclass(frozen=True)
class SavedRun:
    """A saved document, taken apart again. By default it is empty, for a run that doesn't start from one."""

    path: Path = Path()
    names: dict[str, str] = field(default_factory=dict)  # its "backend" and "frontend"
    layers: dict[str | None, Layer] = field(default_factory=dict)  # by owner; None for what was set by hand

    def layer(self, owner: str | None) -> Layer:
        return self.layers.get(owner, {})

    def changes_to_carry_over(self) -> list[Change]:
        """What another back-end should be given, where it has the setting."""
        changes = []
        scopes = [scope_name(name) for name in backend_names(self.names.get("backend", ""))]
        for owner in (MIXTURES, None):
            for key, node in self.layer(owner).items():
                name = key
                if owner == MIXTURES:
                    for scope in scopes:
                        name = name.removeprefix(f"{scope}_")
                changes.append(Change(f"{self.path}: {key}", (name,), node, self.path, owner, must_take_effect=False))
        return changes


def is_saved_run(layer: Layer) -> bool:
    return RECORDS["backend"] in layer


def saved_text(document: Document, names: dict[str, str]) -> str:
    """Every key that the run uses, as plain HyperPyYAML. `names` gives its "backend" and "frontend"."""
    used = set(used_keys(document.nodes))
    # Keys such as __set_seed come first, as they do when an object is built.
    keys = sorted((key for key in document.nodes if key in used), key=lambda key: not key.startswith("__"))
    layer = {key: document.nodes[key] for key in keys}
    for owner, record in RECORDS.items():
        owned = [key for key in keys if document.owners.get(key) == owner]
        layer[record] = to_node({names.get(owner, owner): owned})
    return dump(layer)


def read_saved_run(path: Path, layer: Layer) -> SavedRun:
    """Sort a saved file's keys by their owners."""
    by_hand = {key: node for key, node in layer.items() if key not in RECORDS.values()}
    names = {}
    layers: dict[str | None, Layer] = {None: by_hand}
    for owner, record in RECORDS.items():
        listed = evaluate(layer, record, path) if record in layer else {}
        if not isinstance(listed, dict) or not all(isinstance(keys, list) for keys in listed.values()):
            raise InputError(f"{path}: {record} is not as a run wrote it")
        for name, keys in listed.items():
            names[owner] = str(name)
            layers[owner] = {key: by_hand.pop(key) for key in keys if key in by_hand}
    _check_for_strays(path, layer, by_hand)
    return SavedRun(path, names, layers)


def _check_for_strays(path: Path, layer: Layer, by_hand: Layer) -> None:
    expected = {*used_keys(layer), *(key for node in layer.values() for key in references(node))}
    if RECORDS["defaults"] not in layer:
        expected |= shipped_keys().keys()  # release 0.1 saved every setting, used or not
    for key in by_hand:
        if key not in expected:
            raise InputError(f"{path}: {key}: no such setting in this run{suggestion(key, expected)}")
