"""Audio files as phones, browsers and old corpora write them."""

import io

import av
import numpy as np
import soundfile

# name: (container, codec, sample rate)
ENCODINGS = {
    "m4a": ("ipod", "aac", 16000),
    "alac": ("ipod", "alac", 16000),
    "aac": ("adts", "aac", 16000),
    "mp4": ("mp4", "aac", 48000),
    "mov": ("mov", "pcm_s16le", 16000),
    "webm": ("webm", "libopus", 48000),
    "mkv": ("matroska", "flac", 16000),
    "wma": ("asf", "wmav2", 16000),
    "opus": ("ogg", "libopus", 48000),
    "oga": ("ogg", "flac", 16000),
    "mp3": ("mp3", "libmp3lame", 16000),
    "flac": ("flac", "flac", 16000),
    "wav": ("wav", "pcm_s16le", 16000),
}
CLUSTER = bytes.fromhex("1f43b675")
UNKNOWN_SIZE = bytes.fromhex("01ffffffffffffff")


class Pipe(io.BytesIO):
    """A writer cannot go back to fill in the header, as when a browser streams its recording."""

    def seekable(self):
        return False


def encode(waveform, container, codec, rate, streamed=False, video=False, **options):
    """[samples] or [samples, 2], written by FFmpeg."""
    file = Pipe() if streamed else io.BytesIO()
    planes = np.ascontiguousarray(np.atleast_2d(waveform.T), np.float32)
    layout = "mono" if len(planes) == 1 else "stereo"
    with av.open(file, "w", format=container, container_options=options) as output:
        pictures = output.add_stream("mpeg4", rate=5, width=32, height=32) if video else None
        sound = output.add_stream(codec, rate=rate, layout=layout, bit_rate=64000)
        if pictures:
            for _ in range(5 * len(waveform) // rate + 5):
                output.mux(pictures.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            output.mux(pictures.encode(None))
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.sample_rate = rate
        frame.pts = 0
        output.mux(sound.encode(frame))
        output.mux(sound.encode(None))
    return with_lames_delay(file.getvalue()) if container == "mp3" else file.getvalue()


def with_lames_delay(content):
    """LAME delays by 576 samples, but FFmpeg 9.1 writes 47 in the 12 bits for that."""
    if b"Info" not in content[:200]:
        return content
    at = content.index(b"Info") + 141
    return content[:at] + bytes([576 >> 4, content[at + 1] & 15]) + content[at + 2 :]


def as_a_browser_records(waveform):
    """WebM at 48 kHz with no duration, and with no size for its clusters either."""
    head, *clusters = encode(waveform, "webm", "libopus", 48000, streamed=True).split(CLUSTER)
    for cluster in clusters:
        size_bytes = 9 - cluster[0].bit_length()
        head += CLUSTER + UNKNOWN_SIZE + cluster[size_bytes:]
    return head


def written(waveform, rate=16000, format="WAV", **options):
    """The same, written by libsndfile."""
    file = io.BytesIO()
    soundfile.write(file, waveform, rate, format=format, **options)
    return file.getvalue()


def amr(frames):
    """Narrow-band AMR at 12.2 kbit/s. Any 244 bits are a valid frame of 160 samples."""
    random = np.random.default_rng(0)
    return b"#!AMR\n" + b"".join(b"\x3c" + random.bytes(31) for _ in range(frames))


def remux(content, container, path=None, **options):
    """The same packets in another container."""
    file = io.BytesIO()
    with (
        av.open(io.BytesIO(content)) as source,
        av.open(str(path) if path else file, "w", format=container, container_options=options) as output,
    ):
        stream = output.add_stream_from_template(source.streams.audio[0], opaque=True)
        for packet in source.demux(audio=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    return file.getvalue()


def shorten_sphere(samples, rate=16000, big_endian=False):
    """int16 [samples] or [samples, channels], as on LDC discs: a SPHERE header, then shorten version 2."""
    channels = np.atleast_2d(samples.T).astype(int)
    bits = []

    def rice(value, width):
        bits.append("0" * (value >> width) + "1" + (format(value % (1 << width), f"0{width}b") if width else ""))

    def number(value):
        rice(value.bit_length(), 2)
        rice(value, value.bit_length())

    # Sample type, channels, block size, predictor order, number of means, bytes skipped.
    for field in (3 if big_endian else 5, len(channels), 256, 0, 0, 0):
        number(field)
    differences = np.diff(channels, prepend=0)
    for start in range(0, len(samples), 256):
        if len(samples) - start < 256:
            rice(5, 2)  # a new block size
            number(len(samples) - start)
        for block in differences[:, start : start + 256].tolist():
            rice(1, 2)  # first differences
            rice(9, 3)  # their usual size in bits
            for value in block:
                rice(2 * value if value >= 0 else -2 * value - 1, 10)
    rice(4, 2)  # the end
    stream = "".join(bits)
    stream += "0" * (-len(stream) % 32)
    header = (
        f"NIST_1A\n   1024\nchannel_count -i {len(channels)}\nsample_count -i {len(samples)}\nsample_rate -i {rate}\n"
        f"sample_n_bytes -i 2\nsample_byte_format -s2 {'10' if big_endian else '01'}\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    return header.encode().ljust(1024) + b"ajkg\x02" + int(stream, 2).to_bytes(len(stream) // 8, "big")
