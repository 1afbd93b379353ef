"""The recogniser as one of SpeechBrain's pretrained models."""

from pathlib import Path
from typing import Any

import torch
import yaml
from speechbrain.dataio.preprocess import AudioNormalizer
from speechbrain.inference.interfaces import Pretrained
from speechbrain.utils.fetching import FetchConfig, FetchFrom, FetchSource
from torch import Tensor

from ..errors import InputError
from ..runtime.devices import find_device
from .core import Recognizer
from .memory_roster import MemoryRoster
from .model_folder import HYPERPARAMS_FILE, ModelFolder
from .ready_folder import copy_model, is_vacant
from .results import PairVerification
from .roster import Roster
from .vectors import without_padding


class SpeakerRecognizer(Recognizer, Pretrained):
    """A `Recognizer` that also answers as SpeechBrain's `SpeakerRecognition` does."""

    def __init__(self, roster: Roster | MemoryRoster, sample_rate: int, threshold_note: str, device: str) -> None:
        hparams = {"sample_rate": sample_rate, "audio_normalizer": AudioNormalizer(sample_rate)}
        Pretrained.__init__(self, {"system": roster.system}, hparams, {"device": str(find_device(device))})
        Recognizer.__init__(self, roster, sample_rate, threshold_note, device)

    @classmethod
    def from_hparams(
        cls,
        source: str | Path | FetchSource,
        hparams_file: str = HYPERPARAMS_FILE,
        *,
        overrides: dict[str, Any] | str | None = None,
        overrides_must_match: bool = True,
        savedir: str | Path | None = None,
        download_only: bool = False,
        local_strategy: Any = None,
        fetch_config: FetchConfig | None = None,
        run_opts: Any = None,
        freeze_params: bool = True,
        trust: bool = False,
    ) -> Any:
        """Open a model folder, in place. With `download_only`, return None once it is there.

        source: a folder, or a `FetchSource` that names one on Hugging Face, to be copied to `savedir`.
        hparams_file, overrides: refused if they would change the system, which its speakers were enrolled with.
        run_opts: its `device` counts.
        local_strategy, freeze_params: of no effect, since no file is linked and nothing is trained by gradients.
        trust: allow classes from outside this package, which can run any code.
        """
        _check_unchanged(hparams_file, overrides, overrides_must_match)
        folder = _local_folder(source, savedir, fetch_config or FetchConfig())
        device = run_opts.get("device") if isinstance(run_opts, dict) else getattr(run_opts, "device", None)
        recognizer = cls.open(folder, str(device or "cpu"), trust)
        return None if download_only else recognizer

    def encode_batch(self, wavs: Tensor, wav_lens: Tensor | None = None, normalize: bool = False) -> Tensor:
        """Waveforms [batch, samples] at the model's rate -> `embed`'s vectors, [batch, 1, E].

        wav_lens: [batch], each one's share of the samples. The rest is padding, and is never read.
        normalize: scale each vector to a length of 1. They are centred in any case.
        """
        vectors = self.embed(_waveforms(wavs, wav_lens))[:, None].to(self.device)
        return torch.nn.functional.normalize(vectors, dim=-1) if normalize else vectors

    def verify_batch(
        self,
        wavs1: Tensor,
        wavs2: Tensor,
        wav1_lens: Tensor | None = None,
        wav2_lens: Tensor | None = None,
        threshold: float | None = None,
        false_accept_rate: float | None = None,
    ) -> PairVerification:
        """`verify_files` for each pair of rows: scores and decisions, [batch, 1]. A batch of one meets every row.

        threshold: a log-likelihood ratio, not a cosine, to use in place of the model's own thresholds.
        """
        firsts = _waveforms(wavs1, wav1_lens)
        seconds = _waveforms(wavs2, wav2_lens)
        if len(firsts) == 1:
            firsts *= len(seconds)
        if len(seconds) == 1:
            seconds *= len(firsts)
        if len(firsts) != len(seconds):
            raise InputError(f"batches of {len(firsts)} and {len(seconds)} waveforms cannot be paired")

        pairs = []
        for number, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
            try:
                pairs.append(self.verify_files(first, second, false_accept_rate))
            except InputError as error:
                raise InputError(f"pair {number} of the batch: {error}") from None
        scores = torch.stack([pair.score for pair in pairs])
        decisions = torch.stack([pair.decision for pair in pairs]) if threshold is None else scores > threshold
        return PairVerification(scores.to(self.device), decisions.to(self.device))

    def forward(self, audio: Any) -> Any:
        return self.identify(audio)


def _waveforms(wavs: Tensor, lengths: Tensor | None) -> list[Tensor]:
    """Here the first axis is always the batch, so two rows are never stereo."""
    batch = torch.atleast_2d(torch.as_tensor(wavs))
    if not len(batch):
        raise InputError("no audio was given")
    return without_padding(batch, lengths)


def _check_unchanged(hparams_file: str, overrides: dict[str, Any] | str | None, must_match: bool) -> None:
    if hparams_file != HYPERPARAMS_FILE:
        raise InputError(f"a model's hparams_file is always {HYPERPARAMS_FILE}; got {hparams_file!r}")
    keys = (yaml.load(overrides, yaml.BaseLoader) if isinstance(overrides, str) else overrides) or {}
    # The file has one key. As in SpeechBrain, others pass only if they need not match.
    if "system" in keys or (keys and must_match):
        raise InputError(
            f"cannot override {', '.join(keys)}: a model's speakers were enrolled with its settings. Train another "
            "with fgmm run, or give false_accept_rate to each call"
        )


def _local_folder(source: str | Path | FetchSource, savedir: str | Path | None, config: FetchConfig) -> Path:
    """Only a `FetchSource` leads to the hub, so that a mistyped folder's name is sent nowhere."""
    if not isinstance(source, FetchSource):
        return Path(source)
    origin, name = source
    if origin is FetchFrom.LOCAL:
        return Path(name)
    if origin is not FetchFrom.HUGGING_FACE or savedir is None:
        raise InputError(f"{name}: a model can be fetched only from Hugging Face, and needs a savedir to be kept in")
    folder = Path(savedir).expanduser()
    # A second download would undo whatever was enrolled or removed since the first.
    if is_vacant(folder):
        _download(str(name), folder, config)
    return folder


def _download(name: str, folder: Path, config: FetchConfig) -> None:
    from huggingface_hub import snapshot_download

    try:
        cached = snapshot_download(
            name,
            revision=config.revision,
            token=config.token,
            cache_dir=config.huggingface_cache_dir,
            local_files_only=not config.allow_network,
        )
    except Exception as error:  # the client's errors have no common base
        raise InputError(f"could not download {name} ({type(error).__name__})") from None
    copy_model(ModelFolder(Path(cached)), folder)
