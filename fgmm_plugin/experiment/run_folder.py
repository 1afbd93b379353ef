"""A run's output folder: its files and its model, replaced as one.

The old results go first, then the model changes in one step, then the new results arrive. So wherever a kill falls,
there is a whole model, and any scores beside it are its own.
"""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..inference import swap
from ..inference.model_folder import ModelFolder, locked, own_files
from ..runtime.files import digest, file_digest
from . import unrecorded
from .output_folder import OutputFolder, first_free_name

logger = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model"
        self._files = OutputFolder(path, "run", unrecorded.run_files)
        self._model_record = OutputFolder(path, "model")

    def check(self, names: list[str], recipe: Path) -> None:
        """Refuse if someone else's file is where the model or one of `names` will go."""
        saved_settings = self.path / "hyperparams.yaml"
        if "hyperparams.yaml" in self._files.recorded() and saved_settings.resolve() == recipe.resolve():
            # Editing a run's settings and running them again is ordinary. The edited file is then kept aside.
            names = [name for name in names if name != "hyperparams.yaml"]
        self._files.check(names)

        if self.model.is_symlink():
            raise self._files.in_the_way(self.model, "is a link to another folder")
        if (self.model / "speakers").is_file():
            raise self._files.in_the_way(self.model / "speakers", "is a file, where a folder is needed")
        holds_our_model = self._model_record.recorded() or own_files(self.model) or swap.swap_is_pending(self.model)
        if not holds_our_model:
            self._model_record.check(f"model/{name}" for name in swap.FIXED_FILES)

    @contextmanager
    def replacing(self, write_model: Callable[[Path], None]) -> Iterator[Path]:
        """Yield an empty folder. Its files, and the model that `write_model` writes, then replace the last run."""
        with self._files.staging() as stage:
            yield stage
            self.model.mkdir(exist_ok=True)
            # The lock is the one that enrolment takes, so nobody is enrolled into a model that is about to go.
            with locked(self.model):
                try:
                    self._replace_all(write_model)
                finally:
                    swap.finish_swap(self.model)
            swap.clear_abandoned_staging(self.path)

    def _replace_all(self, write_model: Callable[[Path], None]) -> None:
        new_model = self.model / swap.STAGING
        if swap.model_files(self.model) and not self._model_is_as_written():
            self._keep_model_aside()
        write_model(new_model)

        old_checksums = self._model_record.recorded().get("model", [])
        new_checksums = [_checksum(new_model)]
        self._model_record.record({"model": old_checksums + new_checksums})
        with self._files.swapping():
            swap.commit_swap(self.model)
        self._model_record.record({"model": new_checksums})

    def _model_is_as_written(self) -> bool:
        recorded = self._model_record.recorded()
        if "model" not in recorded:
            return ModelFolder.is_as_created(self.model)
        return _checksum(self.model) in recorded["model"]

    def _keep_model_aside(self) -> None:
        """Copy the model's own files to model.N, which appears only once it is whole."""
        copy = self.model / swap.STAGING
        (copy / "speakers").mkdir(parents=True)
        for path in swap.model_files(self.model):
            shutil.copy2(path, copy / path.relative_to(self.model))
        aside = first_free_name(self.model)
        copy.rename(aside)
        logger.warning("%s was changed after it was trained, so it is kept as %s", self.model, aside)


def _checksum(model: Path) -> str:
    files = swap.model_files(model)
    return digest([(path.relative_to(model).as_posix(), file_digest(path)) for path in files])
