"""How well `timeline` names speech, in conversations that are cut together: python -m benchmarks.timeline RECIPE DATA

Each has four enrolled speakers and a stranger, who take turns of one whole test utterance, with little or no gap.
"""

import sys
import time
from collections import Counter

import numpy as np
import torch

from fgmm_plugin import SpeakerRecognizer
from fgmm_plugin.frontend.silero import without_pauses

from .people import RATE, People, heard
from .ready import whole

SPEAKERS = 5
TURNS_EACH = 4
STEP = RATE // 100


def conversation(people, names, random):
    """The waveform, and who speaks in each 10 ms of it: a name, or "" for a gap."""
    turns = [(name, waveform) for name in names for waveform in heard(map(whole, people.tests[name]))]
    parts = []
    speakers = []
    for index in random.permutation(len(turns)):
        name, waveform = turns[index]
        speech = without_pauses(torch.from_numpy(waveform)).numpy()
        speech = speech[: len(speech) // STEP * STEP]
        gap = random.choice([0, 20, 60])
        parts += [0.05 * speech / speech.std(), np.zeros(gap * STEP, np.float32)]
        speakers += [name] * (len(speech) // STEP) + [""] * gap
    return np.concatenate(parts), np.array(speakers)


def outcomes(people, names, random):
    recognizer = SpeakerRecognizer.ready()
    *enrolled, stranger = names
    for name in enrolled:
        recognizer.enroll(name, heard(people.enrolment[name]))
    waveform, speakers = conversation(people, names, random)
    started = time.perf_counter()
    turns = recognizer.timeline(waveform)
    seconds = time.perf_counter() - started

    named = np.full(len(speakers), "", object)
    for turn in turns:
        named[round(100 * turn.start) : round(100 * turn.end)] = turn.speaker or ""
    is_enrolled = np.isin(speakers, enrolled)
    return Counter(
        seconds=seconds,
        audio=len(waveform) / RATE,
        enrolled=is_enrolled.sum(),
        right=(is_enrolled & (named == speakers)).sum(),
        unknown=(is_enrolled & (named == "")).sum(),
        stranger=(speakers == stranger).sum(),
        stranger_named=((speakers == stranger) & (named != "")).sum(),
    )


if __name__ == "__main__":
    people = People(*sys.argv[1:], TURNS_EACH)
    random = np.random.default_rng(0)
    order = random.permutation(people.names).tolist()
    groups = [order[first : first + SPEAKERS] for first in range(0, len(order) - SPEAKERS + 1, SPEAKERS)]
    total = sum((outcomes(people, names, random) for names in groups), Counter())
    right, unknown = total["right"] / total["enrolled"], total["unknown"] / total["enrolled"]
    print(f"{len(groups)} conversations, {total['audio'] / 60:.0f} minutes, in {total['seconds']:.0f} s")
    print(f"Enrolled speech: {right:.1%} right, {unknown:.1%} unknown, {1 - right - unknown:.1%} wrong")
    print(f"Strangers' speech: {total['stranger_named'] / total['stranger']:.1%} named")
