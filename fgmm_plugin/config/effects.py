"""Which settings reach the run. A change that does not is a mistake, which must stop it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from yaml import Node

from ..errors import InputError, suggestion
from .axes import Axis
from .changes import Change
from .document import Document
from .evaluate import evaluate
from .files import DEFAULTS, MIXTURES, shipped_keys, shipped_parts
from .layers import (
    REFERENCE_TAGS,
    Layer,
    arguments,
    children,
    kind,
    mapping_node,
    origin,
    reachable,
    read_layer,
    references,
    walk,
)

SWEEP_KEYS = ("backends", "components", "seeds", "baseline", "score_files", "names")


@dataclass(frozen=True)
class Need:
    """Some arguments of some classes count only if another argument has a certain value."""

    classes: tuple[str, ...]
    arguments: tuple[str, ...]
    other: str
    default: Any  # of `other`, where the YAML leaves it out
    is_met: Callable[[Any], bool]
    words: str


FUZZY = ("FGMM", "T2FGMM")
# Normalisations that are known to ignore cohort_top. Any that is added may use it.
WHOLE_COHORT = ("auto", "none", "posterior", "z", "t", "s")
ADAPTED = ("MixtureBackend", "Type2Backend")
FUZZY_ARGUMENTS = ("m", "tau", "distance", "membership", "noise_quantile", "temperature")
NEEDS_FUZZY = Need(("T2FGMM",), FUZZY_ARGUMENTS, "fuzzy", False, bool, "unless fuzzy is true")
NEEDS = (
    NEEDS_FUZZY,
    Need(FUZZY, ("m", "tau"), "membership", "fuzzy", lambda rule: rule != "entropy", "when membership is entropy"),
    Need(FUZZY, ("tau",), "m", None, lambda m: m is None, "when m is given"),
    Need(FUZZY, ("noise_quantile",), "membership", "fuzzy", lambda rule: rule == "noise", "unless membership is noise"),
    Need(
        FUZZY, ("temperature",), "membership", "fuzzy", lambda rule: rule == "entropy", "unless membership is entropy"
    ),
    Need(ADAPTED, ("top",), "scoring", "exact", lambda scoring: scoring == "top", "unless scoring is top"),
    Need(("MixtureBackend",), ("relevance",), "adapt", "auto", lambda parts: parts != "none", "when adapt is none"),
    Need(("Type2Backend",), ("k_grid",), "k", None, lambda k: k is None, "when k is given"),
    Need(("EmbeddingBackend",), ("lda_dim",), "comparer", "cosine", lambda c: c == "plda", "unless comparer is plda"),
    Need(
        ("System",),
        ("cohort_top",),
        "score_norm",
        "auto",
        lambda norm: norm not in WHOLE_COHORT,
        "unless score_norm is as",
    ),
    Need(
        ("Calibration",),
        ("false_accept_rate",),
        "threshold_rule",
        "",
        lambda r: r != "mean",
        "when threshold_rule is mean",
    ),
)


@cache
def pipeline_keys() -> frozenset[str]:
    """The keys that the pipeline's code reads: those of defaults.yaml that nothing there refers to."""
    defaults = read_layer(DEFAULTS)
    referred_to = {key for node in defaults.values() for key in references(node)}
    return frozenset(defaults.keys() - referred_to)


def root_keys(nodes: Layer) -> list[str]:
    """The pipeline's keys, and those such as __set_seed. Any other has an effect only if these refer to it."""
    return [key for key in nodes if key in pipeline_keys()] + side_effect_keys(nodes)


def side_effect_keys(nodes: Layer) -> list[str]:
    """Keys such as __set_seed, which HyperPyYAML evaluates for what they do and then drops."""
    hidden = [key for key in nodes if key.startswith("__")]
    return [key for key in hidden if any(part.tag.startswith("!") for part in walk(nodes[key]))]


def used_keys(nodes: Layer) -> list[str]:
    """The root keys, and all that they refer to."""
    return reachable(nodes, root_keys(nodes))


def idle_changes(document: Document) -> dict[str, str]:
    """The labels of the changes that should have an effect and have none, each with its error message."""
    reached = _Reach(document.nodes)
    idle = {}
    for change in document.changes:
        if not change.must_take_effect:
            continue
        if change.label in reached.origins:
            cause = _switched_off(change, document, reached.keys)
            if cause:
                idle[change.label] = f"{change.label} has no effect {cause}"
        elif change.label in reached.dormant:
            idle[change.label] = f"{change.label} has no effect {reached.dormant[change.label]}"
        else:
            idle[change.label] = _unreached_message(change, document, reached.keys)
    return idle


def effective_axes(document: Document) -> list[Axis]:
    """Those axes of a sweep that reach this system."""
    if document.point is None or not document.point.axes:
        return []
    reached = _Reach(document.nodes)
    labels = {
        change.label
        for change in document.changes
        if change.label in reached.origins and not _switched_off(change, document, reached.keys)
    }
    return [axis for label, axis in document.point.axes.items() if label in labels]


