import io
import os
import struct
import tracemalloc
from functools import cache

import numpy as np
import pytest
import soundfile
import soxr
import torch
from fgmm_plugin.recipes.custom.custom_prepare import prepare_custom
from fgmm_plugin.recipes.TIMIT.timit_prepare import prepare_timit
from helpers import results, say, write
from recordings import ENCODINGS, Pipe, amr, as_a_browser_records, encode, remux, shorten_sphere, written

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.data import audio, ffmpeg, folders
from fgmm_plugin.data.inputs import as_clip, as_clips
from fgmm_plugin.data.segments import Coverage, Recording, Segment

RATE = 16000
LENGTH = 100_000
SNDFILE_FORMATS = ["WAV", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "MP3", "OGG"]
KINDS = [*SNDFILE_FORMATS, *ENCODINGS, "browser webm", "browser mp4", "shorten"]
# These do not say how much of their first and last frames is the encoder's own.
UNTRIMMED = {"aac", "wma", "browser mp4"}


@cache
def speech(voice=0):
    """On the grid of 16-bit samples, so that lossless formats give it back exactly."""
    return np.round(say(voice, 7)[:LENGTH] * 32768).astype(np.float32) / 32768


def pcm(waveform):
    return (waveform * 32768).astype(np.int16)


@cache
def recording(kind, voice=0):
    waveform = speech(voice)
    if kind in SNDFILE_FORMATS:
        return written(waveform, format=kind)
    if kind == "shorten":
        return shorten_sphere(pcm(waveform))
    if kind == "browser webm":
        return as_a_browser_records(soxr.resample(waveform, RATE, 48000))
    if kind == "browser mp4":
        return encode(waveform, "mp4", "aac", RATE, streamed=True, movflags="empty_moov", frag_duration="500000")
    container, codec, rate = ENCODINGS[kind]
    return encode(soxr.resample(waveform, RATE, rate), container, codec, rate, video=kind in ("mp4", "mov"))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="take.audio"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return save


def likeness(found, expected, max_delay=0):
    """The correlation of two waveforms, at the best delay."""
    size = 2 * max(len(found), len(expected))
    correlation = np.fft.irfft(np.fft.rfft(found, size) * np.fft.rfft(expected, size).conj())
    near = correlation[np.arange(-max_delay, max_delay + 1)]
    return near.max() / np.linalg.norm(found) / np.linalg.norm(expected)


def assert_segments_are_slices(path):
    header = audio.probe(path)
    whole = audio.read(path, header.rate)
    assert len(whole) == header.length
    starts = np.sort(np.random.default_rng(0).integers(header.length, size=12))
    overlapping = [(int(start), min(int(start) + 9000, header.length)) for start in starts]
    far_apart = [(3, 10), (header.length - 1234, header.length)]
    for spans in (overlapping, far_apart):
        for (start, stop), segment in zip(spans, audio.read_spans(path, spans, header.rate), strict=True):
            np.testing.assert_array_equal(segment, whole[start:stop])


@pytest.mark.parametrize("kind", KINDS)
def test_content_decides_the_format_and_a_segment_is_a_slice(saved, kind):
    path = saved(recording(kind), "a b=#é.wav")
    whole = audio.read(path, RATE)
    slack = 2048 if kind in UNTRIMMED else 0
    assert abs(len(whole) - LENGTH) <= slack
    assert likeness(whole, speech(), slack) > 0.95
    assert_segments_are_slices(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["m4a", "mkv", "mp3", "wav", "flac"])
def test_tags_that_are_not_utf8_do_no_harm(saved, kind):
    assert b"Lavf" in recording(kind)
    latin = recording(kind).replace(b"Lavf", b"Jos\xe9", 1)
    assert len(audio.read(saved(latin), RATE)) == LENGTH


@pytest.mark.parametrize("container", ["amr", "3gp"])
def test_amr_is_read_with_its_pauses(saved, container):
    pause = b"\x44" + bytes(5) + b"\x7c" * 24
    content = amr(50) + pause + amr(25).removeprefix(b"#!AMR\n")
    path = saved(content if container == "amr" else remux(content, "3gp"))
    assert audio.probe(path) == audio.Header(8000, 16000, 1)
    waveform = audio.read(path, 8000)
    assert waveform[:8000].any()
    assert not waveform[8000:12000].any()


@pytest.mark.parametrize("big_endian", [False, True])
def test_shorten_gives_each_channel_exactly(saved, big_endian):
    sides = np.c_[speech(0), speech(1)][:20000]
    path = saved(shorten_sphere(pcm(sides), big_endian=big_endian))
    for channel in (0, 1):
        [side] = Recording.open(path, channel).read([(0, 20000)], RATE)
        np.testing.assert_array_equal(side, sides[:, channel])


