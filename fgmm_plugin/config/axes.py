"""In a comparison, a list given for a setting that holds one value is an axis of the sweep."""

import inspect
import os
import pydoc
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from yaml import Node, ScalarNode, SequenceNode

from ..errors import InputError
from ..naming import as_number
from .changes import Change
from .layers import arguments, is_object, kind, parse
from .values import is_path

# Their values are mappings or lists, whatever they hold now.
NEVER_AXES = ("published", "names")
LIST_ANNOTATION = re.compile(r"\b(Sequence|Iterable|Collection|list|tuple)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Axis:
    """A change whose value is a list. `key` is the setting without its scope, such as m or vad.range_db."""

    label: str
    key: str
    values: list[Node | str]
    scope: str | None

    def name_of(self, position: int) -> str:
        """One of the values, as a system's name shows it. An object is known by its class and arguments."""
        return _shown(self.values[position])


@dataclass
class Point:
    """One system's place in a sweep. While its settings are merged, it takes one value of each axis that it meets.

    positions: by an axis's label, which of its values to take; by default the first.
    """

    positions: Mapping[str, int] = field(default_factory=dict)
    axes: dict[str, Axis] = field(default_factory=dict)  # those met so far, by label

    def choose(self, change: Change, old: Node | None, holder: Node | None = None) -> Change:
        """The change with one value in place of its list, if it is an axis.

        old: the setting's value until now. holder: the object that it is an argument of, if any.
        """
        if not change.may_be_axis or change.path[0] in NEVER_AXES:
            return change
        values = _listed_values(change)
        if not values or _holds_list(change.path[-1], old, holder):
            return change
        _check_values(change, values)
        distinct = list({_identity(value): value for value in values}.values())
        self.axes[change.label] = Axis(change.label, ".".join(change.path), distinct, change.scope)
        return replace(change, value=distinct[self.positions.get(change.label, 0)])


def _listed_values(change: Change) -> list[Node | str]:
    """The items of `a,b` or of a YAML list; none for any other value."""
    value: Node | str | None = change.value
    if isinstance(value, str):
        if is_path(change.path[-1]) or os.path.lexists(value) or value.startswith(("!", "{", "(")):
            return []
        if not value.startswith("["):
            return [part.strip() for part in value.split(",") if part.strip()] if "," in value else []
        value = parse(value, change.label)
    return list(value.value) if isinstance(value, SequenceNode) and kind(value) == "seq" else []


def _holds_list(name: str, old: Node | None, holder: Node | None) -> bool:
    if old is not None:
        is_tuple = kind(old) == "str" and old.value.startswith("(")
        return is_tuple or kind(old) in ("seq", "!tuple") or kind(old).startswith("!apply")
    if holder is None:
        return True  # a new key of the recipe's own
    return bool(LIST_ANNOTATION.search(_declaration(holder, name)))


def _declaration(holder: Node, name: str) -> str:
    """For an argument that the YAML leaves out: its annotation and its default's type, as text."""
    maker = pydoc.locate(holder.tag.partition(":")[2])
    # A class may hand its keywords on to those that it extends.
    for each in inspect.getmro(maker) if inspect.isclass(maker) else [maker]:
        parameter = inspect.signature(each).parameters.get(name) if callable(each) else None
        if parameter:
            return f"{parameter.annotation} {type(parameter.default).__name__}"
    return ""


def _check_values(change: Change, values: list[Node | str]) -> None:
    for value in values:
        if isinstance(value, str) and re.fullmatch(r"0\d+", value):
            raise InputError(f"{change.label} {change.value}: commas part the values, so write decimals with a point")


def _identity(value: Node | str) -> object:
    """The same for 0.5 and 0.50."""
    name = _shown(value)
    number = as_number(name)
    return name if number is None else number


def _shown(value: Node | str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, SequenceNode):
        return f"[{','.join(map(_shown, value.value))}]"
    if isinstance(value, ScalarNode) and not is_object(value):
        return value.value or "null"
    class_name = value.tag.rpartition(".")[2] if is_object(value) else ""
    given = ",".join(f"{name}={_shown(item)}" for name, item in arguments(value).items())
    return f"{class_name}({given})"
