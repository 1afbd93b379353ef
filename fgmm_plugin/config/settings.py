"""Hyperparameters: defaults, front end, back-end, recipe and overrides, layered into one HyperPyYAML file.

Layers meet key by key at the top level. HyperPyYAML's own overrides merge mappings, keep the old class and
mangle paths, so the layering is done on YAML nodes, and HyperPyYAML then builds the objects.
"""

import io
import logging
import re
import sys
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from yaml import Node, ScalarNode, SequenceNode

from ..errors import InputError, one_line, suggestion
from .layers import (
    Layer,
    dump,
    parse_override,
    plain,
    reachable,
    read_layer,
    references,
    rename,
    to_node,
    with_text_inlined,
)

logger = logging.getLogger(__name__)
HPARAMS, RECIPES = (Path(str(files(f"fgmm_plugin.{name}"))) for name in ("hparams", "recipes"))
# Keys that the pipeline itself reads. Any other has an effect only if one of these refers to it.
ROOTS = (
    *("system", "prepare", "corpus", "backend", "frontend", "seed", "sample_rate", "conditions"),
    *("data_folder", "output_folder", "cache_folder", "device", "distributed_backend"),
    *("backends", "components", "seeds", "baseline", "score_files", "published"),
)
# In a saved file: which keys the back-end and the front end brought, and must take with them when swapped.
LEDGERS = {"frontend": "keys_from_frontend", "backend": "keys_from_backend"}


@dataclass(frozen=True)
class Settings:
    nodes: Layer
    recipe: Path

    @classmethod
    def compose(
        cls, recipe: str | Path, overrides: Mapping[str, Any] | None = None, lenient: bool = False
    ) -> "Settings":
        """`recipe` is a name or a YAML file. Text in `overrides` is read as the key's present type.

        lenient: pass over keys that nothing here has, since another back-end may.
        """
        overrides = dict(overrides or {})
        path = find_recipe(str(recipe))
        defaults, own = read_layer(HPARAMS / "defaults.yaml"), _recipe_layer(path)
        known = {*defaults, *LEDGERS.values(), *_built_in_keys()}
        if corpus := overrides.pop("corpus", plain(defaults | own, "corpus")):
            own = _with_corpus(own, defaults, str(corpus))
        layers: Layer = {}
        for kind, ledger in LEDGERS.items():
            name = str(overrides.get(kind, plain(defaults | own, kind)))
            brought = plain(own, ledger) if ledger in own else {}
            if name in brought:
                for part in filter(_is_yaml, name.split("+")):
                    _users_file(Path(part).expanduser())
            else:
                own = {key: node for key, node in own.items() if not any(key in keys for keys in brought.values())}
                layer = _members(kind, name, Path() if kind in overrides else path.parent, defaults, {*own, *overrides})
                layers, brought = layers | layer, {name: [key for key in layer if key not in own]}
            # A key that is set by hand belongs to no layer.
            own[ledger] = to_node({name: [key for key in brought[name] if key not in overrides]})
        nodes = defaults | layers | own
        known |= {*layers, *(key for node in nodes.values() for key in references(node))}
        for key in [key for key in [*own, *overrides] if key not in known and not (lenient and key in overrides)]:
            where = f"--{key}" if key in overrides else f"{path}: {key}"
            raise InputError(f"{where}: no such setting{suggestion(key.lower(), known)}")
        for key, value in overrides.items():
            if key in known:
                like = nodes.get(key) or _built_in_keys().get(key)
                nodes[key] = parse_override(key, value, like) if isinstance(value, str) else to_node(value)
        if not plain(nodes, "data_folder"):
            raise InputError("--data_folder is required")
        nodes["data_folder"] = to_node(str(Path(str(plain(nodes, "data_folder"))).expanduser().absolute()))
        return cls(nodes, path)

    def __getitem__(self, key: str) -> Any:
        return plain(self.nodes, key)

    def uses(self, key: str) -> bool:
        return key in reachable(self.nodes, ROOTS)

    def warn_of_unused(self, keys: Iterable[str]) -> None:
        for key in (key for key in keys if not self.uses(key)):
            logger.warning("--%s has no effect with the back-end %s", key, self["backend"])

    def output_folder(self, suffix: str) -> Path:
        name = self.recipe.parents[1].name.lower() if self.recipe.is_relative_to(RECIPES) else self.recipe.stem
        folder = self.folder("output_folder", Path("results", f"{name}-{suffix}"))
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: the output folder is a file")
        return folder

    def folder(self, key: str, default: Path) -> Path:
        return Path(str(self[key])).expanduser() if self[key] else default

    def text(self) -> str:
        return dump(self.nodes)

    def build(self, key: str) -> Any:
        """The object under `key`. Only what it refers to is built."""
        return build(self._stream(key), key, self.recipe)

    def standalone(self, key: str) -> str:
        """YAML for the object under `key` alone, with every reference filled in."""
        from hyperpyyaml import resolve_references

        resolved = yaml.compose(resolve_references(self._stream(key)))
        assert resolved
        return dump({name.value: node for name, node in resolved.value if name.value == key})

    def _stream(self, key: str) -> io.StringIO:
        stream = io.StringIO(dump(with_text_inlined({name: self.nodes[name] for name in reachable(self.nodes, [key])})))
        stream.name = str(self.recipe)  # for !include
        return stream


