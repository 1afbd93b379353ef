"""Training a system on a corpus: back-ends, cohort, scorers, calibration, then the speakers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from ..backends import TrainingSet
from ..data.corpus import Corpus
from ..data.segments import Segment
from ..errors import InputError
from ..frontend.cues import LIMITS, SECONDS, SPEECHLIKE
from ..frontend.speech import StoredSpeech
from ..frontend.store import Lazy
from .branch import Branch, Pairs
from .development import LENGTHS, Development, evenly, plan_development
from .system import AUTO_NORM, Gallery, System, noisiness

logger = logging.getLogger(__name__)
MIN_COHORT = 3
TUNING_TESTS = 200


@dataclass(frozen=True)
class Trained:
    system: System
    gallery: Gallery
    rows: list[Sequence[Tensor]]  # for each branch, each model's enrolment rows
    facts: dict[str, Any]


@torch.no_grad()
def train(system: System, corpus: Corpus, store: StoredSpeech) -> Trained:
    plan = plan_development(corpus, system.cohort_size)
    _choose_norm(system, plan)
    enrolment, groups = _grouped(store, corpus.models)
    system.prefetch(enrolment)
    for branch in system.branches:
        # Before any training, so that a hopeless run ends at once.
        frames = enrolment.extract(branch.frontend)[0].lengths
        for name, group in zip(corpus.models, groups, strict=True):
            if not branch.backend.encode and (count := frames[group].sum()) < branch.backend.min_rows:
                raise InputError(
                    f"speaker {name!r} has too few frames of speech to enrol: {count} in "
                    f"{corpus.models[name][0].recording.path}{' and others' * (len(group) > 1)}, "
                    f"and the back-end needs {branch.backend.min_rows}"
                )
    _fit_speech_limits(system, enrolment)
    _fit_backends(system, plan, store)
    _fit_cohort(system, plan, store)
    pairs = _fit_scoring(system, plan, store)
    rows = _enrolment_rows(system, enrolment, groups)
    facts = {
        "sample_rate": store.rate,
        "score_norm": system.score_norm,
        "closed_set": system.score_norm == "posterior",
        "training_speakers": len({segment.speaker for segment in plan.training}),
        "training_speech_seconds": round(sum(segment.seconds for segment in plan.training), 1),
        "threshold": system.calibration.threshold(),
        "threshold_note": _promise(system, plan, pairs),
        "backends": [branch.backend.summary() | _bound_weights(branch) for branch in system.branches],
    }
    if len(system.branches) > 1:
        facts["fusion_weights"] = dict(zip(("clean", "noisy"), system.fusion.weights.tolist(), strict=True))
    return Trained(system, system.enroll(list(corpus.models), rows, store.processes), rows, facts)


def _choose_norm(system: System, plan: Development) -> None:
    has_cohort = len(plan.cohort) >= MIN_COHORT
    automatic = AUTO_NORM if has_cohort else "posterior"
    system.use_norm(automatic if system.requested_norm == "auto" else system.requested_norm)
    if system.score_norm not in ("none", "posterior") and not has_cohort:
        raise InputError(
            f"score_norm {system.score_norm!r} needs a cohort of at least {MIN_COHORT} background speakers and "
            f"there are {len(plan.cohort)}; add some, or use posterior or none"
        )


def _grouped(store: StoredSpeech, speakers: dict[str, list[Segment]]) -> tuple[StoredSpeech, list[range]]:
    edges = [0, *accumulate(map(len, speakers.values()))]
    return store.of([s for segments in speakers.values() for s in segments]), list(map(range, edges, edges[1:]))


def _enrolment_rows(system: System, speech: StoredSpeech, groups: list[range]) -> list[Sequence[Tensor]]:
    _prefetch(system, speech, "enrol_under")
    return [branch.enrolment_rows(speech, groups) for branch in system.branches]


def _prefetch(system: System, speech: StoredSpeech, which: str) -> None:
    """Simulate each condition once for all the branches that ask for it."""
    wishes = [(condition, branch) for branch in system.branches for condition in getattr(branch.backend, which)]
    for condition in {repr(condition): condition for condition, _ in wishes}.values():
        speech.under(condition).extract(*(branch.frontend for other, branch in wishes if other == condition))


def _fit_speech_limits(system: System, enrolment: StoredSpeech) -> None:
    cues = system.cues(enrolment)
    heard = cues[:, SECONDS] > 0
    if not heard.any():
        raise InputError(f"all enrolment audio, such as {enrolment.segments[0].place}, is silent or too short")
    # Voices unlike ordinary speech, such as sustained vowels, loosen the limits. Nothing tightens them.
    system.speech_limits = torch.tensor(list(LIMITS.values())).minimum(0.3 * cues[heard, SPEECHLIKE].median(0).values)
    for segment in (segment for segment, audible in zip(enrolment.segments, heard, strict=True) if not audible):
        logger.warning("the enrolment %s is silent or too short, and adds nothing", segment.place)


def _fit_backends(system: System, plan: Development, store: StoredSpeech) -> None:
    speech, speakers = store.of(plan.training), [segment.speaker for segment in plan.training]
    system.prefetch(speech, cues=False)
    _prefetch(system, speech, "augment")
    for branch in system.branches:
        utterances, *copies = (speech.under(c).extract(branch.frontend)[0] for c in [None, *branch.backend.augment])
        if not utterances.lengths.any():
            raise InputError(f"all training audio, such as {plan.training[0].place}, is silent or too short")
        with torch.enable_grad():
            branch.backend.fit(
                TrainingSet(utterances, speakers, copies, plan.is_background, store.cache, store.processes)
            )
    system.eval()


def _enrollable(
    system: System, store: StoredSpeech, speakers: dict[str, list[Segment]]
) -> tuple[list[str], list[Tensor]]:
    """The speakers who have speech enough for every branch, and each branch's models of them."""
    rows = _enrolment_rows(system, *_grouped(store, speakers))
    least = [branch.backend.min_rows for branch in system.branches]
    kept = [i for i in range(len(speakers)) if all(len(own[i]) >= n for own, n in zip(rows, least, strict=True))]
    if len(kept) < 2:
        raise InputError(f"too few frames of speech: fewer than two speakers have the {max(least)} that a model needs")
    names, pairs = list(speakers), zip(system.branches, rows, strict=True)
    return [names[i] for i in kept], [b.train_models(Lazy(own.__getitem__, kept), store.processes) for b, own in pairs]


