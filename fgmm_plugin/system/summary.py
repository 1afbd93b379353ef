"""What training gives: the system, its speakers, and an account of it for results.json and model.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..data.segments import total_seconds
from ..scoring import GLM, Calibration
from .branch import Branch
from .development import Development
from .speakers import EnrolledInMemory

if TYPE_CHECKING:
    from .system import System

# With no error among n independent trials, the error rate is under this / n at 95% confidence.
RULE_OF_THREE = 3


@dataclass(frozen=True)
class TrainingSummary:
    """threshold: the one from development trials. `Safeguards` may set another for a speaker.

    backends: each back-end's own `summary`.
    """

    sample_rate: int
    score_norm: str
    closed_set: bool
    training_speakers: int
    training_speech_seconds: float
    threshold: float
    threshold_note: str
    backends: list[dict[str, Any]]
    fusion_weights: dict[str, list[float]] | None = None


@dataclass(frozen=True)
class TrainedSystem:
    system: "System"
    enrolled: EnrolledInMemory
    summary: TrainingSummary
    has_passing_models: bool = False  # see `passing_models`

    @property
    def names_to_store(self) -> list[str]:
        """The speakers who go into the model folder."""
        return [] if self.has_passing_models else self.enrolled.gallery().names


def summarise(
    branches: Sequence[Branch], fusion: GLM, calibration: Calibration, plan: Development, n_pairs: int, rate: int
) -> TrainingSummary:
    """`n_pairs` counts the pairs of different speakers in the development trials."""
    scorer = branches[0].scorer
    fusion_weights = None
    if len(branches) > 1:
        clean, noisy = fusion.weights.tolist()
        fusion_weights = {"clean": clean, "noisy": noisy}
    return TrainingSummary(
        sample_rate=rate,
        score_norm=scorer.score_norm,
        closed_set=scorer.normalisation.is_closed_set,
        training_speakers=len({segment.speaker for segment in plan.training}),
        training_speech_seconds=round(total_seconds(plan.training), 1),
        threshold=calibration.threshold(),
        threshold_note=_threshold_note(calibration, n_pairs, plan.has_background),
        backends=[branch.summary() for branch in branches],
        fusion_weights=fusion_weights,
    )


def summarise_ready_made(system: "System") -> TrainingSummary:
    """It is trained on nothing of the user's."""
    aim = _aim(system.calibration.false_accept_rate)
    return TrainingSummary(
        sample_rate=system.ready_made.rate,
        score_norm=system.score_norm,
        closed_set=False,
        training_speakers=0,
        training_speech_seconds=0.0,
        threshold=system.calibration.threshold(),
        threshold_note=f"{aim}, also where strangers use the same microphone.",
        backends=[branch.summary() for branch in system.branches],
    )


def _aim(false_accept_rate: float) -> str:
    return f"The threshold aims at {100 * false_accept_rate:g}% false accepts"


def _threshold_note(calibration: Calibration, n_pairs: int, has_background: bool) -> str:
    """What the threshold can be trusted for."""
    basis = "1 pair of speakers" if n_pairs == 1 else f"{n_pairs:,} pairs of speakers"
    if calibration.threshold_rule == "mean":
        return f"The threshold is the mean development score over {basis}. It promises no false-accept rate."
    rate = calibration.false_accept_rate
    aim = _aim(rate)
    if not has_background:
        return (
            f"{aim}. With no background it follows each speaker's own score, by a general rule; "
            "add background speakers to set it on your own recordings."
        )
    if n_pairs * rate >= RULE_OF_THREE:
        return f"{aim}, from {basis}. It holds for voices and recordings like theirs."
    return f"{aim}, from only {basis}; add more background speakers to set it more surely."
