"""FFmpeg, through PyAV: one open file in, blocks of samples out, and an error if the file is not whole."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby

import av
import numpy as np
import soxr

from ..errors import InputError
from . import channels, framing
from .framing import Part, WavLayout, truncated

# FFmpeg's names for containers that hold their own audio. Playlists and the like, which name other files, are left out.
FORMATS = (
    "wav,w64,aiff,au,caf,nistsphere,ircam,voc,sox,flac,shn,wv,ape,tta,mp3,aac,ac3,eac3,amr,qcp,dss,"
    "ogg,mov,matroska,asf,avi,flv,mpeg,mpegts"
)
OPTIONS = {
    "format_whitelist": FORMATS,
    "protocol_whitelist": "none",  # FFmpeg is handed the open file and may open nothing itself
}
# Containers of bare samples, in which a seek lands on the very sample.
PCM_FORMATS = ("wav", "w64", "aiff", "au", "caf", "nistsphere")
# Containers whose header counts the samples.
COUNTED_FORMATS = ("aiff", "au", "nistsphere", "flac", "wv", "tta", "mp3")
# Containers whose header gives the time at which the longest track ends, and by how many seconds that may be off.
TIMED_FORMATS = ("matroska", "asf", "flv", "avi", "caf")
TIME_TOLERANCE = 0.15
VIDEO_TIME_TOLERANCE = 1.0
OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
G721_TAG = "@\0\0\0"
MP3_FRAME = 1152
MP3_DECODER_DELAY = 529
# AMR marks a pause with packets of at most this many bytes, which FFmpeg does not decode.
AMR_PAUSE_BYTES = 6


@contextmanager
def open_decoder(parts: Sequence[Part]) -> Iterator["Decoder"]:
    """A decoder for the first audio track of a file's parts, one after the other."""
    part, *later_parts = parts
    wav = framing.wav_layout(part)
    head = part.read(0, 12)
    nameless = _NamelessFile(part, _size_to_show(head, part.size))
    known_format = "wav:pcm_s16le" if wav.is_pcm16 else None
    options = OPTIONS | _wav_options(wav, part.size)
    try:
        container = av.open(nameless, "r", known_format, container_options=options, metadata_errors="replace")
    except av.FFmpegError:
        if head[4:8] == b"ftyp":
            raise InputError(f"{part.name}: truncated or damaged, its index is not readable") from None
        raise not_audio(part.name) from None
    nameless.shown_size = part.size  # a seek needs it
    with container:
        try:
            yield Decoder(container, part, later_parts, wav)
        except av.FFmpegError as error:
            raise InputError(f"{part.name}: truncated or damaged ({error.strerror})") from None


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


def not_audio(name: str) -> InputError:
    return InputError(f"{name}: not readable as audio (WAV, FLAC, MP3, M4A, Ogg, WebM, AMR, WMA, SPHERE and the like)")


