import json
import os
import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile
from fgmm_plugin.recipes.custom.custom_prepare import prepare_custom
from helpers import results, say, scores, write

from fgmm_plugin import InputError
from fgmm_plugin.data import manifests
from fgmm_plugin.data.conditions import prepare_conditions
from fgmm_plugin.data.corpus import Corpus
from fgmm_plugin.data.delimited import Limit, read_list
from fgmm_plugin.data.manifests import read_manifest, write_manifest
from fgmm_plugin.data.segments import Segment, by_speaker

FILE = "é dir/a=b #1.wav"
EXPECTED = [("u1", "007", 0, 8000), ("u2", "José", 8000, 16000)]
HEADER = "ID,duration,wav,start,stop,spk_id\n"
CLEAN = f"{HEADER}u1,0.5,$data_root/{FILE},0,8000,007\nu2,0.5,$data_root/{FILE},8000,16000,José\n"


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / FILE, say(0))
    return tmp_path


def read(folder, text, name="list.csv"):
    (folder / name).write_bytes(text.encode())
    return [(s.id, s.speaker, s.start, s.stop) for s in read_manifest(folder / name, folder)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(HEADER, HEADER.upper()),
        "My speakers,,,,,\n\n" + CLEAN.replace("\n", "\n,,,,,\n"),
        CLEAN.replace("$data_root/é dir/", "e\u0301 dir\\").replace("José", "Jose\u0301"),
        CLEAN.replace("8000", "8000.0"),
    ],
)
def test_a_csv_reads_alike_however_it_is_saved(folder, text):
    assert read(folder, text) == EXPECTED


def test_json_manifests(folder):
    wav = f"{{data_root}}/{FILE}"
    entries = {name: {"wav": {"file": wav, "start": a, "stop": b}, "spk_id": who} for name, who, a, b in EXPECTED}
    assert read(folder, json.dumps(entries), "list.json") == EXPECTED


