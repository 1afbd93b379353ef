"""FFmpeg, through PyAV: handing it one open file and nothing else, and turning its frames into arrays."""

import os
from collections.abc import Iterator

import av
import numpy as np

from ..errors import InputError
from .channels import BLOCK
from .framing import Part, WavLayout

# FFmpeg's names for containers that hold their own audio. Playlists and the like, which name other files, are left out.
FORMATS = (
    "wav,w64,aiff,au,caf,nistsphere,ircam,voc,sox,flac,shn,wv,ape,tta,mp3,aac,ac3,eac3,amr,qcp,dss,"
    "ogg,mov,matroska,asf,avi,flv,mpeg,mpegts"
)
OPTIONS = {
    "format_whitelist": FORMATS,
    "protocol_whitelist": "none",  # FFmpeg is handed the open file and may open nothing itself
}
G721_TAG = "@\0\0\0"


def open_container(part: Part, wav: WavLayout) -> av.container.InputContainer:
    """The format is found from the content."""
    head = part.read(0, 12)
    nameless = _NamelessFile(part, _size_to_show(head, part.size))
    known_format = "wav:pcm_s16le" if wav.is_pcm16 else None
    options = OPTIONS | _wav_options(wav, part.size) if head[8:] == b"WAVE" else OPTIONS
    try:
        container = av.open(nameless, "r", known_format, container_options=options)
    except av.FFmpegError:
        if head[4:8] == b"ftyp":
            raise InputError(f"{part.name}: truncated or damaged, its index is not readable") from None
        raise not_audio(part.name) from None
    nameless.shown_size = part.size  # a seek needs it
    return container


def codec_of(stream: av.AudioStream, wav: WavLayout, name: str) -> av.AudioCodecContext:
    """What decodes the stream's packets. `name` is for messages."""
    codec = stream.codec_context
    if codec is None or not codec.sample_rate or not codec.channels:
        raise not_audio(name)
    if codec.name.startswith("mp1"):
        raise not_audio(name)  # UTF-16 text starts as MPEG layer I does
    # For these two kinds of WAV, FFmpeg picks a codec with the wrong order of bytes or bits, which gives noise.
    if wav.is_big_endian and codec.name.endswith("le"):
        codec = _in_other_order(codec, codec.name.removesuffix("le") + "be")
    if codec.name == "g726" and codec.codec_tag == G721_TAG:
        codec = _in_other_order(codec, "g726le")
        codec.options = {"bits_per_coded_sample": "4"}
    if codec.name == "flac":
        codec.options = {"err_detect": "crccheck+explode"}
    codec.thread_count = 1  # threads would not survive a fork
    return codec


def not_audio(name: str) -> InputError:
    return InputError(f"{name}: not readable as audio (WAV, FLAC, MP3, M4A, Ogg, WebM, AMR, WMA, SPHERE and the like)")


def silence(samples: int, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.zeros((1, samples), np.float32), "fltp", "mono")
    frame.sample_rate = rate
    return frame


def sample_layout(frame: av.AudioFrame) -> tuple[int, int, str]:
    """The rate, the number of channels and the type of the samples."""
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name


def without_padding(frame: av.AudioFrame, packet: av.Packet) -> av.AudioFrame:
    """An encoder fills up its last frame, and the packet's duration says how much of that is real."""
    real_samples = round((packet.duration or 0) * packet.time_base * frame.sample_rate)
    return sliced(frame, 0, real_samples) if 0 < real_samples < frame.samples else frame


def sliced(frame: av.AudioFrame, start: int, stop: int) -> av.AudioFrame:
    """The frame's samples from `start` to `stop`."""
    queue = av.AudioFifo()
    frame.pts = None
    queue.write(frame)
    if start:
        queue.read(start)
    wanted = queue.read(stop - start)
    assert wanted is not None
    return wanted


def gathered(frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
    """Blocks of float32 [samples, channels]. Frames are too short to convert one by one, so a queue joins them."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # the queue refuses gaps in time
        queue.write(frame)
        if queue.samples >= BLOCK:
            yield _drained(queue)
    if queue.samples:
        yield _drained(queue)


def _drained(queue: av.AudioFifo) -> np.ndarray:
    """All that the queue holds, as float32 [samples, channels] with full scale at 1."""
    frame = queue.read()
    assert frame is not None
    planes = frame.to_ndarray()
    samples = planes.T if frame.format.is_planar else planes.reshape(frame.samples, -1)
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    scaled = samples.astype(np.float32)
    if samples.dtype == np.uint8:
        scaled -= 128
    scaled *= 2.0 ** (1 - frame.format.bits)
    return scaled


def _wav_options(wav: WavLayout, size: int) -> dict[str, str]:
    # Each packet costs a call from Python, but FFmpeg searches the first for other codecs, even when told the codec.
    packet_bytes = min(max(size // 256, 2048), 1 << 16)
    options = {"max_size": str(packet_bytes), "ignore_length": str(int(wav.runs_past_header))}
    if wav.is_pcm16:
        options["probesize"] = "32"  # the least it takes; by default that search goes on for 32 packets
    return options


def _size_to_show(head: bytes, size: int) -> int | None:
    """Knowing a file's size, FFmpeg puts an estimate in place of a length that doesn't fit it, which hides a cut."""
    is_checked_already = head[8:] == b"WAVE" or head.startswith(b"OggS")
    is_read_from_its_end = head.startswith((b"riff", b"wvpk", b"MAC ", b"TTA1"))
    if is_checked_already or is_read_from_its_end:
        return size
    # An MP3 of unknown size is taken to be endless, and its header ignored.
    is_mp3 = head.startswith((b"ID3", b"\xff"))
    return 1 if is_mp3 else None


def _in_other_order(codec: av.AudioCodecContext, name: str) -> av.AudioCodecContext:
    other = av.CodecContext.create(name, "r")
    assert isinstance(other, av.AudioCodecContext)
    other.sample_rate = codec.sample_rate
    other.layout = codec.layout
    return other


class _NamelessFile:
    """All that FFmpeg sees of a file. Without a name, content alone decides the format."""

    def __init__(self, part: Part, shown_size: int | None) -> None:
        self.part = part
        self.shown_size = shown_size
        self.position = 0

    def read(self, count: int) -> bytes:
        content = self.part.read(self.position, count)
        self.position += len(content)
        return content

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int) -> int:
        """The new position, or -1 if there is none."""
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.shown_size}[whence]
        if origin is None or origin + offset < 0:
            return -1
        self.position = origin + offset
        return self.position
