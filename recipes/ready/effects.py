"""What recorders, telephones and browsers do to a waveform [samples] at 16 kHz, beyond filtering it."""

import io
from collections.abc import Callable

import av
import numpy as np
import scipy.ndimage
import scipy.signal

from fgmm_plugin.data import audio

from .corpora import RATE

# Each is a container, an encoder, a sample rate and a bit rate.
Codec = tuple[str, str, int, int]
TELEPHONE_CODECS: list[Codec] = [
    ("wav", "pcm_mulaw", 8000, 64000),
    ("wav", "g726", 8000, 24000),
    ("ogg", "libopus", 8000, 10000),
    ("mp3", "libmp3lame", 8000, 16000),
    ("ogg", "libopus", 8000, 7000),
]
WIDE_CODECS: list[Codec] = [
    ("ogg", "libopus", 16000, 16000),
    ("ogg", "libopus", 16000, 12000),
    ("mp3", "libmp3lame", 16000, 24000),
    ("ipod", "aac", 16000, 32000),
    ("ipod", "aac", 16000, 20000),
]
BENT_DEVIATIONS = 8.0
EMPHASIS = 0.95
_SPECTROGRAM = scipy.signal.ShortTimeFFT(scipy.signal.windows.hann(512, sym=False), hop=256, fs=RATE)


def filter_with(waveform: np.ndarray, response: np.ndarray) -> np.ndarray:
    return scipy.signal.oaconvolve(waveform, response)[: len(waveform)]


def emphasised(waveform: np.ndarray, effect: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The `effect` acts on the waveform's slope, as where treble is raised before a weak link and lowered after it."""
    slope = scipy.signal.lfilter([1, -EMPHASIS], [1], waveform)
    return scipy.signal.lfilter([1], [1, -EMPHASIS], effect(slope))


def pass_band(waveform: np.ndarray, band: tuple[float, float], kind: str = "bandpass") -> np.ndarray:
    return scipy.signal.sosfilt(scipy.signal.butter(7, band, kind, fs=RATE, output="sos"), waveform)


def clip(waveform: np.ndarray, ceiling: float, is_soft: bool) -> np.ndarray:
    """`ceiling` is a fraction of the peak."""
    scaled = normalised(waveform) / ceiling
    return np.tanh(scaled) if is_soft else scaled.clip(-1, 1)


def bend(waveform: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """A faulty amplifier. `curve` is its output at evenly spaced inputs, within `BENT_DEVIATIONS`."""
    scaled = (waveform / max(waveform.std(), 1e-9)).clip(-BENT_DEVIATIONS, BENT_DEVIATIONS)
    return np.interp(scaled, np.linspace(-BENT_DEVIATIONS, BENT_DEVIATIONS, len(curve)), curve)


def drop_faint_samples(waveform: np.ndarray, width: float) -> np.ndarray:
    """Crossover distortion. `width` is in standard deviations."""
    limit = width * waveform.std()
    return waveform - 0.9 * waveform.clip(-limit, limit)


def drop_packets(waveform: np.ndarray, share: float, seconds: float) -> np.ndarray:
    length = round(seconds * RATE)
    is_kept = np.random.default_rng(len(waveform)).random(len(waveform) // length + 1) > share
    return waveform * is_kept.repeat(length)[: len(waveform)]


def flutter(waveform: np.ndarray, hertz: float, depth: float) -> np.ndarray:
    return waveform * (1 + depth * np.sin(2 * np.pi * hertz * np.arange(len(waveform)) / RATE))


def hold_samples(waveform: np.ndarray, rate: float) -> np.ndarray:
    """Resampling to `rate` and back with no filter, which mirrors the band about half that rate."""
    held = np.floor(np.arange(len(waveform)) * rate / RATE) * RATE / rate
    return waveform[held.round().astype(int)]


def roughen(waveform: np.ndarray, snr: float) -> np.ndarray:
    """Noise that comes and goes with the speech, as a poor codec's does."""
    noise = np.random.default_rng(len(waveform)).standard_normal(len(waveform))
    return waveform * (1 + 10 ** (-snr / 20) * noise)


def compress(waveform: np.ndarray, strength: float, seconds: float, range_db: float) -> np.ndarray:
    """Automatic gain. A `strength` of 1 evens out the top `range_db`, following the level over so many `seconds`."""
    envelope = _envelope(waveform, seconds)
    return waveform / (envelope + 10 ** (-range_db / 20)) ** strength


def gate(waveform: np.ndarray, threshold_db: float, depth_db: float) -> np.ndarray:
    """A noise gate: what lies `threshold_db` under the peak is turned down by `depth_db`."""
    is_open = _envelope(waveform, 0.01) > 10 ** (-threshold_db / 20)
    openness = scipy.ndimage.uniform_filter1d(is_open.astype(np.float32), RATE // 100).clip(0, 1)
    return waveform * (openness + 10 ** (-depth_db / 20))


def suppress_noise(waveform: np.ndarray, excess: float, depth_db: float) -> np.ndarray:
    """Spectral subtraction of `excess` times the noise floor, by at most `depth_db`."""
    spectra = _SPECTROGRAM.stft(waveform)
    power = scipy.ndimage.uniform_filter(np.abs(spectra) ** 2, 3).clip(min=1e-20)
    noise = np.quantile(power, 0.05, axis=1, keepdims=True)
    gains = (1 - excess * noise / power).clip(min=10 ** (-depth_db / 20))
    return _SPECTROGRAM.istft(gains * spectra, k1=len(waveform))


def quantise(waveform: np.ndarray, bits: float) -> np.ndarray:
    """As a recording that is far too quiet for its format."""
    return (normalised(waveform) * 2 ** (bits - 1)).round()


def transcode(waveform: np.ndarray, codec: Codec) -> np.ndarray:
    """Encoded and decoded again."""
    container, encoder, codec_rate, bit_rate = codec
    samples = audio.resample(0.5 * normalised(waveform), RATE, codec_rate)
    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.sample_rate = codec_rate
    frame.pts = 0
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(encoder, rate=codec_rate, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return audio.read(audio.OpenFile(encoder, file), RATE)


def normalised(waveform: np.ndarray) -> np.ndarray:
    """To a peak of 1."""
    return (waveform / max(np.abs(waveform).max(), 1e-9)).astype(np.float32)


def _envelope(waveform: np.ndarray, seconds: float) -> np.ndarray:
    decay = np.exp(-1 / (seconds * RATE))
    return normalised(scipy.signal.lfilter([1 - decay], [1, -decay], np.abs(waveform)))
