"""What can be done with a trained mixture: scoring, adapting, judging its size and drawing from it."""

import math
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, check_range
from .frames import Frames, as_frames, check_finite, chunks, working_dtype
from .memberships import Posterior
from .moments import Basis, chunk_cells
from .parameters import Mixture, density_distance
from .precision import full_precision
from .scikit_learn import Estimator
from .scoring import Bank
from .statistics import Accumulator, Statistics
from .threads import map_in_threads, own_threads
from .training import Rule
from .updates import Constraints, adapt, check_adaptation
from .weighting import count_frames, weigh, weighted_chunks, with_weights

# All that training has found so far: the mixture, the data's variance and its floor, the objective's history,
# and any constants of the membership rule.
State = dict[str, Tensor]
# In standard deviations. Only outliers draw the mean this far from the heaviest component.
MAX_CENTRE_DISTANCE = 1000
# On utterances that fill less of a chunk, threads would mostly queue for the interpreter.
THREADED_FROM_CHUNKS = 0.25
GAUSSIAN_RULE = Rule(density_distance, Posterior())
RANDOM_SOURCES = (np.random.RandomState, np.random.Generator)


class FittedMixture(Estimator):
    """The half of `GMM` that needs only its `state_` and these of its settings."""

    covariance_type: str
    weight_floor: float
    random_state: Any
    state_: State

    # Hooks for subclasses

    def training_rule(self) -> Rule:
        """The distance and the memberships that training and adaptation use."""
        return GAUSSIAN_RULE

    def scoring_rule(self) -> Rule:
        """The rule whose cost, negated, is a frame's score."""
        return GAUSSIAN_RULE

    # What training found

    @property
    def mixture_(self) -> Mixture:
        self._check_is_fitted()
        return Mixture(self.state_["weights"], self.state_["means"], self.state_["covariances"])

    @property
    def centre_(self) -> Tensor:
        """A point amid the frames, [D], about which distances are computed: their mean, unless outliers move it."""
        mixture = self.mixture_
        mean = mixture.mean
        heaviest = mixture.means[mixture.weights.argmax()]
        is_near = (mean - heaviest).square() < MAX_CENTRE_DISTANCE**2 * self.state_["variance"]
        return mean.where(is_near, heaviest)

    @property
    def constraints_(self) -> Constraints:
        return Constraints(self.covariance_type, self.state_["variance_floor"], self.weight_floor)

    @property
    def n_features_in_(self) -> int:
        return self.mixture_.n_features

    @property
    def weights_(self) -> np.ndarray:
        """[C]."""
        return self.mixture_.weights.cpu().numpy()

    @property
    def means_(self) -> np.ndarray:
        """[C, D]."""
        return self.mixture_.means.cpu().numpy()

    @property
    def covariances_(self) -> np.ndarray:
        """[C, D] if diagonal, [C, D, D] if full, [D, D] if tied and [C] if spherical."""
        covariances = self.mixture_.covariances.cpu().numpy()
        if self.covariance_type == "tied":
            return covariances[0]
        if self.covariance_type == "spherical":
            return covariances[:, 0]
        return covariances

    def _with_state(self, state: State) -> Self:
        """Another estimator with these settings."""
        other = copy(self)
        other.state_ = state
        return other

    def _set_mixture(self, mixture: Mixture) -> None:
        # A new dict, since the old one may be a caller's checkpoint or another estimator's state.
        self.state_ = self.state_ | {name: tensor.contiguous() for name, tensor in vars(mixture).items()}

    # Scoring. Frames are [T, D]; a tensor gives a tensor, and anything else an array.

    def bank(self, mixtures: Mixture, dtype: torch.dtype = torch.float32) -> Bank:
        """Stacked mixtures like this one, ready to be scored together."""
        rule = self.scoring_rule()
        return Bank(rule.distance(mixtures), rule.membership, self.centre_, dtype)

    def training_bank(self, dtype: torch.dtype = torch.float32) -> Bank:
        """This mixture, ready to divide frames among its components as training did."""
        rule = self.training_rule()
        return Bank(rule.distance(self.mixture_[None]), rule.membership, self.centre_, dtype)

    def score_samples(self, frames: Any) -> Any:
        """(2.1): each frame's log-likelihood, log sum_i p_i N(x; mean_i, C_i). [T]."""
        return self._score_frames(self.bank, frames)[:, 0]

    def score(self, frames: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples`, weighted by `sample_weight` [T] if that is given."""
        return self._mean_score(with_weights(self._matching_frames(frames), sample_weight))

    def predict_proba(self, frames: Any) -> Any:
        """Each frame's responsibilities, scaled to sum to 1, [T, C]."""
        checked = self._matching_frames(frames)
        weights = self.mixture_.weights
        result = weights.new_empty(checked.shape[0], len(weights))
        for span, responsibilities in self._responsibilities(checked):
            result[span] = responsibilities
        return _like(frames, result)

    def predict(self, frames: Any) -> Any:
        """The component most responsible for each frame, [T]."""
        checked = self._matching_frames(frames)
        labels = self.mixture_.weights.new_empty(checked.shape[0], dtype=torch.int64)
        for span, responsibilities in self._responsibilities(checked):
            labels[span] = responsibilities.argmax(1)
        return _like(frames, labels)

    def _mean_score(self, frames: Frames) -> float:
        return self._total_score(frames, self.scoring_rule()) / count_frames(frames)

    def _total_score(self, frames: Frames, rule: Rule) -> float:
        bank = Bank(rule.distance(self.mixture_[None]), rule.membership, self.centre_, working_dtype(frames))

        def chunk_total(weighted: tuple[Tensor, Tensor | None]) -> Tensor:
            chunk, weights = weighted
            return weigh(bank(chunk).double(), weights).sum()

        total = self.centre_.new_zeros(())
        with own_threads(bank.device):
            for part in map_in_threads(chunk_total, weighted_chunks(frames, bank.chunk_length, bank.device)):
                total += part
        check_finite(total)
        return float(total)

    def _responsibilities(self, frames: Frames) -> Iterator[tuple[slice, Tensor]]:
        """Each chunk's place among the frames, and its responsibilities [chunk, C]."""
        bank = self.training_bank(torch.float64)
        start = 0
        for chunk in chunks(frames, bank.chunk_length, bank.device):
            yield slice(start, start + len(chunk)), bank.responsibilities(chunk).T
            start += len(chunk)

    def _score_frames(self, make_bank: Callable[[Mixture, torch.dtype], Bank], frames: Any) -> Any:
        """[T, B]: the score or the bounds that this mixture's bank gives each frame."""
        checked = self._matching_frames(frames)
        dtype = working_dtype(checked)
        bank = make_bank(self.mixture_[None], dtype)
        scores = bank.frame_scores(checked)[:, 0].T.to(dtype)
        check_finite(scores)
        return _like(frames, scores)

    def _matching_frames(self, frames: Any) -> Frames:
        expected = self.n_features_in_
        checked = as_frames(frames)
        if checked.shape[1] != expected:
            name = type(self).__name__
            # In scikit-learn's words, which its checks look for.
            raise InputError(f"X has {checked.shape[1]} features, but {name} is expecting {expected} features as input")
        return checked

    # The Gaussian mixture that the parameters describe, whichever rule trained them

    def bic(self, frames: Any) -> float:
        """The Bayesian information criterion: -2 log-likelihood + parameters x log T. Lower is better."""
        checked = self._matching_frames(frames)
        return -2 * self._log_likelihood(checked) + self._count_parameters() * math.log(checked.shape[0])

    def aic(self, frames: Any) -> float:
        """Akaike's information criterion: -2 log-likelihood + 2 x parameters. Lower is better."""
        return -2 * self._log_likelihood(self._matching_frames(frames)) + 2 * self._count_parameters()

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random frames [n_samples, D] in order of component, and those components [n_samples]."""
        check_range("n_samples", n_samples, 1, whole=True)
        mixture = self.mixture_.to("cpu")
        random = np.random.default_rng(self._seed())
        counts = random.multinomial(n_samples, (mixture.weights / mixture.weights.sum()).numpy())
        frames = torch.from_numpy(random.standard_normal((n_samples, mixture.n_features)))
        for component, noise in enumerate(frames.split(counts.tolist())):
            covariance = mixture.covariances[component]
            offsets = noise @ torch.linalg.cholesky(covariance).T if mixture.full else noise * covariance.sqrt()
            noise.copy_(mixture.means[component] + offsets)
        return frames.numpy(), np.arange(len(counts)).repeat(counts)

    def _log_likelihood(self, frames: Frames) -> float:
        return self._total_score(frames, GAUSSIAN_RULE)

    def _count_parameters(self) -> int:
        """The free ones: the weights add up to 1, and covariances are symmetric."""
        n_components, n_features = self.mixture_.means.shape
        triangle = n_features * (n_features + 1) // 2
        in_covariances = {
            "diag": n_components * n_features,
            "spherical": n_components,
            "full": n_components * triangle,
            "tied": triangle,
        }
        return n_components - 1 + n_components * n_features + in_covariances[self.covariance_type]

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, RANDOM_SOURCES):
            return int(np.random.default_rng(self.random_state).integers(1 << 62))
        return int(self.random_state)

    # Adaptation

    @full_precision
    def statistics(self, utterances: Iterable[Frames]) -> Statistics:
        """Stacked statistics [U, C, size] of utterances [T, D], under the memberships that training used."""
        rule = self.training_rule()
        basis = Basis.about(self.centre_, self.mixture_.full)
        distance = rule.distance(self.mixture_)
        utterances = list(utterances)
        dtypes = {working_dtype(frames) for frames in utterances}
        accumulators = {dtype: Accumulator(distance, rule.membership, basis, dtype) for dtype in dtypes}

        def accumulate(frames: Frames) -> Statistics:
            return accumulators[working_dtype(frames)](frames)

        device = basis.origin.device
        n_cells = len(distance.offsets) * sum(frames.shape[0] for frames in utterances)
        if n_cells < len(utterances) * THREADED_FROM_CHUNKS * chunk_cells(device):
            return Statistics.stack(list(map(accumulate, utterances)))
        with own_threads(device):
            return Statistics.stack(list(map_in_threads(accumulate, utterances)))

    def adapt(self, frames: Any, relevance: float = 16.0, parts: str = "m") -> Self:
        """A copy, MAP-adapted to frames [T, D]. `parts` is "m" (means), "mw", "mv" or "mwv" (weights, variances)."""
        check_adaptation(relevance, parts)
        statistics = self.statistics([self._matching_frames(frames)])
        check_finite(statistics.sums)
        mixtures = adapt(statistics, self.mixture_, self.constraints_, relevance, parts)
        adapted = self._with_state(self.state_)
        adapted._set_mixture(mixtures[0])
        return adapted


def _like(frames: Any, values: Tensor) -> Any:
    return values.to(frames.device) if isinstance(frames, Tensor) else values.cpu().numpy()
