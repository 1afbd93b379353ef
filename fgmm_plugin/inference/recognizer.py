"""Enrolling, verifying and identifying with a trained system."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from speechbrain.dataio.preprocess import AudioNormalizer
from speechbrain.inference.interfaces import Pretrained
from torch import Tensor

from ..data.inputs import Clip, as_clip, as_clips
from ..data.manifests import clean_name
from ..data.trials import Trials
from ..errors import InputError
from ..frontend.quality import Quality
from ..frontend.silero import holds_speech, without_beeps
from ..frontend.speech import Waveforms
from ..runtime.devices import find_device
from ..system import Gallery, Safeguards, Speaker
from ..system.channels import LEEWAY_DB
from ..system.speakers import EnrolledInMemory
from .model_folder import ModelFolder
from .results import Batch, Identification, Interval, PairVerification, Verification
from .roster import Enrolment, Roster

logger = logging.getLogger(__name__)

# A recording with this much speech shows its band and its noise by itself.
SELF_EVIDENT_SECONDS = 2.0
# The first recording of `verify_files` is enrolled under this name, which no speaker can have.
UNNAMED = ""


class SpeakerRecognizer(Pretrained):
    """Scores are calibrated log-likelihood ratios, the same as the recipe's.

    Audio is a path, bytes, a file object, an array or a tensor. A list or a folder of them gives a list of results.
    Arrays are taken to be at `sample_rate`, by default the model's. Audio that is refused raises `InputError`.
    """

    def __init__(self, folder: ModelFolder, device: str = "cpu", trust: bool = False) -> None:
        system = folder.load_system(trust)
        hparams = {"sample_rate": folder.sample_rate, "audio_normalizer": AudioNormalizer(folder.sample_rate)}
        super().__init__({"system": system}, hparams, {"device": str(find_device(device))})
        self.sample_rate = folder.sample_rate
        self.threshold_note = folder.metadata.get("threshold_note", "")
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
        name = _checked_name(speaker)
        clips, _ = as_clips(audio, sample_rate or self.sample_rate)
        recordings = [self._to_enrol(self._hear(clip)) for clip in clips]
        self._check_channel(clips, recordings)
        self._roster.add(name, recordings, replace)
        if warning := self._roster.safeguards().warning(name):
            logger.warning("%s", warning)

    def remove(self, speaker: str) -> None:
        self._roster.remove(_checked_name(speaker))

    @torch.no_grad()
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
            speech = self._hear_test(clip)
            score = float(self._scores(speech, gallery)[index])
            threshold = _threshold(self._roster.safeguards(), name, speech, false_accept_rate)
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
        gallery = self._roster.gallery()
        clips, is_batch = as_clips(audio, sample_rate or self.sample_rate)
        results = Batch()
        for clip in clips:
            speech = self._hear_test(clip)
            scores = self._scores(speech, gallery)
            index = int(scores.argmax())
            score = float(scores[index])
            nearest = gallery.names[index]
            threshold = _threshold(self._roster.safeguards(), nearest, speech, false_accept_rate, len(gallery.names))
            speaker = nearest if closed_set or score >= threshold else None
            results.append(Identification(speaker, score, nearest, threshold, self._interval(speech, gallery, index)))
        return results if is_batch else results[0]

    @torch.no_grad()
    def verify_files(self, path_x: Any, path_y: Any, false_accept_rate: float | None = None) -> PairVerification:
        """Are two recordings of one speaker? The score and the decision, as SpeechBrain gives them."""
        system = self._roster.system
        first_clip = as_clip(path_x, self.sample_rate)
        first = self._hear(first_clip)
        recording = self._to_enrol(first)
        self._check_channel([first_clip], [recording])
        second = self._hear_test(as_clip(path_y, self.sample_rate))

        speakers = [self._roster.train(UNNAMED, [recording])]
        if system.normalisation.is_closed_set:
            speakers += self._other_speakers(first)
        enrolled = EnrolledInMemory.of(speakers)
        score = self._scores(second, enrolled.gallery())[:1]
        threshold = _threshold(Safeguards(system, enrolled, self.sample_rate), UNNAMED, second, false_accept_rate)
        return PairVerification(score, score >= threshold)

    def forward(self, audio: Any) -> Any:
        return self.identify(audio)

    def _hear(self, clip: Clip) -> Waveforms:
        """Decode a recording, and refuse it unless it holds speech."""
        speech = Waveforms([clip.read(self.sample_rate)], self.sample_rate)
        if not Quality.of(speech).is_audible[0]:
            raise InputError(f"{clip.name}: silent or too short")
        waveform = torch.from_numpy(speech.waveforms[0])
        if not holds_speech(waveform, self.sample_rate):
            raise InputError(f"{clip.name}: not speech, or too little of it to be heard")
        muted = without_beeps(waveform, self.sample_rate)
        if muted is not waveform:
            speech = Waveforms([muted.numpy()], self.sample_rate)
        for branch in self._roster.system.branches:
            [[frames]] = speech.extract(branch.frontend)
            if not len(frames):
                raise InputError(f"{clip.name}: too short, it gives no frames of speech")
        return speech

    def _hear_test(self, clip: Clip) -> Waveforms:
        system = self._roster.system
        speech = self._hear(clip)
        quality = Quality.of(speech)
        if system.cannot_judge(quality):
            raise InputError(
                f"{clip.name}: {system.channels.describe_lack(quality, self.sample_rate)}. This model cannot tell "
                "speakers apart in such audio; train one on it, or with --backend t2_masked"
            )
        return speech

    def _to_enrol(self, speech: Waveforms) -> Enrolment:
        digest = hashlib.sha256(speech.waveforms[0].tobytes()).hexdigest()[:16]
        features = [branch.enrolment_features(speech, [[0]])[0] for branch in self._roster.system.branches]
        return Enrolment(digest, features, Quality.of(speech))

    def _check_channel(self, clips: Sequence[Clip], recordings: Sequence[Enrolment]) -> None:
        """Refuse to make a model that any stranger on the same channel would match."""
        channels = self._roster.system.channels
        together = Quality.join([recording.quality for recording in recordings])
        if cause := channels.mismatch(together, self.sample_rate):
            source = clips[0].name if len(clips) == 1 else f"{clips[0].name} and the rest"
            raise _unlike_training(source, cause)
        for clip, recording in zip(clips, recordings, strict=True):
            is_self_evident = recording.quality.seconds[0] >= SELF_EVIDENT_SECONDS
            if is_self_evident and (cause := channels.defect(recording.quality, self.sample_rate, LEEWAY_DB)):
                raise _unlike_training(clip.name, cause)

    def _scores(self, speech: Waveforms, gallery: Gallery) -> Tensor:
        """One recording against each speaker, [M]."""
        return self._roster.system.score(speech, gallery, Trials.all_pairs(gallery.names, ["test"]))

    def _other_speakers(self, speech: Waveforms) -> list[Speaker]:
        """The enrolled speakers, less the one whom this recording is likely of."""
        gallery = self._roster.gallery()
        scores = self._scores(speech, gallery)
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
    safeguards: Safeguards, name: str, speech: Waveforms, false_accept_rate: float | None, n_claims: int = 1
) -> float:
    if cause := safeguards.refusal(name):
        raise InputError(cause)
    trial = Trials.all_pairs([name], ["test"])
    return float(safeguards.thresholds(speech, trial, false_accept_rate, n_claims))


def _unlike_training(source: str, cause: str) -> InputError:
    return InputError(
        f"{source}: {cause}. Strangers recorded that way would pass for this speaker. Use other audio, or train a "
        "model on several people recorded like this: fgmm run custom --data_folder FOLDER"
    )


def _checked_name(speaker: str) -> str:
    name = clean_name(speaker)
    is_text = name.encode(errors="replace").decode() == name
    if not name or not is_text:
        raise InputError(f"a speaker's name must be text that is not empty; got {speaker!r}")
    return name