def test_kaldi_folders_and_their_commands(folder):
    (folder / "wav.scp").write_text(f"rec {folder / FILE}\n")
    (folder / "utt2spk").write_text("u1 007\r\nu2\tJosé\r\n")
    (folder / "segments").write_text("u1 rec 0.00 0.50\nu2 rec 0.5 1\n")
    assert [(s.id, s.speaker, s.start, s.stop) for s in read_manifest(folder, folder)] == EXPECTED
    (folder / "wav.scp").write_text(f"rec touch {folder}/ran |\n")
    with pytest.raises(InputError, match="never run"):
        read_manifest(folder, folder)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("u2", "u1", "line 3: duplicate ID"),
        ("16000", "999999", "line 3: samples"),
        ("16000", "1.5", "line 3: stop"),
        (",José", ",", "line 3: no value"),
        ("#1.wav,0", "#2.wav,0", "line 2: .*no such audio"),
        (",007", ',"007', "check the quotes"),
        (",José", ',"José', "line 3.*check the quotes"),
        ("u1", '"u\n1"', "line break"),
        ("spk_id", "who", "no header"),
    ],
)
def test_errors_give_the_line(folder, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(folder, CLEAN.replace(old, new))


def test_speakers_who_differ_only_in_case_are_ambiguous(voices, tmp_path):
    data = shutil.copytree(voices, tmp_path / "data")
    (data / "enrol/voice01").rename(data / "enrol/Voice01")
    with pytest.raises(InputError, match="only in case"):
        prepare_custom(data)


def test_a_no_break_space_makes_no_second_speaker(folder):
    read(folder, CLEAN.replace("007", "Ana Ruiz").replace("José", "Ana\u00a0Ruiz"))
    enrol, test = read_manifest(folder / "list.csv", folder)
    with pytest.raises(InputError, match="only in case, spacing"):
        Corpus.build([enrol], [test])


def test_a_list_over_the_limit_is_refused(folder):
    with pytest.raises(InputError, match="limit of 5,000,000"):
        read(folder, HEADER + "\n" * (manifests.LIMIT.rows + 1))


@pytest.mark.parametrize("part", ["enrol", "background"])
def test_a_test_that_is_a_copy_of_training_audio_is_caught(voices, tmp_path, part):
    data = shutil.copytree(voices, tmp_path / "data")
    shutil.copy(next((data / part).glob("*/0.wav")), data / "test/voice00/copy.wav")
    with pytest.raises(InputError, match=rf"copy.wav.*same audio as the {part}"):
        prepare_custom(data)


@pytest.mark.parametrize("form", ["{label} {model} {test}\n", "{model}\t{test}\t{word}\r\n"])
def test_a_trial_list_gives_the_same_scores_as_all_pairs(trained, voices, tmp_path, form):
    chosen = list(scores(trained()).items())[::7]
    lines = [
        form.format(model=model, test=test, label=int(model in test), word="target" if model in test else "nontarget")
        for (model, test), _ in chosen
    ]
    (tmp_path / "trials").write_bytes("".join(lines).encode())
    assert scores(trained(trial_list=tmp_path / "trials")) == pytest.approx(dict(chosen), abs=1e-3)
    (tmp_path / "trials").write_text(lines[0] + lines[1].replace("voice", "nobody", 1))
    with pytest.raises(InputError, match="line 2: 'nobody"):
        prepare_custom(voices, trial_list=tmp_path / "trials")


def test_the_voxceleb_recipes_files_work_unchanged(trained, voices, tmp_path):
    def manifest(name, part):
        paths = {f"{p.parent.name}/clip/{p.stem}": p for p in sorted((voices / part).glob("*/*.wav"))}
        rows = [
            f"{key.replace('/', '--')},1.0,{p},0,{soundfile.info(p).frames},{p.parent.name}\n"
            for key, p in paths.items()
        ]
        (tmp_path / name).write_text(HEADER + "".join(rows))
        return list(paths)

    manifest("train.csv", "background")
    manifest("enrol.csv", "test")
    files = manifest("test.csv", "test")
    trials = [f"{int(a[:7] == b[:7])} {a}.wav {b}.wav\n" for a in files[::3] for b in files if a != b]
    (tmp_path / "veri_test2.txt").write_text("".join(trials))
    found = results(trained(data_folder=tmp_path))
    assert (found["n_target"], found["n_nontarget"], found["n_speakers"]) == (60, 360, 6)
    assert found["eer"] < 0.3


def caller(voice):
    return np.resize(say(voice), 64000)


@pytest.fixture
def call(tmp_path):
    """Four seconds of stereo, with one speaker on each channel."""
    write(tmp_path / "call.wav", np.stack([caller(0), caller(1)], axis=1), subtype="FLOAT")
    return tmp_path


def one_row(folder, titles, values):
    (folder / "list.csv").write_text(f"wav,spk_id,{titles}\ncall.wav,ana,{values}\n")
    [segment] = read_manifest(folder / "list.csv", folder)
    return segment


@pytest.mark.parametrize(
    ("titles", "values"),
    [
        ("start_time,end_time", "1,2.5"),
        ("End (s),Start (s)", "2.5,1"),
        ("begin,end", "1,2.5"),
        ("start,end", "1.0,2.5"),
        ("offset,duration", "1,1.5"),
        ("start,duration", "1,1.5"),
        ("onset,offset", "1,2.5"),
        ("startMs,endMs", "1000,2500"),
        ("offset_ms,duration_ms", "1000,1500"),
        ("start_sample,num_samples", "16000,24000"),
        ("from,to", "0:01,00:00:02.5"),
        ("duration,start,stop", "4.0,16000,40000"),
        (",start_seconds,stop_seconds,remarks,start_date", '0,1,2.5, "loud,\nand fast",2024-05-01'),
    ],
)
def test_times_are_honoured_under_any_usual_title(call, titles, values):
    segment = one_row(call, titles, values)
    assert (segment.start, segment.stop) == (16000, 40000)


@pytest.mark.parametrize(
    ("titles", "values", "span"),
    [
        ("start,end", "2.0,3.0", (32000, 48000)),
        ("start,end", "2,3", (32000, 48000)),
        ("start_time,end_time", "3,4.45", (48000, 64000)),
        ("duration", "1.5", (0, 64000)),
        ("offset,duration", ",1.5", (0, 64000)),
    ],
)
def test_whole_seconds_overshoot_and_a_lone_duration(call, titles, values, span):
    segment = one_row(call, titles, values)
    assert (segment.start, segment.stop) == span


@pytest.mark.parametrize(
    ("titles", "values", "cause"),
    [
        ("start_frame,end_frame", "100,250", "'start_frame'.*unclear"),
        ("vad_start", "1.0", "'vad_start'.*unclear"),
        ("t1,t2", "1,2", "'t1'.*unclear"),
        ("start_ms,duration", "1000,2", "unit of the column 'duration'"),
        ("start,start_time", "16000,1", "mean the same"),
        ("channel,channel", "0,1", "mean the same"),
        ("start,stop", "1.000,3.000", "seconds or thousands"),
        ("start_time,end_time", "1000,2500", "line 2.*start_time in seconds"),
        ("start_time,end_time", "3,4.6", "line 2.*not within"),
        ("channel", "2", "line 2.*no channel 2"),
        ("channel", "telephone", "line 2.*rename"),
        ("side", "1", "line 2.*A or B"),
    ],
)
def test_an_unclear_time_or_channel_is_refused(call, titles, values, cause):
    with pytest.raises(InputError, match=cause):
        one_row(call, titles, values)


@pytest.mark.parametrize(("title", "value", "voice"), [("channel", 0, 0), ("Channel", 1, 1), ("side", "b", 1)])
def test_the_named_channel_is_read_and_written_back(call, title, value, voice):
    write_manifest(call / "again.csv", [one_row(call, title, value)])
    [segment] = read_manifest(call / "again.csv", call)
    np.testing.assert_allclose(segment.read(16000), caller(voice), atol=1e-6)


def test_kaldi_channels_and_overshoot(call):
    (call / "wav.scp").write_text("rec call.wav\n")
    (call / "utt2spk").write_text("u1 ana\nu2 ben\nu3 ben\n")
    (call / "segments").write_text("u1 rec 0 4.4 0\nu2 rec 1.5 -1 1\nu3 rec 0 1\n")
    found = [(s.start, s.stop, s.recording.channel) for s in read_manifest(call, call)]
    assert found == [(0, 64000, 0), (24000, 64000, 1), (0, 16000, None)]
    (call / "reco2file_and_channel").write_text("rec call B\n")
    assert [s.recording.channel for s in read_manifest(call, call)] == [0, 1, 1]


def test_json_lines_as_nemo_writes_them(call):
    entries = [
        {"audio_filepath": "call.wav", "offset": 1, "duration": 0.5, "label": "ana"},
        {"audio_filepath": "call.wav", "duration": 4.0, "label": "ben"},
    ]
    found = read(call, "\n".join(map(json.dumps, entries)), "list.json")
    assert found == [("call.wav-1", "ana", 16000, 24000), ("call.wav", "ben", 0, 64000)]


def test_a_written_manifest_finds_a_file_whose_name_is_not_utf8(call):
    path = (call / "call.wav").rename(call / os.fsdecode(b"caf\xe9.wav"))
    write_manifest(call / "list.csv", [Segment.whole("u1", "ana", path)])
    assert read_manifest(call / "list.csv", call)[0].recording.path == path


def test_a_list_over_the_limit_is_not_loaded(tmp_path):
    (tmp_path / "list").write_bytes(b"a b 1 0.5\n" * 2_000_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit of 1,900,000"):
        read_list(tmp_path / "list", Limit(rows=1_900_000, gibibytes=1))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5_000_000


def call_corpus(folder, trials, tests="x-A,0,ana\nx-B,1,ben"):
    (folder / "enrol.csv").write_text("wav,stop,channel,spk_id\ncall.wav,32000,0,ana\ncall.wav,32000,1,ben\n")
    rows = "".join(f"{row},call.wav,32000\n" for row in tests.split("\n"))
    (folder / "test.csv").write_text("ID,channel,spk_id,wav,start\n" + rows)
    (folder / "trials").write_text(trials)
    return prepare_custom(folder)


def test_a_trial_lists_side_picks_the_channel(call):
    trials = "modelid\tsegmentid\tside\ttargettype\nben\tx\tb\ttarget\nben\tx\ta\tnontarget\n"
    corpus = call_corpus(call, trials)
    assert [corpus.test[test].recording.channel for test in corpus.trials.tests] == [1, 0]
    with pytest.raises(InputError, match=r"line 2.*not side B"):
        call_corpus(call, trials, "x-A,1,ana\nx-B,0,ben")


def test_labels_must_agree_with_known_speakers(call):
    trials = "ana x-A target\nben x-A nontarget\nana x-B target\n"
    with pytest.raises(InputError, match=r"trials line 3: labelled a target.*'ana'.*'ben'"):
        call_corpus(call, trials)
    # As in Kaldi, a test whose speaker is its own ID is of no one in particular.
    corpus = call_corpus(call, trials, "x-A,0,x-A\nx-B,1,x-B")
    assert corpus.trials.is_target.tolist() == [True, False, True]


def test_one_speaker_is_tested_against_withheld_background_speakers(voices):
    whole = prepare_custom(voices)
    enrol = whole.models["voice00"]
    test = by_speaker(whole.test)["voice00"]
    corpus = Corpus.build(enrol, test, whole.background)
    strangers = by_speaker(corpus.test).keys() - {"voice00"}
    assert len(strangers) == 2
    assert by_speaker(corpus.background).keys() == by_speaker(whole.background).keys() - strangers
    assert corpus.trials.is_target.tolist() == [segment.speaker == "voice00" for segment in corpus.test]
    with pytest.raises(InputError, match=r"no impostor.*add at least 6"):
        Corpus.build(enrol, test)


def test_noise_comes_from_nothing_that_is_trained_on(voices):
    whole = prepare_custom(voices)
    corpus, conditions = prepare_conditions(whole, ["clean", "babble:5"], 16000)
    audio = [(segment.speaker, segment.read(16000).tobytes()) for segment in whole.background]
    talkers = {who for noise in conditions["babble:5"].recordings for who, heard in audio if noise.tobytes() in heard}
    assert len(talkers) == 6
    assert by_speaker(corpus.background).keys() == by_speaker(whole.background).keys() - talkers

    assert prepare_conditions(whole, ["white:5"], 16000)[0].background == whole.background
    with pytest.raises(InputError, match="at least 6 and there are 5"):
        prepare_conditions(whole.withhold(7)[0], ["babble:5"], 16000)
    with pytest.raises(InputError, match="no part of the corpus"):
        prepare_conditions(whole, [f"noise:5:{voices / 'background'}"], 16000)
