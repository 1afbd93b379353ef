"""Enrolling, verifying and identifying with a trained system."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from speechbrain.dataio.preprocess import AudioNormalizer
from speechbrain.inference.interfaces import Pretrained
from torch import Tensor

from ..data.inputs import Clip, as_clip, as_clips
from ..data.manifests import clean_name
from ..errors import InputError
from ..frontend.speech import Waveforms
from ..runtime.devices import find_device
from ..system.branch import Models, Pairs
from ..system.system import Gallery
from .model_folder import ModelFolder
from .roster import Roster

Interval = tuple[float, float] | None


@dataclass(frozen=True)
class Verification:
    """Unpacks as (score, accepted). `interval` is a type-2 model's bounds on the log-likelihood a frame."""

    score: float
    accepted: bool
    threshold: float
    interval: Interval

    def __iter__(self) -> Iterator[Any]:
        return iter((self.score, self.accepted))


@dataclass(frozen=True)
class Identification:
    """Unpacks as (speaker, score). `speaker` is None for a stranger; the rest describes the `nearest`."""

    speaker: str | None
    score: float
    nearest: str
    threshold: float
    interval: Interval

    def __iter__(self) -> Iterator[Any]:
        return iter((self.speaker, self.score))


class SpeakerRecognizer(Pretrained):
    """Scores are calibrated log-likelihood ratios, the same as the recipe's.

    Audio is a path, an array or a tensor, or a batch of them, which gives a list of results. Arrays are taken
    to be at `sample_rate`, by default the model's. Audio that cannot be scored raises `InputError`.
    """

    def __init__(self, folder: ModelFolder, device: str = "cpu", trust: bool = False) -> None:
        system, rate = folder.load_system(trust), folder.sample_rate
        hparams = {"sample_rate": rate, "audio_normalizer": AudioNormalizer(rate)}
        super().__init__({"system": system}, hparams, {"device": str(find_device(device))})
        self.sample_rate, self.threshold_note = rate, folder.metadata.get("threshold_note", "")
        self._roster = Roster(folder, system)

    @classmethod
    def from_hparams(
        cls, source: str | Path, run_opts: Any = None, savedir: Any = None, trust: bool = False
    ) -> "SpeakerRecognizer":
        """Open a recipe's `model` folder, in place: nothing is fetched, so `savedir` has no use.

        trust: allow classes from outside this package, which can run any code.
        """
        device = run_opts.get("device") if isinstance(run_opts, dict) else getattr(run_opts, "device", None)
        return cls(ModelFolder(Path(source).expanduser().absolute()), str(device or "cpu"), trust)

    @property
    def speakers(self) -> list[str]:
        return self._roster.names()

    def unusable_speakers(self) -> list[str]:
        """A line for each speaker whose file is damaged or belongs to another system. Reads every file."""
        return self._roster.problems()

    @torch.no_grad()
    def enroll(self, speaker: str, audio: Any, sample_rate: int | None = None, replace: bool = False) -> None:
        """Store a speaker in the model folder. Audio is added to what they have, unless `replace` is set."""
        name, rows = _name(speaker), {}
        for clip in as_clips(audio, sample_rate or self.sample_rate)[0]:
            speech = self._hear(clip)[0]
            rows[hashlib.sha256(speech.waveforms[0].tobytes()).hexdigest()[:16]] = self._enrolment_rows(speech)
        self._roster.add(name, rows, replace)

    def remove(self, speaker: str) -> None:
        self._roster.remove(_name(speaker))

    @torch.no_grad()
    def verify(
        self, speaker: str, audio: Any, sample_rate: int | None = None, false_accept_rate: float | None = None
    ) -> Any:
        """Is this `speaker`? A `Verification`, or a list of them."""
        name, system = _name(speaker), self._roster.system
        gallery, index = self._roster.gallery_with(name, everyone=system.score_norm == "posterior")
        threshold = system.calibration.threshold(false_accept_rate)
        clips, is_batch = as_clips(audio, sample_rate or self.sample_rate)
        results = []
        for speech, cues in map(self._hear, clips):
            score = float(system.score(speech, cues, gallery, Pairs(torch.tensor([0]), torch.tensor([index]))))
            results.append(Verification(score, score >= threshold, threshold, self._interval(speech, gallery, index)))
        return results if is_batch else results[0]

    @torch.no_grad()
    def identify(
        self,
        audio: Any,
        sample_rate: int | None = None,
        false_accept_rate: float | None = None,
        closed_set: bool = False,
    ) -> Any:
        """Who is this? An `Identification`, or a list of them. With `closed_set`, always the nearest speaker."""
        system, gallery = self._roster.system, self._roster.gallery()
        threshold = system.calibration.threshold(false_accept_rate, len(gallery.names))
        clips, is_batch = as_clips(audio, sample_rate or self.sample_rate)
        results = []
        for speech, cues in map(self._hear, clips):
            scores = system.score(speech, cues, gallery, Pairs.all(1, len(gallery.names)))
            index, score = int(scores.argmax()), float(scores.max())
            nearest, interval = gallery.names[index], self._interval(speech, gallery, index)
            known = closed_set or score >= threshold
            results.append(Identification(nearest if known else None, score, nearest, threshold, interval))
        return results if is_batch else results[0]

    @torch.no_grad()
    def verify_files(self, path_x: Any, path_y: Any, false_accept_rate: float | None = None) -> tuple[Tensor, Tensor]:
        """Are two recordings of one speaker? The score and the decision, as SpeechBrain gives them."""
        system = self._roster.system
        (first, first_cues), (second, cues) = (
            self._hear(as_clip(x, self.sample_rate)) for x in (path_x, path_y)
        )
        gallery = self._roster.gallery_of([self._roster.train(str(path_x), self._enrolment_rows(first))])
        if system.score_norm == "posterior":
            gallery = self._among_rivals(gallery, first, first_cues)
        score = system.score(second, cues, gallery, Pairs.all(1, 1))
        return score, score >= system.calibration.threshold(false_accept_rate)

    def forward(self, audio: Any) -> Any:
        return self.identify(audio)

    def _among_rivals(self, newcomer: Gallery, speech: Waveforms, cues: Tensor) -> Gallery:
        """The newcomer, then the enrolled speakers. If they are likely one of those, that one is no rival."""
        system, enrolled = self._roster.system, self._roster.gallery()
        scores = system.score(speech, cues, enrolled, Pairs.all(1, len(enrolled.names)))
        rivals = [i for i, score in enumerate(scores) if score < max(scores.max(), 0)]
        models = [Models.join([new, old[rivals]]) for new, old in zip(newcomer.models, enrolled.models, strict=True)]
        return Gallery(newcomer.names + [enrolled.names[i] for i in rivals], models, enrolled.cohorts)

    def _hear(self, clip: Clip) -> tuple[Waveforms, Tensor]:
        system, speech = self._roster.system, Waveforms([clip.read(self.sample_rate)], self.sample_rate)
        cues = system.cues(speech)
        if objection := system.objections(cues)[0]:
            raise InputError(f"{clip.name}: {objection}")
        if not all(len(speech.extract(branch.frontend)[0][0]) for branch in system.branches):
            raise InputError(f"{clip.name}: too short, it gives no frames of speech")
        return speech, cues

    def _enrolment_rows(self, speech: Waveforms) -> list[Tensor]:
        return [branch.enrolment_rows(speech, [[0]])[0] for branch in self._roster.system.branches]

    def _interval(self, speech: Waveforms, gallery: Gallery, index: int) -> Interval:
        pairs = zip(self._roster.system.branches, gallery.models, strict=True)
        found = (
            b.backend.interval(b.rows(speech)[0], models.tensors[index]) for b, models in pairs if not b.backend.encode
        )
        return next(filter(None, found), None)


def _name(speaker: str) -> str:
    name = clean_name(speaker)
    if not name or not name.encode(errors="replace").decode() == name:
        raise InputError(f"a speaker's name must be text that is not empty; got {speaker!r}")
    return name
