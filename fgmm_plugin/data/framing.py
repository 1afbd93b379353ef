"""Where a file's audio starts and ends, for the containers of which FFmpeg reads what is there and says nothing."""

import os
import re
import struct
import zlib
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

from ..errors import InputError

WAV_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"BW64")
# What follows the samples of a WAV file, if not more samples: a chunk's name and size, or a tag.
AFTER_WAV_DATA = re.compile(rb"\0?([\w ]{4}(...\0|\0...)|ID3|TAG|APETAGEX)", re.DOTALL)
# Anything shorter that trails the samples is taken for padding.
MAX_PADDING = 4096
MAX_WAV_CHUNKS = 1000
FLAC_HEADER = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass(frozen=True)
class Part:
    """A range of a file's bytes that is an audio file in itself. Only files joined end to end have several."""

    name: str  # for messages
    file: BinaryIO
    start: int
    size: int

    def read(self, position: int, count: int) -> bytes:
        if not 0 <= position < self.size:
            return b""
        self.file.seek(self.start + position)
        return self.file.read(min(count, self.size - position))

    def cut(self, start: int, stop: int) -> "Part":
        return Part(self.name, self.file, self.start + start, stop - start)


@dataclass(frozen=True)
class Pcm16:
    """Little-endian 16-bit samples, and the bytes of a part that hold them."""

    rate: int
    channels: int
    start: int
    size: int


@dataclass(frozen=True)
class WavLayout:
    """What a WAV header gets right and wrong. The defaults claim nothing."""

    is_pcm16: bool = False
    is_big_endian: bool = False
    runs_past_header: bool = False  # the recorder never put the final size in
    has_wrong_byte_counts: bool = False  # for a second or a sample
    plain: Pcm16 | None = None  # if the header gets everything right


def truncated(name: str) -> InputError:
    return InputError(f"{name}: truncated, it ends before the length that it declares")


def split(file: BinaryIO, name: str) -> list[Part]:
    """The parts of a seekable file. FFmpeg finds those of MP3, AAC, FLAC and WebM itself."""
    whole = Part(name, file, 0, file.seek(0, os.SEEK_END))
    if not whole.size:
        raise InputError(f"{name}: empty file")
    start = _id3_size(whole)
    magic = whole.read(start, 4)
    if magic == b"OggS":
        return _ogg_links(whole.cut(start, whole.size))
    if magic in WAV_MAGIC:
        return _wav_files(whole.cut(start, whole.size))
    return [whole]


def wav_layout(part: Part) -> WavLayout:
    """Raises if the part is a WAV file that was cut short."""
    head = part.read(0, 12)
    if head[:4] not in WAV_MAGIC or head[8:] != b"WAVE":
        return WavLayout()
    is_big_endian = head.startswith(b"RIFX")
    order = ">" if is_big_endian else "<"
    is_pcm16 = False
    has_wrong_byte_counts = False
    rate = 0
    channels = 0
    long_size = 0
    position = 12
    for _ in range(MAX_WAV_CHUNKS):
        chunk = part.read(position, 24)
        if len(chunk) < 8:
            break
        chunk_name, size = struct.unpack_from(f"{order}4sI", chunk)
        position += 8
        if chunk_name == b"data":
            size = long_size or size
            runs_past = _runs_past(part, position, size)
            is_plain = is_pcm16 and not (is_big_endian or runs_past or has_wrong_byte_counts) and rate * channels > 0
            plain = Pcm16(rate, channels, position, size) if is_plain else None
            return WavLayout(is_pcm16, is_big_endian, runs_past, has_wrong_byte_counts, plain)
        if chunk_name == b"fmt " and len(chunk) == 24:
            tag, channels, rate, byte_rate, sample_bytes, bits = struct.unpack_from(f"{order}HHIIHH", chunk, 8)
            has_wrong_byte_counts = 8 * sample_bytes != channels * bits or byte_rate != rate * sample_bytes
            is_pcm16 = tag == 1 and bits == 16
        if chunk_name == b"ds64":
            long_size = int.from_bytes(chunk[16:], "little")
        position += size + size % 2
    return WavLayout()


