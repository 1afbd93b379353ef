"""A test of the back-end contract that third parties can run on their own class."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from ..data.synthetic import Voice
from ..frontend.speech import Waveforms
from .contract import Backend, TrainingSet

RATE = 16000
SPEAKERS, BACKGROUND = 5, 12


def check_backend(make: Callable[[], Backend]) -> None:
    """Train what `make` returns on synthetic voices, and raise AssertionError at the first broken promise."""
    backend, random = make(), np.random.default_rng(0)
    _require(isinstance(backend, Backend), "it must subclass fgmm_plugin.backends.Backend")
    _require(callable(backend.frontend), "it must have a frontend: (waveform, rate) -> frames")
    frontend = backend.frontend
    assert frontend

    def speak(voices: list[int], seconds: float) -> Waveforms:
        return Waveforms([Voice.number(voice).say(seconds, RATE, random) for voice in voices], RATE)

    def rows(of: Backend, speech: Waveforms) -> list[torch.Tensor]:
        return speech.encode(frontend, of.encode) if of.encode else speech.extract(frontend)[0]

    voices = list(range(SPEAKERS, SPEAKERS + BACKGROUND)) * 4
    background, enrolment, tests = (
        speak(voices, 2.5),
        speak(list(range(SPEAKERS)), 8),
        speak(list(range(SPEAKERS)) * 4, 3),
    )
    copies = [background.under(condition).extract(frontend)[0] for condition in backend.augment]
    backend.fit(TrainingSet(background.extract(frontend)[0], list(map(str, voices)), copies))
    backend.eval()

    speakers, utterances = rows(backend, enrolment), rows(backend, tests)
    originals = [tensor.clone() for tensor in speakers + utterances]
    models = backend.enroll(speakers)
    _require(
        isinstance(models, torch.Tensor) and len(models) == SPEAKERS, "enroll must give a tensor with a row a speaker"
    )
    scores = backend(utterances, models)
    shapes = [(len(utterances), SPEAKERS, k) for k in (1, 2)]
    _require(scores.shape in shapes, f"score must give [utterance, model, 1 or 2], not {list(scores.shape)}")
    _require(bool(scores.isfinite().all()), "scores must be finite")
    _require(all(map(torch.equal, originals, speakers + utterances)), "it must not change its inputs")

    def require_same(other: torch.Tensor, expected: torch.Tensor, promise: str) -> None:
        _require(other.shape == expected.shape and bool((other - expected).abs().max() <= 1e-3 * scores.std()), promise)

    require_same(backend(rows(backend, tests), models), scores, "the same call must give the same scores")
    require_same(backend(utterances[1:2], models), scores[1:2], "a score must not depend on the other utterances")
    require_same(
        backend(utterances, backend.enroll(speakers[1:2])),
        scores[:, 1:2],
        "a score must not depend on the other speakers",
    )
    with tempfile.TemporaryDirectory() as folder:
        backend.save(Path(folder, "state"))
        fresh = make().eval()
        fresh.recover(Path(folder, "state"))
    try:
        again = fresh(rows(fresh, tests), models)
    except (AttributeError, TypeError, RuntimeError) as error:
        raise AssertionError("back-end contract: what fit learns must be in buffers or parameters") from error
    require_same(again, scores, "what fit learns must be in buffers or parameters")
    target = torch.arange(len(utterances))[:, None] % SPEAKERS == torch.arange(SPEAKERS)
    _require(bool(scores[target].mean() > scores[~target].mean()), "the right speaker must score higher on average")


def _require(holds: bool, promise: str) -> None:
    if not holds:
        raise AssertionError(f"back-end contract: {promise}")
