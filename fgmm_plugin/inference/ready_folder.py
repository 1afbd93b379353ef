"""A model folder that is made from a ready model. It holds its own copy of the weights, so it stands alone."""

from pathlib import Path

from ..errors import InputError, check_choice
from ..system import Gallery, TrainedSystem
from ..system.ready_made import READY_MODELS, hyperparams, ready_system
from ..system.speakers import EnrolledInMemory
from ..system.summary import summarise_ready_made
from .model_folder import LOCK_FILE, ModelFolder, locked
from .swap import STAGING, commit_swap

# What a file manager, or a creation that was killed, leaves in a folder that is as good as empty.
CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", LOCK_FILE, STAGING}


def is_vacant(path: Path) -> bool:
    """Whether nothing is there, or an empty folder."""
    if path.is_dir():
        return all(entry.name in CLUTTER for entry in path.iterdir())
    return not path.exists() and not path.is_symlink()


def open_ready_folder(path: Path, name: str | None) -> ModelFolder:
    """The model folder at `path`, which is made first if that is vacant. If `name` is given, it must be that model."""
    if name is not None:
        check_choice("the ready model", name, READY_MODELS)
    if is_vacant(path):
        _create(path, name or "ready")
    folder = ModelFolder(path)
    weights = folder.metadata["backends"][0].get("weights", [])
    if name is not None and weights[-1:] != [name]:
        raise InputError(f"{path}: already holds another model than {name}; name a new folder for that one")
    return folder


def _create(path: Path, name: str) -> None:
    """The folder becomes a model all at once, so a kill or a second creator cannot leave half of one."""
    system = ready_system(name)
    nobody = EnrolledInMemory(Gallery([], []), [], [], [])
    trained = TrainedSystem(system, nobody, summarise_ready_made(system))
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be made ({error.strerror})") from None
    with locked(path):
        if is_vacant(path):
            ModelFolder.create(path / STAGING, hyperparams(name), trained)
            commit_swap(path)
