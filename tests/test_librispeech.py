import numpy as np
import pytest
from helpers import write

from fgmm_plugin import InputError
from fgmm_plugin.config.settings import Settings

# Each utterance's seconds, by chapter. Chapter 9 comes before chapter 10, though not in the alphabet.
READER = {10: [1.9, 2.5, 2.0], 9: [16, 14.5, 3], 11: [2.1] * 38}
TREE = {
    "train-clean-100/32": {100: [1], 21625: [1, 1], 4137: [1]},
    "train-clean-100/19": {198: [1, 1], 227: [1]},
    "train-other-500/20": {205: [1]},
    "dev-clean/84": READER,
    "dev-clean/174": {1: [2]},
    "dev-other/116": {1: [2], 2: [3]},
    "dev-other/8288": {1: [2], 2: [3]},
    "test-clean/61": READER,
    "test-clean/121": {1: [2], 2: [3]},
    "test-other/367": {1: [2], 2: [3]},
}


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    folder = tmp_path_factory.mktemp("LibriSpeech")
    random = np.random.default_rng(0)
    for place, chapters in TREE.items():
        for chapter, lengths in chapters.items():
            for number, seconds in enumerate(lengths):
                name = f"{place.split('/')[1]}-{chapter}-{number:04}.flac"
                write(folder / place / str(chapter) / name, random.uniform(-0.1, 0.1, round(seconds * 16000)))
    (folder / "SPEAKERS.TXT").write_text(
        ";ID |SEX| SUBSET\n84   | F | dev-clean | 8.02 | A | B\n116  | M | dev-other\n"
    )
    return folder


def prepare(recipe, folder, **settings):
    return Settings.compose(recipe, {"data_folder": str(folder)} | settings).build("prepare")(folder)


def ids(segments):
    return [segment.id for segment in segments]


@pytest.mark.parametrize(("recipe", "brief", "long"), [("librispeech/dev", 116, 84), ("librispeech/test", 121, 61)])
def test_a_protocol_takes_only_its_own_audio_from_a_larger_download(download, recipe, brief, long):
    corpus = prepare(recipe, download)
    assert ids(corpus.background) == ["19-198-0000", "32-21625-0000"]
    assert ids(corpus.enrol) == [f"{brief}-1-0000", f"{long}-9-0000", f"{long}-9-0001"]
    every_second = [f"{long}-11-{number:04}" for number in range(0, 38, 2)]
    assert ids(corpus.test) == [f"{brief}-2-0000", f"{long}-10-0001", *every_second]
    assert (corpus.test[1].start, corpus.test[1].stop) == (4000, 36000)


def test_results_from_an_incomplete_copy_say_so(download):
    assert prepare("librispeech/test", download).description == "LibriSpeech test, in part"
    with pytest.raises(InputError, match="found no files under test-clean"):
        prepare("librispeech/test", download / "dev-clean")


def test_the_small_protocol_tests_every_later_utterance(download):
    corpus = prepare("librispeech", download)
    assert ids(corpus.enrol) == ["174-1-0000", "84-9-0000", "84-9-0001"]
    assert sum(test.speaker == "84" for test in corpus.test) == 41


def test_the_list_of_readers_gives_their_sex(download):
    corpus = prepare("librispeech/dev", download)
    assert {(segment.speaker, segment.columns["sex"]) for segment in corpus.test} == {("84", "F"), ("116", "M")}
