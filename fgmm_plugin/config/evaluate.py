"""The calls to HyperPyYAML, which alone resolves references and builds objects."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from hyperpyyaml import load_hyperpyyaml, resolve_references

from ..errors import InputError, one_line
from .layers import REFERENCE_TAGS, STANDARD, Layer, arguments, dump, kind, reachable, walk


def evaluate(layer: Layer, key: str, source: Path, first: Iterable[str] = ()) -> Any:
    """The value under `key`. Only what it refers to is evaluated, after the keys in `first`."""
    node = layer[key]
    if kind(node) == "str" and not node.value.startswith("("):
        return node.value  # a name or a path, with nothing to evaluate
    keys = reachable(layer, [*first, key])
    excerpt = _excerpt(layer, keys)
    tags = {part.tag for each in keys for part in walk(layer[each])}
    if all(tag.startswith(STANDARD) or tag in REFERENCE_TAGS for tag in tags):
        return deepcopy(_plain_data(excerpt.getvalue(), key, source))
    return build(excerpt, key, source)


@lru_cache(maxsize=1024)
def _plain_data(text: str, key: str, source: Path) -> Any:
    """With no object to build, the text decides the value. HyperPyYAML takes milliseconds for even one number."""
    return build(io.StringIO(text), key, source)


def build(stream: io.StringIO, key: str, source: Path) -> Any:
    """The value under `key` in HyperPyYAML text. `source` is the file to blame for a failure."""
    with _blaming(source, key):
        return load_hyperpyyaml(stream)[key]


def resolved_text(layer: Layer, key: str, source: Path) -> str:
    """YAML for `key` alone, with every reference and included file filled in."""
    with _blaming(source, key):
        document = yaml.compose(resolve_references(_excerpt(layer, [key])))
    assert document
    return dump({key: arguments(document)[key]})


def _excerpt(layer: Layer, keys: Iterable[str]) -> io.StringIO:
    return io.StringIO(dump({key: layer[key] for key in reachable(layer, keys)}))


@contextmanager
def _blaming(source: Path, key: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # whatever the classes that the YAML names may raise
        # HyperPyYAML puts the class's name before the message, as a further argument.
        is_text = error.args and all(isinstance(part, str) for part in error.args)
        cause = ": ".join(error.args) if is_text else error
        if "There is no such class" in str(cause):
            advice = "if it is your own, name its folder with --module_folders or put that on PYTHONPATH"
            raise InputError(f"{one_line(cause)}; {advice}") from error
        raise InputError(f"{source}: could not build {key}: {one_line(cause)}") from error
