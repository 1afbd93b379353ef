"""The back-end that ships trained: several views of a voice, fused and calibrated on open corpora."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..frontend.quality import Quality, measure_quality
from ..frontend.silero import without_pauses
from ..frontend.toolkit import Waveform
from ..frontend.traits import N_TRAITS, Traits
from ..mixture.precision import full_precision
from ..runtime.stateful import load_tensors
from ..scoring import Calibration
from ..scoring.quality_fusion import QualityFusion
from .contract import Backend
from .training_set import TrainingSet
from .view import N_EXTRAS, N_SUMS, RATE, Embedded, View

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

    traits: Traits  # [N]
    views: list[Embedded]


class ReadyBackend(Backend):
    """A recording gives one row: its `Traits`, then each view's description. Rows add up.

    A test is scored just as a speaker is enrolled, and swapping the two leaves the score as it is.

    views, further_views: by name. The second let a YAML file add to those of the file that it extends.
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
        views = {**views, **(further_views or {})}
        self.views: Mapping[str, View] = torch.nn.ModuleDict(views)  # type: ignore[assignment]
        self.weights = [str(name) for name in weights]
        self.fusion = QualityFusion([view.is_wide for view in views.values()])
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
        speech, traits = hear(frames[:, 0])
        parts = [traits.totals]
        for view in self.views.values():
            description = view.describe(speech, importance(view, traits))
            if not len(description) or not traits.seconds:
                return torch.empty(0, 0)
            parts.append(description)
        return torch.cat(parts)[None]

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
        totals, *parts = rows.split([N_TRAITS, *(view.size + N_SUMS for view in self.views.values())], dim=1)
        models = [view.enroll(part) for view, part in zip(self.views.values(), parts, strict=True)]
        return torch.cat([totals, *models], 1)

    def prepare(self, models: Tensor) -> Voices:
        sizes = [view.size + N_EXTRAS for view in self.views.values()]
        totals, *parts = models.to(self.calibration.tails.device).split([N_TRAITS, *sizes], dim=1)
        return Voices(Traits(totals), [Embedded.of(part) for part in parts])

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
        sides = zip(self.views.values(), tests.views, models.views, strict=True)
        scores = [view.score(test_side, model_side) for view, test_side, model_side in sides]
        test_traits = Traits(tests.traits.totals[:, None])
        aligned = self.fusion(torch.stack(scores, -1), test_traits, models.traits)
        return self.calibration(aligned, test_traits.seconds)


def hear(waveform: Tensor) -> tuple[Tensor, Traits]:
    """One recording [samples] at 16 kHz -> its speech without pauses, and its traits. Silence has no seconds."""
    speech = without_pauses(waveform)
    if len(speech) < MIN_SPEECH_SAMPLES:
        speech = waveform
    measures = measure_quality(waveform, RATE)
    if not len(measures):
        return speech, Traits(torch.zeros(N_TRAITS))
    return speech, Traits.of(Quality(measures), speech, len(speech) / RATE)


def importance(view: View, traits: Traits) -> float:
    """How much each of a recording's seconds counts in this view."""
    return max(1 - float(traits["narrow"]), MIN_WIDE_WEIGHT) if view.is_wide else 1.0
