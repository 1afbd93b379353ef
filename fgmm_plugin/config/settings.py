"""A run's settings: every layer merged, checked, and ready for HyperPyYAML to evaluate."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError, check_range
from .axes import Axis, Point
from .changes import Change, from_overrides
from .document import Document
from .effects import SWEEP_KEYS, effective_axes, idle_changes, side_effect_keys, used_keys, withhold_fuzzy_arguments
from .evaluate import build, evaluate, resolved_text
from .files import allow_imports_from, find_recipe, is_shipped
from .layers import Layer, arguments, kind, mapping_node, references, walk
from .merge import Recipe, merge, read_recipe
from .run_options import RUN_OPTIONS, take_run_option
from .saved import saved_text
from .values import to_node

__all__ = ["Settings", "build"]
# The arguments that `debug` cuts short, and the setting that each then takes.
DEBUG_LIMITS = {
    "max_iter": "debug_epochs",
    "iterations": "debug_epochs",
    "epochs": "debug_epochs",
    "steps": "debug_batches",
}
CHOSEN_BY_HAND = (
    "backend",
    "corpus",
    "prepare",
    "model",
    "system",
    "sample_rate",
    "score_norm",
    "cohort_size",
    "threshold_rule",
    "calibrate_by_length",
    "development",
)


@dataclass(frozen=True)
class Settings:
    """Made by `compose`. `settings[key]` is a plain value, and `settings.build(key)` an object."""

    document: Document
    recipe: Path
    idle: dict[str, str]  # in a sweep: the labels of the settings that have no effect, and a message for each
    axes: list[Axis]  # in a sweep: those that have an effect

    @classmethod
    def compose(
        cls, recipe: str | Path, overrides: Mapping[str, Any] | None = None, point: Point | None = None
    ) -> "Settings":
        """Merge the layers. A setting that would have no effect raises InputError.

        recipe: a shipped recipe's name, or a YAML file.
        overrides: values by key, such as {"vad.range_db": 25}. Text is read as on the command line.
        point: in a sweep, which system to compose. A setting need then only suit another: it is noted in `idle`.
        """
        path = find_recipe(str(recipe))
        settings = cls._merge(path, overrides or {}, point)
        suggested = None if point else settings._suggested_backend()
        if suggested:
            # A setting that the suggested back-end has no use for shows that the user means the default one.
            with suppress(InputError):
                return cls._merge(path, {"backend": suggested, **(overrides or {})}, point)
        return settings

    @classmethod
    def _merge(cls, path: Path, overrides: Mapping[str, Any], point: Point | None) -> "Settings":
        files = read_recipe(path)
        changes = from_overrides(overrides)
        document = merge(files, changes, point)
        _allow_imports(document, path)
        idle = _idle(document, files)
        _take_run_options(document, idle)
        if not point:
            _refuse_idle(idle, changes)
        _check_placeholders(document.nodes)
        axes = effective_axes(document)
        withhold_fuzzy_arguments(document)
        settings = cls(document, path, idle, axes)
        settings._make_repeatable()
        settings._cut_short_if_debugging()
        return settings

    @property
    def nodes(self) -> Layer:
        """Every key's unbuilt YAML node."""
        return self.document.nodes

    def __getitem__(self, key: str) -> Any:
        return evaluate(self.nodes, key, self.recipe)

    def listed(self, key: str) -> list[Any]:
        """The values under `key`, where a recipe may give one without a list around it."""
        values = self[key]
        if isinstance(values, list | tuple):
            return list(values)
        return [] if values in (None, "") else [values]

    def names(self, key: str) -> list[str]:
        """The distinct `listed` values, as text."""
        return list(dict.fromkeys(map(str, self.listed(key))))

    def build(self, key: str) -> Any:
        """The object under `key`. Only what it refers to is built, after keys such as `__set_seed`."""
        built = evaluate(self.nodes, key, self.recipe, first=side_effect_keys(self.nodes))
        if isinstance(built, partial):
            # HyperPyYAML leaves the arguments of a !name: unchecked until it is called.
            try:
                inspect.signature(built.func).bind_partial(*built.args, **built.keywords)
            except TypeError as error:
                raise InputError(f"{self.recipe}: could not build {key}: {error}") from None
        return built

    def text(self) -> str:
        """Every setting in use, as YAML that `load_hyperpyyaml` reads and `fgmm run` repeats."""
        return saved_text(self.document, {part: str(self[part]) for part in ("backend", "frontend")})

    def standalone(self, key: str) -> str:
        """YAML for the object under `key` alone, with every reference filled in."""
        return resolved_text(self.nodes, key, self.recipe)

    def output_folder(self, suffix: str) -> Path:
        """The setting `output_folder`, or else results/RECIPE-`suffix`."""
        name = self.recipe.resolve().parents[1].name.lower() if is_shipped(self.recipe) else self.recipe.stem
        ending = "-debug" if self["debug"] else ""
        folder = self.folder("output_folder", Path("results", f"{name}-{suffix}{ending}"))
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: the output folder is a file")
        return folder

    def folder(self, key: str, default: Path) -> Path:
        """The path under `key`, or `default` if that is empty."""
        value = self[key]
        return Path(str(value)).expanduser() if value else default

    def _suggested_backend(self) -> str | None:
        """What the recipe suggests for this data, unless a change says what to run, or how to train or prepare it."""
        changed = {change.path[0] for change in self.document.changes}
        if "suggested_backend" not in self.nodes or not changed.isdisjoint(CHOSEN_BY_HAND):
            return None
        return str(self["suggested_backend"](self["data_folder"], self["background_list"]))

    def _make_repeatable(self) -> None:
        """So that `text` means the same in another working folder."""
        if not self["data_folder"]:
            raise InputError("--data_folder is required")
        data_folder = Path(str(self["data_folder"])).expanduser().absolute()
        # The other corpus's preparation is in the document now, and must not be fetched again.
        self.document.add_layer({"data_folder": to_node(data_folder), "corpus": to_node("")}, owner=None)

    def _cut_short_if_debugging(self) -> None:
        if not self["debug"]:
            return
        for limit in set(DEBUG_LIMITS.values()):
            check_range(limit, self[limit], 1, whole=True)
        for key in used_keys(self.nodes):
            for node in list(walk(self.nodes[key])):
                given = arguments(node)
                if node.tag.startswith("!new:fgmm_plugin.") and given:
                    limits = {name: to_node(self[limit]) for name, limit in DEBUG_LIMITS.items() if name in given}
                    node.value = mapping_node(given | limits).value


