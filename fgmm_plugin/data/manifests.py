"""Lists of segments: SpeechBrain's CSV and JSON manifests, and Kaldi's data folders."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..runtime.files import read_text, write_file
from .segments import Recording, Segment

MAX_ROWS = 5_000_000
MAX_BYTES = 2 << 30
COLUMNS = {
    "id": ("id", "utt_id", "utterance"),
    "wav": ("wav", "path", "file", "file_path", "audio"),
    "speaker": ("spk_id", "speaker", "speaker_id", "spk"),
    "start": ("start",),
    "stop": ("stop", "end"),
}
ROOT = re.compile(r"^(\$\{?data_(root|folder)\}?|\{data_(root|folder)\})/*")
# Kaldi rounds times, so a segment may end a little after its file.
OVERSHOOT_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class _Row:
    origin: str
    id: str
    wav: str
    speaker: str
    start: str = ""
    stop: str = ""
    in_seconds: bool = False


def read_manifest(path: Path, data_folder: Path) -> list[Segment]:
    """A .csv or .json file, or a Kaldi folder. Every file named is opened, so mistakes show before training."""
    read = _kaldi_rows if path.is_dir() else _json_rows if path.suffix.lower() == ".json" else _csv_rows
    rows: dict[str, _Row] = {}
    for row in read(path):
        for name in ("id", "wav", "speaker"):
            if not getattr(row, name):
                raise InputError(f"{row.origin}: no value for {COLUMNS[name][0]}")
            if re.search(r"[\0\n]", getattr(row, name)):
                raise InputError(f"{row.origin}: a line break or NUL within {COLUMNS[name][0]}; is a quote left open?")
        if row.id in rows:
            raise InputError(f"{row.origin}: duplicate ID {row.id!r}, first seen at {rows[row.id].origin}")
        rows[row.id] = row
    if not rows:
        raise InputError(f"{path}: lists no audio")
    recordings: dict[str, Recording] = {}
    segments = []
    for row in rows.values():
        try:
            if row.wav not in recordings:
                recordings[row.wav] = Recording.open(_locate(row.wav, data_folder, path))
            segments.append(_segment(row, recordings[row.wav]))
        except InputError as error:
            raise InputError(f"{row.origin}: {error}") from None
    return segments


def write_manifest(path: Path, segments: Sequence[Segment]) -> None:
    """In the columns of SpeechBrain's VoxCeleb recipe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["ID", "duration", "wav", "start", "stop", "spk_id"])
    writer.writerows([s.id, f"{s.seconds:.3f}", s.recording.path, s.start, s.stop, s.speaker] for s in segments)
    write_file(path, text.getvalue())


def read_list(path: Path, max_rows: int = MAX_ROWS, max_bytes: int = MAX_BYTES) -> str:
    if path.is_file() and path.stat().st_size > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 30} GiB for a list")
    text = read_text(path)
    if not path.name.lower().endswith(".json") and text.count("\n") > max_rows + 1:
        raise InputError(f"{path}: longer than the limit of {max_rows:,} lines")
    return text


def clean_name(name: object) -> str:
    """macOS and Windows spell accents differently; a name is the same in either."""
    return unicodedata.normalize("NFC", str(name).strip())


def _locate(wav: str, data_folder: Path, manifest: Path) -> Path:
    if wav.endswith("|") or wav == "-":
        raise InputError(f"{wav!r} is a command, and commands are never run; convert the audio and list the files")
    spellings = dict.fromkeys(
        ROOT.sub("", unicodedata.normalize(form, text))
        for text in (wav, wav.replace("\\", "/"))
        for form in ("NFC", "NFD")
    )
    roots = (
        [data_folder] if ROOT.match(wav) else [data_folder, manifest if manifest.is_dir() else manifest.parent, Path()]
    )
    candidates = [root / spelling for root in roots for spelling in (ROOT.sub("", wav), *spellings)]
    return next((path for path in candidates if path.exists()), candidates[0])


def _segment(row: _Row, recording: Recording) -> Segment:
    start, stop = (_position(row, name, recording.rate) for name in ("start", "stop"))
    if start is None:
        start = 0
    # SpeechBrain reads start = stop = 0, and Kaldi an end of -1, as "to the end".
    if stop is None or start == stop == 0 or (row.in_seconds and stop == -recording.rate):
        stop = recording.length
    if not 0 <= start < min(stop, recording.length) or stop > recording.length + OVERSHOOT_SECONDS * recording.rate:
        raise InputError(
            f"samples {start} to {stop} are not within {recording.path}, which has {recording.length} "
            "(is the file truncated?)"
        )
    return Segment(row.id, row.speaker, recording, start, min(stop, recording.length), row.origin)


def _position(row: _Row, name: str, rate: int) -> int | None:
    text = getattr(row, name)
    if not text:
        return None
    if row.in_seconds and re.fullmatch(r"-?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d{1,2})?", text):
        return round(float(text.replace(",", ".")) * rate)
    # "16.000" could be sixteen thousand, or seconds; "16000.0" can only be a count.
    if whole := re.fullmatch(r"(\d+)([.,]0{1,2})?", text):
        return int(whole[1])
    if re.fullmatch(r"[1-9]\d{0,2}([\s'\u2019]\d{3})+|[1-9]\d{0,2}(,\d{3}){2,}", text):
        return int(re.sub(r"\D", "", text))
    expected = "seconds" if row.in_seconds else "a count of samples, in plain digits"
    raise InputError(f"{name} must be {expected}; got {text!r}")