def withhold_fuzzy_arguments(document: Document) -> None:
    """`--m` for fgmm and t2_um together is meant for fgmm alone: unless it is fuzzy, T2FGMM refuses an m."""
    labels = {change.label for change in document.changes}
    for key in used_keys(document.nodes):
        for node in list(walk(document.nodes[key])):
            if not _is_unmet(NEEDS_FUZZY, node, document.nodes):
                continue
            kept = {}
            for name, value in arguments(node).items():
                sources = [value, *(document.nodes[key] for key in reachable(document.nodes, references(value)))]
                if name not in FUZZY_ARGUMENTS or labels.isdisjoint(map(origin, sources)):
                    kept[name] = value
            node.value = mapping_node(kept).value


class _Reach:
    """A walk from the root keys, through references, that stops at arguments whose `Need` is not met."""

    def __init__(self, nodes: Layer) -> None:
        self.nodes = nodes
        self.keys = set(root_keys(nodes))
        self.origins: set[str] = set()  # of the nodes reached
        self.dormant: dict[str, str] = {}  # the origins of the nodes behind an unmet need, with the need in words
        self._seen: set[tuple[int, str]] = set()
        for key in list(self.keys):
            self._visit(nodes[key], unmet="")

    def _visit(self, node: Node, unmet: str) -> None:
        if (id(node), unmet) in self._seen:
            return
        self._seen.add((id(node), unmet))
        if unmet:
            self.dormant.setdefault(origin(node), unmet)
        else:
            self.origins.add(origin(node))
        for child, childs_unmet in self._next(node):
            self._visit(child, unmet or childs_unmet)

    def _next(self, node: Node) -> Iterator[tuple[Node, str]]:
        if node.tag in REFERENCE_TAGS:
            for key in references(node):
                if key in self.nodes:
                    self.keys.add(key)
                    yield self.nodes[key], ""
        elif node.tag.startswith("!new:fgmm_plugin.") and arguments(node):
            unmet = [need for need in NEEDS if _is_unmet(need, node, self.nodes)]
            for name, value in arguments(node).items():
                yield value, next((need.words for need in unmet if name in need.arguments), "")
        else:
            for child in children(node):
                yield child, ""


def _is_unmet(need: Need, node: Node, nodes: Layer) -> bool:
    is_of_class = node.tag.startswith("!new:fgmm_plugin.") and node.tag.rpartition(".")[2] in need.classes
    given = arguments(node)
    if not is_of_class or "<<" in given or given.keys().isdisjoint(need.arguments):
        return False
    if need.other not in given:
        return not need.is_met(need.default)
    try:
        value = evaluate(nodes | {"the argument": given[need.other]}, "the argument", Path())
    except InputError:
        return False  # building the object will say what is wrong
    return not need.is_met(value)


def _switched_off(change: Change, document: Document, reached_keys: set[str]) -> str:
    """Why a key that the pipeline does read has no effect after all; empty if it has one."""
    name = change.path[0]
    nodes = document.nodes
    if name in ("backend", "frontend"):
        brought = {key for key, owner in document.owners.items() if owner == name} - pipeline_keys()
        is_swept = document.point is not None and change.label in document.point.axes
        is_default = nodes[name].value == read_layer(DEFAULTS)[name].value
        restates_default = change.file is not None and is_default and not is_swept
        if restates_default or not reached_keys.isdisjoint(brought):
            return ""
        if name == "backend":
            return "as the recipe has its own model"
        return f"as the back-end {'+'.join(document.backends)} has its own front end"
    if name == "fusion_shrink" and kind(nodes["model"]).startswith("!new:"):
        return "unless back-ends are fused"
    if name in ("debug_epochs", "debug_batches") and nodes["debug"].value == "false":
        return "without debug"
    return ""


def _unreached_message(change: Change, document: Document, reached_keys: set[str]) -> str:
    name = change.path[0]
    is_known = name in shipped_keys() or name in reached_keys or name in document.owners
    if not is_known:
        return f"{change.label}: no such setting{suggestion(name.lower(), {*reached_keys, *shipped_keys()})}"
    if change.scope not in (None, MIXTURES, *document.backends):
        return f"{change.label} has no effect, as the back-end is {'+'.join(document.backends)}"
    if name in reached_keys and change.scope is None:
        return f"{change.label} has no effect, as another setting takes its place"
    if name in reached_keys:
        return f"{change.label} has no effect, as {name} is not {change.scope}'s alone to set"
    message = f"{change.label} has no effect: {_what_ignores(name, document, reached_keys)} does not use it"
    if change.file and change.scope is None and _is_stated_by("backend", name):
        message += "; to keep it for another back-end, put it under that one's name"
    return message


def _what_ignores(name: str, document: Document, reached_keys: set[str]) -> str:
    if _is_stated_by("frontend", name) and "features" in reached_keys:
        return f"the front end {document.nodes['frontend'].value}"
    if _is_stated_by("frontend", name) or _is_stated_by("backend", name) or name not in shipped_keys():
        return f"the back-end {'+'.join(document.backends)}"
    return "this recipe's data preparation"


def _is_stated_by(part: str, name: str) -> bool:
    """Whether a shipped back-end, or front end, has the setting."""
    return any(owner in shipped_parts(part) for owner in shipped_keys().get(name, []))
