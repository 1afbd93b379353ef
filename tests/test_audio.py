import numpy as np
import pytest
import soundfile
from helpers import say, write

from fgmm_plugin import InputError
from fgmm_plugin.data import audio

FORMATS = ["WAV", "FLAC", "MP3", "OGG", "NIST"]


@pytest.mark.parametrize("kind", FORMATS)
def test_content_decides_the_format_and_a_segment_is_a_slice(tmp_path, kind):
    waveform = say(0, 6)
    path = write(tmp_path / "a b=#é.wav", waveform, format=kind)
    whole = audio.read(path, 16000)
    assert np.corrcoef(whole, waveform)[0, 1] > 0.95
    random = np.random.default_rng(0)
    spans = sorted((int(start), int(start + random.integers(1, 20000))) for start in random.integers(70000, size=25))
    for (start, stop), segment in zip(spans, audio.read_spans(path, spans, 16000), strict=True):
        np.testing.assert_allclose(segment, whole[start:stop], atol=1e-6)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "PCM_32", "FLOAT", "ULAW"])
def test_any_rate_depth_and_channel_count(tmp_path, subtype):
    tone = 0.5 * np.sin(2 * np.pi * 500 * np.arange(44100) / 44100)
    path = write(tmp_path / "a.wav", np.c_[tone, 0 * tone, tone / 2], 44100, subtype=subtype)
    found = audio.read(path, 16000)[500:-500]
    expected = 0.25 * np.sin(2 * np.pi * 500 * np.arange(16000) / 16000)[500:-500]
    np.testing.assert_allclose(found - found.mean(), expected, atol=0.01)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_is_named(tmp_path, kind):
    path = write(tmp_path / "cut.audio", say(0, 6), format=kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"cut.audio: truncated"):
        audio.read(path, 16000)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"some text" * 99, "not readable"),
        (b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n".ljust(2000), "sph2pipe"),
        (np.zeros(0), "empty"),
        (np.array([0.1, np.nan] * 999), "NaN"),
    ],
)
def test_unusable_audio_is_named_with_its_cause(tmp_path, content, cause):
    path = tmp_path / "bad.wav"
    path.write_bytes(content) if isinstance(content, bytes) else write(path, content, subtype="FLOAT")
    with pytest.raises(InputError, match=f"bad.wav: .*{cause}"):
        audio.read(path, 16000)


def test_audio_over_the_limit_is_refused_from_its_header(tmp_path):
    soundfile.write(tmp_path / "long.flac", np.zeros(4000 * (audio.MAX_SECONDS + 600), "int16"), 4000)
    with pytest.raises(InputError, match="the limit is 3 hours"):
        audio.probe(tmp_path / "long.flac")