def is_placeholder(size: int) -> bool:
    """Is this what a recorder writes for a size in bytes that it doesn't know yet: about the largest that fits?"""
    return any(largest - (1 << 24) - 16 <= size <= largest for largest in (1 << 31, 1 << 32, 1 << 63, 1 << 64))


def starts_matroska_block(part: Part, position: int) -> bool:
    """Does a block of samples, or a cluster of them, begin here?"""
    return part.read(position, 4).startswith((b"\xa3", b"\x1f\x43\xb6\x75"))


def holds_several_flac_streams(part: Part) -> bool:
    """Files that were joined each count their samples from zero, which misleads a seek."""
    step = 1 << 20
    pieces = (part.read(position, step + 7) for position in range(0, part.size, step))
    return sum(len(FLAC_HEADER.findall(piece)) for piece in pieces) > 1


def _id3_size(part: Part) -> int:
    """Taggers put their tag before any kind of audio. Its size has 7 bits a byte."""
    head = part.read(0, 10)
    if not head.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))


def _runs_past(part: Part, start: int, size: int) -> bool:
    """Do a WAV file's samples go on to its end, whatever `size` its header gives them?"""
    missing = start + size - part.size
    if missing > 0:
        # Some writers count the padding byte, or give the size of the whole file.
        if missing == 1 or size in (part.size, part.size - 8) or is_placeholder(size):
            return True
        raise truncated(part.name)
    rest = part.read(start + size, 1 << 16)
    if AFTER_WAV_DATA.match(rest) or rest.startswith(WAV_MAGIC):
        return False
    is_padding = len(rest) <= MAX_PADDING or not rest.strip(b"\0")
    return size == 0 or not is_padding


def _wav_files(rest: Part) -> list[Part]:
    parts: list[Part] = []
    while True:
        # The next file starts where the first size in the header says that this one ends.
        end = 8 + int.from_bytes(rest.read(4, 4), "little")
        following = rest.read(end, 12)
        if following[:4] != b"RIFF" or following[8:] != b"WAVE":
            return [*parts, rest]
        parts.append(rest.cut(0, end))
        rest = rest.cut(end, rest.size)


def _ogg_links(whole: Part) -> list[Part]:
    """Checks every page. Android never marks its last page as the last, so only an unfinished page shows a cut."""
    starts = []
    position = 0
    in_first_pages = False
    while page := _ogg_page(whole, position):
        is_first_page = bool(page[5] & 2)  # each track of a link has one
        if position == 0 or (is_first_page and not in_first_pages):
            starts.append(position)
        in_first_pages = is_first_page
        position += len(page)
    # A tag may follow the last page, but more pages may not.
    if not starts or b"OggS" in whole.read(position, 1 << 20):
        raise InputError(f"{whole.name}: damaged, near byte {position}")
    return [whole.cut(start, stop) for start, stop in pairwise([*starts, position])]


def _ogg_page(part: Part, position: int) -> bytes | None:
    """A page is 27 bytes, of which the last counts its segments; a byte for each segment's size; and the segments."""
    header = part.read(position, 27 + 255)
    if not header or not b"OggS".startswith(header[:4]):
        return None
    if len(header) < 27:
        raise truncated(part.name)
    header_size = 27 + header[26]
    size = header_size + sum(header[27:header_size])
    page = part.read(position, size)
    if len(page) < size:
        raise truncated(part.name)
    return page if _ogg_checksum(page) == page[22:26] else None


def _ogg_checksum(page: bytes) -> bytes:
    """zlib's CRC, but with the bits of each byte in the other order and without its two inversions."""
    blanked = page[:22] + bytes(4) + page[26:]
    checksum = zlib.crc32(blanked.translate(REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return checksum.to_bytes(4, "big").translate(REVERSED_BITS)
