"""What a back-end must do. Three methods are required; the rest have defaults."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from ..data.segments import Condition
from ..errors import InputError
from ..frontend.modules import as_extractor
from ..frontend.speech import Extractor
from ..runtime.stateful import Stateful
from .migration import upgrade_state
from .training_set import TrainingSet


class Backend(Stateful):
    """Subclass this, keep what `fit` learns in buffers (see `declare`), and name the class in a YAML file.

    `enroll` and `score` take features [R, W]: the front end's frames, or what `encode` made of them. Features and
    models arrive on the CPU, and buffers are on the device that the user chose.

    frontend: turns (waveform, rate) into frames [T, D]. A module that takes a batch of waveforms will do too.
    augment: conditions under which `fit` also gets the training speech.
    enrol_under: conditions under which speakers are enrolled, pooled; None stands for the audio as it is.
    share: in a fusion, its weight beside the others' before any fitting, on clean and on noisy tests.
    """

    # The fewest frames, or embeddings, that a speaker can be enrolled from.
    min_rows = 1
    # What score_norm "auto" comes to when there is a cohort.
    cohort_norm = "s"
    # Whether a test that lacks part of the training band, as a telephone call does, still gets a sound score.
    allows_missing_bands = False
    # Optional: one utterance's frames [T, D] -> embeddings [R, W]. The pipeline caches them.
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
        self.frontend = as_extractor(frontend)
        self.augment = list(augment)
        self.enrol_under = list(enrol_under)
        self.share = list(share)

    def fit(self, training: TrainingSet) -> None:
        """Learn whatever all speakers' models have in common."""
        raise NotImplementedError

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        """Each speaker's features [R, W], all utterances together -> models [M, ...]."""
        raise NotImplementedError

    def score(self, utterances: Sequence[Tensor], models: Any) -> Tensor:
        """Each utterance's features [R, W], and models from `prepare` -> scores, higher for the same speaker.

        The scores are [U, M, 1], or [U, M, 2] for an interval.
        """
        raise NotImplementedError

    def encode_all(self, utterances: Sequence[Tensor]) -> list[Tensor]:
        """`encode` for each utterance. Override it if several are faster together."""
        assert self.encode is not None
        return [self.encode(frames) for frames in utterances]

    def pool(self, features: Tensor) -> Tensor:
        """One speaker's features [R, W] as they are stored. Override it if fewer rows can stand for them."""
        return features

    def prepare(self, models: Tensor) -> Any:
        """Work on the models [M, ...] that many calls of `score` can share."""
        return models

    def score_each(self, utterances: Sequence[Tensor], sets: Sequence[Any]) -> list[Tensor]:
        """`score` against several sets of prepared models. Override it if work on the utterances can be shared."""
        return [self.score(utterances, models) for models in sets]

    def tune(self, loss: Callable[[], float]) -> None:
        """Choose a scoring setting; `loss` rates the current one on development trials."""

    def interval(self, utterance: Tensor, model: Tensor) -> tuple[float, float] | None:
        """Bounds on the utterance's mean log-likelihood under one model, if the back-end has any."""
        return None

    def as_cepstra(self, frames: Tensor) -> Tensor:
        """Frames [T, D] as the check for strangers takes them: little correlated, with the coarsest features first."""
        return frames

    def summary(self) -> dict[str, Any]:
        """What results.json says of the training. The report draws a list under "objective" as a curve."""
        return {}

    def forward(self, utterances: Sequence[Tensor], models: Tensor) -> Tensor:
        """`score`, for models as `enroll` gave them."""
        return self.score(utterances, self.prepare(models))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        upgrade_state(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)
