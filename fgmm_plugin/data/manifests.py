"""Lists of segments: CSV and JSON manifests as SpeechBrain and NeMo write them, and Kaldi's data folders."""

import csv
import io
import json
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from ..errors import InputError
from ..runtime.files import write_file
from .delimited import Limit, Line, read_list, read_table, reported_at
from .segments import Recording, Segment
from .spans import SpanColumns, channel_index, check_single, compact, is_channel, time_column

LIMIT = Limit(rows=5_000_000, gibibytes=2)
# Each field's titles, compacted. The second group counts only where none of the first is present.
TITLES = {
    "ID": (("id", "uttid", "utterance"), ("utteranceid",)),
    "wav": (("wav", "path", "file", "filepath", "audio"), ("audiofilepath", "audiopath", "wavpath", "filename")),
    "spk_id": (("spkid", "speaker", "speakerid", "spk"), ("label",)),
}
DATA_ROOT = re.compile(r"^(\$\{?data_(root|folder)\}?|\{data_(root|folder)\})/*")
# What Python puts in a file's name for bytes that are not UTF-8.
UNDECODED = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class _Row:
    origin: str  # the list and line
    cells: dict[str, str]  # by title
    side: str = ""  # of the call that the audio came from, which may have been split into mono files since


class _JsonObject(list):
    """An object as its (key, value) pairs. Repeated keys are kept, so that duplicate IDs are seen."""


def read_manifest(path: Path, data_folder: Path) -> list[Segment]:
    """The segments of a CSV, JSON or JSON Lines file, or of a Kaldi folder.

    Every file named is opened, so that mistakes show before training.
    """
    if path.is_dir():
        rows = _kaldi_rows(path)
    elif path.suffix.lower() in (".json", ".jsonl"):
        rows = _json_rows(path)
    else:
        rows = _csv_rows(path)
    if not rows:
        raise InputError(f"{path}: lists no audio")

    titles = list(dict.fromkeys(title for row in rows for title in row.cells))
    with reported_at(path):
        id_title, wav_title, speaker_title = (_title_of(field, titles) for field in TITLES)
        spans = SpanColumns.find(titles, [row.cells for row in rows])

    files: dict[str, Recording] = {}
    segments: dict[str, Segment] = {}
    for row in rows:
        with reported_at(row.origin):
            wav = _required(row, wav_title, "wav")
            speaker = _name(_required(row, speaker_title, "spk_id"))
            name = _name(_required(row, id_title, "ID") if id_title else _default_id(row, wav, spans))
            if name in segments:
                raise InputError(f"duplicate ID {name!r}, first seen at {segments[name].origin}")
            if wav not in files:
                files[wav] = Recording.open(_locate(wav, data_folder, path))
            recording = spans.select_channel(row.cells, files[wav])
            if row.side and recording.channels > 1 and recording.channel is None:
                recording = recording.with_channel(channel_index("side", row.side))
            start, stop = spans.select_samples(row.cells, recording)
        segments[name] = Segment(name, speaker, recording, start, stop, row.origin, columns=row.cells)
    return list(segments.values())


