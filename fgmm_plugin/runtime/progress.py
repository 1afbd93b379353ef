"""Progress bars: on a terminal only, for the main process only, and only for steps that take a while."""

import os
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

DELAY_SECONDS = 0.2


def progress(label: str, items: Iterable[Any] | None = None, total: int | None = None) -> tqdm:
    """A bar to iterate over `items` with, or to `update` until `total`."""
    is_main_process = os.environ.get("RANK", "0") == "0"
    is_wanted = is_main_process and not os.environ.get("TQDM_DISABLE")
    # Given None, tqdm shows the bar only on a terminal.
    disable = None if is_wanted else True
    return tqdm(items, label, total, leave=False, disable=disable, delay=DELAY_SECONDS)
