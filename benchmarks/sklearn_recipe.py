"""A GMM-UBM recipe as one writes it with SpeechBrain and scikit-learn: python sklearn_recipe.py MANIFESTS

It does what `fgmm run` does for its scores: gated MFCC, a UBM, MAP and S-norm. It prints the EER.
"""

import copy
import csv
import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from sklearn.metrics import roc_curve
from sklearn.mixture import GaussianMixture
from speechbrain.lobes.features import MFCC

mfcc = MFCC(deltas=False, context=False, n_mels=40, n_mfcc=21)


def load(name):
    utterances = []
    for row in csv.DictReader(Path(sys.argv[1], f"{name}.csv").read_text().splitlines()):
        waveform = torch.from_numpy(
            soundfile.read(row["wav"], int(row["stop"]), dtype="float32")[0][int(row["start"]) :]
        )
        level = torch.nn.functional.pad(waveform, (200, 200)).unfold(0, 400, 160).square().mean(1).log10() * 10
        utterances.append((row["spk_id"], mfcc(waveform[None])[0, level > level.max() - 35, 1:].numpy()))
    return utterances


def adapted(frames):
    shares, model = ubm.predict_proba(frames), copy.copy(ubm)
    model.means_ = (shares.T @ frames + 16 * ubm.means_) / (shares.sum(0)[:, None] + 16)
    return model


def score(utterances, models):
    frames, lengths = np.concatenate(utterances), np.array(list(map(len, utterances)))
    pieces = np.array_split(frames, len(frames) // 4000 + 1)
    each = (np.concatenate([model.score_samples(piece) for piece in pieces]) for model in [ubm, *models])
    means = np.array([np.add.reduceat(scores, lengths.cumsum() - lengths) / lengths for scores in each]).T
    return means[:, 1:] - means[:, :1]


background, enrolment, tests = map(load, ("background", "enrol", "test"))
ubm = GaussianMixture(64, covariance_type="diag", max_iter=50, random_state=0).fit(
    np.concatenate([x for _, x in background])
)
names, cohort, utterances = sorted(dict(enrolment)), [x for _, x in background[:200]], [x for _, x in tests]
models = [adapted(np.concatenate([x for speaker, x in enrolment if speaker == name])) for name in names]
raw, by_test, by_model = (
    score(utterances, models),
    score(utterances, list(map(adapted, cohort))),
    score([x[:175] for x in cohort], models),
)
scores = (raw - by_test.mean(1)[:, None]) / by_test.std(1)[:, None] + (raw - by_model.mean(0)) / by_model.std(0)
accepts, hits, _ = roc_curve([speaker == name for speaker, _ in tests for name in names], scores.ravel())
print(np.interp(0, accepts + hits - 1, accepts))
