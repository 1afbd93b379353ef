"""Whole fits with default settings. The answer is the log-likelihood a frame of speech that was held out."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from . import kaldi, lightning
from .harness import fastest, isolated, line, race
from .iteration import start_on

# A peer that has not reached the likelihood in this many times our seconds is stopped.
PATIENCE = 12
# As in Kaldi's recipe for a UBM: iterations while it grows, then shortlists that serve four iterations each.
KALDI_ITERATIONS = 20
KALDI_SHORTLIST = 30
KALDI_STEPS_PER_SHORTLIST = 4
# Of many small models, this many are judged.
N_JUDGED = 40


class Stopwatch:
    """Times a peer up to a held-out likelihood. Measuring that likelihood is not counted."""

    def __init__(self, target, patience):
        self.target = target
        self.patience = patience
        self.seconds = 0.0
        self.best = -np.inf
        self.started = time.perf_counter()

    def is_done(self, measure):
        self.seconds += time.perf_counter() - self.started
        found = measure()
        self.best = np.maximum(self.best, found)  # which keeps a NaN
        self.started = time.perf_counter()
        return found >= self.target or np.isnan(found) or self.seconds > self.patience


def our_fit(speech, n_frames, n_features, n_components, covariances="diag", kind="GMM", threads=None, device="cpu"):
    import torch

    import fgmm_plugin

    torch.set_num_threads(threads or torch.get_num_threads())
    frames = speech.training(n_frames, n_features)
    estimator = getattr(fgmm_plugin, kind)(n_components, covariances, device=device)
    seconds, model = fastest(lambda: estimator.fit(frames))
    return seconds, model.score(speech.held_out(n_features))


def sklearn_fit(speech, n_frames, n_features, n_components, covariances="diag"):
    from sklearn.mixture import GaussianMixture

    frames = speech.training(n_frames, n_features)
    seconds, model = fastest(
        lambda: GaussianMixture(n_components, covariance_type=covariances, random_state=0).fit(frames)
    )
    return seconds, float(model.score_samples(speech.held_out(n_features)).mean(dtype=float))


def torchgmm_fit(speech, n_frames, n_features, n_components, target, patience):
    """From random frames, since its own k-means takes longer than its EM."""
    frames = speech.training(n_frames, n_features)
    held_out = speech.held_out(n_features)
    model = lightning.mixture(*start_on(frames, n_components))
    batches = lightning.batches(frames)
    watch = Stopwatch(target, patience)
    measure = partial(lightning.mean_log_likelihood, model, held_out)
    lightning.train(model, batches, n_steps=10_000, should_stop=partial(watch.is_done, measure))
    return watch.seconds, watch.best


def kaldi_fit(speech, n_frames, n_features, n_components, target, patience):
    frames = speech.training(n_frames, n_features)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = folder / "model"
        archive = kaldi.write_frames(folder / "frames", frames)
        held_out = kaldi.write_frames(folder / "held_out", speech.held_out(n_features))
        jobs = kaldi.write_jobs(folder, frames)

        watch = Stopwatch(target, patience)
        growing = (f"--num-gauss-init={n_components // 2}", f"--num-threads={kaldi.CORES}")
        kaldi.run(*_kaldi_start(n_components, n_frames), *growing, archive, model)
        while not watch.is_done(partial(kaldi.mean_log_likelihood, model, held_out)):
            kaldi.write_shortlists(model, jobs, KALDI_SHORTLIST)
            for _ in range(KALDI_STEPS_PER_SHORTLIST):
                kaldi.em_step(model, jobs, model, True, ["--remove-low-count-gaussians=false"])
        return watch.seconds, watch.best


def _kaldi_start(n_components, n_frames):
    sizes = (f"--num-gauss={n_components}", f"--num-frames={n_frames}")
    return "gmm-global-init-from-feats", *sizes, f"--num-iters={KALDI_ITERATIONS}"


def _judge_many(score, models, speakers):
    """The mean log-likelihoods of the first models, on their own frames and on held-out ones."""
    judged = zip(models[:N_JUDGED], speakers, strict=False)
    return np.mean([[score(model, np.array(frames)) for frames in speaker] for model, speaker in judged], 0)


def our_many(speech, n_speakers, n_frames, n_features, n_components, device="cpu", **settings):
    from fgmm_plugin import GMM

    speakers = speech.speakers(n_speakers, n_frames, n_features)
    estimator = GMM(n_components, device=device, **settings)
    seconds, models = fastest(lambda: estimator.fit_each(frames for frames, _ in speakers))
    return seconds, _judge_many(GMM.score, models, speakers)


def kaldi_many(speech, n_speakers, n_frames, n_features, n_components):
    """A job for each core, with the 20 iterations of its recipes: it has no test for convergence."""
    speakers = speech.speakers(n_speakers, n_frames, n_features)
    with tempfile.TemporaryDirectory() as name:
        models = [Path(name, str(number)) for number in range(n_speakers)]
        commands = []
        for model, (frames, _) in zip(models, speakers, strict=True):
            archive = kaldi.write_frames(model.with_suffix(".ark"), frames)
            commands.append((*_kaldi_start(n_components, len(frames)), "--num-threads=1", archive, model))
        seconds, _ = fastest(lambda: kaldi.run_all(commands))

        def score(model, frames):
            return kaldi.mean_log_likelihood(model, kaldi.write_frames(Path(name, "judged"), frames))

        return seconds, _judge_many(score, models, speakers)


def held_out(_, likelihood):
    return f"held-out {likelihood:.3f}"


def both_likelihoods(_, likelihoods):
    return "training {:.2f}, held-out {:.2f}".format(*likelihoods)


def _against_peers(speech, size):
    ours = isolated(our_fit, speech, *size)

    def row(who, contestant, work=""):
        result = isolated(contestant, speech, *size)
        line(work, who, result, ours, held_out(None, result.answer))
        return result.answer

    line("Fit, {:,} x {}, {} components".format(*size), "`GMM`", ours, ours, held_out(None, ours.answer))
    row("`GMM`, one thread", partial(our_fit, threads=1))
    row("`FGMM`", partial(our_fit, kind="FGMM"))
    target = row("scikit-learn", sklearn_fit)
    peers = {"torchgmm": torchgmm_fit} | ({"Kaldi": kaldi_fit} if kaldi.AVAILABLE else {})
    for who, contestant in peers.items():
        result = isolated(contestant, speech, *size, target, PATIENCE * ours.seconds)
        line("", who, result, ours, _outcome(result.answer, target))


def _outcome(likelihood, target):
    if np.isnan(likelihood):
        return "failed with NaN, so its time says nothing"
    remark = "reached scikit-learn's" if likelihood >= target else "stopped, still under scikit-learn's"
    return f"{held_out(None, likelihood)}: {remark}"


def fit(options):
    _against_peers(options.speech, (200_000 // options.shrink, 40, 256 // options.shrink))


def large_fit(options):
    """It takes about as long as all the default parts, and scikit-learn needs 8 GB, so it is apart."""
    _against_peers(options.speech, (500_000 // options.shrink, 40, 512 // options.shrink))


def other_fits(options):
    size = (500_000 // options.shrink, 40, 512 // options.shrink)
    race("Fit, {:,} x {}, {} components".format(*size), {"`GMM`": our_fit}, (options.speech, *size), held_out)
    for size in [(40_000 // options.shrink, 20, 32, "full"), (2000, 13, 10, "diag")]:
        contestants = {"`GMM`": our_fit, "scikit-learn": sklearn_fit}
        race("Fit, {:,} x {}, {} {}".format(*size), contestants, (options.speech, *size), held_out)


def many(options):
    """TI46's shape, and a crowd of speakers with 15 s each."""
    contestants = {
        "`GMM.fit_each`": our_many,
        "the same, set as `gmm` enrols": partial(our_many, init_params="kmeans", max_iter=50, variance_floor=0.01),
    }
    contestants |= {"Kaldi": kaldi_many} if kaldi.AVAILABLE else {}
    for size in [(max(2, 16 // options.shrink), 8000, 20, 128), (1000 // options.shrink, 1500, 20, 32)]:
        race(
            "{:,} fits, {:,} x {}, {} components".format(*size), contestants, (options.speech, *size), both_likelihoods
        )
