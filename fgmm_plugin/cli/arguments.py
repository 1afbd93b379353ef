"""Argparse, extended with the `--KEY VALUE` settings that can follow a recipe."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from ..config.run_options import FLAGS
from .reporting import ERROR_STATUS

if TYPE_CHECKING:
    from ..config.settings import Settings

Command = Callable[[Namespace], int | None]  # may return an exit status
RECIPES = (
    "ti46, timit, timit/five_women, timit/closed_set, fsdd, an4, librispeech, librispeech/dev, librispeech/test, "
    "voxceleb, custom, another folder of recipes/, or a YAML file"
)


class Parser(ArgumentParser):
    """Reports a mistake in one line. After `take_settings`, it gathers `--KEY VALUE` pairs in `overrides`."""

    def __init__(self, prog: str | None = None, **options: Any) -> None:
        super().__init__(prog, allow_abbrev=False, **options)
        self.takes_settings = False

    def take_settings(self, recipe: str | None = None) -> None:
        """Take any setting of `recipe`; without one, the recipe is the first argument."""
        self.takes_settings = True
        if recipe:
            self.set_defaults(recipe=recipe)
            self.usage = "%(prog)s [--KEY VALUE ...]"
        else:
            self.add_argument("recipe", metavar="RECIPE", help=RECIPES)
            self.usage = "%(prog)s RECIPE --data_folder DIR [--output_folder OUT] [--KEY VALUE ...]"

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if not self.takes_settings:
            return super().parse_known_args(args, namespace)
        others, overrides = self._split_off_settings(args)
        if "--help" in others or "-h" in others:
            self._print_help_with_settings(others, overrides)
        options, unknown = super().parse_known_args(others, namespace)
        options.overrides = overrides
        return options, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(ERROR_STATUS, f"{self.prog}: error: {message}\n")

    def _split_off_settings(self, arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """Argparse cannot do this, as it would take the value of a key that it doesn't know for the recipe."""
        others = []
        overrides = {}
        words = list(arguments)
        while words:
            word = words.pop(0)
            if not word.startswith("--") or word == "--help":
                others.append(word)
                continue
            key, has_value, value = word[2:].partition("=")
            key = key.replace("-", "_")
            overrides[key] = value if has_value else self._take_value(key, words)
        return others, overrides

    def _take_value(self, key: str, words: list[str]) -> str:
        following = words[0] if words else "--"
        if key in FLAGS and following.lower() not in ("true", "false"):
            return "true"
        if following.startswith("--"):
            self.error(f"--{key} needs a value")
        return words.pop(0)

    def _print_help_with_settings(self, words: list[str], overrides: dict[str, str]) -> NoReturn:
        from ..config.listing import list_settings

        named = [word for word in words if not word.startswith("-")]
        recipe = named[0] if named else "custom"
        settings = list_settings(recipe, overrides)
        self.print_help()
        print(settings)
        self.exit()


class Commands:
    """The sub-commands of a parser."""

    def __init__(self, parser: Parser) -> None:
        self._subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(self, function: Command, purpose: str) -> Parser:
        """Add a command named after `function`. Returns its parser, for `add_argument`."""
        parser = self._subparsers.add_parser(function.__name__, help=purpose, description=purpose)
        parser.set_defaults(command=function)
        return parser


def parse_recipe_arguments(arguments: Sequence[str]) -> "Settings":
    """The settings for `train.py RECIPE --KEY VALUE ...`. Takes `sys.argv[1:]`, and answers `--help`."""
    from ..config.settings import Settings

    parser = Parser(description="Train and test one system.")
    parser.take_settings()
    options = parser.parse_args(list(arguments))
    return Settings.compose(options.recipe, options.overrides)
