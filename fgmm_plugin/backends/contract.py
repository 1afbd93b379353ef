"""What a back-end must do. Three methods are required; the rest have defaults."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..data.segments import Condition
from ..errors import InputError
from ..frontend.speech import Extractor
from ..frontend.store import Lazy, Utterances
from ..mixture.moments import Frames
from ..runtime.cache import Cache, Entry
from ..runtime.fingerprint import fingerprint
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from ..runtime.stateful import Stateful


@dataclass(frozen=True)
class TrainingSet:
    """Speech to train on: the background speakers or, where there are none, the enrolled ones."""

    utterances: Sequence[Tensor]  # each [T, D]; one with no speech has no frames
    speakers: Sequence[str]
    copies: Sequence[Sequence[Tensor]] = ()  # the utterances again, under each of the back-end's `augment`
    is_background: bool = True
    cache: Cache | None = None  # for checkpoints
    processes: ProcessGroup = SINGLE_PROCESS

    @cached_property
    def frames(self) -> Frames:
        """All frames of the utterances, [T, D]."""
        if isinstance(self.utterances, Utterances):
            return self.utterances.frames
        return torch.cat([torch.as_tensor(frames) for frames in self.utterances if len(frames)])

    def checkpoint(self, kind: str, *settings: object) -> Entry | None:
        """Where to keep what is learnt from these utterances and copies with these settings."""
        if self.cache is None:
            return None
        versions = [self.utterances, *self.copies]
        contents = [version.key if isinstance(version, Utterances) else list(version) for version in versions]
        return self.cache.entry(kind, fingerprint(contents, list(self.speakers), *settings))

    def pieces(self, length: int, limit: int | None = None) -> tuple[Sequence[Tensor], Tensor]:
        """The utterances and their copies cut to about `length` frames, and each piece's speaker as a number."""
        versions = [self.utterances, *self.copies]
        cuts = [
            (version, index, slice(size * part // count, size * (part + 1) // count))
            for index in range(len(self.utterances))
            for version in versions
            for size in [int(version.lengths[index]) if isinstance(version, Utterances) else len(version[index])]
            for count in [max(1, round(size / length)) if size else 0]
            for part in range(count)
        ]
        if limit and len(cuts) > limit:
            cuts = [cuts[i * len(cuts) // limit] for i in range(limit)]
        numbers: dict[str, int] = {}
        labels = torch.tensor([numbers.setdefault(self.speakers[index], len(numbers)) for _, index, _ in cuts])
        return Lazy(lambda cut: cut[0][cut[1]][cut[2]], cuts), labels


class Backend(Stateful):
    """Subclass this, keep what `fit` learns in buffers (see `declare`), and name the class in a YAML file.

    frontend: turns (waveform, rate) into frames.
    augment: conditions under which `fit` also gets the training speech.
    enrol_under: conditions under which speakers are enrolled, pooled; None stands for the audio as it is.
    share: in a fusion, its weight beside the others' before any fitting, on clean and on noisy tests.
    """

    min_rows = 1  # the fewest rows that a speaker can be enrolled from
    # Optional: frames [T, D] -> rows [R, W], such as embeddings. The pipeline caches the rows.
    encode: Callable[[Tensor], Tensor] | None = None

    def __init__(
        self,
        frontend: Extractor | None = None,
        augment: Sequence[Condition] = (),
        enrol_under: Sequence[Condition | None] = (None,),
        share: Sequence[float] = (1.0, 1.0),
    ) -> None:
        super().__init__()
        if len(share) != 2 or min(share) <= 0:
            raise InputError(f"share must be two positive numbers, for clean and for noisy tests; got {share!r}")
        self.frontend, self.augment, self.enrol_under = frontend, list(augment), list(enrol_under)
        self.share = list(share)

    def fit(self, training: TrainingSet) -> None:
        raise NotImplementedError

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        """Each speaker's rows [R, W], all utterances together -> models [M, ...]."""
        raise NotImplementedError

    def score(self, utterances: Sequence[Tensor], models: Any) -> Tensor:
        """[U, M, k], higher for the same speaker. k is 1, or 2 for an interval. `models` comes from `prepare`."""
        raise NotImplementedError

    def prepare(self, models: Tensor) -> Any:
        """Work on the models that many calls of `score` can share."""
        return models

    def score_each(self, utterances: Sequence[Tensor], sets: Sequence[Any]) -> list[Tensor]:
        """`score` against several sets of models. Override it if work on the utterances can be shared."""
        return [self.score(utterances, models) for models in sets]

    def tune(self, loss: Callable[[], float]) -> None:
        """Choose a scoring setting; `loss` rates the current one on development trials."""

    def interval(self, utterance: Tensor, model: Tensor) -> tuple[float, float] | None:
        """Bounds on the utterance's mean log-likelihood under one model, if the back-end has any."""
        return None

    def summary(self) -> dict[str, Any]:
        """Facts for results.json. The report draws a list under "objective" as the training curve."""
        return {}

    def forward(self, utterances: Sequence[Tensor], models: Tensor) -> Tensor:
        return self.score(utterances, self.prepare(models))
