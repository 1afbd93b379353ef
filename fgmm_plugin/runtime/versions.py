"""What a result was computed with."""

import platform
from importlib.metadata import version

from .. import __version__


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("speechbrain", "torch", "torchaudio", "numpy", "scipy", "soundfile")}
    return {"fgmm_plugin": __version__, "python": platform.python_version(), **libraries}
