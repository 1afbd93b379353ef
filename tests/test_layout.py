"""The folders show the pipeline, and imports point one way along it."""

import ast
from importlib.util import resolve_name

from helpers import ROOT

PACKAGE = ROOT / "fgmm_plugin"
# Each may import only those before it.
ORDER = [
    "errors",
    "naming",
    "runtime",
    "metrics",
    "mixture",
    "data",
    "frontend",
    "scoring",
    "backends",
    "config",
    "system",
    "inference",
    "evaluation",
    "report",
    "experiment",
    "cli",
]


def imported_parts(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("fgmm_plugin."))


def imports_of(part):
    files = [PACKAGE / f"{part}.py"] if (PACKAGE / f"{part}.py").exists() else (PACKAGE / part).rglob("*.py")
    return {imported for path in files for imported in imported_parts(path)} - {part, "__version__"}


def test_every_folder_and_top_module_has_a_place_in_the_order():
    parts = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert parts == {*ORDER, "__init__", "__main__"}


def test_imports_point_one_way():
    against_the_order = {part: imports_of(part) - set(ORDER[:index]) for index, part in enumerate(ORDER)}
    assert not any(against_the_order.values()), against_the_order
    assert "system" in imports_of("inference")


def test_the_mixtures_know_tensors_only():
    assert imports_of("mixture") == {"errors"}
