"""The steps of `System.fit` that go through every branch: back-ends, cohort and development trials."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..backends import Backend, ReadyBackend, TrainingSet
from ..data.segments import Condition, Segment
from ..data.trials import Trials
from ..errors import InputError
from ..frontend.quality import Quality, measure_quality
from ..frontend.speech import StoredSpeech
from ..frontend.store import Lazy
from .branch import Branch, LeftOut
from .development import TEST_LENGTHS, Development, Speakers, evenly
from .speakers import Gallery

logger = logging.getLogger(__name__)
MAX_TUNING_TESTS = 200
# A front end that learns is given the middle of this many training segments.
FRONTEND_SEGMENTS = 150
FRONTEND_SECONDS = 4.0


@dataclass(frozen=True)
class SpeechBySpeaker:
    """Several speakers' utterances in one list. `groups` has each speaker's indices into it."""

    names: list[str]
    speech: StoredSpeech
    groups: list[range]

    @classmethod
    def of(cls, store: StoredSpeech, speakers: Speakers) -> "SpeechBySpeaker":
        segments: list[Segment] = []
        groups = []
        for speaker_segments in speakers.values():
            groups.append(range(len(segments), len(segments) + len(speaker_segments)))
            segments += speaker_segments
        return cls(list(speakers), store.of(segments), groups)

    def features(self, branches: Sequence[Branch]) -> list[Sequence[Tensor]]:
        """For each branch, each speaker's features to enrol from."""
        _prefetch_under(branches, self.speech, lambda backend: backend.enrol_under)
        return [branch.enrolment_features(self.speech, self.groups) for branch in branches]

    def qualities(self) -> list[Quality]:
        """For each speaker, that of their recordings."""
        if not self.groups:
            return []
        quality = Quality.of(self.speech)
        return [quality[group.start : group.stop] for group in self.groups]


@dataclass(frozen=True)
class DevelopmentScores:
    """N development trials whose tests are audible."""

    scores: Tensor  # [N, branches], normalised
    is_target: Tensor  # [N]
    seconds: Tensor  # [N]
    snr: Tensor  # [N]
    groups: Tensor  # [N]: trials with one number have tests of about one length, from one source
    n_speaker_pairs: int  # of different speakers

    @classmethod
    def of(cls, scores: Tensor, trials: Trials, speech: StoredSpeech) -> "DevelopmentScores":
        quality = Quality.of(speech)
        tests = torch.from_numpy(trials.tests).long()
        is_kept = scores.isfinite().all(1) & quality.is_audible[tests]
        tests = tests[is_kept]

        durations = torch.tensor([segment.seconds for segment in speech.segments])
        length_classes = torch.bucketize(durations, 1.2 * torch.tensor(TEST_LENGTHS))
        speakers = np.stack([trials.model_speakers[trials.models], trials.test_speakers[trials.tests]], 1)
        speaker_pairs = np.unique(np.sort(speakers[~trials.is_target], 1), axis=0)
        return cls(
            scores=scores[is_kept],
            is_target=torch.from_numpy(trials.is_target)[is_kept],
            seconds=quality.seconds[tests],
            snr=quality.snr[tests],
            groups=length_classes[tests],
            n_speaker_pairs=len(speaker_pairs),
        )

    @classmethod
    def join(cls, sources: Sequence["DevelopmentScores"]) -> "DevelopmentScores":
        groups = [len(sources) * source.groups + number for number, source in enumerate(sources)]
        return cls(
            scores=torch.cat([source.scores for source in sources]),
            is_target=torch.cat([source.is_target for source in sources]),
            seconds=torch.cat([source.seconds for source in sources]),
            snr=torch.cat([source.snr for source in sources]),
            groups=torch.cat(groups),
            n_speaker_pairs=sum(source.n_speaker_pairs for source in sources),
        )


def fit_frontends(branches: Sequence[Branch], plan: Development, store: StoredSpeech) -> None:
    """Train those front ends that have a `fit_to_speech`, each once however many branches share it."""
    frontends = {id(branch.frontend): branch.frontend for branch in branches}
    for frontend in frontends.values():
        if hasattr(frontend, "fit_to_speech"):
            segments = evenly(plan.training, FRONTEND_SEGMENTS)
            waveforms = [segment.middle(FRONTEND_SECONDS).read(store.rate) for segment in segments]
            frontend.fit_to_speech(waveforms, store.rate, store.processes)


def check_enrolment(branches: Sequence[Branch], enrolment: SpeechBySpeaker) -> None:
    """Before any training, so that a hopeless run ends at once."""
    segments = enrolment.speech.segments
    for branch in branches:
        if branch.backend.encode:
            continue
        [utterances] = enrolment.speech.extract(branch.frontend)
        for name, group in zip(enrolment.names, enrolment.groups, strict=True):
            source = f" in {segments[group.start].recording.path}"
            if len(group) > 1:
                source += " and others"
            check_enough_frames(branch, name, int(utterances.lengths[group].sum()), source)

    is_silent = Quality.of(enrolment.speech).seconds == 0
    if is_silent.all():
        raise InputError(f"all enrolment audio, such as {segments[0].place}, is silent or too short")
    for index in is_silent.nonzero()[:, 0].tolist():
        logger.warning("the enrolment %s is silent or too short, and adds nothing", segments[index].place)


def check_ready_enrolment(branch: Branch, backend: ReadyBackend, speech: StoredSpeech) -> None:
    """A recipe refuses the recordings that `enroll` would."""
    quality = Quality.of(speech)
    for index, features in enumerate(branch.features(speech)):
        if len(features) and (cause := backend.objection(features, quality[index : index + 1])):
            raise InputError(f"the enrolment {speech.segments[index].place} would let strangers in, since {cause}")


