"""How a command's warnings and errors reach the terminal."""

import io
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from ..errors import InputError, one_line

ERROR_STATUS = 2  # as in grep, where 1 means "no"
INTERRUPTED_STATUS = 130


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Print the package's warnings, and turn an error into one line and an exit status of 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal can show every name
    logger = logging.getLogger("fgmm_plugin")
    handler = _warning_handler()
    logger.addHandler(handler)
    try:
        yield
    except InputError as error:
        _fail(one_line(error))
    except BrokenPipeError:
        # Python flushes stdout as it exits, which would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(ERROR_STATUS)
    except OSError as error:
        cause = error.strerror or str(error)
        _fail(f"{error.filename}: {cause}" if error.filename else cause)
    except KeyboardInterrupt:
        print("fgmm: interrupted", file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
    except Exception:
        # A bug keeps its traceback, but not Python's status of 1, which a script would take for a rejection.
        traceback.print_exc()
        sys.exit(ERROR_STATUS)
    finally:
        logger.removeHandler(handler)


def _warning_handler() -> logging.Handler:
    is_main_process = os.environ.get("RANK", "0") == "0"
    handler = logging.StreamHandler()
    handler.setLevel(logging.WARNING if is_main_process else logging.ERROR)
    handler.setFormatter(logging.Formatter("fgmm: warning: %(message)s"))
    return handler


def _fail(message: str) -> NoReturn:
    print(f"fgmm: error: {message}", file=sys.stderr)
    sys.exit(ERROR_STATUS)