@pytest.mark.parametrize(
    ("kind", "subtype", "endian"),
    [
        *(("WAV", subtype, "FILE") for subtype in ["PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]),
        *(("WAV", subtype, "BIG") for subtype in ["PCM_16", "PCM_24", "FLOAT"]),
        *(("NIST", subtype, "BIG") for subtype in ["PCM_S8", "PCM_16", "ULAW"]),
        ("WAVEX", "PCM_24", "FILE"),
        ("FLAC", "PCM_24", "FILE"),
    ],
)
def test_samples_are_those_that_libsndfile_reads(saved, kind, subtype, endian):
    path = saved(written(np.c_[say(0, 1)[:9000], say(1, 1)[:9000]], format=kind, subtype=subtype, endian=endian))
    expected = soundfile.read(path, dtype="float32")[0].mean(axis=1)
    np.testing.assert_array_equal(audio.read(path, RATE), expected)


@pytest.mark.parametrize(
    ("kind", "subtype", "least"), [("MP3", None, 0.9999), ("OGG", "OPUS", 0.99), ("WAV", "G721_32", 0.85)]
)
def test_lossy_samples_keep_libsndfiles_rate_and_positions(saved, kind, subtype, least):
    path = saved(written(speech()[:48000], format=kind, subtype=subtype))
    expected = soundfile.read(path, dtype="float32")[0]
    assert audio.probe(path) == audio.Header(RATE, len(expected), 1)
    assert likeness(audio.read(path, RATE), expected) > least


def test_any_rate_and_channel_count(tmp_path):
    tone = 0.5 * np.sin(2 * np.pi * 500 * np.arange(44100) / 44100)
    path = write(tmp_path / "a.wav", np.c_[tone, 0 * tone, tone / 2], 44100)
    found = audio.read(path, 16000)[500:-500]
    expected = 0.25 * np.sin(2 * np.pi * 500 * np.arange(16000) / 16000)[500:-500]
    np.testing.assert_allclose(found - found.mean(), expected, atol=0.001)


def test_an_mp3_without_a_length_is_read_to_its_end(saved):
    # Noise takes more bits than what follows, so a length estimated from the first frames is far too short.
    waveform = np.r_[np.random.default_rng(0).normal(0, 0.2, 8000), speech() / 50]
    content = written(waveform, format="MP3")
    second_frame = content.index(content[:2], content.index(b"LAME"))
    path = saved(content[second_frame:])
    assert 0 <= audio.probe(path).length - len(waveform) <= 2304
    assert_segments_are_slices(path)


@pytest.mark.parametrize("kind", ["MP3", "mp3", "OGG", "opus", "aac", "FLAC", "WAV", "browser webm"])
def test_joined_files_are_read_whole(saved, kind):
    path = saved(recording(kind, 0) + recording(kind, 1))
    whole = audio.read(path, RATE)
    assert len(whole) == pytest.approx(2 * LENGTH, abs=4000)
    assert likeness(whole[-LENGTH:], speech(1), 4000) > 0.95
    assert_segments_are_slices(path)


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("adts", "aac"), ("ogg", "flac")])
@pytest.mark.parametrize("first", [0, 1])
def test_rate_and_channels_may_change_on_the_way(saved, container, codec, first):
    wide = soxr.resample(speech(1), RATE, 32000)
    parts = [encode(speech(0), container, codec, RATE), encode(np.c_[wide, wide], container, codec, 32000)]
    path = saved(parts[first] + parts[1 - first])
    whole = audio.read(path, RATE)
    assert len(whole) == pytest.approx(2 * LENGTH, abs=4000)
    # At the higher rate, since an odd delay there is half a sample at the lower.
    found, expected = (soxr.resample(waveform, RATE, 32000) for waveform in (whole[-LENGTH:], speech(1 - first)))
    assert likeness(found, expected, 8000) > 0.95
    assert_segments_are_slices(path)


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_a_plain_wav_gives_ffmpegs_samples_without_it(saved, monkeypatch, channels):
    samples = np.random.default_rng(0).integers(-(2**15), 2**15, (40001, channels), "int16")
    by_ffmpeg = audio.read(saved(written(samples, format="AIFF")), RATE)
    monkeypatch.delattr(ffmpeg, "open_container")
    path = saved(written(samples))
    np.testing.assert_array_equal(audio.read(path, RATE), by_ffmpeg)
    assert_segments_are_slices(path)


def with_data_size(size):
    content = recording("WAV")
    return content[:40] + struct.pack("<I", size) + content[44:]


