"""The demo's data."""

from pathlib import Path

from ..data.corpus import SYNTHETIC_MARKER
from ..data.synthetic import write_corpus
from . import unrecorded
from .output_folder import OutputFolder, files_within


def write_voices(output_folder: Path) -> Path:
    """Write synthetic voices into `output_folder`/voices, and return that folder."""
    voices = output_folder / "voices"
    folder = OutputFolder(output_folder, "demo", unrecorded.demo_files)
    # Any other file there is in the way too, since it would be trained on and reported as synthetic.
    visible = [name for name in files_within(voices) if not Path(name).name.startswith(".")]
    folder.check(f"voices/{name}" for name in [*visible, SYNTHETIC_MARKER])
    with folder.replacing() as stage:
        write_corpus(stage / "voices")
    return voices
