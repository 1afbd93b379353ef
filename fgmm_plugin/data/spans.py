"""Which part of a file a list's row means: the columns about time and channel.

Such a column is honoured or refused. To ignore one would be to use other audio than was asked for.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_high

from ..errors import InputError
from .segments import Recording

logger = logging.getLogger(__name__)

SAMPLES = "samples"
SECONDS = "seconds"
SECONDS_IN = {SECONDS: 1.0, "milliseconds": 0.001, "minutes": 60.0}
# Times are rounded, so a span may end a little after its file. The first is Kaldi's allowance.
OVERSHOOT_SECONDS = 0.5
SAMPLE_OVERSHOOT_SECONDS = 0.1
# As a count of samples, a typical span below this would be too short to hold a syllable.
MIN_TYPICAL_SAMPLES = 800

# Titles are matched in lower case, with only their letters and digits: "Start time (ms)" is "starttimems".
ROLES = {
    "start": "start|begin|beginning|beg|onset|offset|from|tmin|xmin",
    "stop": "stop|end|finish|to|until|tmax|xmax",
    "duration": "duration|dur|length|len|(?:n|num)(?=samples|frames)",
}
UNITS = {
    SECONDS: "s|secs?|seconds?",
    "milliseconds": "ms|msecs?|millis|milliseconds?",
    "minutes": "mins?|minutes?",
    SAMPLES: "samples?",
}
FILLER = "(?:segment|seg|utterance|utt|audio|speech|clip|chunk|timestamp|time|position|pos|index|idx|in|at|t)*"
CHANNEL = re.compile(r"(audio|wav|test|segment)?(channel|chan|chnl|ch|side)(id|index|idx|number|num|no|selector)?")
SIDES = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
# Titles that are about a position or a channel in some way that is not understood, and those that only look so.
UNCLEAR = re.compile(
    r"\b(start\w*|begin\w*|onset\w*|offset\w*|stop|end|ends|channel|track)\b"
    r"|^(times?|time ?stamps?|t ?[012]?|st|et|span|interval|range|from|to)( (s|secs?|seconds|ms|samples|frames?))?$"
)
HARMLESS = re.compile(r"\b(date|day|year|count|type|front end|back end)\b")
DATE = re.compile(r"\d{4}-\d\d-\d\d")

DECIMAL = re.compile(r"-?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
WHOLE = re.compile(r"(\d+|-1)([.,]0{1,2})?")
GROUPED = re.compile(r"[1-9]\d{0,2}([\s'\u2019]\d{3})+|[1-9]\d{0,2}(,\d{3}){2,}")
# Sixteen thousand, or sixteen?
THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class TimeColumn:
    """A column of positions or lengths. Its `unit` is None while nothing has settled it."""

    title: str
    role: str  # start, stop or duration
    unit: str | None

    def samples(self, cells: Mapping[str, str], rate: int) -> int | None:
        """The row's value as a number of samples at `rate`; None if its cell is empty."""
        text = cells.get(self.title)
        if not text:
            return None
        value = _count(text) if self.unit == SAMPLES else _time(text, self.unit)
        if value is None:
            raise InputError(
                f"{self.title} must be a number of {self.unit}, in plain digits; got {text!r}. "
                f"For another unit, title the column {self.role}_seconds, {self.role}_ms or {self.role}_sample"
            )
        if self.unit == SAMPLES or value == -1:
            return int(value)
        return round(value * SECONDS_IN[str(self.unit)] * rate)


