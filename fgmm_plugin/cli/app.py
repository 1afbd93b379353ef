"""The `fgmm` command.

To add a command, write its function in `experiments` or `recognition` and add it in that module's `declare`.
Each function imports what it needs when it is called, so that `fgmm --help` starts at once.
"""

import sys
from collections.abc import Sequence

from .. import __version__
from . import experiments, recognition
from .arguments import Commands, Parser
from .reporting import reporting_errors


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. Returns if it succeeds, and otherwise exits with its status: 2 for any error."""
    parser = Parser("fgmm", description="Speaker recognition with GMMs, fuzzy GMMs and embedding baselines.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = Commands(parser)
    experiments.declare(commands)
    recognition.declare(commands)
    with reporting_errors():
        options = parser.parse_args(arguments)
        status = options.command(options)
    if status:
        sys.exit(status)