class Decoder:
    """Gives float32 [samples, channels], at the rate and with the channels that the track starts with."""

    def __init__(
        self, container: av.container.InputContainer, part: Part, later_parts: Sequence[Part], wav: WavLayout
    ) -> None:
        name = part.name
        if not container.streams.audio:
            raise InputError(f"{name}: holds no audio track, or is truncated before its description")
        self.name = name
        self._part = part
        self._later_parts = later_parts
        self._wav = wav
        self._container = container
        self._format = container.format.name.split(",")[0]
        self._stream = container.streams.audio[0]
        self._codec = _codec_of(self._stream, wav, name)
        self._is_pcm = self._format in PCM_FORMATS and self._codec.name.startswith("pcm_")
        self.channels = self._codec.channels
        self.rate = self._recorded_rate()
        self.declared_length = self._declared_length()
        self._last_indexed = self._last_index_entry()
        if self._last_indexed and self._last_indexed.pos + self._last_indexed.size > part.size:
            raise truncated(name)

    def blocks(self, start: int | None = None) -> Iterator[np.ndarray]:
        """The samples of a fresh decoder to the end or, if `can_seek`, those from `start` on."""
        frames = self._frames() if start is None else self._frames_from(start)
        position = start or 0
        # Broadcasts and joined files can change their rate or channels on the way.
        for (rate, channel_count, _), run in groupby(frames, _sample_layout):
            for block in self._conformed(_gathered(run), rate, channel_count):
                position += len(block)
                yield block
        missing = self._missing_samples(position)
        if missing:
            yield np.zeros((missing, self.channels), np.float32)
        for part in self._later_parts:
            with open_decoder([part]) as later:
                yield from self._conformed(later.blocks(), later.rate, later.channels)

    @cached_property
    def can_seek(self) -> bool:
        """Does a seek give the samples that decoding from the start would? Lossy codecs carry state, so not there."""
        if self._later_parts or self._wav.has_wrong_byte_counts:
            return False
        if self._format != "flac":
            return self._is_pcm
        if not self.declared_length or self._stream.start_time:
            return False
        return not framing.holds_several_flac_streams(self._part)

    def quick_length(self) -> int | None:
        """The number of samples, where that can be known without decoding them all. Uses the decoder up."""
        if self._format == "mp3":
            return self.declared_length if self._mp3_header_fits() else None
        # Unlike `declared_length`, this may be FFmpeg's estimate: the end is then looked for from there.
        expected = self._stream.duration
        if not expected or self._wav.runs_past_header or not self.can_seek:
            return None
        try:
            last_samples = sum(len(block) for block in self.blocks(expected - 1))
        except (av.FFmpegError, InputError):
            return None
        return expected - 1 + last_samples if last_samples else None

    def packet_seconds(self, at_most: float) -> float:
        """How long the packets last, found far faster than by decoding them. Uses the decoder up."""
        tick = float(self._stream.time_base or 0)
        seconds = 0.0
        for packet in self._container.demux(self._stream):
            seconds += (packet.duration or 0) * tick
            if seconds > at_most:
                break
        return seconds

    def _recorded_rate(self) -> int:
        """Opus always decodes at 48 kHz, but an Ogg file notes the rate that it was made from."""
        if self._format == "ogg" and self._codec.name == "opus":
            original = int.from_bytes((self._codec.extradata or b"")[12:16], "little")
            return next((rate for rate in OPUS_RATES if 0 < original <= rate), OPUS_RATES[-1])
        return self._codec.sample_rate

    def _declared_length(self) -> int | None:
        """The samples that the header promises. A careless one promises none, or fewer than there are."""
        if self._format not in COUNTED_FORMATS or not self._stream.duration or not self._stream.time_base:
            return None
        seconds = self._stream.duration * self._stream.time_base
        if self._is_pcm and framing.is_placeholder(round(seconds * (self._codec.bit_rate or 0) / 8)):
            return None
        return round(seconds * self.rate)

    def _mp3_header_fits(self) -> bool:
        """Do the declared length and bit rate account for the file's bytes? They don't if files were joined."""
        if not self.declared_length or not self._codec.bit_rate:
            return False
        first_packet = next(self._container.demux(self._stream))
        audio_bytes = self._part.size - (first_packet.pos or 0)
        implied_length = audio_bytes * 8 / self._codec.bit_rate * self.rate
        return 0 <= implied_length - self.declared_length <= 3 * MP3_FRAME

    def _last_index_entry(self) -> av.index.IndexEntry | None:
        """MP4 and its relatives list where each of their packets is."""
        if self._format != "mov" or not len(self._stream.index_entries):
            return None
        return self._stream.index_entries[-1]

    def _missing_samples(self, length: int) -> int:
        """The few samples by which a whole MP3 can fall short of its header. Any more mean that a file was cut."""
        missing = max(0, (self.declared_length or 0) - length)
        allowed = 0
        if self._format == "mp3":
            # A header that doesn't state the encoder's delay may also count its own frame.
            allowed = MP3_DECODER_DELAY if self._stream.start_time else MP3_FRAME
        if missing > allowed:
            raise truncated(self.name)
        return missing

    def _packets(self) -> Iterator[av.Packet]:
        if self._format in TIMED_FORMATS:
            return self._timed_packets()
        return self._container.demux(self._stream)

    def _timed_packets(self) -> Iterator[av.Packet]:
        """The audio packets, and then a check that some track lasted as long as the header says."""
        last_packets = {}
        for packet in self._container.demux():
            if packet.size and packet.pts is not None:
                last_packets[packet.stream_index] = packet
            if packet.stream is self._stream:
                yield packet
        has_one_track = len(self._container.streams) == 1
        if self._container.duration:
            end = max(map(_end_seconds, last_packets.values()), default=0.0)
            tolerance = TIME_TOLERANCE if has_one_track else VIDEO_TIME_TOLERANCE
            if end < self._container.duration / av.time_base - tolerance:
                raise truncated(self.name)
        elif self._format == "matroska" and has_one_track and last_packets:
            # A browser writes no length. Its blocks have a header of 4 bytes.
            [last] = last_packets.values()
            if framing.starts_matroska_block(self._part, (last.pos or 0) + 4 + last.size):
                raise truncated(self.name)

    def _frames(self) -> Iterator[av.AudioFrame]:
        """The decoded frames, less the encoder's delay and padding where the file states them."""
        skipped_bytes = 0
        for packet in self._packets():
            if packet.is_corrupt and self._format in ("w64", "caf"):
                raise truncated(self.name)
            try:
                frames = self._codec.decode(packet)
            except av.FFmpegError:
                frames = self._in_place_of(packet)
                skipped_bytes += 0 if frames else packet.size
            if self._last_indexed and packet.pos == self._last_indexed.pos and len(frames) == 1:
                frames = [_without_padding(frames[0], packet)]
            yield from frames
        # Almost any bytes hold something like an MP3 frame here and there.
        if skipped_bytes > self._part.size / 2:
            raise not_audio(self.name)

    def _in_place_of(self, packet: av.Packet) -> list[av.AudioFrame]:
        """What a packet that cannot be decoded stands for, if it is not damage."""
        if self._codec.name.startswith("amr") and packet.size <= AMR_PAUSE_BYTES:
            pause = av.AudioFrame.from_ndarray(np.zeros((1, self.rate // 50), np.float32), "fltp", "mono")
            pause.sample_rate = self.rate
            return [pause]
        is_tag = self._format == "mp3"
        is_part_of_a_sample = self._is_pcm
        if is_tag or is_part_of_a_sample:
            return []
        raise InputError(f"{self.name}: truncated or damaged, a part of it cannot be decoded")

    def _frames_from(self, start: int) -> Iterator[av.AudioFrame]:
        """In the containers that allow a seek, timestamps count samples."""
        self._container.seek(start, stream=self._stream)
        frames = self._frames()
        for frame in frames:
            if frame.pts is None or frame.pts > start:
                raise InputError(f"{self.name}: truncated or damaged, sample {start} cannot be found")
            unwanted = start - frame.pts
            if unwanted < frame.samples:
                yield _slice(frame, unwanted, frame.samples)
                break
        yield from frames

    def _conformed(self, blocks: Iterator[np.ndarray], rate: int, channel_count: int) -> Iterator[np.ndarray]:
        if channel_count != self.channels:
            blocks = (np.tile(channels.mix(block)[:, None], self.channels) for block in blocks if len(block))
        if rate != self.rate:
            blocks = self._resampled(blocks, rate)
        return blocks

    def _resampled(self, blocks: Iterator[np.ndarray], rate: int) -> Iterator[np.ndarray]:
        resampler = soxr.ResampleStream(rate, self.rate, self.channels)
        for block in blocks:
            yield resampler.resample_chunk(np.ascontiguousarray(block))
        yield resampler.resample_chunk(np.empty((0, self.channels), np.float32), last=True)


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


def _codec_of(stream: av.AudioStream, wav: WavLayout, name: str) -> av.AudioCodecContext:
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


def _in_other_order(codec: av.AudioCodecContext, name: str) -> av.AudioCodecContext:
    other = av.CodecContext.create(name, "r")
    assert isinstance(other, av.AudioCodecContext)
    other.sample_rate = codec.sample_rate
    other.layout = codec.layout
    return other


def _end_seconds(packet: av.Packet) -> float:
    return float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base)


def _sample_layout(frame: av.AudioFrame) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name


def _without_padding(frame: av.AudioFrame, packet: av.Packet) -> av.AudioFrame:
    """An encoder fills up its last frame, and the packet's duration says how much of that is real."""
    real_samples = round((packet.duration or 0) * packet.time_base * frame.sample_rate)
    return _slice(frame, 0, real_samples) if 0 < real_samples < frame.samples else frame


def _slice(frame: av.AudioFrame, start: int, stop: int) -> av.AudioFrame:
    queue = av.AudioFifo()
    frame.pts = None
    queue.write(frame)
    if start:
        queue.read(start)
    return queue.read(stop - start)


def _gathered(frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
    """Frames are too short to convert one by one, so FFmpeg's queue joins them into blocks."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # the queue refuses gaps in time
        queue.write(frame)
        if queue.samples >= channels.BLOCK:
            yield _as_float(queue.read())
    if queue.samples:
        yield _as_float(queue.read())


def _as_float(frame: av.AudioFrame) -> np.ndarray:
    """[samples, channels], with full scale at 1."""
    planes = frame.to_ndarray()
    samples = planes.T if frame.format.is_planar else planes.reshape(frame.samples, -1)
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    scaled = samples.astype(np.float32)
    if samples.dtype == np.uint8:
        scaled -= 128
    scaled *= 2.0 ** (1 - frame.format.bits)
    return scaled