@dataclass(frozen=True)
class SpanColumns:
    """The columns of one list that select audio. `end` holds stops or durations."""

    start: TimeColumn | None = None
    end: TimeColumn | None = None
    channel: str | None = None

    @classmethod
    def find(cls, titles: Sequence[str], rows: Sequence[Mapping[str, str]]) -> "SpanColumns":
        """What `titles` say; and where they give no unit, what the values in all `rows` leave possible."""
        columns = [column for column in map(time_column, titles) if column is not None]
        channels = [title for title in titles if is_channel(title)]
        understood = {column.title for column in columns} | set(channels)
        for title in titles:
            if title not in understood and is_unclear(title) and _may_select_audio(title, rows):
                raise InputError(
                    f"the column {title!r} seems to be about time or channel, but its meaning is unclear; title it "
                    "start_seconds, stop_seconds (or _ms, _sample) or channel, or remove it if it selects no audio"
                )
        check_single(channels)
        start, end = _start_and_end(columns)
        start, end = _with_units(start, end, rows)
        return cls(start, end, channels[0] if channels else None)

    def select_channel(self, cells: Mapping[str, str], recording: Recording) -> Recording:
        """The channel that a row names. With none named, the mix of all."""
        text = cells.get(self.channel, "") if self.channel else ""
        # Lhotse writes a list, which may be of all channels.
        if not text or text == str(list(range(recording.channels))):
            return recording
        return recording.with_channel(channel_index(str(self.channel), text.strip("[]")))

    def select_samples(self, cells: Mapping[str, str], recording: Recording) -> tuple[int, int]:
        """A row's start and stop, in the recording's own samples."""
        start = self.start.samples(cells, recording.rate) if self.start else None
        stop = self.end.samples(cells, recording.rate) if self.end else None
        if self.end and self.end.role == "duration" and stop not in (None, -1):
            # With no start, a duration only describes the file.
            stop = None if start is None else start + stop
        start = start or 0
        # SpeechBrain reads start = stop = 0, and Kaldi an end of -1, as "to the end".
        if stop is None or stop == -1 or start == stop == 0:
            stop = recording.length

        in_samples = self.end is not None and self.end.unit == SAMPLES
        overshoot = SAMPLE_OVERSHOOT_SECONDS if in_samples else OVERSHOOT_SECONDS
        is_inside = 0 <= start < min(stop, recording.length) and stop <= recording.length + overshoot * recording.rate
        if not is_inside:
            units = " and ".join(f"{column.title} in {column.unit}" for column in (self.start, self.end) if column)
            raise InputError(
                f"samples {start} to {stop} are not within {recording.path}, which has {recording.length} "
                f"(is the file truncated, or is it wrong to read {units}?)"
            )
        return start, min(stop, recording.length)


def compact(title: str) -> str:
    """A title without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", title.lower())


def check_single(titles: Sequence[str]) -> None:
    """Refuse several columns for one purpose."""
    if len(titles) > 1:
        raise InputError(f"the columns {list(titles)} mean the same; keep one, and rename or remove the rest")


def time_column(title: str) -> TimeColumn | None:
    """What a title says about time, if it is understood."""
    word = compact(title)
    for role, names in ROLES.items():
        for unit, spellings in UNITS.items():
            if re.fullmatch(f"{FILLER}({names}){FILLER}({spellings}){FILLER}", word):
                return TimeColumn(title, role, unit)
        if re.fullmatch(f"samples?({names})", word):
            return TimeColumn(title, role, SAMPLES)
        if re.fullmatch(f"{FILLER}({names}){FILLER}", word):
            return TimeColumn(title, role, SECONDS if "time" in word else None)
        if role == "duration" and re.fullmatch(f"{FILLER}({names}){FILLER}frames", word):
            return TimeColumn(title, role, "frames")
    return None


def is_channel(title: str) -> bool:
    """Whether a column names one channel of a file."""
    return CHANNEL.fullmatch(compact(title)) is not None


def is_unclear(title: str) -> bool:
    """Whether a title that is not understood may yet be about a position or a channel."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", title)
    words = spaced.lower().strip()
    return UNCLEAR.search(words) is not None and HARMLESS.search(words) is None


def channel_index(title: str, text: str) -> int:
    """The channel, counted from 0, that `text` names in the column `title`."""
    if text.lower() in SIDES:
        return SIDES[text.lower()]
    if "side" in title.lower():
        # Some count sides from 0, and some from 1.
        raise InputError(f"{title} must be A or B; got {text!r}. For numbers from 0, title the column channel")
    number = _count(text)
    if number is None or number < 0:
        raise InputError(
            f"{title} must be a number from 0, A or B, or left or right; got {text!r}. "
            "If the column selects no channel of the file, rename it (to channel_type, say)"
        )
    return number


