"""The order of the layers: defaults, front end, back-end, each recipe file, and the command line."""

from dataclasses import dataclass
from pathlib import Path

from yaml import Node

from . import changes as changes_in
from .axes import Point
from .changes import Change
from .document import CHOICES, Document
from .evaluate import evaluate
from .files import DEFAULTS, MIXTURES, find_recipe, is_yaml, read_lineage, scope_name
from .layers import Layer, kind, reachable, read_layer
from .parts import backend_names, read_backends, read_frontend
from .saved import SavedRun, is_saved_run, read_saved_run
from .values import new_value


@dataclass(frozen=True)
class Recipe:
    """A recipe's file, and those it extends."""

    files: list[Path]
    saved: SavedRun  # if the most distant is a run's hyperparams.yaml
    changes: list[list[Change]]  # for each of the other files, the most distant first


@dataclass(frozen=True)
class Choice:
    """The value of `backend`, `frontend` or `corpus`, and the folder that a file's name starts from."""

    name: str
    folder: Path


def read_recipe(path: Path) -> Recipe:
    """A recipe, with those it extends."""
    lineage = read_lineage(path, find_recipe)
    saved = SavedRun()
    changes = []
    for file, layer in lineage.items():
        if is_saved_run(layer):
            saved = read_saved_run(file, layer)
        else:
            changes.append(changes_in.from_recipe(file, layer))
    return Recipe(list(lineage), saved, changes)


def merge(recipe: Recipe, overrides: list[Change], point: Point | None = None) -> Document:
    """One document from all the layers; in a sweep, that of one `point`."""
    saved = recipe.saved
    document = Document(files=[DEFAULTS], point=point)
    document.add_layer(read_layer(DEFAULTS) | saved.layer("defaults"), "defaults")
    all_changes = [change for changes in [*recipe.changes, overrides] for change in changes]
    base = document.nodes | saved.layer("frontend") | saved.layer("backend") | saved.layer(None)
    if point:
        all_changes = [
            point.choose(change, base[change.path[0]]) if change.path[0] in CHOICES else change
            for change in all_changes
        ]
    frontend = _choice("frontend", base, all_changes, saved.path.parent)
    backend = _choice("backend", base, all_changes, saved.path.parent)
    corpus = _choice("corpus", base, all_changes, saved.path.parent)

    _add_parts(document, saved, frontend, backend)
    preparation = _preparation(document, corpus)
    for changes in recipe.changes:
        document.apply(changes)
    if preparation:
        document.add_layer({"prepare": preparation}, owner=None)
    document.apply(overrides)
    document.files += recipe.files
    return document


def _choice(key: str, base: Layer, changes: list[Change], folder: Path) -> Choice:
    """These are needed before the layers can be merged, so they can refer only to top-level keys of the recipe."""
    given = [change for change in changes if change.path == (key,)]
    if not given:
        return Choice(str(evaluate(base, key, folder) or ""), folder)
    last = given[-1]
    nodes = base | {key: new_value(last.label, key, last.value, base[key])}
    if kind(nodes[key]) != "str":
        for change in changes:
            if len(change.path) == 1:
                name = change.path[0]
                nodes[name] = new_value(change.label, name, change.value, nodes.get(name))
    name = str(evaluate(nodes, key, last.file or Path()) or "")
    return Choice(name, last.file.parent if last.file else Path())


def _add_parts(document: Document, saved: SavedRun, frontend: Choice, backend: Choice) -> None:
    """A saved run holds its front end and back-end, so their files are read only for one that is swapped."""
    keeps_frontend = saved.names.get("frontend") == frontend.name
    keeps_backend = saved.names.get("backend") == backend.name
    names = backend_names(backend.name, backend.folder)
    document.backends = [scope_name(name) for name in names]

    # Another back-end may need keys of the front end that the saved one did not.
    if not (keeps_frontend and keeps_backend):
        part = read_frontend(frontend.name, frontend.folder)
        document.add_layer(part.layer, "frontend")
        document.files += part.files
    if keeps_frontend:
        document.add_layer(saved.layer("frontend"), "frontend")

    if keeps_backend:
        for owner in ("backend", MIXTURES, None):
            document.add_layer(saved.layer(owner), owner)
        document.files += [Path(name).expanduser() for name in [*names, frontend.name] if is_yaml(name)]
    else:
        part = read_backends(names, backend.folder)
        document.add_layer(part.layer, "backend")
        document.files += part.files
        document.from_gmm = part.from_gmm
        document.apply(saved.changes_to_carry_over())


def _preparation(document: Document, corpus: Choice) -> Node | None:
    """Another recipe's `prepare`. The keys that it takes are added to the document."""
    if not corpus.name:
        return None
    other = merge(read_recipe(find_recipe(corpus.name, corpus.folder)), [])
    for key in reachable(other.nodes, ["prepare"]):
        if key not in document.nodes or (document.owners.get(key) == "defaults" and key not in other.owners):
            document.add_layer({key: other.nodes[key]}, owner=None)
    document.files = other.files + document.files
    return other.nodes["prepare"]
