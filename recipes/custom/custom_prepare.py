"""Your own data: lists of audio, or a folder for each speaker."""

from pathlib import Path

from fgmm_plugin.data.corpus import SYNTHETIC, SYNTHETIC_MARKER, Corpus
from fgmm_plugin.data.manifests import clean_name, read_manifest
from fgmm_plugin.data.segments import Segment, by_speaker, find_audio, hold_out
from fgmm_plugin.data.trial_lists import read_trials
from fgmm_plugin.errors import InputError

NAMES = {
    "background": ("background", "train"),
    "enrol": ("enrol", "enroll", "enrolment", "enrollment"),
    "test": ("test",),
}
TEST_EVERY = 4


def prepare_custom(
    data_folder: str | Path,
    save_folder: str | Path | None = None,
    background_list: str = "",
    enrol_list: str = "",
    test_list: str = "",
    trial_list: str = "",
) -> Corpus:
    """Lists that are not named are looked for in `data_folder`. Without any, it holds speaker folders."""
    folder = Path(data_folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such data folder")
    named = {"background": background_list, "enrol": enrol_list, "test": test_list}
    lists = {part: _given(folder, name) or _find_list(folder, NAMES[part]) for part, name in named.items()}
    trials = _given(folder, trial_list) or _find_trials(folder, lists["test"])
    if bool(lists["enrol"]) != bool(lists["test"]) or (trials and not lists["test"]):
        missing = "test" if lists["enrol"] else "enrol"
        raise InputError(f"{folder}: no {missing}.csv, {missing}.json or {missing}/; or name it with --{missing}_list")
    parts = {part: _read(path, folder) if path else [] for part, path in lists.items()}
    if not lists["enrol"]:
        for segments in by_speaker(_speaker_folders(folder, lists["background"])).values():
            kept, held = hold_out(segments, TEST_EVERY)
            parts["enrol"] += kept
            parts["test"] += held
    description = SYNTHETIC if (folder / SYNTHETIC_MARKER).exists() else ""
    return Corpus.build(**parts, trials=read_trials(trials) if trials else None, description=description).save(
        save_folder
    )


def _given(folder: Path, name: str) -> Path | None:
    path = Path(str(name)).expanduser()
    return (folder / path if (folder / path).exists() else path) if name else None


def _find_list(folder: Path, names: tuple[str, ...]) -> Path | None:
    """A manifest comes before a folder of the same name, which is likely the audio that it lists."""
    entries = sorted(folder.iterdir())
    files = [p for p in entries if p.stem.lower() in names and p.suffix.lower() in (".csv", ".tsv", ".json")]
    return _only(files or [p for p in entries if p.name.lower() in names and p.is_dir()])


def _find_trials(folder: Path, test_list: Path | None) -> Path | None:
    beside = [folder, test_list] if test_list and test_list.is_dir() else [folder]
    files = [path for place in beside for path in sorted(place.iterdir()) if path.is_file()]
    lists = [path for path in files if path.suffix.lower() in ("", ".txt", ".csv", ".tsv")]
    return _only([path for path in lists if path.stem.lower() == "trials" or path.stem.lower().startswith("veri_test")])


def _only(found: list[Path]) -> Path | None:
    if len(found) > 1:
        raise InputError(
            f"both {found[0]} and {found[1].name} could be meant; name one with --background_list, "
            "--enrol_list, --test_list or --trial_list"
        )
    return found[0] if found else None


def _read(path: Path, folder: Path) -> list[Segment]:
    is_tree = path.is_dir() and not (path / "wav.scp").exists()
    return _speaker_folders(path) if is_tree else read_manifest(path, folder)


def _speaker_folders(folder: Path, leave_out: Path | None = None) -> list[Segment]:
    segments = []
    for path in find_audio(folder):
        place = path.relative_to(folder)
        if len(place.parts) == 1:
            raise InputError(f"{path}: belongs to no speaker; move it into a folder named after its speaker")
        if not (leave_out and path.is_relative_to(leave_out)):
            segments.append(Segment.whole(clean_name(place.as_posix()), clean_name(place.parts[0]), path))
    if not segments:
        raise InputError(f"{folder}: holds neither enrol.csv and test.csv nor folders of audio")
    return segments