def _allow_imports(document: Document, recipe: Path) -> None:
    """Put the folders of the user's YAML files on the path, and keep them in `module_folders` for a rerun."""
    listed = evaluate(document.nodes, "module_folders", recipe) or []
    folders = [Path(str(name)).expanduser() for name in (listed if isinstance(listed, list) else [listed])]
    users_folders = [file.parent for file in document.files if not is_shipped(file)]
    for folder in folders + users_folders:
        allow_imports_from(folder)
    # Only those with modules: a rerun would otherwise add each output folder to the list.
    folders += [folder for folder in users_folders if any(folder.glob("*.py")) or any(folder.glob("*/__init__.py"))]
    node = to_node(list(dict.fromkeys(folder.absolute() for folder in folders)))
    node.start_mark = document.nodes["module_folders"].start_mark
    document.nodes["module_folders"] = node


def _idle(document: Document, recipe: Recipe) -> dict[str, str]:
    """The changes without effect. One in a file is no mistake if it had an effect until a later layer came."""
    idle = idle_changes(document)
    for position, change in enumerate(document.changes):
        later = document.changes[position + 1 :]
        if any(other.path == change.path and other.file != change.file for other in later):
            idle.pop(change.label, None)
    for count in range(len(recipe.changes), 0, -1):
        if not any(change.file and change.label in idle for change in document.changes):
            break
        with suppress(InputError):  # a file need not be complete without the later ones
            point = Point(document.point.positions) if document.point else None
            earlier = merge(replace(recipe, changes=recipe.changes[:count]), [], point)
            idle_earlier = idle_changes(earlier)
            for change in earlier.changes:
                if change.label not in idle_earlier:
                    idle.pop(change.label, None)
    return idle


def _take_run_options(document: Document, idle: dict[str, str]) -> None:
    """A key that is a run option of SpeechBrain's is taken as that, unless the YAML has its own use for it."""
    last_given = {change.path[0]: change for change in document.changes if change.path[0] in RUN_OPTIONS}
    referred_to = {key for node in document.nodes.values() for key in references(node)}
    for name, change in last_given.items():
        if name not in referred_to and name in document.nodes:
            idle.pop(change.label, None)
            take_run_option(change.label, name, str(document.nodes[name].value))


def _refuse_idle(idle: dict[str, str], overrides: list[Change]) -> None:
    if idle:
        raise InputError(next(iter(idle.values())))
    for change in overrides:
        if change.path[0] in (*SWEEP_KEYS, "published"):
            raise InputError(f"{change.label} has no effect on a single run; it is for fgmm compare")


def _check_placeholders(nodes: Layer) -> None:
    for key in used_keys(nodes):
        if kind(nodes[key]) == "!PLACEHOLDER":
            raise InputError(f"--{key} is required")
