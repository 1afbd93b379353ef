"""The recogniser as one of SpeechBrain's pretrained models."""

from pathlib import Path
from typing import Any, Self

from speechbrain.dataio.preprocess import AudioNormalizer
from speechbrain.inference.interfaces import Pretrained

from ..runtime.devices import find_device
from .core import Recognizer
from .memory_roster import MemoryRoster
from .roster import Roster


class SpeakerRecognizer(Recognizer, Pretrained):
    """A `Recognizer` that also answers as SpeechBrain's `SpeakerRecognition` does."""

    def __init__(self, roster: Roster | MemoryRoster, sample_rate: int, threshold_note: str, device: str) -> None:
        hparams = {"sample_rate": sample_rate, "audio_normalizer": AudioNormalizer(sample_rate)}
        Pretrained.__init__(self, {"system": roster.system}, hparams, {"device": str(find_device(device))})
        Recognizer.__init__(self, roster, sample_rate, threshold_note, device)

    @classmethod
    def from_hparams(cls, source: str | Path, run_opts: Any = None, savedir: Any = None, trust: bool = False) -> Self:
        device = run_opts.get("device") if isinstance(run_opts, dict) else getattr(run_opts, "device", None)
        return cls.open(source, str(device or "cpu"), trust)

    def forward(self, audio: Any) -> Any:
        return self.identify(audio)
