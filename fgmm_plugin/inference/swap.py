"""Replacing the model in a folder, so that a kill at any point leaves the old model or the new one.

The folder itself stays, with its lock and whatever else its owner keeps there. The new model passes through three
hidden folders within it, and each step from one to the next is a single rename:

    .fgmm-staging      being written. The old model is in force, and after a kill this is deleted.
    .fgmm-incoming     whole. The new model is in force, and the old one's files are being deleted.
    .fgmm-installing   its files are moving into place.

Whoever next takes the folder's lock finishes what a kill interrupted.
"""

import re
import shutil
from pathlib import Path

from ..runtime.files import SCRATCH_NAME

STAGING = ".fgmm-staging"
INCOMING = ".fgmm-incoming"
INSTALLING = ".fgmm-installing"
# Release 0.1 staged a whole run, beside the model.
RUN_STAGING = re.compile(r"\.staging-[a-z0-9_]{8}")
# model.json vouches for the rest, so it is the first to go and the last to arrive.
FIXED_FILES = ("model.json", "hyperparams.yaml", "system.safetensors", "speaker-names.json")
SPEAKER_FILE = re.compile(r"[0-9a-f]{32}\.safetensors")
# What the YAML of every model holds. It is the first file to be written.
SIGNATURE = b"!new:fgmm_plugin.system.System"


def model_files(folder: Path) -> list[Path]:
    """The files in `folder` that bear the names of a model's own, with model.json first."""
    fixed = [folder / name for name in FIXED_FILES]
    speakers = [path for path in sorted(folder.glob("speakers/*")) if SPEAKER_FILE.fullmatch(path.name)]
    return [path for path in fixed + speakers if path.is_file()]


def commit_swap(folder: Path) -> None:
    """Put the model that was written to `folder / STAGING` in force. Call it holding the folder's lock."""
    (folder / STAGING).rename(folder / INCOMING)
    finish_swap(folder)


def swap_is_pending(folder: Path) -> bool:
    """Whether a new model is in force whose files are not all in place yet."""
    return _is_real_folder(folder / INCOMING) or _is_real_folder(folder / INSTALLING)


def finish_swap(folder: Path) -> None:
    """Complete a swap that was committed, and clear one that was not. Call it holding the folder's lock."""
    if _is_real_folder(folder / STAGING):
        shutil.rmtree(folder / STAGING)

    if _is_real_folder(folder / INCOMING):
        for old_file in model_files(folder):
            old_file.unlink()
        (folder / INCOMING).rename(folder / INSTALLING)

    if _is_real_folder(folder / INSTALLING):
        (folder / "speakers").mkdir(exist_ok=True)
        for new_file in reversed(model_files(folder / INSTALLING)):
            new_file.replace(folder / new_file.relative_to(folder / INSTALLING))
        shutil.rmtree(folder / INSTALLING)


def clear_abandoned_staging(output_folder: Path) -> None:
    """Delete the staging folders, with their voice data, that killed runs of release 0.1 left beside the model."""
    for path in output_folder.glob(".staging-*"):
        is_ours = RUN_STAGING.fullmatch(path.name) and _is_real_folder(path) and _holds_only_our_model(path / "model")
        # The folders that such a run was replacing can hold their owner's files.
        if is_ours and not any(path.glob("old-*")):
            shutil.rmtree(path)


def _holds_only_our_model(folder: Path) -> bool:
    """Whether it holds a model that this package wrote, whole or in part, and nothing else."""
    hyperparams = folder / "hyperparams.yaml"
    if not _is_real_folder(folder) or not hyperparams.is_file() or SIGNATURE not in hyperparams.read_bytes():
        return False
    expected = {*model_files(folder), folder / "speakers"}
    return all(path in expected or SCRATCH_NAME.fullmatch(path.name) for path in folder.rglob("*"))


def _is_real_folder(path: Path) -> bool:
    # A link, in a model from elsewhere, could lead to anyone's files.
    return path.is_dir() and not path.is_symlink()
