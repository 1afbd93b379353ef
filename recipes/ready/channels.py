"""Simulated recording equipment. Unlike a test condition, a `Channel` is the same for all who speak through it."""

import io
from dataclasses import dataclass

import av
import numpy as np
import scipy.signal

from fgmm_plugin.data import audio
from fgmm_plugin.data.conditions import ColouredNoise, RecordedNoise, microphone_response, room_response
from fgmm_plugin.data.segments import Condition

from .corpora import RATE

# Each is a container, an encoder, a sample rate and a bit rate.
Codec = tuple[str, str, int, int]
TELEPHONE_CODECS: list[Codec] = [
    ("wav", "pcm_mulaw", 8000, 64000),
    ("wav", "g726", 8000, 24000),
    ("ogg", "libopus", 8000, 10000),
    ("mp3", "libmp3lame", 8000, 16000),
]
WIDE_CODECS: list[Codec] = [
    ("ogg", "libopus", 16000, 16000),
    ("mp3", "libmp3lame", 16000, 24000),
    ("ipod", "aac", 16000, 32000),
]
KINDS = ("plain", "room", "hall", "coded", "clipped", "muffled", "thin", "uneven", "noisy", "humming", "telephone")


@dataclass(frozen=True, eq=False)
class Channel:
    """A room and a microphone, then noise, a pass band, clipping and a codec. Any of them may be absent.

    ceiling: where the waveform is clipped, as a fraction of its peak.
    """

    response: np.ndarray | None = None
    noise: Condition | None = None
    band: tuple[float, float] | None = None
    ceiling: float = 1.0
    codec: Codec | None = None

    def __call__(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        if self.response is not None:
            waveform = scipy.signal.oaconvolve(waveform, self.response)[: len(waveform)]
        if self.noise:
            waveform = self.noise(waveform, rate)
        if self.band:
            sections = scipy.signal.butter(7, self.band, "bandpass", fs=rate, output="sos")
            waveform = scipy.signal.sosfilt(sections, waveform)
        scaled = waveform / max(np.abs(waveform).max() * self.ceiling, 1e-9)
        waveform = 0.5 * scaled.clip(-1, 1).astype(np.float32)
        return _coded(waveform, rate, self.codec) if self.codec else waveform


def draw_channel(kind: str, noises: tuple[np.ndarray, ...], random: np.random.Generator) -> Channel:
    """A channel of one of the `KINDS`. `noises` are recordings of background sounds."""
    microphone = microphone_response(RATE, random.uniform(0, 6), random).astype(np.float32)
    in_room = np.convolve(microphone, room_response(RATE, random)).astype(np.float32)
    faint_noise = _draw_noise(random.uniform(25, 60), noises, random)
    match kind:
        case "plain":
            return Channel(microphone, faint_noise)
        case "room":
            return Channel(in_room, faint_noise)
        case "coded":
            codec = WIDE_CODECS[random.integers(len(WIDE_CODECS))]
            return Channel(microphone, faint_noise, codec=codec)
        case "hall":
            return Channel(np.convolve(microphone, _hall_response(random)), faint_noise)
        case "clipped":
            return Channel(microphone, faint_noise, ceiling=random.uniform(0.07, 0.4))
        case "thin":
            return Channel(microphone, faint_noise, (random.uniform(120, 450), 7800))
        case "uneven":
            return Channel(np.convolve(microphone, _reflections(random)), faint_noise)
        case "humming":
            return Channel(microphone, RecordedNoise(random.uniform(8, 30), (_hum(random),)))
        case "muffled":
            return Channel(microphone, faint_noise, (20, random.uniform(4800, 7500)))
        case "noisy":
            return Channel(in_room, _draw_noise(random.uniform(5, 22), noises, random))
        case "telephone":
            band = (random.uniform(60, 340), random.uniform(3300, 3900))
            codec = TELEPHONE_CODECS[random.integers(len(TELEPHONE_CODECS))]
            return Channel(microphone, _draw_noise(random.uniform(15, 50), noises, random), band, codec=codec)
    raise ValueError(f"no channel of the kind {kind!r}")


def _draw_noise(snr: float, noises: tuple[np.ndarray, ...], random: np.random.Generator) -> Condition:
    if random.random() < 0.6:
        return ColouredNoise(snr, slope=random.uniform(-7, 1))
    return RecordedNoise(snr, (noises[random.integers(len(noises))],))


def _hall_response(random: np.random.Generator) -> np.ndarray:
    """A distant microphone: the direct sound is about as strong as the reverberation."""
    length = round(random.uniform(0.3, 0.9) * RATE)
    tail = random.standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    tail *= 10 ** (random.uniform(-6, 6) / 20) / np.linalg.norm(tail)
    return np.concatenate([[1.0], tail])


def _reflections(random: np.random.Generator) -> np.ndarray:
    """Echoes within 3 ms, as from a desk or a case, which put deep notches in the response."""
    response = np.zeros(3 * RATE // 1000)
    response[random.integers(2, len(response), 2)] = random.uniform(-0.8, 0.8, 2)
    response[0] = 1
    return response


def _hum(random: np.random.Generator) -> np.ndarray:
    """One second of a mains tone and its harmonics."""
    harmonics = np.arange(1, 25)
    amplitudes = random.random(len(harmonics)) / harmonics ** random.uniform(0.5, 2)
    phases = 2 * np.pi * random.choice([50, 60]) * np.outer(np.arange(RATE) / RATE, harmonics)
    return (np.sin(phases) @ amplitudes).astype(np.float32)


def _coded(waveform: np.ndarray, rate: int, codec: Codec) -> np.ndarray:
    """Encoded and decoded again."""
    container, encoder, codec_rate, bit_rate = codec
    frame = av.AudioFrame.from_ndarray(audio.resample(waveform, rate, codec_rate)[None], "fltp", "mono")
    frame.sample_rate = codec_rate
    frame.pts = 0
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(encoder, rate=codec_rate, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return audio.read(audio.OpenFile(encoder, file), rate)
