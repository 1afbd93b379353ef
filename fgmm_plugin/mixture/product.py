"""The matrix product that nearly all the time goes into."""

import platform
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

# oneDNN compiles a kernel for each new shape, which small or ragged products never earn back.
ONEDNN_MIN_WORK = 1 << 21
ONEDNN_ALIGNMENT = 64
# It also copies the right matrix into its own layout, which takes longer than so few rows do.
ONEDNN_MIN_ROWS = 8
CPU_INFO = Path("/proc/cpuinfo")


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` for matrices or stacks of them, by the fastest route. Call it under `full_precision`."""
    if _suits_onednn(left, right) and _onednn_is_faster():
        return _onednn(left, right)
    return left @ right


def weighted_sums(weights: Tensor, values: Tensor) -> Tensor:
    """`weights @ values.mT`: for each row of weights [..., C, T], the sums of values [..., S, T]. [..., C, S]."""
    if _suits_onednn(weights, values.mT) and _onednn_is_faster():
        return _onednn(weights, values.mT)
    # MKL is faster with the components along the result's rows, since their number is round.
    return (values @ weights.mT).mT


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    if not left.is_cpu or left.dtype != torch.float32 or left.ndim > 2:
        return False
    rows, inner = left.shape
    columns = right.shape[1]
    is_large = rows * inner * columns >= ONEDNN_MIN_WORK and max(inner, columns) >= ONEDNN_ALIGNMENT
    is_aligned = inner % ONEDNN_ALIGNMENT == 0 or columns % ONEDNN_ALIGNMENT == 0
    return is_large and is_aligned and rows >= ONEDNN_MIN_ROWS


def _onednn(left: Tensor, right: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")


@cache
def _onednn_is_faster() -> bool:
    """MKL, behind `@`, leaves AMD's 512-bit vectors unused. With narrower ones it is the faster.

    The processor decides rather than a stopwatch, so that a seed always gives the same bits.
    """
    if not _is_amd() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    probe = torch.arange(4.0).view(2, 2)
    try:
        return _onednn(probe, probe).equal(probe @ probe)
    except (AttributeError, RuntimeError):  # the operator is private, and not in every build
        return False


def _is_amd() -> bool:
    description = CPU_INFO.read_text() if CPU_INFO.exists() else platform.processor()
    return "AuthenticAMD" in description
