"""How metrics and names are written for people."""

from dataclasses import dataclass

from ..evaluation import Comparison, Estimate


@dataclass(frozen=True)
class Metric:
    title: str
    in_percent: bool


# In the order in which they are shown.
METRICS = {
    "identification_error": Metric("Identification error", in_percent=True),
    "eer": Metric("EER", in_percent=True),
    "rocch_eer": Metric("ROCCH-EER", in_percent=True),
    "min_dcf": Metric("minDCF", in_percent=False),
    "actual_dcf": Metric("Actual DCF", in_percent=False),
    "cllr": Metric("Cllr", in_percent=False),
    "min_cllr": Metric("minCllr", in_percent=False),
    "false_accept_rate": Metric("False accepts", in_percent=True),
    "false_reject_rate": Metric("False rejects", in_percent=True),
}
NOISES = {"white": "white noise", "pink": "pink noise", "babble": "babble", "noise": "recorded noise"}
SETTING_TITLES = {
    "n_components": "Components",
    "frontend": "Front end",
    "score_norm": "Normalisation",
    "relevance": "Relevance factor",
    "sample_rate": "Sample rate (Hz)",
}


def title(metric: str) -> str:
    """The metric's name, with its unit."""
    shown = METRICS[metric]
    return f"{shown.title} (%)" if shown.in_percent else shown.title


def heading(comparison: Comparison, condition: str) -> str:
    """Above a plot or a table, such as "AN4, white noise at 10 dB"."""
    if not comparison.has_own_conditions:
        return comparison.data.heading()
    kind, *details = condition.split(":", 2)
    if kind in NOISES:
        snr, *path = details
        condition = " ".join([NOISES[kind], *path, f"at {snr} dB"])
    return comparison.data.heading(condition)


def setting_title(key: str) -> str:
    """A setting's name on a plot or in a table's head."""
    return SETTING_TITLES.get(key, key)


def number(metric: str, value: float, signed: bool = False) -> str:
    """In the unit that `title` gives."""
    sign = "+" if signed else ""
    if METRICS[metric].in_percent:
        return f"{100 * value:{sign}z.2f}"
    return f"{value:{sign}z.3f}"


def with_interval(metric: str, estimate: Estimate | None, signed: bool = False) -> str:
    """Such as "4.20 [3.10, 5.40]"; empty for None."""
    if estimate is None:
        return ""
    value, low, high = (number(metric, each, signed) for each in (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]"


def printable(text: str) -> str:
    """With escapes in place of the bytes of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
