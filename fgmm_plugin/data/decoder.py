"""One open file in, blocks of samples out, and an error if the file is not whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby

import av
import numpy as np
import soxr

from ..errors import InputError
from . import channels, ffmpeg, framing
from .framing import Part, WavLayout, truncated
from .plain_wav import PlainWav

# Containers of bare samples, in which a seek lands on the very sample.
PCM_FORMATS = ("wav", "w64", "aiff", "au", "caf", "nistsphere")
# Containers whose header counts the samples.
COUNTED_FORMATS = ("aiff", "au", "nistsphere", "flac", "wv", "tta", "mp3")
# Containers whose header gives the time at which the longest track ends, and by how many seconds that may be off.
TIMED_FORMATS = ("matroska", "asf", "flv", "avi", "caf")
TIME_TOLERANCE = 0.15
VIDEO_TIME_TOLERANCE = 1.0
OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
# In samples.
MP3_FRAME = 1152
MP3_DECODER_DELAY = 529
# AMR marks a pause with packets of at most this many bytes. Its comfort noise is nobody's voice, and is left out.
AMR_PAUSE_BYTES = 6
AMR_FRAME_SECONDS = 0.02


@contextmanager
def open_decoder(parts: Sequence[Part]) -> Iterator["Decoder | PlainWav"]:
    """A decoder for the first audio track of a file's parts, one after the other."""
    part, *later_parts = parts
    wav = framing.wav_layout(part)
    if wav.plain and not later_parts:
        yield PlainWav(part, wav.plain)
        return
    with ffmpeg.open_container(part, wav) as container:
        try:
            yield Decoder(container, part, later_parts, wav)
        except av.FFmpegError as error:
            raise InputError(f"{part.name}: truncated or damaged ({error.strerror})") from None


class Decoder:
    """Gives float32 [samples, channels], at the rate and with the channels that the track starts with.

    Containers show a cut in different ways: by a count of samples (`_missing_samples`), by a duration
    (`_timed_packets`), by an index of packets (`_last_index_entry`), or only in their bytes (`framing`).
    """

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
        self._codec = ffmpeg.codec_of(self._stream, wav, name)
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
        for (rate, channel_count, _), run in groupby(frames, ffmpeg.sample_layout):
            for block in self._conformed(ffmpeg.gathered(run), rate, channel_count):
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
        if self._format != "ogg" or self._codec.name != "opus":
            return self._codec.sample_rate
        opus_header = self._codec.extradata or b""
        original = int.from_bytes(opus_header[12:16], "little") or OPUS_RATES[-1]
        high_enough = [rate for rate in OPUS_RATES if rate >= original]
        return min(high_enough, default=OPUS_RATES[-1])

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
        # The bytes also hold the encoder's delay and padding.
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
                frames = self._decoded(packet)
            except av.FFmpegError:
                # MP3 has tags between frames, and plain samples may end in an odd byte. The length is checked later.
                if self._format != "mp3" and not self._is_pcm:
                    raise InputError(f"{self.name}: truncated or damaged, a part of it cannot be decoded") from None
                frames = []
                skipped_bytes += packet.size
            if self._last_indexed and packet.pos == self._last_indexed.pos and len(frames) == 1:
                frames = [ffmpeg.without_padding(frames[0], packet)]
            yield from frames
        # Almost any bytes hold something like an MP3 frame here and there.
        if skipped_bytes > self._part.size / 2:
            raise ffmpeg.not_audio(self.name)

    def _decoded(self, packet: av.Packet) -> list[av.AudioFrame]:
        if self._codec.name.startswith("amr") and 0 < packet.size <= AMR_PAUSE_BYTES:
            return [ffmpeg.silence(round(AMR_FRAME_SECONDS * self.rate), self.rate)]
        return self._codec.decode(packet)

    def _frames_from(self, start: int) -> Iterator[av.AudioFrame]:
        """In the containers that allow a seek, timestamps count samples."""
        self._container.seek(start, stream=self._stream)
        frames = self._frames()
        for frame in frames:
            if frame.pts is None or frame.pts > start:
                raise InputError(f"{self.name}: truncated or damaged, sample {start} cannot be found")
            unwanted = start - frame.pts
            if unwanted < frame.samples:
                yield ffmpeg.sliced(frame, unwanted, frame.samples)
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


def _end_seconds(packet: av.Packet) -> float:
    return float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base)
