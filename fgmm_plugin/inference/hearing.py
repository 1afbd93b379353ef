"""From a caller's recording to speech that a system may enrol or test, or else to the reason why not."""

import hashlib
from collections.abc import Sequence

import torch

from ..data.inputs import Clip
from ..errors import InputError
from ..frontend.articulation import may_be_a_person
from ..frontend.beeps import without_steady_beeps
from ..frontend.clipping import is_clipped, softened
from ..frontend.quality import Quality
from ..frontend.silero import holds_speech, without_beeps
from ..frontend.speech import Waveforms
from ..system import System, witness
from ..system.channels import LEEWAY_DB
from .enrolment import Enrolment

# A recording with this much speech shows its band and its noise by itself.
SELF_EVIDENT_SECONDS = 2.0
TELEPHONE_RATE = 8000


class Hearing:
    """rate: the system's sample rate."""

    def __init__(self, system: System, rate: int) -> None:
        self.system = system
        self.rate = rate

    def decode(self, clip: Clip) -> Waveforms:
        lowest_rate = TELEPHONE_RATE if self.system.is_ready_made else self.rate
        return Waveforms([clip.read(self.rate, lowest_rate)], self.rate)

    def without_beeps(self, sound: Waveforms) -> Waveforms:
        """A beep that is louder than the speech would hide it from a gate."""
        if not Quality.of(sound).is_audible[0]:
            return sound
        waveform = torch.from_numpy(sound.waveforms[0])
        muted = without_steady_beeps(without_beeps(waveform, self.rate), self.rate)
        return sound if muted is waveform else Waveforms([muted.numpy()], self.rate)

    def sound(self, clip: Clip) -> Waveforms:
        """With any loud beeps cut out. Refuses silence."""
        sound = self.decode(clip)
        if not Quality.of(sound).is_audible[0]:
            raise InputError(f"{clip.name}: silent or too short")
        muted = self.without_beeps(sound)
        if muted is sound:
            return sound
        # A gap would make one word pass for a long recording with hardly any speech.
        [before], [after] = sound.waveforms, muted.waveforms
        rest = Waveforms([after[after == before[: len(after)]]], self.rate)
        return rest if Quality.of(rest).is_audible[0] else muted

    def speech(self, clip: Clip) -> Waveforms:
        """As `sound`, but it refuses a recording unless it holds speech."""
        speech = self.sound(clip)
        self.check_is_speech(clip.name, speech)
        if not self._has_features(speech):
            raise InputError(f"{clip.name}: too short, it gives no frames of speech")
        return speech

    def test(self, clip: Clip) -> Waveforms:
        speech = self.speech(clip)
        self.check_can_judge(clip, speech)
        return speech

    def can_score(self, speech: Waveforms) -> bool:
        """Whether a part of a recording would pass as a test by itself."""
        quality = Quality.of(speech)
        return bool(quality.is_audible[0]) and not self.system.cannot_judge(quality) and self._has_features(speech)

    def check_is_speech(self, name: str, sound: Waveforms) -> None:
        waveform = torch.from_numpy(sound.waveforms[0])
        if holds_speech(waveform, self.rate):
            return
        if not is_clipped(waveform):
            raise InputError(f"{name}: not speech, or too little of it to be heard")
        if not holds_speech(softened(waveform, self.rate), self.rate):
            raise InputError(f"{name}: not speech, or too badly clipped to tell; record it with less gain")

    def check_can_judge(self, clip: Clip, speech: Waveforms) -> None:
        quality = Quality.of(speech)
        if self.system.cannot_judge(quality):
            raise InputError(f"{clip.name}: {self.system.why_cannot_judge(quality, self.rate)}")

    def enrolment(self, clip: Clip, speech: Waveforms) -> Enrolment:
        digest = hashlib.sha256(speech.waveforms[0].tobytes()).hexdigest()[:16]
        features = [branch.enrolment_features(speech, [[0]])[0] for branch in self.system.branches]
        if self.system.is_ready_made and (cause := self.system.ready_made.objection(features[0], Quality.of(speech))):
            raise InputError(f"{clip.name}: strangers recorded this way would pass for this speaker, since {cause}")
        voiceprint = witness.voiceprint(speech) if witness.serves(self.system) else None
        knows_no_people = not self.system.is_ready_made and bool(self.system.channels.is_synthetic)
        is_too_real = knows_no_people and may_be_a_person(torch.from_numpy(speech.waveforms[0]), self.rate)
        return Enrolment(digest, features, Quality.of(speech), voiceprint, is_too_real)

    def check_channel(self, clips: Sequence[Clip], recordings: Sequence[Enrolment]) -> None:
        """Refuse to make a model that any stranger on the same channel would match."""
        if self.system.is_ready_made:
            return
        channels = self.system.channels
        together = Quality.join([recording.quality for recording in recordings])
        if cause := channels.mismatch(together, self.rate):
            source = clips[0].name if len(clips) == 1 else f"{clips[0].name} and the rest"
            raise _unlike_training(source, cause)
        for clip, recording in zip(clips, recordings, strict=True):
            is_self_evident = recording.quality.seconds[0] >= SELF_EVIDENT_SECONDS
            if is_self_evident and (cause := channels.defect(recording.quality, self.rate, LEEWAY_DB)):
                raise _unlike_training(clip.name, cause)
            if recording.is_too_real:
                cause = "the model was trained on synthetic voices, and this is a real one, or too short to tell"
                raise _unlike_training(clip.name, cause)

    def _has_features(self, speech: Waveforms) -> bool:
        return all(len(features) for [features] in self.system.features(speech))


def _unlike_training(source: str, cause: str) -> InputError:
    return InputError(
        f"{source}: {cause}. Strangers recorded that way would pass for this speaker. Use the ready model, by naming "
        "a new folder to fgmm enroll, or train on several people recorded like this with fgmm run custom"
    )
