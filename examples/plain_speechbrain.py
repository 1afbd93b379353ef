"""A back-end and the scorer in an ordinary SpeechBrain script, with none of this package's pipeline.

python plain_speechbrain.py plain_speechbrain.yaml --data_folder DIR --output_folder OUT
"""

import sys
from pathlib import Path

import speechbrain as sb
import torch
from hyperpyyaml import load_hyperpyyaml
from speechbrain.dataio.dataio import read_audio
from speechbrain.utils.metric_stats import EER

from fgmm_plugin.backends import TrainingSet

hparams_file, _, overrides = sb.parse_arguments(sys.argv[1:])
hparams = load_hyperpyyaml(Path(hparams_file).read_text(), overrides)
backend, scorer = hparams["backend"], hparams["scorer"]


def load(part: str) -> dict[str, list[torch.Tensor]]:
    speakers: dict[str, list[torch.Tensor]] = {}
    for path in sorted(Path(hparams["data_folder"], part).glob("*/*.wav")):
        frames = hparams["features"](read_audio(str(path))[None])[0, :, 1:]
        speakers.setdefault(path.parent.name, []).append(frames)
    return speakers


background, enrolment, tests = load("background"), load("enrol"), load("test")
background_frames = [torch.cat(own) for own in background.values()]
if hparams["checkpointer"].recover_if_possible() is None:
    print("Training")
    backend.fit(TrainingSet(background_frames, list(background)))
    hparams["checkpointer"].save_checkpoint()

models, cohort = backend.enroll([torch.cat(own) for own in enrolment.values()]), backend.enroll(background_frames)
utterances = [frames for own in tests.values() for frames in own]
scores = scorer(backend(utterances, models), test_cohort=backend(utterances, cohort))
is_target = torch.tensor([[name == model for model in enrolment] for name, own in tests.items() for _ in own])
print(f"EER {EER(scores[is_target], scores[~is_target])[0]:.4f}")
