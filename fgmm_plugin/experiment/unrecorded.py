"""Telling our files by their content, in an output folder that has no record of them.

Release 0.1 kept no record, and a copy of a folder can lose it. Nothing shows that such files are unchanged, so
`OutputFolder` moves them aside and deletes none.
"""

import base64
import json
import re
from pathlib import Path

from ..data.corpus import SYNTHETIC_MARKER
from .file_names import MANIFESTS, result_names
from .output_folder import files_within

RUN_KEYS = {"backend", "eer", "intervals", "n_target", "threshold_note"}
MANIFEST_HEADER = b"ID,duration,wav,start,stop,"
REPORT_TITLE = b"<title>Speaker recognition results</title>"
DEMO_VOICE = re.compile(r"voices/(background|enrol|test)/voice\d\d/\d\.wav")


def run_files(folder: Path) -> list[str]:
    """What `fgmm run` wrote beside the model, if results.json is one of ours."""
    try:
        results = json.loads(_content(folder / "results.json"))
        if not RUN_KEYS.issubset(results):
            return []
        runs = [results, *results.get("other_conditions", [])]
        names = result_names(run["condition"] for run in runs)
    except (ValueError, LookupError, TypeError, AttributeError):
        return []
    manifests = [name for name in MANIFESTS if _content(folder / name).startswith(MANIFEST_HEADER)]
    return names + manifests


def report_files(folder: Path) -> list[str]:
    """What `fgmm compare` or `fgmm evaluate` wrote, if report.html is one of ours."""
    page = _content(folder / "report.html")
    if REPORT_TITLE not in page:
        return []
    names = ["report.html", "results.csv", "speakers.csv"]
    if _content(folder / "results.tex").startswith(b"% Written by fgmm."):
        names.append("results.tex")
    if b"<h2>By group</h2>" in page:
        names.append("groups.csv")
    for plot in sorted(folder.glob("plots/*.png")):
        # The page holds a copy of each plot that was drawn for it.
        if b"base64," + base64.b64encode(_content(plot)) + b'"' in page:
            names += [f"plots/{plot.stem}.png", f"plots/{plot.stem}.pdf"]
    return names


def demo_files(folder: Path) -> list[str]:
    """The synthetic voices that `fgmm demo` wrote, if its marker is beside them."""
    marker = f"voices/{SYNTHETIC_MARKER}"
    if not (folder / marker).is_file():
        return []
    names = [f"voices/{name}" for name in files_within(folder / "voices")]
    return [marker, *filter(DEMO_VOICE.fullmatch, names)]


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
