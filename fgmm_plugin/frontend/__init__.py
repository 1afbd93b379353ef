"""From a waveform to frames of features, one utterance at a time, so that no batch can change them."""

from .cepstra import Cepstra
from .intervals import IntervalBands
from .masking import NoiseMask
from .modules import ModuleFeatures
from .silero import SileroVAD
from .toolkit import ToolkitFeatures, Waveform
from .vad import EnergyGate, EnergyZcrVAD, RabinerSambur
from .wav2vec2 import Wav2Vec2Frames

__all__ = [
    "Cepstra",
    "EnergyGate",
    "EnergyZcrVAD",
    "IntervalBands",
    "ModuleFeatures",
    "NoiseMask",
    "RabinerSambur",
    "SileroVAD",
    "ToolkitFeatures",
    "Wav2Vec2Frames",
    "Waveform",
]
