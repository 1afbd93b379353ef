"""Enrolling, verifying and identifying with a trained system. It does without SpeechBrain, which is slow to load."""

import logging
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from ..data.inputs import as_clip, as_clips
from ..data.manifests import clean_name
from ..errors import InputError, check_choice
from ..frontend.memo import measuring_once
from ..frontend.speech import Waveforms
from ..runtime.devices import find_device
from ..system import Gallery, Safeguards, Speaker, System
from ..system.ready_made import READY_MODELS, ready_system
from ..system.safeguards.safeguards import MAX_RATE
from ..system.speakers import EnrolledInMemory
from ..system.summary import summarise_ready_made
from .enrolment import make_speaker, speech_seconds
from .hearing import Hearing
from .memory_roster import MemoryRoster
from .model_folder import ModelFolder
from .ready_folder import check_holds, create_ready_folder, is_vacant
from .results import Batch, EnrolledSpeech, Identification, Interval, PairVerification, Turn, Verification
from .roster import Roster
from .search import Search, score_all
from .timeline import Span, find_stretches, join_alike, join_turns, pieces_of, speech_cells
from .vectors import embed

logger = logging.getLogger(__name__)

# The first recording of `verify_files` is enrolled under this name, which no speaker can have.
UNNAMED = ""
# Turns are found with a lenient threshold, since a window is short. Each is then decided whole, at the stated rate.
TURN_FINDING_RATE = 0.2
# A piece that would pass for a speaker at this many times that rate is decided with its neighbours that do.
JOINING_LENIENCY = 2
WINDOWS_AT_ONCE = 256