@pytest.mark.parametrize(
    "careless",
    [
        *(lambda size=size: with_data_size(size) for size in (0, 4000, 2 * LENGTH + 44, 0x7FFFF000, 0xFFFFFFFF)),
        lambda: recording("WAV") + b"LIST" + struct.pack("<I", 9000) + b"a" * 9000,
        lambda: recording("WAV")[:28] + struct.pack("<IH", 1234, 4) + recording("WAV")[34:],
        lambda: b"ID3\3\0\0\0\0\0\x0a" + bytes(10) + recording("WAV"),
        lambda: encode(pcm(speech()) / 32768, "flac", "flac", RATE, streamed=True),
        lambda: recording("FLAC")[:22] + struct.pack(">I", 30000) + recording("FLAC")[26:],
        lambda: recording("FLAC") + b"TAG" + bytes(125),
        lambda: recording("oga"),
        lambda: recording("NIST").replace(b"sample_count", b"sample_total"),
    ],
)
def test_whole_files_with_careless_headers_are_read_exactly(saved, careless):
    path = saved(careless())
    np.testing.assert_array_equal(audio.read(path, RATE), speech())
    assert_segments_are_slices(path)


def test_mp3_in_wav_is_read(saved):
    path = saved(encode(speech(), "wav", "libmp3lame", RATE))
    assert 0 <= audio.probe(path).length - LENGTH <= 2304
    assert likeness(audio.read(path, RATE), speech(), 2304) > 0.95


def test_opus_needs_no_mark_on_its_last_page(saved):
    content = recording("opus")
    page = bytearray(content[content.rindex(b"OggS") :])
    page[5] = 0
    page[22:26] = bytes(4)
    checksum = 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1) ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = checksum.to_bytes(4, "little")
    waveform = audio.read(saved(content[: -len(page)] + page), RATE)
    assert 0 <= len(waveform) - LENGTH <= 320


@pytest.mark.parametrize("kind", KINDS)
def test_a_truncated_file_is_named(saved, kind):
    content = recording(kind)
    path = saved(content[: len(content) * 2 // 3], "cut.audio")
    for use in (audio.probe, lambda path: audio.read(path, RATE)):
        with pytest.raises(InputError, match=r"cut.audio: truncated"):
            use(path)


def test_an_mp4_with_its_index_first_is_known_to_be_truncated(tmp_path):
    # Moving the index takes a real file.
    path = tmp_path / "cut.m4a"
    remux(recording("m4a"), "ipod", path, movflags="faststart")
    assert audio.probe(path).length == LENGTH
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=r"cut.m4a: truncated"):
        audio.probe(path)


@pytest.mark.parametrize("kind", ["FLAC", "OGG", "opus", "mp3"])
def test_a_hole_in_a_file_is_noticed(saved, kind):
    content = recording(kind)
    middle = len(content) // 2
    with pytest.raises(InputError, match=r"truncated|damaged"):
        audio.read(saved(content[:middle] + bytes(2000) + content[middle + 2000 :]), RATE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"some text" * 99, "not readable"),
        ("some text".encode("utf-16") * 99, "not readable"),
        (np.random.default_rng(0).bytes(50000), "not readable"),
        (written(np.zeros(0)), "empty"),
        (written(np.array([0.1, np.nan] * 999), subtype="FLOAT"), "NaN"),
        (written(np.zeros(99), 1000), "1000 Hz is outside"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_audio_is_named_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=f"bad.wav: .*{cause}"):
        audio.read(saved(content, "bad.wav"), RATE)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{other}\n#EXT-X-ENDLIST\n"),
        ("list.wav", "ffconcat version 1.0\nfile other.mp3\n"),
    ],
)
def test_a_playlist_is_not_followed(saved, monkeypatch, name, text):
    other = saved(recording("mp3"), "other.mp3")
    monkeypatch.chdir(other.parent)
    with pytest.raises(InputError, match="not readable"):
        audio.read(saved(text.format(other=other).encode(), name), RATE)


@pytest.mark.parametrize("name", ["concat:other.wav|other.wav", "file:other.wav", "other%d.png"])
def test_a_name_is_only_a_name(saved, monkeypatch, name):
    monkeypatch.chdir(saved(recording("WAV", 1), "other.wav").parent)
    with pytest.raises(InputError, match="no such audio file"):
        as_clip(name, RATE).read(RATE)
    saved(recording("WAV", 0), name)
    np.testing.assert_array_equal(as_clip(name, RATE).read(RATE), speech(0))


