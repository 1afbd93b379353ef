"""GMM, fuzzy GMM and type-2 fuzzy GMM speaker recognition for SpeechBrain."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .inference import EmbeddingModel, SpeakerRecognizer
    from .mixture import FCM, FGMM, GMM, T2FGMM, GustafsonKessel

__version__ = "0.5.0"
__all__ = ["FCM", "FGMM", "GMM", "T2FGMM", "EmbeddingModel", "GustafsonKessel", "InputError", "SpeakerRecognizer"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and `fgmm --help` and `fgmm evaluate` don't need it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    package = ".inference" if name in ("EmbeddingModel", "SpeakerRecognizer") else ".mixture"
    return getattr(import_module(package, __name__), name)