def _fit_cohort(system: System, plan: Development, store: StoredSpeech) -> None:
    scorer = system.branches[0].scorer
    if scorer.uses_cohort_models:
        names, models = _enrollable(system, store, plan.cohort)
        for name in plan.cohort.keys() - names:
            del plan.cohort[name]
        for branch, own in zip(system.branches, models, strict=True):
            branch.cohort_models = own
    if plan.strangers:
        system.prefetch(store.of(plan.strangers))
    for branch in system.branches if scorer.uses_cohort_speech else []:
        branch.set_cohort_speech(branch.rows(store.of(plan.strangers)))


def _fit_scoring(system: System, plan: Development, store: StoredSpeech) -> int:
    """Fit everything between raw scores and decisions. Returns the number of speaker pairs behind it."""
    names, tensors = _enrollable(system, store, plan.models)
    held_out = store.of(plan.tests_under(system.development))
    system.prefetch(held_out)
    for branch, models in zip(system.branches, tensors, strict=True):
        _tune(branch, held_out, names, models)
    gallery = system.gallery(
        names, [b.with_moments(t, store.processes) for b, t in zip(system.branches, tensors, strict=True)]
    )
    rivals = _positions([test.speaker for test in plan.tests], names).unique()
    rivals = rivals[rivals >= 0]
    parts = []
    for source, speech in enumerate([held_out, store.of(plan.strangers)][: 1 + bool(plan.strangers)]):
        speakers = [segment.speaker for segment in speech.segments]
        # With its own model out of reach, a non-target trial is what a stranger's would be.
        own, in_cohort = _positions(speakers, names), _positions(speakers, list(plan.cohort))
        every = Pairs.all(len(speakers), len(rivals))
        pairs = Pairs(every.tests, rivals[every.models], own, in_cohort)
        scores, cues = system.branch_scores(speech, gallery, pairs), system.cues(speech)
        is_speech = torch.tensor([objection is None for objection in system.objections(cues)])
        kept = scores.isfinite().all(1) & is_speech[pairs.tests]
        length = torch.bucketize(torch.tensor([s.seconds for s in speech.segments]), 1.2 * torch.tensor(LENGTHS))
        columns = (scores, cues[pairs.tests], own[pairs.tests] == pairs.models, (2 * length + source)[pairs.tests])
        parts.append([column[kept] for column in columns])
    scores, cues, is_target, groups = map(torch.cat, zip(*parts, strict=True))
    if is_target.all() or not is_target.any():
        raise InputError("the enrolment audio that was held out to set a threshold on holds no speech")
    if len(system.branches) > 1:
        prior = system.shares / scores[~is_target].std(0)
        system.fusion.fit(scores, is_target, noisiness(cues), prior, system.fusion_shrink)
    system.calibration.fit(system.fuse(scores, cues), is_target, cues[:, SECONDS], groups)
    return len(rivals) * (len(rivals) - 1) // 2 + len(rivals) * len({s.speaker for s in plan.strangers})