def build(stream: io.StringIO, key: str, source: Path) -> Any:
    from hyperpyyaml import load_hyperpyyaml

    try:
        return load_hyperpyyaml(stream)[key]
    except InputError:
        raise
    except Exception as error:  # whatever the classes that the YAML names may raise
        raise InputError(
            f"{source}: could not build {key}: {one_line(' '.join(map(str, error.args)) or error)}"
        ) from error


def find_recipe(name: str, folder: Path = Path()) -> Path:
    """A YAML file, a recipe's name, or one such as timit/closed_set."""
    if _is_yaml(name):
        return _users_file(folder / Path(name).expanduser())
    known = {f"{p.parents[1].name.lower()}/{p.stem}": p for p in sorted(RECIPES.glob("*/hparams/*.yaml"))}
    known = {re.sub("/(paper|default)$", "", key): path for key, path in known.items()}
    if (found := known.get(name.lower().removesuffix("/paper"))) is None:
        raise InputError(f"no recipe {name!r}; give a YAML file or one of {', '.join(known)}")
    return found


def _is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _users_file(path: Path) -> Path:
    # As beside a SpeechBrain script, modules beside the YAML can be named in it.
    if not path.absolute().is_relative_to(RECIPES) and str(path.parent.absolute()) not in sys.path:
        sys.path.append(str(path.parent.absolute()))
    return path


def _recipe_layer(path: Path, children: tuple[Path, ...] = ()) -> Layer:
    if path.resolve() in children:
        raise InputError(f"{path}: extends itself")
    layer = read_layer(path)
    if "extends" not in layer:
        return layer
    parent = find_recipe(str(plain(layer, "extends")), path.parent)
    del layer["extends"]
    inherited = _recipe_layer(parent, (*children, path.resolve()))
    return inherited | layer


def _with_corpus(own: Layer, defaults: Layer, recipe: str) -> Layer:
    """`own`, with another recipe's data preparation and the keys that it takes."""
    other = defaults | _recipe_layer(find_recipe(recipe))
    dropped = {"corpus", "prepare"} | set(reachable(defaults | own, ["prepare"])) - defaults.keys()
    kept = {key: node for key, node in own.items() if key not in dropped}
    return {key: other[key] for key in reachable(other, ["prepare"])} | kept


def _members(kind: str, names: str, folder: Path, defaults: Layer, set_by_user: set[str]) -> Layer:
    """One back-end's or front end's layer; for a+b, both, with each one's keys under its name."""
    parts = [names] if kind == "frontend" or (folder / names).is_file() else names.split("+")
    paths = [_find(kind, name.strip(), folder) for name in parts]
    layers = [read_layer(path) for path in paths]
    needed = "model" if kind == "backend" else "features"
    for path in (path for path, layer in zip(paths, layers, strict=True) if needed not in layer):
        raise InputError(f"{path}: a {kind}'s YAML must have the key {needed!r}")
    if len(layers) == 1:
        return layers[0]
    fused: Layer = {}
    models: list[Node] = []
    shared = set(references(defaults["system"])) - {"model"}
    for path, layer in zip(paths, layers, strict=True):
        prefix = re.sub(r"\W", "_", path.stem)
        if f"{prefix}_model" in fused:
            raise InputError(f"backend {names!r} names {path.stem} twice")
        new_names = {key: f"{prefix}_{key}" for key in layer.keys() - shared}
        for key, node in layer.items():
            by_user = key in set_by_user and key in new_names
            fused[new_names.get(key, key)] = ScalarNode("!ref", f"<{key}>") if by_user else rename(node, new_names)
            if by_user:
                fused.setdefault(key, deepcopy(node))
        models.append(ScalarNode("!ref", f"<{prefix}_model>"))
    return fused | {"model": SequenceNode("tag:yaml.org,2002:seq", models)}


def _find(kind: str, name: str, folder: Path) -> Path:
    if _is_yaml(name):
        return _users_file(folder / Path(name).expanduser())
    known = {path.stem: path for path in sorted((HPARAMS / f"{kind}s").glob("*.yaml"))}
    if name.lower() not in known:
        raise InputError(f"unknown {kind} {name!r}; give a YAML file or one of {', '.join(known)}")
    return known[name.lower()]


@cache
def _built_in_keys() -> Layer:
    """A recipe may set these for back-ends other than the one in use."""
    return {key: node for path in sorted(HPARAMS.glob("*/*.yaml")) for key, node in read_layer(path).items()}
