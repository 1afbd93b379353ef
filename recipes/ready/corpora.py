"""The public downloads that the ready models learn from, as voices with their recording sessions."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fgmm_plugin.data import audio
from fgmm_plugin.data.folders import find_audio
from fgmm_plugin.errors import InputError

RATE = 16000
READERS = "LibriSpeech train"
DEV_READERS = "LibriSpeech dev"
LEARNERS = "speechocean762"
COMMANDS = "Speech Commands"
# For each corpus: its folder, and how a file's path gives the speaker and the session. Where all of a speaker's files
# are from one session, that group is empty.
LAYOUTS = {
    READERS: ("LibriSpeech", r"train-clean-100/(?P<speaker>\d+)/(?P<session>\d+)/[^/]+\.flac"),
    DEV_READERS: ("LibriSpeech", r"dev-(clean|other)/(?P<speaker>\d+)/(?P<session>\d+)/[^/]+\.flac"),
    LEARNERS: ("speechocean762", r"SPEAKER(?P<speaker>\d+)/(?P<session>)[^/]+\.WAV"),
    COMMANDS: ("speech_commands", r"(?P<speaker>[0-9a-f]{8})_nohash_(?P<session>)[^/]+\.wav"),
}
NOISE_FOLDER = "esc-10"
SESSION_SECONDS = 90
ADULT_AGE = 18


@dataclass(frozen=True, eq=False)
class Voice:
    """One speaker. Each session is their recordings of one sitting, end to end, as [samples] at 16 kHz."""

    corpus: str
    name: str
    sessions: list[np.ndarray]
    is_adult: bool = True

    @property
    def seconds(self) -> float:
        return sum(map(len, self.sessions)) / RATE


def read_voices(data_folder: Path) -> list[Voice]:
    children = _children(data_folder / LAYOUTS[LEARNERS][0])
    voices = []
    for corpus, (folder, pattern) in LAYOUTS.items():
        for speaker, sessions in _find_sessions(data_folder / folder, pattern).items():
            is_child = corpus == LEARNERS and speaker in children
            waveforms = [_read_session(paths) for paths in sessions.values()]
            voices.append(Voice(corpus, f"{corpus} {speaker}", waveforms, not is_child))
    return voices


def read_noises(data_folder: Path) -> tuple[np.ndarray, ...]:
    """The clips that have sound for most of their length."""
    clips = [audio.read(path, RATE) for path in find_audio(data_folder / NOISE_FOLDER)]
    return tuple(clip for clip in clips if np.count_nonzero(clip) > 0.9 * len(clip))


def _find_sessions(folder: Path, pattern: str) -> dict[str, dict[str, list[Path]]]:
    """Files by speaker and session."""
    speakers: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(folder.rglob("*")):
        if found := re.search(f"{pattern}$", path.as_posix()):
            speakers[found["speaker"]][found["session"]].append(path)
    if not speakers:
        raise InputError(f"{folder}: holds no files like {pattern}")
    return speakers


def _read_session(paths: list[Path]) -> np.ndarray:
    """In a random order, since the files of Speech Commands are sorted by word."""
    waveforms = []
    for index in np.random.default_rng(len(paths)).permutation(len(paths)):
        waveforms.append(audio.read(paths[index], RATE))
        if sum(map(len, waveforms)) >= SESSION_SECONDS * RATE:
            break
    return np.concatenate(waveforms)


def _children(folder: Path) -> set[str]:
    ages = [line.split() for part in ("train", "test") for line in (folder / part / "spk2age").read_text().splitlines()]
    return {speaker for speaker, age in ages if int(age) < ADULT_AGE}