class Recognizer:
    """Scores are calibrated log-likelihood ratios, the same as the recipe's. Make one by `ready` or `open`.

    Audio is a path, bytes, a file object, an array or a tensor. A list or a folder of them gives a list of results.
    Arrays are taken to be at `sample_rate`, by default the model's. Audio that is refused raises `InputError`.
    """

    def __init__(self, roster: Roster | MemoryRoster, sample_rate: int, threshold_note: str, device: str) -> None:
        roster.system.to(find_device(device)).eval()
        self.sample_rate = sample_rate
        self.threshold_note = threshold_note
        self._roster = roster
        self._hearing = Hearing(roster.system, sample_rate)

    @classmethod
    def ready(cls, folder: str | Path | None = None, model: str | None = None, device: str = "cpu") -> Self:
        """A model that ships trained. It opens `folder`, or makes it; with none, speakers are kept in memory.

        model: "ready" or "ready_large". By default, the one that the folder holds, or else "ready".
        """
        name = "ready" if model is None else model
        check_choice("the ready model", name, READY_MODELS)
        if folder is None:
            system = ready_system(name)
            summary = summarise_ready_made(system)
            return cls(MemoryRoster(name, system), summary.sample_rate, summary.threshold_note, device)

        path = _absolute(folder)
        if is_vacant(path):
            system = ready_system(name)
            if create_ready_folder(path, name, system):
                return cls._of_folder(ModelFolder(path), system, device)
        stored = ModelFolder(path)
        if model is not None:
            check_holds(stored, model)
        return cls._of_folder(stored, stored.load_system(), device)

    @classmethod
    def open(cls, source: str | Path, device: str = "cpu", trust: bool = False) -> Self:
        """Open a model folder. `trust` allows classes from outside this package, which can run any code."""
        folder = ModelFolder(_absolute(source))
        return cls._of_folder(folder, folder.load_system(trust), device)

    @classmethod
    def _of_folder(cls, folder: ModelFolder, system: System, device: str) -> Self:
        return cls(Roster(folder, system), folder.sample_rate, folder.metadata.get("threshold_note", ""), device)

    def save(self, folder: str | Path) -> None:
        """Make a new folder of a ready model that is in memory, with its speakers. Later changes are stored there."""
        roster = self._roster
        if not isinstance(roster, MemoryRoster):
            raise InputError(f"this recogniser is stored in {roster.folder.path} already; copy that folder")
        path = _absolute(folder)
        speakers = [roster.speaker(name) for name in roster.names()]
        if not create_ready_folder(path, roster.model_name, roster.system, speakers):
            raise InputError(f"{path}: is not empty; name a new folder")
        self._roster = Roster(ModelFolder(path), roster.system)

    @property
    def speakers(self) -> list[str]:
        return self._roster.names()

    def unusable_speakers(self) -> list[str]:
        """A line for each speaker whose file is damaged or belongs to another system. Reads every file."""
        return self._roster.problems()

    @torch.no_grad()
    @measuring_once()
    def enroll(self, speaker: str, audio: Any, sample_rate: int | None = None, replace: bool = False) -> EnrolledSpeech:
        """Store a speaker. Audio is added to what they have, unless `replace` is set."""
        system = self._roster.system
        name = _checked_name(speaker)
        clips, _ = as_clips(audio, sample_rate or self.sample_rate)
        recordings = [self._hearing.enrolment(clip, self._hearing.speech(clip)) for clip in clips]
        self._hearing.check_channel(clips, recordings)
        enrolled = self._roster.add(name, recordings, replace)
        if warning := self._roster.safeguards().warning(name):
            logger.warning("%s", warning)
        distinct = {recording.digest: recording for recording in recordings}.values()
        seconds = sum(speech_seconds(system, recording.features, recording.quality) for recording in distinct)
        return EnrolledSpeech(seconds, max(seconds, speech_seconds(system, enrolled.features, enrolled.quality)))

    def remove(self, speaker: str) -> None:
        self._roster.remove(_checked_name(speaker))

    @torch.no_grad()
    @measuring_once()
    def verify(
        self, speaker: str, audio: Any, sample_rate: int | None = None, false_accept_rate: float | None = None
    ) -> Any:
        """Is this `speaker`? A `Verification`, or a list of them."""
        name = _checked_name(speaker)
        is_closed_set = self._roster.system.normalisation.is_closed_set
        gallery, index = self._roster.gallery_with(name, everyone=is_closed_set)
        clips, is_batch = as_clips(audio, sample_rate or self.sample_rate)
        results = Batch()
        for clip in clips:
            speech = self._hearing.test(clip)
            score = float(self._scores(speech, gallery)[0, index])
            threshold = _threshold(self._roster.safeguards(), name, speech, score, false_accept_rate)
            results.append(Verification(score, score >= threshold, threshold, self._interval(speech, gallery, index)))
        return results if is_batch else results[0]

    @torch.no_grad()
    @measuring_once()
    def identify(
        self,
        audio: Any,
        sample_rate: int | None = None,
        false_accept_rate: float | None = None,
        closed_set: bool = False,
    ) -> Any:
        """Who is this? An `Identification`, or a list of them. With `closed_set`, always the nearest speaker."""
        search = self._roster.search()
        clips, is_batch = as_clips(audio, sample_rate or self.sample_rate)
        results = Batch()
        for clip in clips:
            results.append(self._identify(self._hearing.test(clip), search, false_accept_rate, closed_set))
        return results if is_batch else results[0]

    @torch.no_grad()
    @measuring_once()
    def verify_files(self, path_x: Any, path_y: Any, false_accept_rate: float | None = None) -> PairVerification:
        """Are two recordings of one speaker? The score and the decision, as SpeechBrain gives them."""
        system = self._roster.system
        first_clip = as_clip(path_x, self.sample_rate)
        first = self._hearing.speech(first_clip)
        recording = self._hearing.enrolment(first_clip, first)
        self._hearing.check_channel([first_clip], [recording])
        second = self._hearing.test(as_clip(path_y, self.sample_rate))

        speakers = [make_speaker(system, UNNAMED, [recording])]
        if system.normalisation.is_closed_set:
            speakers += self._other_speakers(first)
        enrolled = EnrolledInMemory.of(speakers)
        score = self._scores(second, enrolled.gallery())[0, :1]
        safeguards = Safeguards(system, enrolled, self.sample_rate)
        threshold = _threshold(safeguards, UNNAMED, second, float(score), false_accept_rate)
        return PairVerification(score, score >= threshold)

    @torch.no_grad()
    @measuring_once()
    def timeline(
        self,
        audio: Any,
        sample_rate: int | None = None,
        false_accept_rate: float | None = None,
        closed_set: bool = False,
    ) -> list[Turn]:
        """Who speaks when in one recording. Each turn is named as `identify` would name it."""
        system = self._roster.system
        rate = self.sample_rate
        search = self._roster.search()
        gallery = self._roster.gallery()
        clip = as_clip(audio, sample_rate or rate)
        whole = self._hearing.without_beeps(self._hearing.decode(clip))
        [waveform] = whole.waveforms
        lenient_threshold = system.calibration.threshold(TURN_FINDING_RATE)
        stated_rate = false_accept_rate or system.calibration.false_accept_rate
        joining_threshold = system.calibration.threshold(min(JOINING_LENIENCY * stated_rate, MAX_RATE))
        cells = speech_cells(waveform, rate)
        if not cells:
            raise InputError(f"{clip.name}: not speech, or too little of it to be heard")
        self._hearing.check_can_judge(clip, whole)

        def score(spans: Sequence[Span]) -> Tensor:
            scores = []
            for first in range(0, len(spans), WINDOWS_AT_ONCE):
                windows = [span.of(waveform, rate) for span in spans[first : first + WINDOWS_AT_ONCE]]
                scores.append(self._scores(Waveforms(windows, rate), gallery))
            return torch.cat(scores)

        def name(span: Span) -> str | None:
            speech = Waveforms([span.of(waveform, rate)], rate)
            if not self._hearing.can_score(speech):
                return None
            return self._identify(speech, search, false_accept_rate, closed_set).speaker

        turns = []
        for stretch in find_stretches(cells, score([cell.window for cell in cells]) - lenient_threshold):
            pieces = pieces_of(stretch)
            spans = join_alike(pieces, score(pieces) - joining_threshold) if len(pieces) > 1 else pieces
            for speaker, group in groupby(spans, name):
                alike = list(group)
                turns.append(Turn(round(alike[0].start, 3), round(alike[-1].end, 3), speaker))
        return join_turns(turns)

    @measuring_once()
    def embed(self, audio: Any, sample_rate: int | None = None) -> Tensor:
        """A vector [E] for a recording, or [N, E] for several. It decides nothing, so any sound will do."""
        backends = [branch.backend for branch in self._roster.system.branches]
        clips, is_batch = as_clips(audio, sample_rate or self.sample_rate)
        vectors = [embed(backends, self._hearing.sound(clip), clip.name) for clip in clips]
        return torch.stack(vectors) if is_batch else vectors[0]

    def _identify(self, speech: Waveforms, search: Search, rate: float | None, closed_set: bool) -> Identification:
        match = search.nearest(speech)
        threshold = _threshold(self._roster.safeguards(), match.name, speech, match.score, rate, len(search))
        speaker = match.name if closed_set or match.score >= threshold else None
        interval = self._interval(speech, match.gallery, match.index)
        return Identification(speaker, match.score, match.name, threshold, interval)

    def _scores(self, speech: Waveforms, gallery: Gallery) -> Tensor:
        return score_all(self._roster.system, speech, gallery)

    def _other_speakers(self, speech: Waveforms) -> list[Speaker]:
        """The enrolled speakers, less the one whom this recording is likely of."""
        gallery = self._roster.gallery()
        [scores] = self._scores(speech, gallery)
        names = list(gallery.names)
        if scores.max() >= 0:
            del names[int(scores.argmax())]
        return [self._roster.speaker(name) for name in names]

    def _interval(self, speech: Waveforms, gallery: Gallery, index: int) -> Interval:
        """That of the first branch that has one."""
        for branch, models in zip(self._roster.system.branches, gallery.models, strict=True):
            if branch.backend.encode:
                continue
            [frames] = branch.features(speech)
            if interval := branch.backend.interval(frames, models.tensors[index]):
                return interval
        return None


def _threshold(
    safeguards: Safeguards, name: str, speech: Waveforms, score: float, rate: float | None, n_claims: int = 1
) -> float:
    if cause := safeguards.refusal(name):
        raise InputError(cause)
    return safeguards.witnessed_threshold(name, speech, score, rate, n_claims)


def _absolute(folder: str | Path) -> Path:
    return Path(folder).expanduser().absolute()


def _checked_name(speaker: str) -> str:
    name = clean_name(speaker)
    is_text = name.encode(errors="replace").decode() == name
    if not name or not is_text:
        raise InputError(f"a speaker's name must be text that is not empty; got {speaker!r}")
    return name
