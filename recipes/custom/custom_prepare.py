"""Your own data: lists of audio, or a folder for each speaker."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from fgmm_plugin.data.corpus import SYNTHETIC, SYNTHETIC_MARKER, Corpus
from fgmm_plugin.data.folders import as_text, find_speakers, warn_of_unused
from fgmm_plugin.data.manifests import clean_name, read_manifest
from fgmm_plugin.data.segments import Segment, by_speaker, hold_out
from fgmm_plugin.data.trial_lists import read_trials
from fgmm_plugin.errors import InputError

NAMES = {
    "background": ("background", "train"),
    "enrol": ("enrol", "enroll", "enrolment", "enrollment"),
    "test": ("test",),
}
MANIFEST_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")
TRIALS_NAME = re.compile(r"(trials|veri_test[^.]*)|(trials|veri_test.*)\.(txt|csv|tsv)")
# Without a test list, one part in this many of each speaker's audio is held out.
TEST_EVERY = 4


def prepare_custom(
    data_folder: str | Path,
    save_folder: str | Path | None = None,
    background_list: str = "",
    enrol_list: str = "",
    test_list: str = "",
    trial_list: str = "",
) -> Corpus:
    """Lists that are not named are looked for in `data_folder`. Without any, it holds speaker folders.

    Each list is a manifest, a Kaldi data folder or a folder of speaker folders.
    save_folder: where manifests are written, if given.
    """
    folder = Path(data_folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such data folder")
    background_path = _given(folder, background_list) or _find_list(folder, NAMES["background"])
    enrol_path = _given(folder, enrol_list) or _find_list(folder, NAMES["enrol"])
    test_path = _given(folder, test_list) or _find_list(folder, NAMES["test"])
    trials_path = _given(folder, trial_list) or _find_trials(folder, test_path)
    if not test_path and (enrol_path or trials_path):
        raise _missing_list(folder, "test" if enrol_path else "enrol")
    if test_path and not enrol_path:
        raise _missing_list(folder, "enrol")

    lists = [path for path in (background_path, enrol_path, test_path) if path]
    accounted_for = [*lists, folder / SYNTHETIC_MARKER]
    if trials_path:
        accounted_for.append(trials_path)
    background = _read(background_path, folder, accounted_for) if background_path else []
    if enrol_path and test_path:
        enrol = _read(enrol_path, folder, accounted_for)
        test = _read(test_path, folder, accounted_for)
        # A manifest says itself which files count.
        if all(_is_tree(path) and path.parent == folder for path in lists):
            warn_of_unused(folder, accounted_for)
    else:
        enrol, test = _hold_out_tests(_speaker_folders(folder, accounted_for))

    description = SYNTHETIC if (folder / SYNTHETIC_MARKER).exists() else ""
    trials = read_trials(trials_path) if trials_path else None
    return Corpus.build(enrol, test, background, trials, description, held_out=not test_path).save(save_folder)


def default_backend(data_folder: str | Path, background_list: str = "") -> str:
    """Without background speakers there is too little to train on, so a model that ships trained does better."""
    folder = Path(str(data_folder)).expanduser()
    has_background = background_list or not folder.is_dir() or _find_list(folder, NAMES["background"])
    return "gmm" if has_background else "ready"


def _missing_list(folder: Path, part: str) -> InputError:
    return InputError(f"{folder}: no {part}.csv, {part}.json or {part}/; or name it with --{part}_list")


def _given(folder: Path, name: str) -> Path | None:
    """A list that the user named: in the data folder if it is there, and otherwise where the name leads."""
    if not name:
        return None
    path = Path(str(name)).expanduser()
    return folder / path if (folder / path).exists() else path


def _find_list(folder: Path, names: tuple[str, ...]) -> Path | None:
    """A manifest comes before a folder of the same name, which is likely the audio that it lists."""
    entries = sorted(folder.iterdir())
    manifests = [path for path in entries if path.stem.lower() in names and path.suffix.lower() in MANIFEST_SUFFIXES]
    folders = [path for path in entries if path.name.lower() in names and path.is_dir()]
    return _only(manifests or folders)


def _find_trials(folder: Path, test_list: Path | None) -> Path | None:
    """Kaldi keeps the trials in the test folder, and VoxCeleb calls them veri_test."""
    entries = sorted(folder.iterdir())
    if test_list and test_list.is_dir():
        entries += sorted(test_list.iterdir())
    return _only([path for path in entries if TRIALS_NAME.fullmatch(path.name.lower()) and path.is_file()])


def _only(found: list[Path]) -> Path | None:
    if len(found) > 1:
        raise InputError(
            f"both {found[0]} and {found[1].name} could be meant; name one with --background_list, "
            "--enrol_list, --test_list or --trial_list"
        )
    return found[0] if found else None


def _is_tree(path: Path) -> bool:
    return path.is_dir() and not (path / "wav.scp").exists()


def _read(path: Path, data_folder: Path, leave_out: Collection[Path]) -> list[Segment]:
    if _is_tree(path):
        return _speaker_folders(path, leave_out)
    return read_manifest(path, data_folder)


def _speaker_folders(folder: Path, leave_out: Collection[Path]) -> list[Segment]:
    """A recording's ID is its path within `folder`."""
    segments = []
    for speaker_folder, paths in find_speakers(folder, leave_out).items():
        speaker = clean_name(as_text(speaker_folder.name))
        for path in paths:
            segment_id = clean_name(as_text(path.relative_to(folder).as_posix()))
            segments.append(Segment.whole(segment_id, speaker, path))
    if not segments:
        raise InputError(f"{folder}: holds neither enrol.csv and test.csv nor folders of audio")
    return segments


def _hold_out_tests(segments: Sequence[Segment]) -> tuple[list[Segment], list[Segment]]:
    enrol = []
    test = []
    for spoken in by_speaker(segments).values():
        kept, held_out = hold_out(spoken, TEST_EVERY)
        enrol += kept
        test += held_out
    return enrol, test
