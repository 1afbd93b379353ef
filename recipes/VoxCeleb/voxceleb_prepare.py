"""VoxCeleb: an official list's pairs of utterances. Everyone who is in no trial is background."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.folders import find_named
from fgmm_plugin.data.segments import Coverage, Segment
from fgmm_plugin.data.trial_lists import read_trials
from fgmm_plugin.data.trials import Trials, index_names
from fgmm_plugin.errors import InputError, check_choice, check_range
from fgmm_plugin.runtime.progress import progress
from fgmm_plugin.runtime.workers import map_in_workers
from fgmm_plugin.system.development import evenly

logger = logging.getLogger(__name__)
# Speaker, video and utterance: wav/id10270/x6uYqmx31kE/00001.wav, or VoxCeleb2's dev/aac/id00012/21Uxsk56VDQ/00001.m4a.
PATTERN = re.compile(r"(?:^|/)(?P<id>id\d{5}/[\w-]+/\d{5})\.\w+$", re.ASCII)
# Lists, face tracks, and the archives that the audio came in.
COMPANIONS = (".txt", ".csv", ".zip")
# VoxCeleb1's speakers are id10001 to id11251, and VoxCeleb2's are below id10000.
SPEAKER_PREFIXES = {"all": ("id",), "vox1": ("id1",), "vox2": ("id0",), "none": ()}
PROTOCOLS = {
    "veri_test.txt": "VoxCeleb1-O",
    "veri_test2.txt": "VoxCeleb1-O (cleaned)",
    "list_test_all.txt": "VoxCeleb1-E",
    "list_test_all2.txt": "VoxCeleb1-E (cleaned)",
    "list_test_hard.txt": "VoxCeleb1-H",
    "list_test_hard2.txt": "VoxCeleb1-H (cleaned)",
}
# With fewer files to open, starting worker processes costs more than it saves.
WORKERS_FROM_FILES = 1000


def prepare_voxceleb(
    data_folder: str | Path,
    save_folder: str | Path | None = None,
    trial_list: str | Path = "veri_test2.txt",
    train_on: str = "all",
    files_per_speaker: int = 20,
) -> Corpus:
    """`data_folder` holds the unpacked downloads, at any depth.

    save_folder: where manifests are written, if given.
    trial_list: a file in `data_folder` or its meta/ folder, or a path.
    train_on: whose background speakers to use: "vox1", "vox2", "all" or "none".
    files_per_speaker: how many of each background speaker's files to use, spread over their videos; 0 is all.
    """
    check_choice("train_on", train_on, SPEAKER_PREFIXES)
    check_range("files_per_speaker", files_per_speaker, 0, whole=True)
    folder = Path(data_folder)
    list_path = _find_list(folder, str(trial_list))
    trials = _between_utterances(read_trials(list_path))
    found = find_named(folder, PATTERN, "VoxCeleb audio, such as wav/id10270/x6uYqmx31kE/00001.wav", COMPANIONS)
    paths = {name["id"]: path for name, path in found}

    tested_paths = _listed_files(trials, paths, folder)
    background_paths = _background_files(paths.values(), trials.speaker_names, train_on, files_per_speaker)
    utterances = _open(tested_paths)
    background = _without_copies(_open(background_paths), utterances)

    # Not `Corpus.build`, which refuses a trial of a recording against its own copy: an official list is scored whole.
    models = {utterance.id: [utterance] for utterance in utterances}
    description = PROTOCOLS.get(list_path.name, f"VoxCeleb, {list_path.name}")
    return Corpus(background, models, utterances, trials, description).save(save_folder)


def _find_list(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such data folder")
    path = Path(name).expanduser()
    for candidate in (folder / path, folder / "meta" / path, path):
        if candidate.is_file():
            return candidate
    raise InputError(
        f"{folder}: holds no trial list {name!r}; get it from VoxCeleb's site, or name another with --trial_list"
    )


def _between_utterances(listed: Trials) -> Trials:
    """The same trials, with every utterance among both the models and the tests.

    Nearly all are both anyway. In one order on both sides, their features are computed and cached once.
    """
    names = sorted({*listed.model_names, *listed.test_names})
    position = {name: index for index, name in enumerate(names)}
    models = np.array([position[name] for name in listed.model_names], np.int32)[listed.models]
    tests = np.array([position[name] for name in listed.test_names], np.int32)[listed.tests]
    for index, name in enumerate(names):
        if not PATTERN.search(name.lower()):
            place = listed.place(int(np.argmax((models == index) | (tests == index))))
            raise InputError(f"{place}: {name!r} is not a VoxCeleb file, such as id10270/x6uYqmx31kE/00001.wav")

    speaker_names, speakers = index_names([_speaker(name) for name in names])
    wrong = np.flatnonzero((speakers[models] == speakers[tests]) != listed.is_target)
    if len(wrong):
        raise InputError(f"{listed.place(wrong[0])}: the label contradicts the speakers in {listed.names(wrong[0])}")
    return replace(
        listed,
        model_names=names,
        test_names=names,
        models=models,
        tests=tests,
        speaker_names=speaker_names,
        model_speakers=speakers,
        test_speakers=speakers,
    )


def _speaker(name: str) -> str:
    return name.split("/")[-3].lower()


def _listed_files(trials: Trials, paths: Mapping[str, Path], folder: Path) -> dict[str, Path]:
    """Each name's file. Its suffix may differ, since lists name .wav files where the download has .m4a."""
    ids = {name: "/".join(name.lower().rpartition(".")[0].split("/")[-3:]) for name in trials.test_names}
    missing = [name for name, utterance in ids.items() if utterance not in paths]
    if missing:
        raise InputError(
            f"{folder}: lacks {len(missing):,} of the {len(ids):,} files in {trials.path}, such as {missing[0]}; "
            "VoxCeleb1-O needs VoxCeleb1's test part, and -E and -H need its dev part too"
        )
    return {name: paths[utterance] for name, utterance in ids.items()}


def _background_files(paths: Iterable[Path], tested: Sequence[str], train_on: str, limit: int) -> dict[str, Path]:
    """By name: up to `limit` files of each speaker who is in no trial."""
    by_speaker: dict[str, list[Path]] = {}
    for path in paths:
        by_speaker.setdefault(path.parts[-3].lower(), []).append(path)
    speakers = sorted(name for name in by_speaker.keys() - set(tested) if name.startswith(SPEAKER_PREFIXES[train_on]))
    if not speakers and train_on != "none":
        logger.warning(
            "train_on=%s finds no speaker outside the trials, so only the ready models can run; "
            "VoxCeleb1-E and -H need VoxCeleb2 to train on",
            train_on,
        )
    chosen = [path for name in speakers for path in evenly(by_speaker[name], limit or len(by_speaker[name]))]
    return {"/".join(path.parts[-3:]): path for path in chosen}


def _open(paths: Mapping[str, Path]) -> list[Segment]:
    def whole(name: str) -> Segment:
        return Segment.whole(name, _speaker(name), paths[name])

    with closing(map_in_workers(whole, list(paths), worth_it=len(paths) >= WORKERS_FROM_FILES)) as segments:
        return list(progress("Opening files", segments, len(paths)))


def _without_copies(background: list[Segment], tested: list[Segment]) -> list[Segment]:
    """Nothing may be trained on a test that is also filed under another speaker."""
    coverage = Coverage(tested)
    copies = {segment.id for segment in background if coverage.sharing(segment)}
    if copies:
        logger.warning(
            "%d background files, such as %s, are copies of tests and are left out", len(copies), min(copies)
        )
    return [segment for segment in background if segment.id not in copies]
