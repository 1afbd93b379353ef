"""The back-end that ships trained: several views of a voice, fused and calibrated on open corpora."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..frontend.quality import Quality, measure_quality
from ..frontend.silero import without_pauses
from ..frontend.toolkit import Waveform
from ..frontend.traits import Traits
from ..mixture.precision import full_precision, full_precision_layers
from ..mixture.product import product
from ..mixture.threads import map_in_threads, own_threads
from ..runtime.stateful import load_tensors
from ..scoring import Calibration
from ..scoring.comparisons import Comparisons, Side
from ..scoring.quality_fusion import Fusion, QualityFusion
from .contract import Backend
from .earlier_fusions import earlier_fusion
from .training_set import TrainingSet
from .view import RATE, Embedded, View

SHIPPED = Path(__file__).parents[1] / "weights"
# Where the detector finds less speech than this, as it can in one short word, the whole recording is used.
MIN_SPEECH_SAMPLES = RATE // 5
# A narrow-band recording counts this much in a wide view, so that the view has a direction even with no other.
MIN_WIDE_WEIGHT = 1e-3
# Audio past these limits is not enrolled. A single word shows neither.
MIN_JUDGED_SECONDS = 1.0
MAX_CLIPPING = 0.6
MAX_UPPER_SHORTFALL_DB = 35.0
# Of `Quality.spectrum`: about 0.5 to 1.6 kHz, and 2.6 to 3.2 kHz.
MIDDLE_BANDS = slice(4, 10)
UPPER_BANDS = slice(13, 15)


@dataclass(frozen=True)
class Voices:
    """N speakers or tests, as scoring needs them."""

    totals: Tensor  # [N, ...], as in `Traits`
    views: list[Embedded]


class ReadyBackend(Backend):
    """A recording gives one row: its `Traits`, then each view's description. Rows add up.

    A test is scored just as a speaker is enrolled, and swapping the two leaves the score as it is.

    views, further_views: by name. The first view is the one that channels move least. The further ones let a YAML file
        add to those of the file that it extends.
    weights: the files that `fit` loads, each over those before it. A bare name is one that ships with the package.
    """

    rate = RATE
    allows_missing_bands = True

    def __init__(
        self,
        views: Mapping[str, View],
        weights: Sequence[str],
        share: Sequence[float] = (1.0, 1.0),
        further_views: Mapping[str, View] | None = None,
    ) -> None:
        super().__init__(Waveform(RATE, as_recorded=True), share=share)
        n_own_views = len(views)
        views = {**views, **(further_views or {})}
        self.views: Mapping[str, View] = torch.nn.ModuleDict(views)  # type: ignore[assignment]
        self.weights = [str(name) for name in weights]
        self.fusion: Fusion = QualityFusion([view.is_wide for view in views.values()], n_own_views)
        self.calibration = Calibration(by_length=False)
        self.eval()

    def fit(self, training: TrainingSet | None = None) -> None:
        """Load the weights. Nothing is learnt from `training`."""
        state: dict[str, Tensor] = {}
        for name in self.weights:
            path = Path(name).expanduser() if name.endswith(".safetensors") else SHIPPED / f"{name}.safetensors"
            if not path.is_file():
                raise InputError(f"{path}: no such file of weights")
            state |= load_tensors(path)
        for name, view in self.views.items():
            state |= view.fetch(f"views.{name}.")
        try:
            self.load_state_dict(state)
        except RuntimeError:
            raise InputError(f"the weights {', '.join(self.weights)} were trained for other views") from None

    @torch.no_grad()
    def encode(self, frames: Tensor) -> Tensor:
        """One recording [samples, 1] at 16 kHz -> its row, [1, W]; no row if it is too short for a view."""
        speech, traits = hear(frames[:, 0], self.fusion.traits)
        if traits is None:
            return torch.empty(0, 0)
        descriptions = self._describe(speech, traits)
        if not all(len(description) for description in descriptions):
            return torch.empty(0, 0)
        return torch.cat([traits.totals, *descriptions])[None]

    @full_precision
    @full_precision_layers
    def _describe(self, speech: Tensor, traits: Traits) -> list[Tensor]:
        """Each core takes whole views, since their operations are small. A pretrained network's are worth dividing."""

        @torch.inference_mode()
        def describe(view: View) -> Tensor:
            return view.describe(speech, importance(view, traits))

        views = list(self.views.values())
        has_network = any(view.backend.encoder.pretrained for view in views)
        with nullcontext() if has_network else own_threads(self.calibration.tails.device):
            return list(map_in_threads(describe, views))

    def pool(self, features: Tensor) -> Tensor:
        return features.sum(0, keepdim=True) if len(features) else features

    def speech_seconds(self, features: Tensor) -> float:
        return float(Traits(features).seconds.sum())

    def objection(self, features: Tensor, quality: Quality) -> str | None:
        """Why one recording, with this row, must not be enrolled: strangers recorded like it would match it."""
        traits = Traits(features[0])
        spectrum = quality.spectrum[0]
        if traits.seconds < MIN_JUDGED_SECONDS:
            return None
        if traits["clipped"] > MAX_CLIPPING:
            return "it is badly clipped; record it again with less gain"
        if spectrum[UPPER_BANDS].mean() < spectrum[MIDDLE_BANDS].mean() - MAX_UPPER_SHORTFALL_DB:
            return "it has next to no sound above 2.5 kHz, which is less than a telephone keeps; use other audio"
        return None

    @full_precision
    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        """A model is the traits, and then each view's."""
        rows = torch.stack([features.sum(0) for features in speakers]).to(self.calibration.tails.device)
        sizes = [view.row_size for view in self.views.values()]
        totals, *parts = rows.split([self.fusion.n_totals, *sizes], dim=1)
        models = [view.enroll(part) for view, part in zip(self.views.values(), parts, strict=True)]
        return torch.cat([totals, *models], 1)

    def prepare(self, models: Tensor) -> Voices:
        sizes = [view.model_size for view in self.views.values()]
        totals, *parts = models.to(self.calibration.tails.device).split([self.fusion.n_totals, *sizes], dim=1)
        return Voices(totals, [view.unpack(part) for view, part in zip(self.views.values(), parts, strict=True)])

    def score(self, utterances: Sequence[Tensor], models: Voices) -> Tensor:
        return self.score_each(utterances, [models])[0]

    @full_precision
    def score_each(self, utterances: Sequence[Tensor], sets: Sequence[Voices]) -> list[Tensor]:
        tests = self.prepare(self.enroll(utterances))
        return [self._log_likelihood_ratios(tests, models)[..., None] for models in sets]

    def summary(self) -> dict[str, Any]:
        return {"pretrained": True, "weights": self.weights}

    def _log_likelihood_ratios(self, tests: Voices, models: Voices) -> Tensor:
        """[U, M]."""
        pairs = list(zip(tests.views, models.views, strict=True))
        cosines = torch.stack([product(test.directions, model.directions.T) for test, model in pairs], -1)
        sessions = torch.stack([test.sessions @ model.sessions.T for test, model in pairs], -1)
        marks = torch.stack([test.marks @ model.marks.T for test, model in pairs], -1)
        test_side = Side.of(tests.totals[:, None], [view.measures[:, None] for view in tests.views])
        model_side = Side.of(models.totals, [view.measures for view in models.views])
        usual_steadiness = torch.stack([view.usual_steadiness for view in self.views.values()])
        aligned = self.fusion(Comparisons(cosines, sessions, marks, test_side, model_side, usual_steadiness))
        return self.calibration(aligned, test_side.traits.seconds)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        if earlier := earlier_fusion(state_dict, f"{prefix}fusion."):
            self.fusion = earlier(self.fusion.is_wide).to(self.calibration.tails.device)
        super()._load_from_state_dict(state_dict, prefix, *args)


def hear(waveform: Tensor, describe: Callable[[Quality, Tensor], Traits] = Traits.of) -> tuple[Tensor, Traits | None]:
    """One recording [samples] at 16 kHz -> its speech without pauses, and its traits. Silence has none."""
    speech = without_pauses(waveform)
    if len(speech) < MIN_SPEECH_SAMPLES:
        speech = waveform
    measures = measure_quality(waveform, RATE)
    return speech, describe(Quality(measures), speech) if len(measures) else None


def importance(view: View, traits: Traits) -> float:
    """How much each of a recording's seconds counts in this view."""
    return max(1 - float(traits["narrow"]), MIN_WIDE_WEIGHT) if view.is_wide else 1.0