@pytest.fixture
def decoded(monkeypatch):
    """The size of each block of samples that has been decoded."""
    sizes = []
    drained = ffmpeg._drained

    def counted(queue):
        sizes.append(queue.samples)
        return drained(queue)

    monkeypatch.setattr(ffmpeg, "_drained", counted)
    return sizes


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3", "opus", "browser webm"])
def test_audio_over_the_limit_is_refused_without_being_decoded(saved, monkeypatch, decoded, kind):
    monkeypatch.setattr(audio, "MAX_SECONDS", 4)
    monkeypatch.setattr(audio, "LARGE_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="too long; the limit is"):
        audio.read(saved(recording(kind)), RATE)
    assert sum(decoded) <= 1


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "NIST"])
def test_a_short_segment_of_a_long_file_costs_little(saved, decoded, kind):
    path = saved(written(np.tile(speech(), 20), format=kind))
    segment = Segment("a", "ana", Recording.open(path), 17 * LENGTH + 5, 17 * LENGTH + 8005)
    np.testing.assert_array_equal(segment.read(RATE), speech()[5:8005])
    assert sum(decoded) < 40000


def test_memory_follows_the_result_and_not_the_file(saved):
    path = saved(written(np.tile(pcm(speech())[:, None], (30, 2)), 96000))
    tracemalloc.start()
    waveform = audio.read(path, RATE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * waveform.nbytes < path.stat().st_size


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.7), (0.2, -1), (1, -1, 1, -1), (1, 0, -1)])
def test_channels_out_of_phase_do_not_cancel(saved, gains):
    mono = np.r_[np.zeros(40000, np.float32), speech()]
    samples = np.outer(mono, gains).astype(np.float32)
    expected = mono * np.abs(gains).mean()
    path = saved(written(samples, subtype="FLOAT"))
    np.testing.assert_allclose(audio.read(path, RATE), expected, atol=1e-6)
    np.testing.assert_allclose(as_clip(samples, RATE).read(RATE), expected, atol=1e-6)
    assert_segments_are_slices(path)


def test_out_of_phase_stereo_scores_as_mono_does(trained, saved):
    recognizer = SpeakerRecognizer.from_hparams(trained() / "model")
    stereo = np.c_[speech(), -speech()]
    expected = recognizer.verify("voice00", speech()).score
    for given in (saved(written(stereo)), stereo, torch.from_numpy(stereo.T)):
        score, accepted = recognizer.verify("voice00", given)
        assert score == pytest.approx(expected, abs=1e-3)
        assert accepted is True


def test_channels_share_audio_with_their_mix_but_not_with_each_other(saved):
    path = saved(written(np.c_[speech(0), speech(1)]))
    mix, left, right = (Segment("a", "ana", Recording.open(path, c), 100, 9000) for c in (None, 0, 1))
    np.testing.assert_array_equal(right.read(RATE), speech(1)[100:9000])
    assert len({segment.recording.digest for segment in (mix, left, right)}) == 3
    assert Coverage([mix, left]).sharing(right) == [mix]
    assert Coverage([left, right]).sharing(mix) == [left, right]
    with pytest.raises(InputError, match="has no channel 2"):
        Recording.open(path, 2)


def test_bytes_and_file_objects_are_one_recording(saved):
    content = recording("alac")
    with saved(content).open("rb") as file:
        for given in (content, bytearray(content), memoryview(content), io.BytesIO(content), Pipe(content), file, file):
            [clip], is_batch = as_clips(given, RATE)
            assert not is_batch
            np.testing.assert_array_equal(clip.read(RATE), speech())
    with pytest.raises(InputError, match="not open"):
        as_clips(file, RATE)
    with pytest.raises(InputError, match='the mode "rb"'):
        as_clips(io.StringIO("text"), RATE)


def test_a_folder_is_a_batch_of_its_recordings(saved, tmp_path):
    paths = [saved(recording("WAV"), name) for name in ("ana/1.wav", "ana/later/2", "ben.wav")]
    clips, is_batch = as_clips(tmp_path / "ana", RATE)
    assert is_batch
    assert [clip.source for clip in clips] == paths[:2]
    assert folders.expand([paths[2], tmp_path / "ana"]) == [paths[2], *paths[:2]]
    with pytest.raises(InputError, match="expected one recording; got 2"):
        as_clip(tmp_path / "ana", RATE)
    with pytest.raises(InputError, match="notes: holds no audio"):
        as_clips([paths[0], saved(b"text", "notes/a.txt").parent], RATE)


