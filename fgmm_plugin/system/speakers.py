"""Enrolled speakers: one at a time, as they are stored, and many together, as they are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from ..frontend.quality import Quality


@dataclass(eq=False)
class Models:
    """M speakers as one branch sees them. The tensors never change, so what is prepared from them stays valid."""

    tensors: Tensor  # [M, ...]; `DiskRows` stand in for those of passing models
    statistics: Tensor  # [M, S]: of each model's scores on cohort speech, for normalisation
    prepared: Any = None  # what the back-end's `prepare` made of the tensors, once they have been scored

    def __len__(self) -> int:
        return len(self.tensors)

    def __getitem__(self, index: Any) -> "Models":
        return Models(self.tensors[index], self.statistics[index])

    @classmethod
    def without_statistics(cls, tensors: Tensor) -> "Models":
        """Two zeros stand in for them, as in every stored speaker, so that any speakers can be joined."""
        return cls(tensors, torch.zeros(len(tensors), 2, dtype=torch.float64))

    @classmethod
    def join(cls, parts: Sequence["Models"]) -> "Models":
        return cls(torch.cat([part.tensors for part in parts]), torch.cat([part.statistics for part in parts]))


@dataclass(frozen=True)
class Voiceprint:
    """A speaker as the `witness` hears them."""

    rows: Tensor  # [parts, W]
    witness: str  # a digest of the weights that made it


@dataclass(frozen=True)
class Speaker:
    """models, features: for each branch, the one model and the frames or embeddings [R, W] that it was made from.

    quality: that of each recording; none are known for a speaker from a format-1 folder.
    is_proven: whether development trials showed that the system's threshold holds on this speaker's channel.
    recordings: digests of the audio that was enrolled after training.
    voiceprint: of that audio.
    """

    name: str
    models: list[Models]
    features: list[Tensor]
    quality: Quality
    is_proven: bool = False
    recordings: tuple[str, ...] = ()
    voiceprint: Voiceprint | None = None


@dataclass(frozen=True, eq=False)
class Gallery:
    """Speakers to score against: their names, and their models for each branch."""

    names: list[str]
    models: list[Models]

    @classmethod
    def of(cls, speakers: Sequence[Speaker]) -> "Gallery":
        by_branch = zip(*(speaker.models for speaker in speakers), strict=True)
        return cls([speaker.name for speaker in speakers], [Models.join(models) for models in by_branch])


class Enrolled(Protocol):
    """Everyone whom a system knows, whether in memory or in a model folder."""

    def gallery(self) -> Gallery: ...

    def speaker(self, name: str) -> Speaker: ...

    def names(self) -> list[str]:
        """Sorted."""

    def is_proven(self, name: str) -> bool:
        """`Speaker.is_proven`, without the cost of the speaker's features."""


class EnrolledInMemory:
    """features: for each branch, each speaker's, perhaps computed as they are read. The rest has one item a speaker."""

    def __init__(
        self,
        gallery: Gallery,
        features: Sequence[Sequence[Tensor]],
        qualities: Sequence[Quality],
        is_proven: Sequence[bool],
    ) -> None:
        self._gallery = gallery
        self._features = features
        self._qualities = qualities
        self._is_proven = is_proven
        self._indices = {name: index for index, name in enumerate(gallery.names)}

    @classmethod
    def of(cls, speakers: Sequence[Speaker]) -> "EnrolledInMemory":
        features = list(zip(*(speaker.features for speaker in speakers), strict=True))
        qualities = [speaker.quality for speaker in speakers]
        return cls(Gallery.of(speakers), features, qualities, [speaker.is_proven for speaker in speakers])

    def gallery(self) -> Gallery:
        return self._gallery

    def speaker(self, name: str) -> Speaker:
        index = self._indices[name]
        models = [branch_models[index : index + 1] for branch_models in self._gallery.models]
        features = [branch_features[index] for branch_features in self._features]
        return Speaker(name, models, features, self._qualities[index], self._is_proven[index])

    def names(self) -> list[str]:
        return sorted(self._indices)

    def is_proven(self, name: str) -> bool:
        return self._is_proven[self._indices[name]]
