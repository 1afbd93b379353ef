"""An experiment's data: who is enrolled, what is tested against whom, and the checks against leaks."""

import logging
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import numpy as np

from ..errors import InputError
from ..runtime.files import digest
from .audio import SUFFIXES
from .manifests import write_manifest
from .segments import Coverage, Segment, by_speaker
from .trials import Trials, index_names, other_spellings, split_side

logger = logging.getLogger(__name__)
SYNTHETIC = "synthetic voices"
SYNTHETIC_MARKER = "SYNTHETIC.txt"
# When background speakers are withheld for another purpose, this many must remain as a cohort.
MIN_BACKGROUND = 3
# One to test as a stranger, and five to train on and set a threshold with.
MIN_BACKGROUND_FOR_ONE = 6
MAX_STRANGERS = 40
TESTS_PER_STRANGER = 20


@dataclass(frozen=True)
class Corpus:
    """The audio of one experiment.

    Attributes
    ----------
    background : audio of people who are neither enrolled nor tested.
    models : each model's enrolment audio: a speaker's or, as in VoxCeleb, one utterance.
    test : the test utterances.
    trials : its indices are positions in `models` and in `test`.
    description : the corpus's name in reports.
    held_out : whether the tests were split off the speakers' own audio, so that they may be from the same sitting.
    """

    background: list[Segment]
    models: dict[str, list[Segment]]
    test: list[Segment]
    trials: Trials
    description: str = ""
    held_out: bool = False

    @classmethod
    def build(
        cls,
        enrol: Sequence[Segment],
        test: Sequence[Segment],
        background: Sequence[Segment] = (),
        trials: Trials | None = None,
        description: str = "",
        held_out: bool = False,
    ) -> "Corpus":
        """A checked corpus. Without `trials`, every test meets every enrolled speaker.

        If that gives no non-target trial, as with one speaker, some background speakers become the impostors.
        """
        if not enrol:
            raise InputError("there is no audio to enrol")
        if not test:
            raise InputError("there is no audio to test")
        _check_spellings([*enrol, *test, *background])

        if trials is None:
            models = by_speaker(enrol)
            trials = _all_pairs(models, test)
        else:
            models, test, trials = _match_trial_list(enrol, test, trials)
        if not trials.is_target.any():
            raise InputError("the trials are all of one class: no test is of an enrolled speaker")

        corpus = cls(list(background), models, list(test), trials, description, held_out)
        corpus._check_for_leaks()
        corpus = corpus._without_known_background()
        if trials.is_target.all():
            corpus = corpus._with_strangers()
            corpus._check_for_leaks()
        return corpus

    @property
    def enrol(self) -> list[Segment]:
        """All enrolment segments, each once."""
        by_id = {segment.id: segment for segments in self.models.values() for segment in segments}
        return list(by_id.values())

    @property
    def slowest(self) -> Segment:
        """The segment with the lowest sample rate, which bounds the band that all share."""
        return min(self.enrol + self.background + self.test, key=lambda segment: segment.recording.rate)

    @property
    def key(self) -> str:
        """A cache key, which changes with the audio, the names or the trials."""
        parts = [self.background, *self.models.values(), self.test]
        content = [[(s.id, s.speaker, s.recording.digest, s.start, s.stop) for s in part] for part in parts]
        trials = self.trials
        arrays = [array.tobytes() for array in (trials.models, trials.tests, trials.is_target)]
        return digest(list(self.models), content, *arrays)

    def save(self, folder: str | Path | None) -> "Corpus":
        """Write SpeechBrain manifests into `folder`, if one is given. Returns the corpus."""
        if folder is None:
            return self
        for name, segments in {"background": self.background, "enrol": self.enrol, "test": self.test}.items():
            if segments:
                write_manifest(Path(folder, f"{name}.csv"), segments)
        return self

    def withhold(self, count: int) -> tuple["Corpus", dict[str, list[Segment]]]:
        """The corpus without `count` of its background speakers, spread evenly over the list, and their audio."""
        speakers = by_speaker(self.background)
        names = list(speakers)
        chosen = [names[(2 * i + 1) * len(names) // (2 * count)] for i in range(count)]
        withheld = {name: speakers[name] for name in chosen}
        return self._without_background(withheld), withheld

    def _without_background(self, speakers: Container[str]) -> "Corpus":
        return replace(self, background=[segment for segment in self.background if segment.speaker not in speakers])

    def _without_known_background(self) -> "Corpus":
        known = by_speaker(self.background).keys() & by_speaker(self.enrol + self.test).keys()
        if known:
            logger.warning(
                "%d background speakers, such as %r, are also enrolled or tested; their background audio is left out",
                len(known),
                min(known),
            )
        return self._without_background(known)

    def _with_strangers(self) -> "Corpus":
        """Turn a fifth of the background speakers into impostors, with tests as long as the real ones."""
        n_background = len(by_speaker(self.background))
        if n_background < MIN_BACKGROUND_FOR_ONE:
            raise InputError(
                f"all audio to enrol and test is of {self.test[0].speaker!r}, so there is no impostor to test against; "
                f"add at least {MIN_BACKGROUND_FOR_ONE} other people as background speakers "
                f"(there are {n_background}), in a background/ folder or with --background_list. "
                "To recognise one person without measuring errors, use fgmm enroll"
            )
        corpus, strangers = self.withhold(min(max(1, n_background // 5), MAX_STRANGERS))
        logger.warning(
            "no test is of an impostor, so %d of the %d background speakers are kept out of training and tested "
            "as strangers: %s",
            len(strangers),
            n_background,
            ", ".join(strangers),
        )
        seconds = median(segment.seconds for segment in self.test)
        test = list(self.test)
        for segments in strangers.values():
            test += _stranger_tests(segments, seconds)
        return replace(corpus, test=test, trials=_all_pairs(self.models, test))

    def _check_for_leaks(self) -> None:
        """No test may share samples with what a system has learnt from."""
        background = Coverage(self.background)
        enrolled = Coverage(self.enrol)
        # An utterance may be a model in some trials and a test in others, but never on both sides of one.
        utterance_models = {
            segments[0].id: model
            for model, (name, segments) in enumerate(self.models.items())
            if name != segments[0].speaker
        }
        forbidden_pairs = {}
        for index, segment in enumerate(self.test):
            copies = background.sharing(segment)
            if copies:
                raise InputError(f"the test {segment.place} is the same audio as the background {copies[0].place}")
            for copy in enrolled.sharing(segment):
                message = f"the test {segment.place} is the same audio as the enrolment {copy.place}"
                if copy.id not in utterance_models:
                    raise InputError(message)
                forbidden_pairs[index * len(self.models) + utterance_models[copy.id]] = message

        pairs = self.trials.tests.astype(np.int64) * len(self.models) + self.trials.models
        leaks = pairs[np.isin(pairs, list(forbidden_pairs))]
        if len(leaks):
            raise InputError(f"{forbidden_pairs[leaks[0]]}, and a trial compares them")


def _check_spellings(segments: Sequence[Segment]) -> None:
    """'Ana' and 'ana' could be one person or two."""
    spellings: dict[str, str] = {}
    for segment in segments:
        folded = unicodedata.normalize("NFKC", segment.speaker).casefold()
        first = spellings.setdefault(" ".join(folded.split()), segment.speaker)
        if first != segment.speaker:
            raise InputError(
                f"the speaker {segment.speaker!r} of {segment.place} differs from {first!r} only in case, "
                "spacing or the width of its letters; spell them alike, or clearly apart"
            )


def _all_pairs(models: dict[str, list[Segment]], test: Sequence[Segment]) -> Trials:
    return Trials.all_pairs(list(models), [segment.id for segment in test], [segment.speaker for segment in test])


def _stranger_tests(segments: Sequence[Segment], seconds: float) -> list[Segment]:
    """Pieces of one speaker's audio, each `seconds` long if its segment allows."""
    tests = []
    for segment in segments:
        for index in range(max(1, int(segment.seconds / seconds))):
            piece = segment.cut(index * seconds, seconds)
            tests.append(replace(piece, id=f"stranger/{segment.id}-{index}"))
    step = max(1, len(tests) // TESTS_PER_STRANGER)
    return tests[::step][:TESTS_PER_STRANGER]


def _match_trial_list(
    enrol: Sequence[Segment], test: Sequence[Segment], listed: Trials
) -> tuple[dict[str, list[Segment]], list[Segment], Trials]:
    """The models and tests that a trial list names, and its trials in their terms."""
    known_models = {segment.id: [segment] for segment in enrol} | by_speaker(enrol)
    known_tests = {segment.id: segment for segment in test}
    model_keys = _look_up(
        listed, listed.model_names, listed.models, known_models, "a speaker or an ID of the enrolment list"
    )
    test_keys = _look_up(listed, listed.test_names, listed.tests, known_tests, "an ID of the test list")

    model_names, first_spelling, model_index = np.unique(model_keys, return_index=True, return_inverse=True)
    models = {name: known_models[name] for name in model_names.tolist()}
    tests = [known_tests[key] for key in test_keys]
    _check_sides(listed, tests)
    trials = replace(
        listed,
        model_names=list(models),
        test_names=test_keys,
        models=model_index[listed.models],
        model_speakers=listed.model_speakers[first_spelling],
    )

    voices = [segments[0] for segments in models.values()] + tests
    speaker_names, speakers = index_names([segment.speaker for segment in voices])
    model_speakers, test_speakers = np.split(speakers, [len(models)])
    named = replace(trials, speaker_names=speaker_names, model_speakers=model_speakers, test_speakers=test_speakers)
    # Kaldi gives an utterance of an unknown speaker its own ID for a speaker. Only the labels tell whose it is.
    is_anonymous = np.array([segment.speaker == segment.id for segment in tests])
    _check_labels(named, is_anonymous)
    return models, tests, trials if is_anonymous.any() else named


def _look_up(trials: Trials, names: list[str], indices: np.ndarray, known: Container[str], what: str) -> list[str]:
    """The key in `known` for each of the names on one side of `trials`, to which `indices` [N] point."""
    side_spellings = other_spellings(names)
    keys = []
    for index, name in enumerate(names):
        # VoxCeleb's list names files, while its manifests drop the extension and write -- for /.
        stem, dot, suffix = name.rpartition(".")
        if dot + suffix.lower() not in SUFFIXES:
            stem = name
        spellings = [name, stem, stem.replace("/", "--"), *side_spellings.get(name, [])]
        matches = [key for key in spellings if key in known]
        if not matches:
            first_trial = int(np.argmax(indices == index))
            raise InputError(f"{trials.place(first_trial)}: {name!r} is not {what}")
        keys.append(matches[0])
    return keys


def _check_sides(trials: Trials, tests: Sequence[Segment]) -> None:
    """A trial that asks for one side of a call must not get the other, or the mix of both."""
    for index, (name, segment) in enumerate(zip(trials.test_names, tests, strict=True)):
        call, channel = split_side(name)
        recording = segment.recording
        if channel is not None and recording.channels > 1 and recording.channel != channel:
            first_trial = int(np.argmax(trials.tests == index))
            raise InputError(
                f"{trials.place(first_trial)}: the test {segment.place} is not side {name[-1]} of its file; "
                f"list each side with a channel column, under the IDs {call}-A and {call}-B"
            )


def _check_labels(trials: Trials, is_anonymous: np.ndarray) -> None:
    """Labels must agree with the speakers' names, but for the tests that `is_anonymous` [U] marks."""
    same_speaker = trials.model_speakers[trials.models] == trials.test_speakers[trials.tests]
    wrong = np.flatnonzero((same_speaker != trials.is_target) & ~is_anonymous[trials.tests])
    if not len(wrong):
        return
    trial = int(wrong[0])
    model, test = trials.names(trial)
    model_speaker = trials.speaker_names[trials.model_speakers[trials.models[trial]]]
    test_speaker = trials.speaker_names[trials.test_speakers[trials.tests[trial]]]
    label = "target" if trials.is_target[trial] else "non-target"
    raise InputError(
        f"{trials.place(trial)}: labelled a {label} trial, but the lists give the model {model!r} the speaker "
        f"{model_speaker!r} and the test {test!r} the speaker {test_speaker!r} ({len(wrong):,} of the labels "
        "disagree); correct the label or spk_id, or give a test of an unknown speaker its own ID as spk_id"
    )