def _tune(branch: Branch, held_out: StoredSpeech, names: list[str], models: Tensor) -> None:
    """A type-2 back-end's k, and the GLM's weights on its bounds."""
    rows, own = branch.rows(held_out), _positions([segment.speaker for segment in held_out.segments], names)
    chosen = evenly([i for i in range(len(rows)) if own[i] >= 0 and len(rows[i])], TUNING_TESTS)
    utterances, rivals = [rows[i] for i in chosen], own[chosen].unique()
    if len(rivals) < 2:
        return

    def loss(on: list[Tensor]) -> float:
        return branch.scorer.fit(branch.backend(on, models[rivals]).cpu(), own[chosen][:, None] == rivals)

    branch.backend.tune(partial(loss, utterances))
    if branch.backend(utterances[:1], models[:1]).shape[-1] > 1:
        loss(utterances)


def _positions(speakers: Sequence[str], names: Sequence[str]) -> Tensor:
    index = {name: position for position, name in enumerate(names)}
    return torch.tensor([index.get(speaker, -1) for speaker in speakers])


def _bound_weights(branch: Branch) -> dict[str, list[float]]:
    weights = branch.scorer.glm.weights
    return {"bound_weights": weights[0].tolist()} if weights.shape[-1] > 1 else {}


def _promise(system: System, plan: Development, pairs: int) -> str:
    """What the threshold can be trusted for. With no error among n pairs, the rate is under 3 / n at 95%."""
    rate = system.calibration.false_accept_rate
    basis = f"{pairs:,} pair{'s' * (pairs > 1)} of speakers"
    if system.calibration.threshold_rule == "mean":
        return f"The threshold is the mean development score over {basis}. It promises no false-accept rate."
    note = f"The threshold aims at {100 * rate:g}% false accepts, from {basis}"
    if pairs * rate >= 3:
        return f"{note}. It holds for voices and recordings like theirs."
    vouched = "no rate" if pairs <= 6 else f"no rate below about {300 / pairs:.2g}%"
    advice = f"add {'more ' * plan.is_background}background speakers to do better"
    return f"{note}. So few can vouch for {vouched} against strangers; {advice}."
