"""The layers that a front end and one or several back-ends bring."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from yaml import SequenceNode

from ..errors import InputError
from .files import DEFAULTS, GMM_FILE, find_part, is_yaml, read_lineage, scope_name
from .layers import (
    STANDARD,
    Layer,
    arguments,
    is_object,
    kind,
    mapping_node,
    origin,
    reachable,
    read_layer,
    reference_to,
    references,
    with_references_renamed,
)

# A back-end's file sets these to null so that it loads by itself. In a run they are the run's.
STAND_INS = ("seed", "features")
# Stated again in a file that extends another, these objects keep the arguments that they had there.
INHERITING = ("estimator", "model")


@dataclass(frozen=True)
class Part:
    """A front end, a back-end, or several back-ends fused."""

    layer: Layer = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    from_gmm: frozenset[str] = frozenset()  # the keys that it takes from gmm.yaml, rather than state itself


def backend_names(choice: str, folder: Path = Path()) -> list[str]:
    """The members of `a+b`. A file's name may hold a + too."""
    if (folder / choice).is_file():
        return [choice]
    return [name.strip() for name in choice.split("+")]


def read_frontend(name: str, folder: Path) -> Part:
    """The front end `name`, which is a shipped one, a file in `folder`, or a class such as a torch module."""
    if re.fullmatch(r"\w+(\.\w+)+", name) and not is_yaml(name):
        return Part({"features": mapping_node({}, f"!new:{name}")})
    return _read("frontend", name, folder, needs="features")


def read_backends(names: list[str], folder: Path) -> Part:
    """One back-end, or the fusion of several, in which fcm's `m` is `fcm_m`."""
    members = [_read_backend(name, folder) for name in names]
    if len(members) == 1:
        return members[0]
    scopes = [scope_name(name) for name in names]
    for scope in scopes:
        if scopes.count(scope) > 1:
            raise InputError(f"backend {'+'.join(names)!r} names {scope} twice")
    return _fused(dict(zip(scopes, members, strict=True)))


def _read(part: str, name: str, folder: Path, needs: str) -> Part:
    path = find_part(part, name, folder)
    lineage = read_lineage(path, partial(find_part, part))
    layer: Layer = {}
    for child in lineage.values():
        for key in INHERITING:
            if key in layer and is_object(child.get(key)):
                child[key] = mapping_node(arguments(layer[key]) | arguments(child[key]), child[key].tag)
        layer |= child
    if needs not in layer:
        raise InputError(f"{path}: a {part}'s YAML must have the key {needs!r}")
    return Part(layer, list(lineage))


def _read_backend(name: str, folder: Path) -> Part:
    backend = _read("backend", name, folder, needs="model")
    # Any back-end may refer to <n_components> and gmm's other settings without extending it.
    gmm = read_layer(GMM_FILE)
    referred_to = [key for node in backend.layer.values() for key in references(node)]
    borrowed = reachable(gmm, [key for key in referred_to if key not in backend.layer])
    layer = {key: gmm[key] for key in borrowed} | backend.layer
    for key in STAND_INS:
        if key in layer and kind(layer[key]) == "null":
            del layer[key]
    from_gmm = frozenset(key for key, node in layer.items() if origin(node) == str(GMM_FILE))
    return Part(layer, [GMM_FILE, *backend.files], from_gmm)


def _fused(members: dict[str, Part]) -> Part:
    layer: Layer = {}
    first_owners: Layer = {}
    from_gmm = set()
    for scope, member in members.items():
        new_names = {key: f"{scope}_{key}" for key in _private_keys(member.layer)}
        for key, node in member.layer.items():
            if key in new_names or key not in member.from_gmm:
                layer[new_names.get(key, key)] = with_references_renamed(node, new_names)
        for key, new_name in new_names.items():
            first_owners.setdefault(key, reference_to(new_name))
            if key in member.from_gmm:
                from_gmm.add(new_name)
    # A recipe's <m> is that of the first member that has one. <seed> and <features> stay the run's.
    for key, reference in first_owners.items():
        if key not in STAND_INS:
            layer.setdefault(key, reference)
    layer["model"] = SequenceNode(f"{STANDARD}seq", [reference_to(f"{scope}_model") for scope in members])
    files = [path for member in members.values() for path in member.files]
    return Part(layer, files, frozenset(from_gmm))


def _private_keys(layer: Layer) -> list[str]:
    """The keys that a back-end's model is made of. Others, such as `fusion_shrink`, are the whole system's."""
    elsewhere = {key: mapping_node({}) for node in layer.values() for key in references(node)}
    system_wide = set(references(read_layer(DEFAULTS)["system"])) - {"model"}
    return [key for key in reachable(elsewhere | layer, ["model"]) if key in layer and key not in system_wide]
