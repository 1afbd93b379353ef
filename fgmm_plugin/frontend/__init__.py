"""From a waveform to frames of features, one utterance at a time, so that no batch can change them."""

from .cepstra import Cepstra
from .intervals import IntervalBands
from .masking import NoiseMask
from .silero import SileroVAD
from .toolkit import ToolkitFeatures, Waveform
from .vad import EnergyGate, EnergyZcrVAD, RabinerSambur

__all__ = [
    "Cepstra",
    "EnergyGate",
    "EnergyZcrVAD",
    "IntervalBands",
    "NoiseMask",
    "RabinerSambur",
    "SileroVAD",
    "ToolkitFeatures",
    "Waveform",
]