def _may_select_audio(title: str, rows: Sequence[Mapping[str, str]]) -> bool:
    """An empty column does not, nor does one of dates."""
    return any(row.get(title) and not DATE.match(row[title]) for row in rows)


def _start_and_end(columns: list[TimeColumn]) -> tuple[TimeColumn | None, TimeColumn | None]:
    starts = [column for column in columns if column.role == "start"]
    stops = [column for column in columns if column.role == "stop"]
    durations = [column for column in columns if column.role == "duration"]
    # An offset is a start, except beside an onset.
    if any("onset" in compact(column.title) for column in starts):
        offsets = [column for column in starts if "offset" in compact(column.title)]
        starts = [column for column in starts if column not in offsets]
        stops += [replace(column, role="stop") for column in offsets]
    # SpeechBrain's duration, which stands alone or beside a stop, is only for sorting.
    ends = durations if starts and not stops else stops
    check_single([column.title for column in starts])
    check_single([column.title for column in ends])
    return next(iter(starts), None), next(iter(ends), None)


def _with_units(
    start: TimeColumn | None, end: TimeColumn | None, rows: Sequence[Mapping[str, str]]
) -> tuple[TimeColumn | None, TimeColumn | None]:
    columns = [column for column in (start, end) if column is not None]
    stated = {column.unit for column in columns} - {None}
    for column in columns:
        if column.unit == "frames" or (column.unit is None and stated - {SECONDS}):
            raise InputError(
                f"the unit of the column {column.title!r} is unclear; "
                f"title it {column.role}_seconds, {column.role}_ms or {column.role}_sample"
            )
    # SpeechBrain counts samples under these titles. Other tools use them, and all other titles, for seconds.
    may_be_samples = columns and all(compact(column.title) in ("start", "stop", "end") for column in columns)
    default = _unit_by_size([column.title for column in columns], rows) if may_be_samples else SECONDS

    if start and start.unit is None:
        start = replace(start, unit=default)
    if end and end.unit is None:
        end = replace(end, unit=default)
    return start, end


def _unit_by_size(titles: list[str], rows: Sequence[Mapping[str, str]]) -> str:
    """Samples, unless the list's typical span would then be absurdly short."""
    spans = []
    for row in rows:
        positions = [_size(row.get(title, "")) for title in titles]
        positions = [position for position in positions if position > 0]
        if len(positions) == 2:
            spans.append(abs(positions[1] - positions[0]))
        else:  # the row reaches an end of its file, which leaves one position to go by
            spans += positions
    if not spans or median_high(spans) >= MIN_TYPICAL_SAMPLES:
        return SAMPLES

    texts = [row.get(title, "") for row in rows for title in titles]
    fractional = [text for text in texts if text and not WHOLE.fullmatch(text)]
    if fractional and all(THOUSANDS_OR_DECIMALS.fullmatch(text) for text in fractional):
        raise InputError(
            f"{fractional[0]!r} could be seconds or thousands of samples; "
            "title the columns start_seconds and stop_seconds, or write samples in plain digits"
        )
    logger.info("%s: too small to count samples, so read as seconds", " and ".join(titles))
    return SECONDS


def _size(text: str) -> float:
    """A cell's number, whatever its unit; 0 if it holds none."""
    return _count(text) or _time(text, SECONDS) or 0


def _count(text: str) -> int | None:
    if whole := WHOLE.fullmatch(text):
        return int(whole[1])
    if GROUPED.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    return None


def _time(text: str, unit: str | None) -> float | None:
    if unit == "milliseconds" and THOUSANDS_OR_DECIMALS.fullmatch(text):
        return None
    if DECIMAL.fullmatch(text):
        return float(text.replace(",", "."))
    clock = CLOCK.fullmatch(text)
    if clock and unit == SECONDS:
        hours, minutes, seconds = clock.groups("0")
        return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    return None
