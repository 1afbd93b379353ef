"""The whole recogniser: back-ends, normalisation, fusion and calibration."""

from .system import System

__all__ = ["System"]
