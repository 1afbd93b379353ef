"""The settings of a recipe as `--help` lists them, with their values and the comments in their files."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, SequenceNode

from ..runtime.files import read_text
from .changes import from_overrides
from .document import Document
from .effects import used_keys
from .files import DEFAULTS, find_recipe, shipped_parts
from .layers import REFERENCE_TAGS, Layer, arguments, is_object, kind, read_layer, walk
from .merge import merge, read_recipe
from .parts import STAND_INS

COMMENTED_KEY = re.compile(r"^(\w+):.*?\s# (.+)$", re.MULTILINE)
COLUMN = 44


def list_settings(recipe: str, overrides: Mapping[str, Any]) -> str:
    """One line for each setting that the run would use, nested ones included."""
    document = merge(read_recipe(find_recipe(recipe)), from_overrides(overrides))
    comments = _comments(document)
    used = used_keys(document.nodes)
    common = read_layer(DEFAULTS)
    backend = "+".join(document.backends)
    groups = {
        f"settings of {recipe}": [key for key in document.nodes if key in common],
        f"settings of its data, front end and back-end ({backend})": [k for k in document.nodes if k not in common],
    }
    lines = []
    for title, keys in groups.items():
        lines += ["", f"{title}:"]
        for key in keys:
            if key in used and not key.startswith("__"):
                lines += _lines(key, document.nodes[key], comments.get(key, ""))
    return "\n".join(lines)


def _comments(document: Document) -> dict[str, str]:
    """What follows each key on its line. A saved run has no comments, so the shipped files supply them."""
    in_use = [path for name, path in shipped_parts("backend").items() if name in document.backends]
    files: list[Path] = [*shipped_parts("frontend").values(), shipped_parts("backend")["gmm"], *in_use, *document.files]
    comments: dict[str, str] = {}
    for path in filter(Path.is_file, files):
        comments |= dict(COMMENTED_KEY.findall(read_text(path)))
    for key in STAND_INS:
        comments.pop(key, None)
    for scope in document.backends:
        comments = {f"{scope}_{key}": comment for key, comment in comments.items()} | comments
    return comments


def _lines(name: str, node: Node, comment: str = "") -> Iterator[str]:
    setting = f"  --{name} {_shown(node)}"
    yield f"{setting:<{COLUMN}}  {comment}".rstrip()
    for item_name, item in _items(node).items():
        # An argument that refers to another setting is listed as that setting.
        if item.tag not in REFERENCE_TAGS:
            yield from _lines(f"{name}.{item_name}", item)


def _items(node: Node) -> Layer:
    if isinstance(node, SequenceNode) and any(map(is_object, node.value)):
        return {str(position): item for position, item in enumerate(node.value)}
    return arguments(node) if is_object(node) else {}


def _shown(node: Node) -> str:
    if kind(node) == "!PLACEHOLDER":
        return "(required)"
    if is_object(node):
        return node.tag
    if node.tag in REFERENCE_TAGS:
        return f"{node.tag} {node.value}"
    if isinstance(node, MappingNode):
        return "{...}"
    if isinstance(node, SequenceNode):
        holds_mappings = any(isinstance(part, MappingNode) for part in walk(node))
        return "[...]" if holds_mappings else f"[{', '.join(map(_shown, node.value))}]"
    return node.value or '""'
