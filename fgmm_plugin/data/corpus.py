"""An experiment's data: who is enrolled, what is tested against whom, and the checks against leaks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..runtime.files import digest
from .audio import SUFFIXES
from .manifests import write_manifest
from .segments import Coverage, Segment, by_speaker
from .tables import MAX_TRIALS, Table

logger = logging.getLogger(__name__)
SYNTHETIC, SYNTHETIC_MARKER = "synthetic voices", "SYNTHETIC.txt"


@dataclass(frozen=True)
class Trials:
    """Indices into a corpus's models and tests."""

    models: np.ndarray
    tests: np.ndarray
    is_target: np.ndarray


@dataclass(frozen=True)
class Corpus:
    background: list[Segment]
    models: dict[str, list[Segment]]  # a speaker's enrolment audio or, as in VoxCeleb, one utterance
    test: list[Segment]
    trials: Trials
    description: str = ""

    @classmethod
    def build(
        cls,
        enrol: Sequence[Segment],
        test: Sequence[Segment],
        background: Sequence[Segment] = (),
        trials: Table | None = None,
        description: str = "",
    ) -> "Corpus":
        """Without `trials`, every test meets every enrolled speaker."""
        if not enrol or not test:
            raise InputError(f"there is no audio to {'test' if enrol else 'enrol'}")
        spellings: dict[str, str] = {}
        for segment in [*enrol, *test, *background]:
            if (twin := spellings.setdefault(segment.speaker.casefold(), segment.speaker)) != segment.speaker:
                raise InputError(
                    f"the speaker {segment.speaker!r} of {segment.place} differs from {twin!r} only in case"
                )
        models, test, pairs = _listed(enrol, test, trials) if trials else _all_pairs(enrol, test)
        corpus = cls(list(background), models, list(test), pairs, description)
        if pairs.is_target.all() or not pairs.is_target.any():
            cause = "at least two speakers are needed" if pairs.is_target.any() else "no test is of an enrolled speaker"
            raise InputError(f"{f'{trials.path}: ' if trials else ''}the trials are all of one class: {cause}")
        corpus._check_for_leaks()
        return corpus

    @property
    def enrol(self) -> list[Segment]:
        return list({segment.id: segment for segments in self.models.values() for segment in segments}.values())

    @property
    def slowest(self) -> Segment:
        """The segment with the lowest sample rate, which bounds the band that all share."""
        return min(self.enrol + self.background + self.test, key=lambda segment: segment.recording.rate)

    @property
    def key(self) -> str:
        lists = [self.background, *self.models.values(), self.test]
        content = [[(s.id, s.speaker, s.recording.digest, s.start, s.stop) for s in part] for part in lists]
        return digest(list(self.models), content, *(array.tobytes() for array in vars(self.trials).values()))

    def save(self, folder: str | Path | None) -> "Corpus":
        """Write SpeechBrain manifests into `folder`, if one is given."""
        for name, segments in {"background": self.background, "enrol": self.enrol, "test": self.test}.items():
            if folder is not None and segments:
                write_manifest(Path(folder, f"{name}.csv"), segments)
        return self

    def _check_for_leaks(self) -> None:
        background, enrolled = Coverage(self.background), Coverage(self.enrol)
        # Utterances may be models in some trials and tests in others, but never on both sides of one.
        by_utterance = {s[0].id: i for i, (name, s) in enumerate(self.models.items()) if name != s[0].speaker}
        pairs = self.trials.tests.astype(np.int64) * len(self.models) + self.trials.models
        suspects = {}
        for index, segment in enumerate(self.test):
            for other in background.sharing(segment):
                raise InputError(f"the test {segment.place} is the same audio as the background {other.place}")
            for other in enrolled.sharing(segment):
                message = f"the test {segment.place} is the same audio as the enrolment {other.place}"
                if other.id not in by_utterance:
                    raise InputError(message)
                suspects[index * len(self.models) + by_utterance[other.id]] = message
        for pair in pairs[np.isin(pairs, list(suspects))]:
            raise InputError(f"{suspects[pair]}, and a trial compares them")
        if shared := by_speaker(self.background).keys() & by_speaker(self.enrol + self.test).keys():
            logger.warning(
                "%d background speakers, such as %r, are also enrolled or tested; their background audio is left out",
                len(shared),
                min(shared),
            )
            self.background[:] = [segment for segment in self.background if segment.speaker not in shared]


def _all_pairs(
    enrol: Sequence[Segment], test: Sequence[Segment]
) -> tuple[dict[str, list[Segment]], Sequence[Segment], Trials]:
    speakers = by_speaker(enrol)
    if len(speakers) * len(test) > MAX_TRIALS:
        raise InputError(
            f"{len(speakers):,} speakers x {len(test):,} tests is over the limit of {MAX_TRIALS:,} trials; "
            "give a trial list"
        )
    index = {name: i for i, name in enumerate(speakers)}
    tests, models = np.divmod(np.arange(len(test) * len(speakers), dtype=np.int32), len(speakers))
    truth = np.array([index.get(segment.speaker, -1) for segment in test])
    return speakers, test, Trials(models, tests, truth[tests] == models)


def _listed(
    enrol: Sequence[Segment], test: Sequence[Segment], table: Table
) -> tuple[dict[str, list[Segment]], Sequence[Segment], Trials]:
    def resolve(names: list[str], places: np.ndarray, known: dict, where: str) -> list[str]:
        found = []
        for index, name in enumerate(names):
            # VoxCeleb's list names files, and its manifests drop the extension.
            stem, dot, suffix = name.rpartition(".")
            stem = stem if dot + suffix.lower() in SUFFIXES else name
            match = next((key for key in (name, stem, stem.replace("/", "--")) if key in known), None)
            if match is None:
                line = table.lines[np.argmax(places == index)]
                raise InputError(f"{table.path} line {line}: {name!r} is not {where}")
            found.append(match)
        return found

    known_models = {segment.id: [segment] for segment in enrol} | by_speaker(enrol)
    known_tests = {segment.id: segment for segment in test}
    names = resolve(table.model_names, table.models, known_models, "a speaker or an ID of the enrolment list")
    tests = resolve(table.test_names, table.tests, known_tests, "an ID of the test list")
    distinct, places = np.unique(names, return_inverse=True)
    assert table.is_target is not None
    trials = Trials(places[table.models], table.tests, table.is_target)
    return ({name: known_models[name] for name in distinct.tolist()}, [known_tests[name] for name in tests], trials)