def _field(title: str) -> str | None:
    title = re.sub(r"[\s-]+", "_", title.strip().lower())
    return next((name for name, titles in COLUMNS.items() if title in titles), None)


def _csv_rows(path: Path) -> Iterator[_Row]:
    lines = read_list(path).split("\n")
    first, delimiter = _find_header(path, lines)
    reader = csv.reader(
        (f"{line}\n" for line in lines[first:]), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        titles = next(reader)
        fields = [_field(title) for title in titles]
        for name in COLUMNS:
            if fields.count(name) > 1:
                same = [title for title, field in zip(titles, fields, strict=True) if field == name]
                raise InputError(f"{path} line {first + 1}: the columns {same} mean the same; keep one")
        needed = max(i for i, field in enumerate(fields) if field) + 1
        for cells in reader:
            origin = f"{path} line {first + reader.line_num}"
            if not any(cell.strip() for cell in cells) or cells == titles:
                continue
            if len(cells) < needed or any(cell.strip() for cell in cells[len(titles) :]):
                raise InputError(f"{origin}: {len(cells)} values under {len(titles)} column titles")
            yield _row(origin, {field: cell for field, cell in zip(fields, cells, strict=False) if field})
    except csv.Error as error:
        raise InputError(f"{path} line {first + reader.line_num}: {error}; check the quotes up to here") from None


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    for number, line in enumerate(lines[:100]):
        for delimiter in ",;\t|":
            if {"wav", "speaker"} <= {_field(title.strip(' "')) for title in line.split(delimiter)}:
                return number, delimiter
    raise InputError(f"{path}: no header line with the columns wav and spk_id (and optionally ID, start, stop)")


def _row(origin: str, values: dict[str, Any]) -> _Row:
    text = {name: "" if values.get(name) is None else str(values[name]).strip() for name in COLUMNS}
    name = text["id"] if "id" in values else "-".join(filter(None, [ROOT.sub("", text["wav"]), text["start"]]))
    return _Row(origin, clean_name(name), text["wav"], clean_name(text["speaker"]), text["start"], text["stop"])


def _json_rows(path: Path) -> Iterator[_Row]:
    class Pairs(list):
        """An object with its repeated keys kept, so that duplicate IDs are seen."""

    try:
        entries = json.loads(read_list(path), object_pairs_hook=Pairs)
    except json.JSONDecodeError as error:
        raise InputError(f"{path} line {error.lineno}: not valid JSON ({error.msg})") from None
    if not isinstance(entries, Pairs) or not all(isinstance(entry, Pairs) for _, entry in entries):
        raise InputError(f'{path}: expected {{"ID": {{"wav": ..., "spk_id": ...}}, ...}}')
    if len(entries) > MAX_ROWS:
        raise InputError(f"{path}: longer than the limit of {MAX_ROWS:,} entries")
    for number, (name, entry) in enumerate(entries, 1):
        values = {field: value for title, value in entry if (field := _field(title))}
        if isinstance(values.get("wav"), Pairs):
            values |= {field: value for title, value in values.pop("wav") if (field := _field(title))}
        yield _row(f"{path} entry {number} ({name})", values | {"id": name})


def _kaldi_table(path: Path, width: int) -> dict[str, tuple[str, list[str]]]:
    table: dict[str, tuple[str, list[str]]] = {}
    for number, line in enumerate(read_list(path).split("\n"), 1):
        if not line.strip():
            continue
        origin, (key, *values) = f"{path} line {number}", line.strip().split(None, width - 1)
        if len(values) != width - 1:
            raise InputError(f"{origin}: expected {width} fields")
        if (key := clean_name(key)) in table:
            raise InputError(f"{origin}: duplicate ID {key!r}, first seen at {table[key][0]}")
        table[key] = origin, values
    return table


def _kaldi_rows(folder: Path) -> Iterator[_Row]:
    wavs, speakers = _kaldi_table(folder / "wav.scp", 2), _kaldi_table(folder / "utt2spk", 2)
    if (folder / "segments").exists():
        utterances = _kaldi_table(folder / "segments", 4)
    else:
        utterances = {key: (origin, [key, "", ""]) for key, (origin, _) in wavs.items()}
    for key in speakers.keys() - utterances.keys():
        raise InputError(f"{speakers[key][0]}: {key!r} has no audio in wav.scp or segments")
    for key, (origin, (recording, start, stop)) in utterances.items():
        if clean_name(recording) not in wavs:
            raise InputError(f"{origin}: the recording {recording!r} is not in wav.scp")
        if key not in speakers:
            raise InputError(f"{origin}: {key!r} is not in utt2spk")
        yield _Row(origin, key, wavs[clean_name(recording)][1][0], clean_name(speakers[key][1][0]), start, stop, True)
