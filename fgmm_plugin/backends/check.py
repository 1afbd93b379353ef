"""A test of the back-end contract that third parties can run on their own class."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..data.synthetic import Voice
from ..frontend.speech import Waveforms
from .contract import Backend
from .training_set import TrainingSet

RATE = 16000
ENROLLED_VOICES = list(range(5))
BACKGROUND_VOICES = list(range(5, 17))
TAKES = 4
# Scores count as the same if they differ by less than this fraction of their standard deviation.
TOLERANCE = 1e-3
SAVED_STATE = "what fit learns must be in buffers or parameters"


def check_backend(make: Callable[[], Backend]) -> None:
    """Train what `make` returns on synthetic voices, and raise AssertionError at the first broken promise."""
    backend = make()
    _require(isinstance(backend, Backend), "it must subclass fgmm_plugin.backends.Backend")
    _require(callable(backend.frontend), "it must have a frontend: (waveform, rate) -> frames")

    random = np.random.default_rng(0)
    background_voices = BACKGROUND_VOICES * TAKES
    test_voices = ENROLLED_VOICES * TAKES
    _train(backend, _speak(background_voices, 2.5, random), background_voices)
    speakers = _features(backend, _speak(ENROLLED_VOICES, 8, random))
    tests = _speak(test_voices, 3, random)
    utterances = _features(backend, tests)
    originals = [features.clone() for features in speakers + utterances]

    models = backend.enroll(speakers)
    has_a_model_each = isinstance(models, Tensor) and len(models) == len(speakers)
    _require(has_a_model_each, "enroll must give a tensor with a row a speaker")

    scores = backend(utterances, models)
    shapes = [(len(utterances), len(speakers), n_bounds) for n_bounds in (1, 2)]
    _require(scores.shape in shapes, f"score must give [utterance, model, 1 or 2], not {list(scores.shape)}")
    _require(bool(scores.isfinite().all()), "scores must be finite")
    _require(all(map(torch.equal, originals, speakers + utterances)), "it must not change its inputs")

    def require_same(found: Tensor, expected: Tensor, promise: str) -> None:
        _require(found.shape == expected.shape, promise)
        _require(bool((found - expected).abs().max() <= TOLERANCE * scores.std()), promise)

    repeated = backend(_features(backend, tests), models)
    require_same(repeated, scores, "the same call must give the same scores")
    one_utterance = backend(utterances[1:2], models)
    require_same(one_utterance, scores[1:2], "a score must not depend on the other utterances")
    one_speaker = backend(utterances, backend.enroll(speakers[1:2]))
    require_same(one_speaker, scores[:, 1:2], "a score must not depend on the other speakers")
    require_same(_scores_after_saving(backend, make(), tests, models), scores, SAVED_STATE)

    is_target = torch.tensor(test_voices)[:, None] == torch.tensor(ENROLLED_VOICES)
    separates = scores[is_target].mean() > scores[~is_target].mean()
    _require(bool(separates), "the right speaker must score higher on average")


def _speak(voices: Sequence[int], seconds: float, random: np.random.Generator) -> Waveforms:
    return Waveforms([Voice.number(voice).say(seconds, RATE, random) for voice in voices], RATE)


def _frames(backend: Backend, speech: Waveforms) -> list[Tensor]:
    assert backend.frontend is not None
    (utterances,) = speech.extract(backend.frontend)
    return utterances


def _features(backend: Backend, speech: Waveforms) -> list[Tensor]:
    """What `enroll` and `score` take."""
    assert backend.frontend is not None
    if backend.encode:
        return speech.encode(backend.frontend, backend.encode_all)
    return _frames(backend, speech)


def _train(backend: Backend, speech: Waveforms, voices: Sequence[int]) -> None:
    copies = [_frames(backend, speech.under(condition)) for condition in backend.augment]
    backend.fit(TrainingSet(_frames(backend, speech), [str(voice) for voice in voices], copies))
    backend.eval()


def _scores_after_saving(trained: Backend, fresh: Backend, tests: Waveforms, models: Tensor) -> Tensor:
    with tempfile.TemporaryDirectory() as folder:
        trained.save(Path(folder, "state"))
        fresh.eval().recover(Path(folder, "state"))
    try:
        return fresh(_features(fresh, tests), models)
    except (AttributeError, TypeError, RuntimeError) as error:
        raise AssertionError(f"back-end contract: {SAVED_STATE}") from error


def _require(holds: bool, promise: str) -> None:
    if not holds:
        raise AssertionError(f"back-end contract: {promise}")
