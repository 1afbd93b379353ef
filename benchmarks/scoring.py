"""Many frames against many speakers' models, exactly and by the short cuts."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from . import kaldi, lightning
from .harness import fastest, isolated, line, race, same
from .iteration import start_on

UTTERANCE_FRAMES = 1000
TEST_FRAMES = 200


def _work(speech, n_frames, n_features, n_models, n_components):
    """Frames, and each model's weights, means and variances. Scoring costs the same whether or not they are trained."""
    readers = speech.readers(n_features)[:n_models]
    return speech.training(n_frames, n_features), [start_on(reader, n_components) for reader in readers]


def our_scores(speech, *size, uncertainty=None, device="cpu"):
    import torch

    from fgmm_plugin import T2FGMM
    from fgmm_plugin.mixture import Mixture
    from fgmm_plugin.mixture.scoring import mean_scores

    frames, models = _work(speech, *size)
    frames = torch.from_numpy(frames).to(device)
    mixtures = Mixture.stack([Mixture(*map(torch.from_numpy, model)) for model in models]).to(device)
    estimator = T2FGMM(uncertainty=uncertainty or "mean", k=0.8).fit(frames[:100_000])
    bank = estimator.interval_bank if uncertainty else estimator.bank
    utterances = frames.tensor_split(min(100, len(frames) // UTTERANCE_FRAMES))
    # The first call may compile.
    return fastest(lambda: mean_scores(bank(mixtures), utterances).mean((0, 2)).cpu().numpy(), at_least=2)


def sklearn_scores(speech, *size):
    from sklearn.mixture import GaussianMixture

    frames, models = _work(speech, *size)
    estimators = [GaussianMixture(size[-1], covariance_type="diag") for _ in models]
    for estimator, model in zip(estimators, models, strict=True):
        estimator.weights_, estimator.means_, variances = (values.astype("float32") for values in model)
        estimator.precisions_cholesky_ = variances**-0.5
    # In pieces that fit the cache, it is faster than on all frames at once.
    pieces = np.array_split(frames, max(1, len(frames) // 4000))

    def score(estimator):
        return np.concatenate([estimator.score_samples(piece) for piece in pieces]).mean(dtype=float)

    return fastest(lambda: list(map(score, estimators)))


def torchgmm_scores(speech, *size):
    frames, models = _work(speech, *size)
    mixtures = [lightning.mixture(*model) for model in models]
    return fastest(lambda: [lightning.mean_log_likelihood(mixture, frames) for mixture in mixtures])


def kaldi_scores(speech, *size):
    frames, models = _work(speech, *size)
    with tempfile.TemporaryDirectory() as name:
        archive = kaldi.write_frames(Path(name, "frames"), frames)
        paths = [kaldi.write_model(Path(name, str(number)), *model) for number, model in enumerate(models)]
        return fastest(lambda: kaldi.mean_log_likelihoods(paths, archive))


def many_models(scoring, speech, n_models, n_components):
    """MAP models, each with a test of 2 s. Models and tests of one reader are targets."""
    import torch

    from fgmm_plugin import GMM
    from fgmm_plugin.backends import MixtureBackend, TrainingSet
    from fgmm_plugin.metrics import eer

    backend = MixtureBackend(GMM(n_components, max_iter=1, variance_floor=0.01), scoring=scoring)
    backend.fit(TrainingSet([torch.from_numpy(speech.training(40_000, 20))], ["all"]))
    speakers = speech.speakers(n_models, 3000, 20)
    models = backend.enroll([torch.from_numpy(frames) for frames, _ in speakers])
    turns, readers = np.divmod(np.arange(n_models), len(speech.readers(20)))
    starts = TEST_FRAMES * turns
    tests = [
        torch.tensor(held_out[start:][:TEST_FRAMES]) for start, (_, held_out) in zip(starts, speakers, strict=True)
    ]
    seconds, scores = fastest(lambda: backend(tests, models)[..., 0].numpy())
    is_target = readers[:, None] == readers
    return seconds, eer(scores[is_target], scores[~is_target])[0]


def type2_rows(arguments, plain, device="cpu"):
    for name, uncertainty in [("UV", "variance"), ("UM", "mean")]:
        result = isolated(partial(our_scores, uncertainty=uncertainty, device=device), *arguments)
        line("", f"ours, type-2 {name}", result, plain)


def exact(options):
    contestants = {"ours": our_scores, "scikit-learn": sklearn_scores, "torchgmm": torchgmm_scores}
    contestants |= {"Kaldi": kaldi_scores} if kaldi.AVAILABLE else {}
    size = (100_000 // options.shrink, 20, 16, 128)
    arguments = (options.speech, *size)
    type2_rows(arguments, race("Scoring, {:,} x {}, {} models of {}".format(*size), contestants, arguments, same(1e-3)))


def shortcuts(options):
    contestants = {f"`--scoring {name}`": partial(many_models, name) for name in ("top", "exact", "linear")}
    size = (400 // options.shrink, 256)
    work = "{0} tests x {0} models of {1}".format(*size)
    race(work, contestants, (options.speech, *size), lambda _, found: f"EER {found:.1%}")
