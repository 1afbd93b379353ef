"""A setting's new value as a YAML node. Text from a command line is read as the kind of value that it replaces."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.representer import SafeRepresenter

from ..errors import InputError
from .layers import REFERENCE_TAGS, STANDARD, is_object, kind, parse

TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
VADS = {
    "energy": "!new:fgmm_plugin.frontend.EnergyGate",
    "energy_zcr": "!new:fgmm_plugin.frontend.EnergyZcrVAD",
    "rabiner_sambur": "!new:fgmm_plugin.frontend.RabinerSambur",
    "silero": "!new:fgmm_plugin.frontend.SileroVAD",
}


def to_node(value: Any) -> Node:
    """Plain Python data as a node. Text stays text, whatever it looks like."""
    if isinstance(value, str | Path):
        return ScalarNode(f"{STANDARD}str", str(value), style='"')
    if isinstance(value, list | tuple):
        return SequenceNode(f"{STANDARD}seq", [to_node(item) for item in value], flow_style=True)
    if isinstance(value, dict):
        return MappingNode(f"{STANDARD}map", [(to_node(key), to_node(item)) for key, item in value.items()])
    return SafeRepresenter().represent_data(value)


def new_value(label: str, name: str, value: Node | str, old: Node | None) -> Node:
    """The node for the setting `name`, whose present value is `old`. Errors start with `label`."""
    node = _from_text(label, name, value, old) if isinstance(value, str) else value
    if kind(old) == "bool" and kind(node) in ("bool", "str"):
        return _truth(label, node.value)  # HyperPyYAML would read `no` as text, which is true
    if name == "vad" or kind(old) in VADS.values():
        return _vad(label, node, old)
    if kind(old).startswith(("!new:", "!name:")) and kind(node) in ("str", "int", "float", "bool"):
        raise InputError(f"{label} must be an object (!new:CLASS) or some of its arguments; got {node.value!r}")
    if kind(node) == "seq" and _holds_objects(name, old) and any(kind(item) == "str" for item in node.value):
        raise InputError(f"{label} must be a list of objects, as in '[!new:CLASS {{ARGUMENT: VALUE}}]'")
    return node


def is_path(name: str) -> bool:
    """Whether the setting of this name is a folder or a list of audio."""
    return name.endswith(("_folder", "_list"))


def _from_text(label: str, name: str, text: str, old: Node | None) -> Node:
    if _is_text(name, old):
        return to_node(text)
    if text.startswith(("!", "[", "{", "(")):
        return parse(text, label) or to_node(None)
    if kind(old) == "bool":
        return _truth(label, text)
    if isinstance(old, SequenceNode):
        return _list(label, text, old)
    # Where the YAML leaves an argument out, `none` may well be one of its choices.
    if text.lower() == "null" or (text.lower() == "none" and old is not None):
        return to_node(None)
    number = _number(text)
    if number is not None:
        return to_node(number)
    if kind(old) in ("int", "float"):
        raise InputError(f"{label} must be a number; got {text!r}")
    numbers = [_number(part) for part in text.split(",")]
    if None not in numbers:
        return to_node(numbers)
    if text.lower() in ("true", "false"):
        return _truth(label, text)
    return to_node(text)


def _is_text(name: str, old: Node | None) -> bool:
    if (is_path(name) and kind(old) != "seq") or name == "names":
        return True
    return old is not None and kind(old) == "str" and not old.value.startswith("(")


def _list(label: str, text: str, old: SequenceNode) -> Node:
    parts = [part.strip() for part in text.split(",") if part.strip()]
    numbers = [_number(part) for part in parts]
    if any(kind(item) in ("int", "float") for item in old.value):
        if None in numbers:
            raise InputError(f"{label} must be numbers, with commas between; got {text!r}")
        return to_node(numbers)
    # An empty list doesn't say what it holds. A name such as 007 must not become 7.
    spelt_as_numbers = not old.value and [str(number) for number in numbers] == parts
    return to_node(numbers if spelt_as_numbers else parts)


def _number(text: str) -> int | float | None:
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return None


def _truth(label: str, text: str) -> Node:
    if text.lower() not in TRUTHS:
        raise InputError(f"{label} must be true or false; got {text!r}")
    return to_node(TRUTHS[text.lower()])


def _vad(label: str, node: Node, old: Node | None) -> Node:
    if kind(node) == "str" and node.value in VADS:
        return ScalarNode(VADS[node.value], "")
    changes_arguments = kind(node) == "map" and is_object(old)
    if not (changes_arguments or is_object(node) or kind(node) in ("null", *REFERENCE_TAGS)):
        raise InputError(f"{label} must be one of {', '.join(VADS)}, null or an object (!new:CLASS)")
    return node


def _holds_objects(name: str, old: Node | None) -> bool:
    if name in ("development", "augment", "enrol_under"):
        return True
    return isinstance(old, SequenceNode) and any(map(is_object, old.value))
