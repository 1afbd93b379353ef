"""A GPU's rules about devices, on a CPU.

Within `PretendGPU`, memory that is asked for on "cuda" is ordinary memory with a mark. Tensors in it say that they are
on the GPU, and torch's errors for mixing devices are raised. It cannot show a GPU's rounding, speed or missing kernels.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda:0")
CPU = torch.device("cpu")
# These take tensors from either device.
ACROSS_DEVICES = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "expand_as", "view_as", "reshape_as"}
INDEXING = {"__getitem__", "__setitem__"}
NEED_THE_CPU = {"numpy", "__array__"}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().is_on_gpu = True
    return result


class PretendGPU(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu"):
            return self._move(*args, **kwargs) if name == "to" else self._move(args[0], CPU)

        inputs = tensors_in((args, kwargs))
        on_gpu = any(map(is_on_gpu, inputs))
        if on_gpu and name in ACROSS_DEVICES:
            return function(*args, **kwargs)
        if on_gpu:
            self._check(name, args, inputs)
        if kwargs.get("device") is not None:
            on_gpu = torch.device(kwargs["device"]).type == "cuda"
            if on_gpu:
                kwargs["device"] = CPU
        result = function(*args, **kwargs)
        if on_gpu and name == "as_tensor":
            return self._move(result, GPU)
        return marked(result) if on_gpu else result

    def _attribute(self, getter, tensor):
        pretended = {"device": GPU, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", "")
        if name in pretended and is_on_gpu(tensor):
            return pretended[name]
        # Autograd makes gradients out of this mode's sight.
        return marked(getter(tensor)) if name == "grad" and is_on_gpu(tensor) else getter(tensor)

    def _move(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (GPU if is_on_gpu(args[0]) else CPU, args[0].dtype)
        device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = is_on_gpu(tensor) if device is None else device.type == "cuda"
        copy = copy or to_gpu != is_on_gpu(tensor)
        moved = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=memory_format or torch.preserve_format)
        return marked(moved) if to_gpu else moved

    def _check(self, name, args, inputs):
        if name in NEED_THE_CPU:
            raise TypeError("can't convert a cuda:0 tensor to numpy")
        if name in INDEXING:
            # A GPU tensor takes indices from either device, and a slice of any tensor takes values from either.
            indices = [index for index in tensors_in(args[1]) if index.ndim]
            inputs = [args[0], *filter(is_on_gpu, indices), *tensors_in(args[2:])] if indices else []
        is_in_place = name.endswith("_") and not name.endswith("__")
        must_be_on_gpu = [tensor for tensor in inputs if tensor.ndim or (is_in_place and tensor is args[0])]
        if not all(map(is_on_gpu, must_be_on_gpu)):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")
