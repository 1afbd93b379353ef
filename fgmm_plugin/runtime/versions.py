"""What a result was computed with."""

import platform
from importlib.metadata import version

from .. import __version__

LIBRARIES = ("speechbrain", "torch", "torchaudio", "numpy", "scipy", "av", "soundfile")


def versions() -> dict[str, str]:
    """The versions of this package, of Python, and of the libraries that scores depend on."""
    libraries = {name: version(name) for name in LIBRARIES}
    return {"fgmm_plugin": __version__, "python": platform.python_version(), **libraries}
