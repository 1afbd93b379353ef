"""The merged document, and how a change is made to it."""

import re
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

from yaml import MappingNode, Mark, Node, SequenceNode

from ..errors import InputError, suggestion
from .axes import Point
from .changes import Change
from .files import GMM_FILE, MIXTURES, shipped_keys, shipped_parts
from .layers import (
    REFERENCE_TAGS,
    Layer,
    arguments,
    is_object,
    kind,
    mapping_node,
    origin,
    parse,
    read_layer,
    reference_to,
    references,
    with_references_renamed,
)
from .values import new_value

CHOICES = ("backend", "frontend", "corpus")  # these say which files are merged


@dataclass
class Document:
    """Top-level keys and their nodes, with a record of where each came from."""

    nodes: Layer = field(default_factory=dict)
    # Whose each key is: "defaults", "frontend", "backend" or "mixtures". A key that was set by hand is nobody's.
    owners: dict[str, str] = field(default_factory=dict)
    backends: list[str] = field(default_factory=list)  # the scopes of those in use
    from_gmm: frozenset[str] = frozenset()
    files: list[Path] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)  # each is the `origin` of the nodes that it put in place
    point: Point | None = None  # in a sweep

    def add_layer(self, layer: Layer, owner: str | None) -> None:
        """Put whole keys on top of those that are there."""
        self.nodes |= layer
        for key in layer:
            self._set_owner(key, owner)

    def apply(self, changes: list[Change]) -> None:
        """Make one file's changes, or the command line's. The more specific wins, whatever their order."""
        given = [change.value for change in changes if isinstance(change.value, Node)]
        referred_to = {key for node in [*given, *self.nodes.values()] for key in references(node)}
        scoped = [each for change in changes for each in self._with_scope(change, referred_to)]
        specificity = {None: 0, MIXTURES: 1}
        for change in sorted(scoped, key=lambda change: (len(change.path), specificity.get(change.scope, 2))):
            self._apply(change)

    def keys_for(self, name: str) -> list[str]:
        """The keys that hold the setting `name`: itself or, in a fusion, each member's."""
        members_keys = [f"{scope}_{name}" for scope in self.backends if f"{scope}_{name}" in self.nodes]
        is_fused = len(self.backends) > 1
        return members_keys if is_fused and members_keys and name != "model" else [name]

    def _key_in(self, scope: str, name: str) -> str:
        return f"{scope}_{name}" if len(self.backends) > 1 else name

    def _with_scope(self, change: Change, referred_to: set[str]) -> list[Change]:
        """Read `fcm.m`, `fcm_m` and `fcm: {m: ...}` as the setting m in the scope fcm."""
        name, *rest = change.path
        prefix = self._prefix_of(name, referred_to)
        if prefix:
            return [replace(change, scope=prefix, path=(name.removeprefix(f"{prefix}_"), *rest))]
        is_scope = name in (MIXTURES, *self.backends, *shipped_parts("backend"))
        if change.scope or not is_scope or name in referred_to:
            return [change]
        if rest:
            return [replace(change, scope=name, path=tuple(rest))]
        section = parse(change.value, change.label) if isinstance(change.value, str) else change.value
        if section is None or kind(section) != "map":
            raise InputError(f"{change.label} must hold the settings for {name}, as in {{KEY: VALUE}}")
        heading = replace(change, scope=name, path=())
        return [heading.within(key, node) for key, node in arguments(section).items()]

    def _prefix_of(self, name: str, referred_to: set[str]) -> str | None:
        """fcm for `fcm_m`; None for `ivector_rank` or a helper key, which only look like that."""
        is_fused = len(self.backends) > 1
        if self.keys_for(name) != [name] or (name in referred_to and not (is_fused and name in self.nodes)):
            return None
        for scope in (*self.backends, *shipped_parts("backend")):
            if not name.startswith(f"{scope}_"):
                continue
            short_name = name.removeprefix(f"{scope}_")
            if scope in self.backends and self._key_in(scope, short_name) in self.nodes:
                return scope
            if scope not in self.backends and short_name in shipped_keys():
                return scope
        return None

    def _apply(self, change: Change) -> None:
        name, *rest = change.path
        if change.scope and name in CHOICES:
            raise InputError(f"{change.label}: {name} is chosen for the whole run, not for one back-end")
        keys = self._keys_in_scope(change)
        if change.file and not keys and name in shipped_keys():
            # A recipe may hold settings for back-ends other than the one in use.
            change = replace(change, must_take_effect=False)
        keys = [key for key in keys if key in self.nodes or not rest]
        if not keys:
            self.changes.append(change)
        for key in keys:
            node = self._changed(self.nodes.get(key), tuple(rest), self._in_own_words(change))
            is_whole = origin(node) == change.label
            if is_whole and change.scope is None:
                # A fusion's members refer to the one value, so that it can be changed in one place.
                self.nodes[key] = reference_to(name)
                self.add_layer({name: node}, owner=None)
                continue
            self.nodes[key] = node
            if is_whole:
                self._set_owner(key, MIXTURES if change.scope == MIXTURES else "backend")

    def _keys_in_scope(self, change: Change) -> list[str]:
        name = change.path[0]
        if change.scope is None:
            return self.keys_for(name)
        if change.scope == MIXTURES:
            if name in read_layer(GMM_FILE):
                return [key for key in self.keys_for(name) if key in self.from_gmm]
            has_mixture = not self.from_gmm.isdisjoint(self.keys_for("n_components"))
            return self.keys_for(name) if has_mixture else []
        if change.scope not in self.backends:
            return []
        return [self._key_in(change.scope, name)]

    def _in_own_words(self, change: Change) -> Change:
        """Within a fusion member's scope, <m> is that member's."""
        if change.scope not in self.backends or isinstance(change.value, str):
            return change
        own_keys = {name: self._key_in(change.scope, name) for name in references(change.value)}
        new_names = {name: key for name, key in own_keys.items() if key in self.nodes}
        return replace(change, value=with_references_renamed(change.value, new_names))

    def _changed(self, old: Node | None, path: tuple[str, ...], change: Change, holder: Node | None = None) -> Node:
        """A copy of `old` with the change made at `path` within it. Others that refer to `old` keep it as it is.

        holder: the object or mapping that `old` is, or would be, an item of.
        """
        old = self._referent(old)
        if old is not None and path:
            return self._with_item_changed(old, path, change)
        if self.point:
            change = self.point.choose(change, old, holder)
        node = copy(new_value(change.label, change.path[-1], change.value, old))
        if old is not None and is_object(old) and kind(node) == "map":
            is_axis = self.point is not None and change.label in self.point.axes
            for name, item in arguments(node).items():
                inner = change.within(name, item)
                if is_axis:
                    # An axis has its effect through these, and no list within one of its values is another axis.
                    inner = replace(inner, label=change.label, may_be_axis=False)
                old = self._changed(old, tuple(name.split(".")), inner)
            return old
        node.start_mark = Mark(change.label, 0, 0, 0, None, 0)
        self.changes.append(change)
        return node

    def _with_item_changed(self, old: Node, path: tuple[str, ...], change: Change) -> Node:
        name, rest = path[0], path[1:]
        if isinstance(old, SequenceNode):
            if not (name.isdecimal() and int(name) < len(old.value)):
                raise InputError(f"{change.label}: {name} is no position in a list of {len(old.value)}")
            items = list(old.value)
            items[int(name)] = self._changed(items[int(name)], rest, change)
            return SequenceNode(old.tag, items, old.start_mark, flow_style=old.flow_style)
        if not (isinstance(old, MappingNode) or is_object(old)):
            raise InputError(f"{change.label}: no such setting, as {name} cannot be set within {old.value or 'null'}")
        known = arguments(old)
        is_included = old.tag.startswith("!include:")
        if is_included:
            known = read_layer(Path(old.tag.removeprefix("!include:"))) | known
        # An object may have arguments that the YAML leaves out. Its class judges those when it is built.
        may_be_new = is_object(old) and not is_included and not rest
        if name not in known and not may_be_new:
            raise InputError(f"{change.label}: no such setting{suggestion(name, known)}")
        changed = mapping_node(arguments(old) | {name: self._changed(known.get(name), rest, change, old)}, old.tag)
        changed.start_mark = old.start_mark
        return changed

    def _referent(self, node: Node | None) -> Node | None:
        """The node that `!ref <key>` stands for; any other node is itself."""
        for _ in self.nodes:  # no chain is longer, unless it is a circle
            if node is None or node.tag not in REFERENCE_TAGS:
                break
            whole_key = re.fullmatch(r"<(\w+)>", str(node.value))
            if not whole_key or whole_key[1] not in self.nodes:
                break
            node = self.nodes[whole_key[1]]
        return node

    def _set_owner(self, key: str, owner: str | None) -> None:
        if owner:
            self.owners[key] = owner
        else:
            self.owners.pop(key, None)
