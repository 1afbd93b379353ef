"""16-bit WAV with a sound header, as most corpora have it. FFmpeg takes longer to open one than its features take."""

from collections.abc import Iterator

import numpy as np

from .channels import BLOCK
from .framing import Part, Pcm16, truncated

SAMPLE_TYPE = np.dtype("<i2")


class PlainWav:
    """Answers as a `Decoder` does, with the very same samples."""

    can_seek = True

    def __init__(self, part: Part, pcm: Pcm16) -> None:
        self.name = part.name
        self.rate = pcm.rate
        self.channels = pcm.channels
        self._samples = part.cut(pcm.start, pcm.start + pcm.size)
        self._step = pcm.channels * SAMPLE_TYPE.itemsize
        self.declared_length = pcm.size // self._step

    def blocks(self, start: int | None = None) -> Iterator[np.ndarray]:
        for first in range(start or 0, self.declared_length, BLOCK):
            size = min(BLOCK, self.declared_length - first) * self._step
            content = self._samples.read(first * self._step, size)
            if len(content) < size:
                raise truncated(self.name)
            yield np.frombuffer(content, SAMPLE_TYPE).reshape(-1, self.channels) * np.float32(2**-15)

    def quick_length(self) -> int:
        return self.declared_length

    def packet_seconds(self, at_most: float) -> float:
        return self.declared_length / self.rate
