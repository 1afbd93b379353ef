"""A YAML file as its top-level keys and their unbuilt nodes. Nothing here runs code that a file names."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path

import yaml
from yaml import CollectionNode, MappingNode, Node, ScalarEvent, ScalarNode, SequenceNode

from ..errors import InputError, one_line
from ..runtime.files import read_text

Layer = dict[str, Node]
STANDARD = "tag:yaml.org,2002:"
REFERENCE_TAGS = ("!ref", "!copy")
# The top-level key in <key>, <key[item]> or <key.attribute>.
REFERENCE = re.compile(r"<([^>\[.]+)")
SURROGATE = re.compile(r"\\u[Dd][Cc]|[\udc80-\udcff]")


class _Loader(yaml.SafeLoader):
    """Also reads the escaped bytes of a file name that is not UTF-8, which libyaml refuses."""


class _FastLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """libyaml, which is ten times as fast."""


class _Dumper(yaml.Dumper):
    """Tags double-quoted text that HyperPyYAML would otherwise take for a tuple or search for references."""

    def process_tag(self) -> None:
        event = self.event
        if isinstance(event, ScalarEvent) and event.style == '"' and re.search(r"^\(|<", event.value):
            event.implicit = (False, False)
        super().process_tag()


# 1e-3 is a number, as it is to HyperPyYAML.
for _resolver in (_Loader, _FastLoader, _Dumper):
    _resolver.add_implicit_resolver(
        f"{STANDARD}float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
    )


def parse(text: str, source: str) -> Node | None:
    """YAML text as nodes, whose `origin` is `source`. None if the text is empty."""
    stream = io.StringIO(text)
    stream.name = source
    try:
        return yaml.compose(stream, _Loader if SURROGATE.search(text) else _FastLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f" line {mark.line + 1}" if mark else ""
        raise InputError(f"{source}{line}: not valid YAML ({one_line(getattr(error, 'problem', error))})") from None


def read_layer(path: Path) -> Layer:
    """A file's top-level keys and their nodes."""
    root = parse(read_text(path), str(path))
    if not isinstance(root, MappingNode):
        raise InputError(f"{path}: expected lines of the form 'key: value'")
    layer: Layer = {}
    for key, node in root.value:
        if not isinstance(key, ScalarNode) or key.value in layer:
            raise InputError(f"{path} line {key.start_mark.line + 1}: the key {key.value!r} is given twice")
        layer[key.value] = node
    return layer


def dump(layer: Layer) -> str:
    """YAML with each key after those it refers to, which is the order that HyperPyYAML needs."""
    root = mapping_node({key: layer[key] for key in reachable(layer, layer)})
    for node in walk(root):
        # HyperPyYAML would rewrite [!new:X {a: 1}] without the braces, which moves the tag to the key.
        holds_mapping = any(isinstance(part, MappingNode) for part in walk(node) if part is not node)
        if isinstance(node, CollectionNode) and holds_mapping:
            node.flow_style = False
    return yaml.serialize(root, Dumper=_Dumper, allow_unicode=True, width=1 << 20)


def origin(node: Node) -> str:
    """The file that a node was read from, or the label of the change that put it in place."""
    return node.start_mark.name if node.start_mark else ""


def kind(node: Node | None) -> str:
    """str, int, float, bool, null, seq or map; or a HyperPyYAML tag, such as !ref."""
    return node.tag.removeprefix(STANDARD) if node else "null"


def is_object(node: Node | None) -> bool:
    """Whether a node names something that takes arguments."""
    return kind(node).startswith(("!new:", "!name:", "!apply:", "!applyref:", "!include:"))


def arguments(node: Node) -> Layer:
    """An object's keyword arguments or a mapping's items; for any other node, none."""
    if not isinstance(node, MappingNode):
        return {}
    return {str(key.value): value for key, value in node.value}


def mapping_node(items: Layer, tag: str = f"{STANDARD}map") -> MappingNode:
    """The inverse of `arguments`."""
    return MappingNode(tag, [(_key_node(key), value) for key, value in items.items()])


def _key_node(key: str) -> ScalarNode:
    if key == "<<":
        return ScalarNode(f"{STANDARD}merge", key)
    # Unquoted, a key in round brackets would be parsed again as a tuple, with no limit on its tags.
    return ScalarNode(f"{STANDARD}str", key, style='"' if key.startswith("(") else None)


def reference_to(key: str) -> ScalarNode:
    """`!ref <key>`."""
    return ScalarNode("!ref", f"<{key}>")


def children(node: Node) -> list[Node]:
    """A list's items, or a mapping's keys and values."""
    if isinstance(node, MappingNode):
        return [part for pair in node.value for part in pair]
    return node.value if isinstance(node, SequenceNode) else []


def walk(node: Node, seen: set[int] | None = None) -> Iterator[Node]:
    """A node and every node within it, each once."""
    seen = set() if seen is None else seen
    if id(node) in seen:
        return
    seen.add(id(node))
    yield node
    for child in children(node):
        yield from walk(child, seen)


def references(node: Node) -> list[str]:
    """The top-level keys that a node, or any within it, refers to."""
    return [key for text in _reference_texts(node) for key in REFERENCE.findall(text)]


def _reference_texts(node: Node) -> list[str]:
    return [str(part.value) for part in walk(node) if part.tag in REFERENCE_TAGS]


def reachable(layer: Layer, roots: Iterable[str]) -> list[str]:
    """Those of `roots` that are set, and all that they refer to, each after what it needs."""
    found: dict[str, None] = {}

    def visit(key: str, path: tuple[str, ...]) -> None:
        if key in found:
            return
        for other in references(layer[key]):
            if other not in layer:
                raise InputError(f"the setting {key} refers to <{other}>, which is not set")
            if other not in path:
                visit(other, (*path, other))
            elif not any(f"<{other}[" in text for text in _reference_texts(layer[key])):
                # One item of a mapping may refer to another, but nothing to the whole that holds it.
                raise InputError(f"the setting {other} refers to itself")
        found[key] = None

    for root in roots:
        if root in layer:
            visit(root, (root,))
    return list(found)


def with_references_renamed(node: Node, names: Mapping[str, str]) -> Node:
    """A copy that refers to `names[key]` wherever `node` refers to `key`."""
    node = deepcopy(node)
    for part in walk(node):
        if part.tag in REFERENCE_TAGS:
            part.value = REFERENCE.sub(lambda found: f"<{names.get(found[1], found[1])}", part.value)
    return node
