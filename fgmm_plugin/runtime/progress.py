"""Progress bars: on a terminal only, for the first rank only, and only for steps that take a while."""

import os
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(label: str, items: Iterable[Any] | None = None, total: int | None = None) -> tqdm:
    follower = os.environ.get("RANK", "0") != "0"
    return tqdm(items, label, total, leave=False, disable=follower or None, delay=0.2)
