"""The matrix product that nearly all the time goes into."""

from functools import cache

import torch
from torch import Tensor

# oneDNN compiles a kernel for each new shape, which small or ragged products never earn back.
ONEDNN_MIN_WORK = 1 << 21
ONEDNN_ALIGNMENT = 64


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` at the full precision of the type."""
    if left.is_cuda:
        return _without_tf32(left, right)
    (rows, inner), columns = left.shape, right.shape[1]
    if (
        left.dtype == torch.float32
        and rows * inner * columns >= ONEDNN_MIN_WORK
        and max(inner, columns) >= ONEDNN_ALIGNMENT
        and (inner % ONEDNN_ALIGNMENT == 0 or columns % ONEDNN_ALIGNMENT == 0)
        and _onednn_is_faster()
    ):
        return _onednn(left, right)
    return left @ right


def _onednn(left: Tensor, right: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")


@cache
def _onednn_is_faster() -> bool:
    """MKL, behind `@`, leaves AMD's wide vectors unused.

    The processor decides rather than a stopwatch, so that a seed always gives the same bits.
    """
    try:
        probe = torch.arange(4.0).view(2, 2)
        return "AMD" in torch.cpu.get_capabilities()["cpu_name"] and _onednn(probe, probe).equal(probe @ probe)
    except (AttributeError, KeyError, RuntimeError):
        return False


def _without_tf32(left: Tensor, right: Tensor) -> Tensor:
    """SpeechBrain switches TF32 on for everyone; its 10-bit mantissa ruins an expanded square."""
    matmul = torch.backends.cuda.matmul
    allowed, matmul.allow_tf32 = matmul.allow_tf32, False
    try:
        return left @ right
    finally:
        matmul.allow_tf32 = allowed