def test_one_or_two_rows_are_one_recording_as_torchaudio_loads_it():
    left = torch.from_numpy(speech())
    noise = 0.3 * left.std() * torch.randn(LENGTH, generator=torch.Generator().manual_seed(0))
    for right in (left, left.roll(40) + noise, 0 * left):
        [clip], is_batch = as_clips(torch.stack([left, right]), RATE)
        assert not is_batch
        assert len(clip.read(RATE)) == LENGTH
    assert not as_clips(left[None], RATE)[1]
    clips, is_batch = as_clips(left.expand(3, -1), RATE)
    assert is_batch
    assert len(clips) == 3
    with pytest.raises(InputError, match=r"different sounds: pass list\(array\)"):
        as_clips(np.stack([speech(0), speech(1)]), RATE)


@pytest.fixture
def tree(saved, tmp_path):
    saved(recording("WAV", 0), "data/ana/a.wav")
    saved(recording("m4a", 1), "data/ben/memo.m4a")
    saved(recording("browser webm", 2), "data/chen/blob")
    return tmp_path / "data"


def test_every_speaker_is_found_and_other_files_are_named_once(tree, saved, caplog):
    others = ["README", "ana/a.txt", "ben/.hidden.wav", "ben/photo.jpg"]
    for name in others:
        saved(b"\xff\xd8\xff\xe0 not audio" if name.endswith("jpg") else b"caffeine", f"data/{name}")
    assert list(prepare_custom(tree).models) == ["ana", "ben", "chen"]
    [warning] = caplog.messages
    assert all(name in warning for name in others)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("ana/b.m4a", b"not what its name says", "b.m4a: not readable"),
        ("ana/b.dat", written(np.zeros(999))[:-500], "b.dat: truncated"),
        ("dora/notes.txt", b"text", "dora: holds no audio"),
        ("stray", written(np.zeros(999)), "stray: belongs to no speaker"),
    ],
    ids=["named", "truncated", "no audio", "stray"],
)
def test_what_cannot_be_used_in_a_data_folder_is_an_error(tree, saved, name, content, cause):
    saved(content, f"data/{name}")
    with pytest.raises(InputError, match=cause):
        prepare_custom(tree)


def test_audio_beside_the_enrol_and_test_folders_is_named(saved, tmp_path, caplog):
    for number, name in enumerate(["enrol/ana", "enrol/ben", "test/ana", "tests/ben"]):
        saved(written(speech()[number:20000]), f"{name}/a.wav")
    prepare_custom(tmp_path)
    assert caplog.messages == [f"{tmp_path}: in no list, so passed over: tests"]


def test_a_corpus_warns_of_misnamed_audio_but_not_of_its_own_companions(saved, tmp_path, caplog):
    for number, name in enumerate(f"DR1/{who}/SX{take}" for who in ("FAAA0", "MAAA0") for take in range(3)):
        saved(written(speech()[number:9000], format="NIST"), f"{name}.WAV")
        saved(b"0 9000 h#", f"{name}.PHN")
    saved(b"text", "README.DOC")
    saved(recording("WAV"), "DR1/FAAA0/copy of SX1.WAV")
    prepare_timit(tmp_path)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert warnings == [f"{tmp_path}: not part of the corpus, so passed over: DR1/FAAA0/copy of SX1.WAV"]


def test_a_run_may_write_inside_its_data_folder(fgmm, tree):
    (tree / "first").mkdir()
    for output in ("first", "results/second", ".", "."):
        folders = ["--data_folder", tree, "--output_folder", tree / output, "--cache_folder", tree / "kept"]
        finished = fgmm("run", "custom", *folders, "--n_components", 4).ok()
        assert output == "." or "passed over" not in finished.err
    assert list(prepare_custom(tree).models) == ["ana", "ben", "chen"]


def test_names_that_are_not_utf8_run_end_to_end(fgmm, saved, tmp_path):
    try:
        for voice, speaker in enumerate([b"Jos\xe9", b"Jos\xe8", b"ana"]):
            path = saved(recording("WAV", voice), os.fsdecode(b"donn\xe9es/" + speaker + b"/caf\xe9.wav"))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    output = tmp_path / os.fsdecode(b"r\xe9sultats")
    fgmm("run", "custom", "--data_folder", path.parents[1], "--output_folder", output, "--n_components", 4).ok()
    assert results(output)["eer"] < 0.4
    assert fgmm("speakers", output / "model", "--json").json() == [r"Jos\xe8", r"Jos\xe9", "ana"]
    assert r"Jos\xe9/caf\xe9.wav" in (output / "scores.txt").read_text()
    assert fgmm("identify", output / "model", path, "--closed_set", "--json").json()[0]["speaker"] == "ana"
    assert prepare_custom(output / "prepared").enrol[-1].recording.path == path
