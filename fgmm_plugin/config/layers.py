"""A YAML file as its top-level keys and their unbuilt nodes. Nothing here runs code that a file names."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.representer import SafeRepresenter

from ..errors import InputError, one_line
from ..runtime.files import read_text

Layer = dict[str, Node]
STANDARD = "tag:yaml.org,2002:"
REFERENCE = re.compile(r"<([^>\[.]+)")
TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads 1e-3 as a number, as YAML 1.2 does."""


_Loader.add_implicit_resolver(f"{STANDARD}float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789"))


def read_layer(path: Path) -> Layer:
    root = _parse(read_text(path), str(path))
    if not isinstance(root, MappingNode):
        raise InputError(f"{path}: expected lines of the form 'key: value'")
    layer: Layer = {}
    for key, node in root.value:
        if not isinstance(key, ScalarNode) or key.value in layer:
            raise InputError(f"{path} line {key.start_mark.line + 1}: the key {key.value!r} is given twice")
        layer[key.value] = node
    return layer


def dump(layer: Layer) -> str:
    """Each key after those it refers to, which is the order that HyperPyYAML needs."""
    pairs = [(ScalarNode(f"{STANDARD}str", key), layer[key]) for key in reachable(layer, layer)]
    root = MappingNode(f"{STANDARD}map", pairs)
    for node in walk(root):
        # HyperPyYAML would rewrite [!new:X {a: 1}] without the braces, which moves the tag to the key.
        if isinstance(node, yaml.CollectionNode) and any(
            isinstance(part, MappingNode) for part in list(walk(node))[1:]
        ):
            node.flow_style = False
    return yaml.serialize(root, allow_unicode=True, width=1 << 20)


def walk(node: Node, seen: set[int] | None = None) -> Iterator[Node]:
    seen = set() if seen is None else seen
    if id(node) not in seen:
        seen.add(id(node))
        yield node
        for item in [] if isinstance(node, ScalarNode) else node.value:
            for child in item if isinstance(item, tuple) else [item]:
                yield from walk(child, seen)


def references(node: Node) -> list[str]:
    return [key for part in walk(node) if part.tag in ("!ref", "!copy") for key in REFERENCE.findall(str(part.value))]


def reachable(layer: Layer, roots: Iterable[str]) -> list[str]:
    """The roots and all that they refer to, each after what it needs."""
    found: dict[str, None] = {}

    def visit(key: str, path: tuple[str, ...]) -> None:
        if key in path:
            raise InputError(f"the setting {key} refers to itself")
        if key not in layer and path:
            raise InputError(f"the setting {path[-1]} refers to <{key}>, which is not set")
        if key in layer and key not in found:
            for other in references(layer[key]):
                visit(other, (*path, key))
            found[key] = None

    for root in roots:
        visit(root, ())
    return list(found)


def rename(node: Node, names: Mapping[str, str]) -> Node:
    node = deepcopy(node)
    for part in walk(node):
        if part.tag in ("!ref", "!copy"):
            part.value = REFERENCE.sub(lambda found: f"<{names.get(found[1], found[1])}", part.value)
    return node


def with_text_inlined(layer: Layer) -> Layer:
    """Plain references to text are filled in here, since HyperPyYAML would look for references within the text."""
    layer = deepcopy(layer)
    for part in (part for node in layer.values() for part in walk(node) if part.tag == "!ref"):
        if (whole := re.fullmatch(r"<(\w+)>", str(part.value))) and layer[whole[1]].tag == f"{STANDARD}str":
            vars(part).update(vars(layer[whole[1]]))
    return layer


def plain(layer: Layer, key: str) -> Any:
    """A value that is text, a number or a list of such. In a `!ref`, references are pasted in as text."""
    node = layer[key]
    if node.tag == "!PLACEHOLDER":
        return None
    if node.tag == "!ref":
        reachable(layer, [key])
        if whole := re.fullmatch(r"<(\w+)>", node.value):
            return plain(layer, whole[1])
        return re.sub(r"<(\w+)>", lambda found: str(plain(layer, found[1])), node.value)
    try:
        return yaml.SafeLoader("").construct_document(node)
    except yaml.YAMLError:
        raise InputError(f"the setting {key} must be a plain value") from None


def to_node(value: Any) -> Node:
    if isinstance(value, str | Path):
        return ScalarNode(f"{STANDARD}str", str(value), style='"')
    if isinstance(value, list | tuple):
        return SequenceNode(f"{STANDARD}seq", list(map(to_node, value)), flow_style=True)
    if isinstance(value, dict):
        return MappingNode(f"{STANDARD}map", [(to_node(key), to_node(item)) for key, item in value.items()])
    return SafeRepresenter().represent_data(value)


def parse_override(key: str, text: str, like: Node | None) -> Node:
    """Text from a command line, as the same kind of value as `like`. Paths and names stay text."""
    kind = like.tag.removeprefix(STANDARD) if like else "null"
    if kind in ("str", "!PLACEHOLDER") or key.endswith("_folder"):
        return to_node(text)
    if kind == "bool":
        if text.lower() not in TRUTHS:
            raise InputError(f"--{key} must be true or false; got {text!r}")
        return to_node(TRUTHS[text.lower()])
    if kind == "seq" and not text.startswith(("[", "!")):
        return to_node([part.strip() for part in text.split(",") if part.strip()])
    for number in (int, float):
        with suppress(ValueError):
            return to_node(number(text))
    if text.lower() in ("null", "none"):
        return to_node(None)
    if kind in ("int", "float"):
        raise InputError(f"--{key} must be a number; got {text!r}")
    return _parse(text, f"--{key}") or to_node(None)


def _parse(text: str, source: str) -> Node | None:
    try:
        return yaml.compose(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f" line {mark.line + 1}" if mark else ""
        raise InputError(f"{source}{line}: not valid YAML ({one_line(getattr(error, 'problem', error))})") from None
