"""The code that a module's results depend on: its source, and that of all it imports, directly or not.

This package and the user's own modules count by their text. Installed libraries count by their version.
"""

import ast
import importlib.metadata
import importlib.util
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .files import digest, file_digest

PACKAGE_FOLDER = Path(__file__).parents[1]
STARTED = time.time()


@dataclass(frozen=True)
class SourceFile:
    digest: str
    imported_files: frozenset[Path]
    imported_libraries: frozenset[str]


@cache
def source_digest(module: str) -> str | None:
    """Changes with any code that an imported module can run. None if it has no source file, as in a notebook."""
    top_level = module.partition(".")[0]
    if top_level in sys.stdlib_module_names:
        return module
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    if not path.is_file():
        return None
    if _is_library(path) or path.suffix != ".py":
        return digest(file_digest(path), _library_version(top_level))
    sources = [_read_source(file) for file in dependencies(path)]
    libraries = {library for source in sources for library in source.imported_libraries}
    versions = [(library, _library_version(library)) for library in sorted(libraries)]
    return digest(sorted(source.digest for source in sources), versions)


def dependencies(path: Path) -> set[Path]:
    """The file itself and every source file that it leads to by imports, those inside functions too."""
    found = {path}
    pending = [path]
    while pending:
        new_files = _read_source(pending.pop()).imported_files - found
        found |= new_files
        pending += new_files
    return found


@cache
def _read_source(path: Path) -> SourceFile:
    """Read once for each process, which goes on running the code it loaded whatever is edited meanwhile."""
    files: set[Path] = set()
    libraries: set[str] = set()
    for level, parts in _imports(ast.parse(path.read_bytes())):
        if level > 0:
            files.update(_module_file(path.parents[level - 1], parts))
        elif parts[0] not in sys.stdlib_module_names:
            locations = _locations(parts[0])
            if any(map(_is_library, locations)):
                libraries.add(parts[0])
                continue
            for location in locations:
                files.update(_module_file(location, parts[1:]))
    # If it was edited after this process started, older code may be running, whose results later runs must not get.
    may_be_outdated = path.stat().st_mtime > STARTED
    return SourceFile(digest(file_digest(path), may_be_outdated), frozenset(files), frozenset(libraries))


def _imports(node: ast.AST) -> Iterator[tuple[int, list[str]]]:
    """Each imported name's leading dots and parts: `from ..data import audio` gives 2 and ["data", "audio"]."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield 0, alias.name.split(".")
    elif isinstance(node, ast.ImportFrom):
        parents = node.module.split(".") if node.module else []
        for alias in node.names:
            yield node.level, [*parents, alias.name]
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child)


def _module_file(location: Path, parts: list[str]) -> list[Path]:
    """The file, if there is one, that defines the name `parts` within the package or module at `location`."""
    for depth in range(len(parts), -1, -1):
        stem = location.joinpath(*parts[:depth])
        for candidate in (stem / "__init__.py", stem.with_suffix(".py")):
            if candidate.is_file():
                return [candidate]
    return []


@cache
def _locations(top_level: str) -> list[Path]:
    """A top-level package's folders or a module's file, found without importing it."""
    try:
        spec = importlib.util.find_spec(top_level)
    except ValueError:  # it was made in memory
        return []
    if spec is None:
        return []
    if spec.submodule_search_locations:
        return [Path(folder) for folder in spec.submodule_search_locations]
    return [Path(spec.origin)] if spec.origin else []


def _is_library(path: Path) -> bool:
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return is_installed and not path.is_relative_to(PACKAGE_FOLDER)


@cache
def _library_version(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:  # it is distributed under another name
        return " ".join(map(importlib.metadata.version, _distributions().get(name, [])))


_distributions = cache(importlib.metadata.packages_distributions)
