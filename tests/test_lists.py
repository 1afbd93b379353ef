import json
import shutil

import pytest
import soundfile
from fgmm_plugin.recipes.custom.custom_prepare import prepare_custom
from helpers import results, say, scores, write

from fgmm_plugin import InputError
from fgmm_plugin.data import manifests
from fgmm_plugin.data.manifests import read_manifest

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


def test_a_list_over_the_limit_is_refused(folder):
    with pytest.raises(InputError, match="limit of 5,000,000"):
        read(folder, HEADER + "\n" * (manifests.MAX_ROWS + 1))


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
