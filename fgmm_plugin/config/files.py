"""Where the YAML files are, and how one `extends` another."""

import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path

from yaml import SequenceNode

from ..errors import InputError
from .evaluate import evaluate
from .layers import Layer, arguments, read_layer, walk

HPARAMS = Path(str(files("fgmm_plugin.hparams")))
RECIPES = Path(str(files("fgmm_plugin.recipes")))
DEFAULTS = HPARAMS / "defaults.yaml"
GMM_FILE = HPARAMS / "backends/gmm.yaml"
MIXTURES = "mixtures"  # the scope of gmm.yaml's settings, in every back-end that takes them from there


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def is_shipped(path: Path) -> bool:
    """Whether a file is one of the package's own."""
    path = path.resolve()
    return path.is_relative_to(HPARAMS.resolve()) or path in map(Path.resolve, shipped_recipes().values())


@cache
def shipped_recipes() -> dict[str, Path]:
    """By name: a corpus's main recipe is `timit`, and its others are such as `timit/closed_set`."""
    recipes = {}
    for path in sorted(RECIPES.glob("*/hparams/*.yaml")):
        corpus = path.parents[1].name.lower()
        is_main = path.stem in ("paper", "default")
        recipes[corpus if is_main else f"{corpus}/{path.stem}"] = path
    return recipes


@cache
def shipped_parts(part: str) -> dict[str, Path]:
    """By name. `part` is "backend" or "frontend"."""
    return {path.stem: path for path in sorted((HPARAMS / f"{part}s").glob("*.yaml"))}


@cache
def shipped_keys() -> dict[str, list[str]]:
    """Every setting in a shipped file, with the names of the back-ends, front ends and recipes that state it."""
    owners: dict[str, list[str]] = {key: [] for key in read_layer(DEFAULTS)}
    for name, path in (shipped_parts("backend") | shipped_parts("frontend") | shipped_recipes()).items():
        for key in read_layer(path).keys() - {"extends", MIXTURES, *shipped_parts("backend")}:
            owners.setdefault(key, []).append(name)
    return owners


def find_recipe(name: str, folder: Path = Path()) -> Path:
    """A YAML file, looked for from `folder`, or a shipped recipe."""
    if is_yaml(name):
        return folder / Path(name).expanduser()
    known = shipped_recipes()
    short_name = name.lower().removesuffix("/paper")
    if short_name not in known:
        raise InputError(f"no recipe {name!r}; give a YAML file or one of {', '.join(known)}")
    return known[short_name]


def find_part(part: str, name: str, folder: Path = Path()) -> Path:
    """A YAML file, looked for from `folder`, or a shipped back-end or front end."""
    if is_yaml(name):
        return folder / Path(name).expanduser()
    known = shipped_parts(part)
    if name.lower() not in known:
        raise InputError(f"unknown {part} {name!r}; give a YAML file or one of {', '.join(known)}")
    return known[name.lower()]


def read_lineage(path: Path, find: Callable[[str, Path], Path]) -> dict[Path, Layer]:
    """A file and those it `extends`, the most distant first. `find(name, folder)` locates a parent."""
    lineage: dict[Path, Layer] = {}
    while True:
        if path.resolve() in map(Path.resolve, lineage):
            raise InputError(f"{path}: extends itself")
        layer = _read_movable(path)
        lineage = {path: layer} | lineage
        if "extends" not in layer:
            return lineage
        parent = str(evaluate(layer, "extends", path))
        del layer["extends"]
        path = find(parent, path.parent)


def _read_movable(path: Path) -> Layer:
    """A layer that means the same in another folder, since its `!include:` paths are absolute."""
    layer = read_layer(path)
    if "<<" in layer:  # YAML's own merge key
        merged = layer.pop("<<")
        for mapping in merged.value if isinstance(merged, SequenceNode) else [merged]:
            layer |= {key: node for key, node in arguments(mapping).items() if key not in layer}
    for node in layer.values():
        for part in walk(node):
            if part.tag.startswith("!include:"):
                included = path.resolve().parent / part.tag.removeprefix("!include:")
                part.tag = f"!include:{included}"
    return layer


def allow_imports_from(folder: Path) -> None:
    """As beside a SpeechBrain script, the modules beside a YAML file can be named in it."""
    if str(folder.absolute()) not in sys.path:
        sys.path.append(str(folder.absolute()))


def scope_name(backend: str) -> str:
    """The name that a back-end's own settings go under: `fcm`, or `my_vq` for models/my-vq.yaml."""
    name = backend.strip()
    return re.sub(r"\W", "_", Path(name).stem) if is_yaml(name) else name.lower()
