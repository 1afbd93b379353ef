"""A whole recogniser, from speech to calibrated scores. Recipes and inference both score through it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..backends import Backend, ReadyBackend
from ..data.corpus import SYNTHETIC, Corpus
from ..data.segments import Condition
from ..data.trials import Trials
from ..errors import InputError, check_choice, check_range
from ..frontend.quality import Quality, measure_quality
from ..frontend.speech import Speech, StoredSpeech
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from ..runtime.stateful import Stateful, tensor_to_text, text_to_tensor
from ..scoring import GLM, NORMALISATIONS, Calibration, Normalisation, Scorer
from . import training
from .branch import Branch, LeftOut
from .channels import LEEWAY_DB, Channels
from .development import Development, plan_development
from .passing_models import MAX_STORED_UTTERANCES, enrol_on_disk, has_passing_models
from .speakers import EnrolledInMemory, Gallery
from .summary import TrainedSystem, summarise, summarise_ready_made
from .training import DevelopmentScores, SpeechBySpeaker

# Fusion weights move from their clean to their noisy values as a test's SNR falls through this range.
CLEAN_DB = 24.0
NOISY_DB = 14.0
MIN_COHORT = 3
# With fewer speakers than these, development trials say too little about strangers.
ENOUGH_ENROLLED = 5
ENOUGH_BACKGROUND = 10


class System(Stateful):
    """backends: one back-end, or a list to fuse; a list within the list counts as one in the first weights.

    score_norm: a name in `scoring.NORMALISATIONS`. "auto" is "s" with background speakers. Without, it is "none"
        for embeddings, which need no reference, and otherwise "posterior".
    development: further conditions under which the development tests are heard.
    fusion_shrink: how firmly the fitted fusion weights are held to the back-ends' shares.
    """

    chosen_norm: Tensor  # the name that `score_norm` came to, as text
    has_background: Tensor
    n_training_speakers: Tensor
    has_enough_voices: Tensor  # `ENOUGH_ENROLLED` and `ENOUGH_BACKGROUND`: development trials alone can set a threshold

    def __init__(
        self,
        backends: Any,
        score_norm: str = "auto",
        cohort_size: int = 200,
        cohort_top: int = 50,
        calibration: Calibration | None = None,
        development: Sequence[Condition] = (),
        fusion_shrink: float = 0.02,
    ) -> None:
        super().__init__()
        check_choice("score_norm", score_norm, ("auto", *NORMALISATIONS))
        check_range("cohort_size", cohort_size, MIN_COHORT, whole=True)
        check_range("fusion_shrink", fusion_shrink, 0)
        self.requested_norm = score_norm
        self.cohort_size = cohort_size
        self.development_conditions = list(development)
        self.fusion_shrink = fusion_shrink
        self.fusion_prior = _fusion_prior(backends)

        branches = [Branch(backend, Scorer("none", cohort_top)) for backend in _flatten(backends)]
        self.branches: Sequence[Branch] = torch.nn.ModuleList(branches)  # type: ignore[assignment]
        self.fusion = GLM()
        self.calibration = calibration or Calibration()
        self.channels = Channels()
        self.declare("chosen_norm", "has_background", "n_training_speakers", "has_enough_voices")
        self.eval()

    @property
    def score_norm(self) -> str:
        return self.branches[0].scorer.score_norm

    @property
    def normalisation(self) -> Normalisation:
        return self.branches[0].scorer.normalisation

    @property
    def is_ready_made(self) -> bool:
        """Whether it is one `ReadyBackend`, left to its own normalisation and calibration, and so needs no training."""
        is_alone = len(self.branches) == 1 and isinstance(self.branches[0].backend, ReadyBackend)
        return is_alone and self.requested_norm == "auto" and self.calibration.aims_at_rate(None)

    @property
    def ready_made(self) -> ReadyBackend:
        backend = self.branches[0].backend
        assert isinstance(backend, ReadyBackend)
        return backend

    @property
    def frame_branch(self) -> int | None:
        """The first branch that keeps its speakers' frames as they were recorded, rather than embeddings."""
        for index, branch in enumerate(self.branches):
            if not branch.backend.encode and list(branch.backend.enrol_under) == [None]:
                return index
        return None

    @property
    def is_closed_set(self) -> bool:
        """Whether it knows no strangers. A UBM that is made of the enrolled speakers knows none either."""
        has_own_ubm = not self.has_background and self.frame_branch is not None
        return self.normalisation.is_closed_set or has_own_ubm

    # Training

    def load_ready_made(self) -> None:
        """In place of training, where `is_ready_made`."""
        self.ready_made.fit()
        self.calibration.pass_through(self.ready_made.calibration)
        self._use_norm("none")
        self.has_background = torch.tensor(True)
        self.n_training_speakers = torch.tensor(0)
        self.has_enough_voices = torch.tensor(True)

    @torch.no_grad()
    def fit(self, corpus: Corpus, store: StoredSpeech) -> TrainedSystem:
        """Train on all of the corpus but its tests, then enrol its speakers. `store` extracts the features."""
        if self.is_ready_made:
            return self._enrol_ready_made(corpus, store)
        plan = plan_development(corpus, self.cohort_size)
        self.has_background = torch.tensor(plan.has_background)
        self.n_training_speakers = torch.tensor(len({segment.speaker for segment in plan.training}))
        has_enough_background = plan.has_background and int(self.n_training_speakers) >= ENOUGH_BACKGROUND
        self.has_enough_voices = torch.tensor(has_enough_background and len(corpus.models) >= ENOUGH_ENROLLED)
        self._use_norm(self._choose_norm(plan))
        are_passing = has_passing_models(corpus)
        if are_passing and self.is_closed_set:
            raise InputError(
                f"a closed-set system scores each test against all {len(corpus.models):,} models, and the limit for "
                f"models of single utterances is {MAX_STORED_UTTERANCES:,}; train with background speakers and "
                "a score_norm other than posterior, or use --backend ready"
            )

        training.fit_frontends(self.branches, plan, store)
        enrolment = SpeechBySpeaker.of(store, corpus.models)
        self.prefetch(enrolment.speech)
        training.check_enrolment(self.branches, enrolment)

        training.fit_backends(self.branches, plan, store)
        self.eval()
        cohort_names = training.fit_cohort(self.branches, plan, store)
        development = self._score_development(plan, cohort_names, store)
        self._fit_decisions(development)

        qualities = enrolment.qualities()
        background_qualities = SpeechBySpeaker.of(store, plan.channel_samples).qualities()
        self.channels.fit(background_qualities, qualities, is_synthetic=corpus.description == SYNTHETIC)
        is_proven = [are_passing for _ in qualities]
        if self.has_enough_voices and not are_passing:
            is_proven = self._are_proven(qualities, background_qualities, store.rate)

        features = enrolment.features(self.branches)
        gallery = self._enrol_for_trials(enrolment, features, are_passing)
        enrolled = EnrolledInMemory(gallery, features, qualities, is_proven)
        summary = summarise(self.branches, self.fusion, self.calibration, plan, development.n_speaker_pairs, store.rate)
        return TrainedSystem(self, enrolled, summary, are_passing)

    def _enrol_ready_made(self, corpus: Corpus, store: StoredSpeech) -> TrainedSystem:
        self.load_ready_made()
        enrolment = SpeechBySpeaker.of(store, corpus.models)
        self.prefetch(enrolment.speech)
        training.check_enrolment(self.branches, enrolment)
        are_passing = has_passing_models(corpus)
        if not are_passing:
            training.check_ready_enrolment(self.branches[0], self.ready_made, enrolment.speech)
        features = enrolment.features(self.branches)
        gallery = self._enrol_for_trials(enrolment, features, are_passing)
        enrolled = EnrolledInMemory(gallery, features, enrolment.qualities(), [True for _ in enrolment.names])
        return TrainedSystem(self, enrolled, replace(summarise_ready_made(self), sample_rate=store.rate), are_passing)

    def _enrol_for_trials(
        self, enrolment: SpeechBySpeaker, features: Sequence[Sequence[Tensor]], are_passing: bool
    ) -> Gallery:
        if not are_passing:
            return self.enroll(enrolment.names, features, enrolment.speech.processes)
        self._check_enough_frames(enrolment.names, features)
        by_branch = zip(self.branches, features, strict=True)
        return Gallery(enrolment.names, [enrol_on_disk(branch, rows, enrolment.speech) for branch, rows in by_branch])

    def _choose_norm(self, plan: Development) -> str:
        has_cohort = len(plan.cohort) >= MIN_COHORT
        if self.requested_norm == "auto":
            if has_cohort:
                preferred = {branch.backend.cohort_norm for branch in self.branches}
                return preferred.pop() if len(preferred) == 1 else "s"
            return "none" if all(branch.backend.encode for branch in self.branches) else "posterior"
        requested = NORMALISATIONS[self.requested_norm]
        if (requested.needs_cohort_models or requested.needs_cohort_speech) and not has_cohort:
            raise InputError(
                f"score_norm {self.requested_norm!r} needs a cohort of at least {MIN_COHORT} background speakers and "
                f"there are {len(plan.cohort)}; add some, or use posterior or none"
            )
        return self.requested_norm

    def _use_norm(self, name: str) -> None:
        check_choice("score_norm", name, NORMALISATIONS)
        self.chosen_norm = text_to_tensor(name)
        for branch in self.branches:
            branch.scorer.score_norm = name

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        super()._load_from_state_dict(state_dict, prefix, *args)
        if self.chosen_norm.numel():
            self._use_norm(tensor_to_text(self.chosen_norm))

    def _score_development(self, plan: Development, cohort_names: list[str], store: StoredSpeech) -> DevelopmentScores:
        """Enrol the development speakers and tune each branch on them. Then score them and the impostors."""
        held_out = store.of(plan.tests_under(self.development_conditions))
        self.prefetch(held_out)
        gallery = training.enrol_development_speakers(self.branches, plan, held_out)
        tested_names = {test.speaker for test in plan.tests}

        test_sets = [held_out]
        if plan.impostor_tests:
            test_sets.append(store.of(plan.impostor_tests))
        parts = []
        for speech in test_sets:
            trials, left_out = training.development_trials(speech.segments, gallery.names, tested_names, cohort_names)
            scores = self.branch_scores(self.features(speech), gallery, trials, left_out, store.processes)
            parts.append(DevelopmentScores.of(scores, trials, speech))
        return DevelopmentScores.join(parts)

    def _fit_decisions(self, development: DevelopmentScores) -> None:
        scores = development.scores
        is_target = development.is_target
        if is_target.all() or not is_target.any():
            raise InputError("the enrolment audio that was held out to set a threshold on holds no speech")
        if len(self.branches) > 1:
            prior = self.fusion_prior / scores[~is_target].std(0)
            self.fusion.fit(scores, is_target, noisiness(development.snr), prior, self.fusion_shrink)
        fused = self.fusion(scores, noisiness(development.snr))
        self.calibration.fit(fused, is_target, development.seconds, development.groups)

    def _are_proven(self, enrolled: Sequence[Quality], background: Sequence[Quality], rate: int) -> list[bool]:
        """For each enrolled speaker, whether the development trials covered their channel."""
        background_channels = Channels()
        background_channels.fit(background, [])
        is_like_background = []
        for quality in enrolled:
            has_known_channel = background_channels.mismatch(quality, rate) is None
            has_known_pitch = background_channels.pitch_novelty(quality, was_trained_on=False) < 1
            is_like_background.append(has_known_channel and has_known_pitch)
        if 2 * sum(is_like_background) >= len(enrolled):
            return is_like_background
        # Most have another channel than the background, so the trials among them set the threshold for that one.
        return [self.channels.unfamiliarity(quality, was_trained_on=True) < 1 for quality in enrolled]

    # Enrolment

    def enroll(
        self, names: Sequence[str], features: Sequence[Sequence[Tensor]], processes: ProcessGroup = SINGLE_PROCESS
    ) -> Gallery:
        """`features` holds, for each branch, each speaker's frames or embeddings [R, W]."""
        self._check_enough_frames(names, features)
        models = []
        for branch, speakers in zip(self.branches, features, strict=True):
            models.append(branch.with_statistics(branch.train_models(speakers, processes), processes))
        return Gallery(list(names), models)

    def _check_enough_frames(self, names: Sequence[str], features: Sequence[Sequence[Tensor]]) -> None:
        for branch, speakers in zip(self.branches, features, strict=True):
            for name, speaker_features in zip(names, speakers, strict=True):
                training.check_enough_frames(branch, name, len(speaker_features))

    # Scoring

    def score(self, speech: Speech, gallery: Gallery, trials: Trials) -> Tensor:
        """The trials' log-likelihood ratios [N]; NaN where the test is silent."""
        self.prefetch(speech)
        quality = Quality.of(speech)
        tests = torch.from_numpy(trials.tests).long()
        seconds = quality.seconds[tests]
        branch_scores = self.branch_scores(self.features(speech), gallery, trials, processes=speech.processes)
        fused = self.fusion(branch_scores, noisiness(quality.snr[tests]))
        return self.calibration(fused, seconds).where(seconds > 0, torch.nan)

    def branch_scores(
        self,
        features: Sequence[Sequence[Tensor]],
        gallery: Gallery,
        trials: Trials,
        left_out: LeftOut | None = None,
        processes: ProcessGroup = SINGLE_PROCESS,
    ) -> Tensor:
        """For each branch, each test's features -> normalised scores [N, branches]."""
        left_out = left_out or LeftOut.nobody(len(trials.test_names))
        columns = []
        for branch, utterances, models in zip(self.branches, features, gallery.models, strict=True):
            columns.append(branch.score(utterances, models, trials, left_out, processes))
        return torch.stack(columns, 1)

    def cannot_judge(self, quality: Quality) -> Tensor:
        """[U]: the tests that lack a band which the back-ends rely on. Many strangers' would score high."""
        if all(branch.backend.allows_missing_bands for branch in self.branches):
            return torch.zeros(len(quality), dtype=torch.bool)
        return self.channels.lacks_band(quality, LEEWAY_DB)

    def why_cannot_judge(self, quality: Quality, rate: int) -> str:
        """For one recording that it `cannot_judge`."""
        return (
            f"{self.channels.describe_lack(quality, rate)}. This model cannot tell speakers apart in such audio; "
            "use the ready model, or train one on such audio or with --backend t2_masked"
        )

    def features(self, speech: Speech) -> list[Sequence[Tensor]]:
        """For each branch, each utterance's frames or embeddings."""
        return [branch.features(speech) for branch in self.branches]

    def prefetch(self, speech: Speech) -> None:
        """Extract all that scoring needs from one decoding of the audio."""
        speech.extract(*(branch.frontend for branch in self.branches), measure_quality)


def noisiness(snr: Tensor) -> Tensor:
    """SNRs in dB -> from 0 for clean tests to 1 for noisy ones."""
    return ((CLEAN_DB - snr.double()) / (CLEAN_DB - NOISY_DB)).clamp(0, 1)


def _flatten(backends: Any) -> list[Backend]:
    if not isinstance(backends, list):
        return [backends]
    return [backend for member in backends for backend in _flatten(member)]


def _fusion_prior(backends: Any) -> Tensor:
    """The weights before fitting, [2, branches], for clean and noisy tests. Those of a list add up to 1."""
    if not isinstance(backends, list):
        return torch.tensor(backends.share, dtype=torch.float64)[:, None]
    weights = torch.cat([_fusion_prior(member) for member in backends], 1)
    return weights / weights.sum(1, keepdim=True)
