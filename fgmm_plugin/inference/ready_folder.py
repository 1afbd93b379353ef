"""New model folders, of a ready model or a fetched one. Each has its own copy of the weights, and stands alone."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import InputError
from ..runtime.files import write_file
from ..system import Gallery, Speaker, System, TrainedSystem
from ..system.ready_made import hyperparams
from ..system.speakers import EnrolledInMemory
from ..system.summary import summarise_ready_made
from .model_folder import LOCK_FILE, ModelFolder, locked
from .swap import STAGING, commit_swap, model_files

# What a file manager leaves in a folder that is as good as empty.
CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def is_vacant(path: Path) -> bool:
    """Whether nothing is there, or a folder with nothing but clutter and what a killed creation left."""
    if not path.is_dir():
        return not path.exists() and not path.is_symlink()
    return all(entry.name in {*CLUTTER, STAGING} or _is_our_lock(entry) for entry in path.iterdir())


def create_ready_folder(path: Path, name: str, system: System, speakers: Sequence[Speaker] = ()) -> bool:
    """Store the ready model `name`, which `system` is. False if `path` is not vacant, and then nothing is written."""

    def write(staging: Path) -> None:
        nobody = EnrolledInMemory(Gallery([], []), [], [], [])
        ModelFolder.create(staging, hyperparams(name), TrainedSystem(system, nobody, summarise_ready_made(system)))
        # They count as enrolled afterwards, since a run replaces without a copy a folder that is as it was created.
        staged = ModelFolder(staging)
        for speaker in speakers:
            staged.write_speaker(speaker)

    return _fill(path, write)


def copy_model(source: ModelFolder, path: Path) -> bool:
    """Copy a model's own files. False if `path` is not vacant."""

    def write(staging: Path) -> None:
        for file in model_files(source.path):
            write_file(staging / file.relative_to(source.path), file.read_bytes())

    return _fill(path, write)


def check_holds(folder: ModelFolder, name: str) -> None:
    """Refuse a folder that was not made from the ready model `name`."""
    weights = folder.metadata["backends"][0].get("weights", [])
    if weights[-1:] != [name]:
        raise InputError(f"{folder.path}: already holds another model than {name}; name a new folder for that one")


def _fill(path: Path, write_model: Callable[[Path], None]) -> bool:
    """A vacant folder becomes a model all at once, so a kill or a second creator cannot leave half of one."""
    if not is_vacant(path):
        return False
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be made ({error.strerror})") from None
    with locked(path):
        if not is_vacant(path):
            return False
        write_model(path / STAGING)
        commit_swap(path)
    return True


def _is_our_lock(path: Path) -> bool:
    """Ours is empty. Taking the lock could wipe another file of that name."""
    return path.name == LOCK_FILE and path.is_file() and path.stat().st_size == 0
