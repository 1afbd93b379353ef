"""Many frames against many models, exactly and by the short cuts."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from . import kaldi
from .harness import fastest, frames, isolated, line, race, same

UTTERANCE = 1000


def _work(count, features, models, components):
    x = frames(count, features)
    random = np.random.default_rng(0)
    variances = x.var(0) * random.uniform(0.2, 0.6, (models, components, features))
    return (
        x,
        np.full((models, components), 1 / components),
        x[random.integers(count, size=(models, components))].astype(float),
        variances,
    )


def our_scores(*size, uncertainty=None):
    import torch

    from fgmm_plugin import T2FGMM
    from fgmm_plugin.mixture import Mixture
    from fgmm_plugin.mixture.scoring import mean_scores

    x, *parameters = map(torch.from_numpy, _work(*size))
    estimator = T2FGMM(uncertainty=uncertainty or "mean", k=0.8).fit(x)
    bank = estimator.interval_bank if uncertainty else estimator.bank
    return fastest(lambda: mean_scores(bank(Mixture(*parameters)), x.split(UTTERANCE)).mean((0, 2)).numpy())


def sklearn_scores(*size):
    from sklearn.mixture import GaussianMixture

    x, *parameters = _work(*size)
    models = [GaussianMixture(size[-1], covariance_type="diag") for _ in parameters[0]]
    for model, weights, means, variances in zip(
        models, *(values.astype("float32") for values in parameters), strict=True
    ):
        model.weights_, model.means_, model.precisions_cholesky_ = weights, means, variances**-0.5
    # In pieces that fit the cache, it is faster than on all frames at once.
    pieces = np.array_split(x, max(1, len(x) // 4000))
    return fastest(
        lambda: [np.concatenate([model.score_samples(piece) for piece in pieces]).mean(dtype=float) for model in models]
    )


def torchgmm_scores(*size):
    import torch
    from torchgmm.bayes.gmm import GaussianMixtureModel, GaussianMixtureModelConfig

    x, *parameters = map(torch.from_numpy, _work(*size))
    models = [GaussianMixtureModel(GaussianMixtureModelConfig(size[-1], size[1], "diag")) for _ in parameters[0]]
    for model, weights, means, variances in zip(models, *parameters, strict=True):
        model.component_probs, model.means, model.precisions_cholesky = (
            weights.float(),
            means.float(),
            variances.rsqrt().float(),
        )
    return fastest(
        lambda: [float(torch.cat([model(piece)[1] for piece in x.split(4096)]).double().mean()) for model in models]
    )


def kaldi_scores(*size):
    x, *parameters = _work(*size)
    with tempfile.TemporaryDirectory() as name:
        archive = kaldi.write_frames(Path(name, "frames"), x)
        models = [kaldi.write_model(Path(name, str(i)), *own) for i, own in enumerate(zip(*parameters, strict=True))]
        commands = [("gmm-global-get-frame-likes", "--average=true", model, archive, "ark,t:-") for model in models]
        return fastest(lambda: [np.array(text.split()[1::2], float).mean() for text in kaldi.run_all(commands)])


def many_models(scoring, trials_each=None):
    """600 MAP models of 512 components on synthetic frames, with a 2 s test for each."""
    import torch

    from fgmm_plugin import GMM
    from fgmm_plugin.backends import MixtureBackend, TrainingSet
    from fgmm_plugin.data.trials import Trials
    from fgmm_plugin.frontend import Cepstra
    from fgmm_plugin.metrics import eer
    from fgmm_plugin.scoring import Scorer
    from fgmm_plugin.system.branch import Branch, LeftOut

    def speak(speaker, count, seed):
        voice = np.random.default_rng(speaker).normal(0, 0.15, 20)
        return torch.from_numpy(frames(count, 20, 2 * speaker + seed + 1) + voice).float()

    backend = MixtureBackend(GMM(512, max_iter=5), scoring=scoring, frontend=Cepstra())
    backend.fit(TrainingSet([torch.from_numpy(frames(100_000, 20))], ["all"]))
    branch, tests = Branch(backend, Scorer()), [speak(speaker, 200, 1) for speaker in range(600)]
    models = branch.with_statistics(backend.enroll([speak(speaker, 3000, 0) for speaker in range(600)]))
    names = [str(speaker) for speaker in range(600)]
    every = Trials.all_pairs(names, names, names)
    kept = (every.models - every.tests) % 600 < (trials_each or 600)
    trials = replace(every, models=every.models[kept], tests=every.tests[kept], is_target=every.is_target[kept])
    seconds, scores = fastest(lambda: branch.score(tests, models[:], trials, LeftOut.nobody(600)))
    return seconds, eer(scores[trials.is_target], scores[~trials.is_target])[0]


def exact(_):
    for number, size in enumerate([(100_000, 20, 16, 128), (300, 13, 5, 10)]):
        contestants = {"ours": our_scores, "scikit-learn": sklearn_scores, "torchgmm": torchgmm_scores}
        contestants |= {"Kaldi": kaldi_scores} if kaldi.AVAILABLE else {}
        ours = race("Scoring, {:,} x {}, {} models of {}".format(*size), contestants, size, same(1e-3))
        for name, uncertainty in [] if number else [("UV", "variance"), ("UM", "mean")]:
            line("", f"ours, type-2 {name}", isolated(partial(our_scores, uncertainty=uncertainty), *size), ours)


def shortcuts(_):
    contestants = {f"ours, {name}": partial(many_models, name) for name in ("top", "exact", "linear")}
    contestants["ours, exact, 1% of the trials"] = partial(many_models, "exact", 6)
    race("600 tests x 600 models of 512", contestants, (), lambda _, found: f"EER {found:.2%}")
