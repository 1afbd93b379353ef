"""Reading frames from whatever holds them, a chunk at a time."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from .processes import ONE_PROCESS, Processes


class NotNumbersError(InputError, TypeError):
    """Values that are not real numbers. scikit-learn expects a `TypeError` for some, and a `ValueError` for others."""


class Frames(Protocol):
    """[T, D] values that can be read in slices: an array, a tensor, a memory map, a feature store."""

    @property
    def shape(self) -> Any: ...

    def __getitem__(self, span: slice, /) -> Any: ...


def as_frames(values: Any) -> Frames:
    """A caller's table as `Frames`. What can be sliced already is not copied."""
    if hasattr(values, "nnz") or getattr(values, "is_sparse", False):
        raise InputError("frames must be dense; got a sparse table")
    is_data_frame = hasattr(values, "columns")
    if is_data_frame or not hasattr(values, "shape"):
        try:
            values = np.asarray(values)
        except ValueError:
            raise InputError("frames must be a [frames, features] table; got frames of unequal lengths") from None
    _check_shape(tuple(values.shape))
    return values


def as_tensor(values: Any) -> Tensor:
    """Any array or tensor of real numbers, as float64 if it is that wide and otherwise as float32."""
    if not isinstance(values, Tensor):
        values = torch.from_numpy(_native_floats(values))
    if values.is_complex():
        raise _not_real(values.dtype, is_complex=True)
    values = values.detach()
    return values if values.dtype == torch.float64 else values.float()


def working_dtype(frames: Frames) -> torch.dtype:
    """The type that `as_tensor` gives these frames."""
    return as_tensor(frames[:1]).dtype


def chunks(frames: Frames, length: int, device: torch.device, processes: Processes = ONE_PROCESS) -> Iterator[Tensor]:
    """This process's share of the frames, as tensors [at most `length`, D]."""
    for start in processes.share(range(0, frames.shape[0], length)):
        yield as_tensor(frames[start : start + length]).to(device)


def check_finite(values: Tensor) -> None:
    """Blames the frames for any NaN or infinity in `values`, which were computed from them."""
    if not values.isfinite().all():
        raise InputError("the frames hold NaN or infinite values")


# These two put scikit-learn's words in their messages, which its checks look for.


def _check_shape(shape: tuple[int, ...]) -> None:
    expected = "frames must be a [frames, features] table"
    if len(shape) != 2:
        raise InputError(f"{expected}; got shape {shape}. Reshape your data to two dimensions")
    if 0 in shape:
        missing = "feature(s)" if shape[0] else "frame(s)"
        raise InputError(f"{expected}; got 0 {missing} (shape={shape}) while a minimum of 1 is required.")


def _not_real(dtype: object, is_complex: bool) -> NotNumbersError:
    remark = ". Complex data not supported" if is_complex else ""
    return NotNumbersError(f"expected real numbers; got {dtype}{remark}")


def _native_floats(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise _not_real(array.dtype, is_complex=array.dtype.kind == "c")
    is_wide = array.dtype.kind == "f" and array.dtype.itemsize >= 8
    try:
        # Torch takes no other byte order, and no read-only or unaligned memory.
        array = np.require(array, np.float64 if is_wide else np.float32, ["C", "W", "A"])
    except (TypeError, ValueError) as error:
        raise NotNumbersError(f"expected real numbers: {error}") from None
    # NumPy calls an array contiguous whatever the stride of an axis of length 1, such as a reversed one.
    has_odd_stride = any(stride < 0 or stride % array.itemsize for stride in array.strides)
    return array.copy() if has_odd_stride else array
