"""Building a shipped back-end at once. HyperPyYAML takes longer over it than two recordings take to compare."""

from pkgutil import resolve_name
from typing import Any

from yaml import MappingNode, Node, SafeLoader

from .files import DEFAULTS
from .layers import Layer, read_layer
from .parts import read_backends


def default_system(backend: str) -> Any:
    """What `Settings` builds for it with no changes. Its YAML may use `!new:` and `!ref <key>`, and no other tags."""
    layer = read_layer(DEFAULTS) | read_backends([backend], DEFAULTS.parent).layer
    return _Constructor(layer).construct_object(layer["system"], deep=True)


class _Constructor(SafeLoader):
    def __init__(self, layer: Layer) -> None:
        super().__init__("")
        self.layer = layer

    def reference(self, node: Node) -> Any:
        return self.construct_object(self.layer[node.value.removeprefix("<").removesuffix(">")], deep=True)

    def instance(self, class_name: str, node: Node) -> Any:
        arguments: Any = self.construct_mapping(node, deep=True) if isinstance(node, MappingNode) else {}
        return resolve_name(class_name)(**arguments)


_Constructor.add_constructor("!ref", _Constructor.reference)
_Constructor.add_multi_constructor("!new:", _Constructor.instance)