def write_manifest(path: Path, segments: Sequence[Segment]) -> None:
    """Write the columns of SpeechBrain's VoxCeleb recipe, and `channel` if any segment is of one channel."""
    titles = ["ID", "duration", "wav", "start", "stop", "spk_id"]
    if any(segment.recording.channel is not None for segment in segments):
        titles.append("channel")
    text = io.StringIO()
    writer = csv.DictWriter(text, titles, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for segment in segments:
        wav = segment.recording.path
        row = {
            "ID": segment.id,
            "duration": f"{segment.seconds:.3f}",
            # A URL can spell a name that is not UTF-8.
            "wav": wav.as_uri() if UNDECODED.search(str(wav)) else wav,
            "start": segment.start,
            "stop": segment.stop,
            "spk_id": segment.speaker,
            "channel": segment.recording.channel,
        }
        writer.writerow(row)
    write_file(path, text.getvalue())


def clean_name(name: object) -> str:
    """macOS and Windows spell accents differently; a name is the same in either."""
    return unicodedata.normalize("NFC", str(name).strip())


def _title_of(field: str, titles: Sequence[str]) -> str | None:
    for spellings in TITLES[field]:
        found = [title for title in titles if compact(title) in spellings]
        check_single(found)
        if found:
            return found[0]
    return None


def _required(row: _Row, title: str | None, field: str) -> str:
    text = row.cells.get(title) if title else None
    if not text:
        raise InputError(f"no value for {field}")
    if "\n" in text or "\0" in text:
        raise InputError(f"a line break or NUL within {field}; is a quote left open?")
    return text


def _name(text: str) -> str:
    if UNDECODED.search(text):
        raise InputError(f"the name {text!r} is not valid text")
    return clean_name(text)


def _default_id(row: _Row, wav: str, spans: SpanColumns) -> str:
    parts = [DATA_ROOT.sub("", wav)]
    if spans.start:
        parts.append(row.cells.get(spans.start.title, ""))
    if spans.channel:
        parts.append(row.cells.get(spans.channel, ""))
    return "-".join(filter(None, parts))


def _locate(wav: str, data_folder: Path, manifest: Path) -> Path:
    """The file that a row names, in whichever system's spelling. If there is none, where it should have been."""
    if wav.endswith("|") or wav == "-":
        raise InputError(f"{wav!r} is a command, and commands are never run; convert the audio and list the files")
    if wav.startswith("file:///"):
        return Path(os.fsdecode(unquote_to_bytes(wav.removeprefix("file://"))))

    if DATA_ROOT.match(wav):
        roots = [data_folder]
    else:
        roots = [data_folder, manifest if manifest.is_dir() else manifest.parent, Path()]
    spellings = [wav]
    for text in (wav, wav.replace("\\", "/")):
        spellings += [unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    candidates = [root / DATA_ROOT.sub("", spelling) for root in roots for spelling in dict.fromkeys(spellings)]
    return next(filter(os.path.exists, candidates), candidates[0])


def _csv_rows(path: Path) -> list[_Row]:
    table = read_table(path, LIMIT, ",;\t|", _is_header)
    if table is None:
        raise InputError(f"{path}: no header line with the columns wav and spk_id (and optionally ID, start, stop)")
    with reported_at(path):
        _check_repeats(table.titles)
    rows = []
    for line, *cells in zip(table.lines, *table.columns, strict=True):
        by_title = {title: cell or "" for title, cell in zip(table.titles, cells, strict=True)}
        rows.append(_Row(f"{path} line {line}", by_title))
    return rows


def _is_header(line: Line) -> bool:
    titles = set(map(compact, line.cells))
    return all(any(titles.intersection(group) for group in TITLES[field]) for field in ("wav", "spk_id"))


def _check_repeats(titles: Sequence[str]) -> None:
    """Cells are kept by title, so one of two columns with the same title would be lost."""
    for title in filter(None, titles):
        is_field = any(compact(title) in group for groups in TITLES.values() for group in groups)
        if titles.count(title) > 1 and (is_field or is_channel(title) or time_column(title)):
            check_single([title] * titles.count(title))


def _json_rows(path: Path) -> list[_Row]:
    text = read_list(path, LIMIT, row_mark=b"\n" if path.suffix.lower() == ".jsonl" else b'"wav":')
    entries = _json_entries(path, text)
    if len(entries) > LIMIT.rows:
        raise InputError(f"{path}: longer than the limit of {LIMIT.rows:,} rows")
    rows = []
    for number, (name, entry) in enumerate(entries, 1):
        origin = f"{path} entry {number}" if name is None else f"{path} entry {number} ({name})"
        if not isinstance(entry, _JsonObject):
            raise InputError(f'{origin}: expected {{"ID": {{"wav": ..., "spk_id": ...}}, ...}}')
        with reported_at(origin):
            cells = _json_cells(entry)
        if name is not None:
            cells = {title: cell for title, cell in cells.items() if compact(title) not in TITLES["ID"][0]}
            cells["ID"] = name
        rows.append(_Row(origin, cells))
    return rows


def _json_entries(path: Path, text: str) -> list[tuple[str | None, Any]]:
    """Each entry with its ID: from an object of entries, or with None from an array or from one entry a line."""
    decoder = json.JSONDecoder(object_pairs_hook=_JsonObject)
    next_value = re.compile(r"\S")
    values = []
    position = 0
    while found := next_value.search(text, position):
        try:
            value, position = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            raise InputError(f"{path} line {error.lineno}: not valid JSON ({error.msg})") from None
        values.append(value)

    if len(values) == 1:
        [whole] = values
        if isinstance(whole, _JsonObject) and all(isinstance(entry, _JsonObject) for _, entry in whole):
            return whole
        if type(whole) is list:
            values = whole
    return [(None, value) for value in values]


def _json_cells(entry: _JsonObject) -> dict[str, str]:
    pairs = []
    for title, value in entry:
        # SpeechBrain writes a part of a file as "wav": {"file": ..., "start": ..., "stop": ...}.
        if isinstance(value, _JsonObject) and compact(title) in TITLES["wav"][0]:
            pairs += [(title if key == "file" else key, inner) for key, inner in value]
        else:
            pairs.append((title, value))
    cells = {title: "" if value is None else str(value).strip() for title, value in pairs}
    if len(cells) < len(pairs):
        different = {(title, str(value)) for title, value in pairs}
        _check_repeats([title for title, _ in different])
    return cells


def _kaldi_rows(folder: Path) -> list[_Row]:
    wavs = _kaldi_table(folder / "wav.scp", ["recording", "wav"])
    speakers = _kaldi_table(folder / "utt2spk", ["ID", "spk_id"])
    if (folder / "segments").exists():
        utterances = _kaldi_table(folder / "segments", ["ID", "recording", "start_time", "end_time"], "channel")
    else:
        utterances = wavs
    calls = {}
    if (folder / "reco2file_and_channel").exists():
        calls = _kaldi_table(folder / "reco2file_and_channel", ["recording", "file", "side"])

    sexes = {}
    if (folder / "spk2gender").exists():
        sexes = {name: row.cells["sex"] for name, row in _kaldi_table(folder / "spk2gender", ["spk_id", "sex"]).items()}

    for name, row in speakers.items():
        if name not in utterances:
            raise InputError(f"{row.origin}: {name!r} has no audio in wav.scp or segments")
    rows = []
    for name, row in utterances.items():
        recording = clean_name(row.cells["recording"])
        if recording not in wavs:
            raise InputError(f"{row.origin}: the recording {recording!r} is not in wav.scp")
        if name not in speakers:
            raise InputError(f"{row.origin}: {name!r} is not in utt2spk")
        side = calls[recording].cells["side"] if recording in calls else ""
        side = {"1": "A", "2": "B"}.get(side, side)  # this file alone counts from 1
        cells = row.cells | wavs[recording].cells | speakers[name].cells
        if sexes:
            cells["sex"] = sexes.get(clean_name(cells["spk_id"]), "")
        rows.append(_Row(row.origin, cells, side))
    return rows


def _kaldi_table(path: Path, fields: list[str], optional: str | None = None) -> dict[str, _Row]:
    """A file's rows by their first field. The last field takes the rest of its line, so a path may hold spaces."""
    titles = [*fields, optional] if optional else fields
    rows: dict[str, _Row] = {}
    for number, line in enumerate(read_list(path, LIMIT).split("\n"), 1):
        values = line.strip().split(maxsplit=len(titles) - 1)
        if not values:
            continue
        origin = f"{path} line {number}"
        if len(values) < len(fields):
            raise InputError(f"{origin}: expected {len(fields)} fields: {' '.join(fields)}")
        key = clean_name(values[0])
        if key in rows:
            raise InputError(f"{origin}: duplicate ID {key!r}, first seen at {rows[key].origin}")
        rows[key] = _Row(origin, dict(zip(titles, values, strict=False)))
    return rows
