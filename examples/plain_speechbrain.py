"""A back-end and the scorer in an ordinary SpeechBrain script, with none of this package's pipeline.

python plain_speechbrain.py plain_speechbrain.yaml --data_folder DIR --output_folder OUT
"""

import sys
from collections import defaultdict
from pathlib import Path

import speechbrain as sb
import torch
from hyperpyyaml import load_hyperpyyaml
from speechbrain.dataio.dataio import read_audio
from speechbrain.utils.metric_stats import EER

from fgmm_plugin.backends import TrainingSet

hparams_file, _, overrides = sb.parse_arguments(sys.argv[1:])
hparams = load_hyperpyyaml(Path(hparams_file).read_text(), overrides)
backend = hparams["backend"]
scorer = hparams["scorer"]
checkpointer = hparams["checkpointer"]


def load(part: str) -> tuple[list[torch.Tensor], list[str]]:
    """Each file's frames [T, D], and its speaker."""
    utterances = []
    speakers = []
    for path in sorted(Path(hparams["data_folder"], part).glob("*/*.wav")):
        waveform = read_audio(str(path))
        mfcc = hparams["features"](waveform[None])[0]
        utterances.append(mfcc[:, 1:])  # c0 follows the gain
        speakers.append(path.parent.name)
    return utterances, speakers


def pool(utterances: list[torch.Tensor], speakers: list[str]) -> dict[str, torch.Tensor]:
    """Each speaker's frames, end to end."""
    by_speaker = defaultdict(list)
    for frames, speaker in zip(utterances, speakers, strict=True):
        by_speaker[speaker].append(frames)
    return {speaker: torch.cat(frames) for speaker, frames in by_speaker.items()}


background = pool(*load("background"))
enrolment = pool(*load("enrol"))
tests, test_speakers = load("test")

if checkpointer.recover_if_possible() is None:
    print("Training")
    backend.fit(TrainingSet(list(background.values()), list(background)))
    checkpointer.save_checkpoint()

models = backend.enroll(list(enrolment.values()))
cohort = backend.enroll(list(background.values()))
scores = scorer(backend(tests, models), test_cohort=backend(tests, cohort))

is_target = torch.tensor([[speaker == model for model in enrolment] for speaker in test_speakers])
eer, _threshold = EER(scores[is_target], scores[~is_target])
print(f"EER {eer:.4f}")