def check_enough_frames(branch: Branch, name: str, count: int, source: str = "") -> None:
    if count < branch.backend.min_rows:
        raise InputError(
            f"speaker {name!r} has too few frames of speech to enrol: {count}{source}, "
            f"and the back-end needs {branch.backend.min_rows}"
        )


def fit_backends(branches: Sequence[Branch], plan: Development, store: StoredSpeech) -> None:
    speech = store.of(plan.training)
    speakers = [segment.speaker for segment in plan.training]
    speech.extract(*(branch.frontend for branch in branches))
    _prefetch_under(branches, speech, lambda backend: backend.augment)
    for branch in branches:
        [utterances] = speech.extract(branch.frontend)
        if not utterances.lengths.any():
            raise InputError(f"all training audio, such as {plan.training[0].place}, is silent or too short")
        copies = [speech.under(condition).extract(branch.frontend)[0] for condition in branch.backend.augment]
        training_set = TrainingSet(utterances, speakers, copies, plan.has_background, store.cache, store.processes)
        with torch.enable_grad():
            branch.backend.fit(training_set)


def fit_cohort(branches: Sequence[Branch], plan: Development, store: StoredSpeech) -> list[str]:
    """Give each branch the cohort that its normalisation needs. Returns the names of the cohort's models."""
    normalisation = branches[0].scorer.normalisation
    names: list[str] = []
    if normalisation.needs_cohort_models:
        names, models = _train_models(branches, SpeechBySpeaker.of(store, plan.cohort))
        for branch, branch_models in zip(branches, models, strict=True):
            branch.cohort_models = branch_models
    impostors = store.of(plan.impostor_tests)
    if plan.impostor_tests:
        impostors.extract(*(branch.frontend for branch in branches), measure_quality)
    if normalisation.needs_cohort_speech:
        for branch in branches:
            branch.set_cohort_speech(branch.features(impostors))
    return names


def enrol_development_speakers(branches: Sequence[Branch], plan: Development, held_out: StoredSpeech) -> Gallery:
    """Each branch is tuned on these speakers' held-out audio first, since normalisation depends on its tuning."""
    names, models = _train_models(branches, SpeechBySpeaker.of(held_out, plan.models))
    test_speakers = _indices_of([segment.speaker for segment in held_out.segments], names)
    gallery_models = []
    for branch, branch_models in zip(branches, models, strict=True):
        features = branch.features(held_out)
        usable = [test for test in range(len(features)) if test_speakers[test] >= 0 and len(features[test])]
        tests = evenly(usable, MAX_TUNING_TESTS)
        speakers = test_speakers[tests].unique()
        if len(speakers) >= 2:
            is_target = test_speakers[tests][:, None] == speakers
            branch.tune([features[test] for test in tests], branch_models[speakers], is_target)
        gallery_models.append(branch.with_statistics(branch_models, held_out.processes))
    return Gallery(names, gallery_models)


def development_trials(
    tests: Sequence[Segment], model_names: list[str], tested_names: Collection[str], cohort_names: list[str]
) -> tuple[Trials, LeftOut]:
    """Every test against those of the models that are in `tested_names`, and each test's own speaker to leave out."""
    speakers = [test.speaker for test in tests]
    tested_models = [index for index, name in enumerate(model_names) if name in tested_names]
    among_tested = Trials.all_pairs([model_names[i] for i in tested_models], [test.id for test in tests], speakers)
    # The other models stay in the gallery, since a closed-set normalisation needs them.
    model_speakers = np.full(len(model_names), -1)
    model_speakers[tested_models] = among_tested.model_speakers
    models = np.array(tested_models)[among_tested.models]
    trials = replace(among_tested, model_names=model_names, models=models, model_speakers=model_speakers)
    return trials, LeftOut(_indices_of(speakers, model_names), _indices_of(speakers, cohort_names))


def _train_models(branches: Sequence[Branch], speakers: SpeechBySpeaker) -> tuple[list[str], list[Tensor]]:
    """The speakers who have speech enough for every branch, and each branch's models [M, ...] of them."""
    features = speakers.features(branches)
    by_branch = list(zip(branches, features, strict=True))

    def has_enough(speaker: int) -> bool:
        return all(len(branch_features[speaker]) >= branch.backend.min_rows for branch, branch_features in by_branch)

    kept = [speaker for speaker in range(len(speakers.names)) if has_enough(speaker)]
    if len(kept) < 2:
        needed = max(branch.backend.min_rows for branch in branches)
        raise InputError(f"too few frames of speech: fewer than two speakers have the {needed} that a model needs")
    models = []
    for branch, branch_features in by_branch:
        models.append(branch.train_models(Lazy(branch_features.__getitem__, kept), speakers.speech.processes))
    return [speakers.names[speaker] for speaker in kept], models


def _prefetch_under(
    branches: Sequence[Branch], speech: StoredSpeech, conditions_of: Callable[[Backend], Sequence[Condition | None]]
) -> None:
    """Simulate each condition once, for all the branches that ask for it."""
    done = []
    for branch in branches:
        for condition in conditions_of(branch.backend):
            if condition in done:
                continue
            frontends = [other.frontend for other in branches if condition in conditions_of(other.backend)]
            speech.under(condition).extract(*frontends)
            done.append(condition)


def _indices_of(speakers: Sequence[str], names: Sequence[str]) -> Tensor:
    """Each speaker's index among `names`, or -1."""
    indices = {name: index for index, name in enumerate(names)}
    return torch.tensor([indices.get(speaker, -1) for speaker in speakers])
