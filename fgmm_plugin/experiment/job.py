"""What a run or a comparison works with, from its start to its end."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..config.settings import Settings
from ..runtime.cache import Cache
from ..runtime.launch import joined
from ..runtime.parallel import ProcessGroup
from ..runtime.versions import versions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    settings: Settings
    output_folder: Path
    processes: ProcessGroup  # under torchrun all ranks train and test, and only the main one writes
    cache: Cache
    log: io.StringIO = field(default_factory=io.StringIO)  # all that the package has logged so far


@contextmanager
def start_job(settings: Settings, output_folder: Path) -> Iterator[Job]:
    """Start the log, join the other torchrun ranks and open the cache. The block's end undoes all three."""
    cache_folder = settings.folder("cache_folder", output_folder / "cache")
    with (
        _captured_log() as log,
        joined(settings["device"], settings["distributed_backend"]) as processes,
        Cache(cache_folder, settings["cache_limit_gb"]) as cache,
    ):
        logger.info("%s", ", ".join(f"{name} {version}" for name, version in versions().items()))
        yield Job(settings, output_folder, processes, cache, log)
        # A rank that closed its cache early could prune what a slower one has yet to read.
        processes.wait()


@contextmanager
def _captured_log() -> Iterator[io.StringIO]:
    log = io.StringIO()
    handler = logging.StreamHandler(log)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    package_logger = logging.getLogger("fgmm_plugin")
    level = package_logger.level
    package_logger.setLevel(logging.INFO)
    package_logger.addHandler(handler)
    try:
        yield log
    finally:
        package_logger.removeHandler(handler)
        package_logger.setLevel(level)
