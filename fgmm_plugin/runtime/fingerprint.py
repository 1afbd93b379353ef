"""Cache keys for live objects: their settings, their weights and the source of their classes."""

import hashlib
import sys
from functools import cache, partial
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from .files import code_digest, digest, file_digest


def fingerprint(*objects: object) -> str:
    return digest(code_digest(), _describe(objects, ()))


def _describe(value: Any, parents: tuple[int, ...]) -> object:
    if id(value) in parents:
        return "cycle"
    inner = partial(_describe, parents=(*parents, id(value)))
    match value:
        case torch.Tensor():
            return inner(value.detach().cpu().double().numpy())
        case np.ndarray():
            return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        case list() | tuple():
            return [inner(item) for item in value]
        case set() | frozenset():
            return sorted(repr(inner(item)) for item in value)
        case dict():
            return [(key, inner(item)) for key, item in value.items()]
        case partial():
            return inner((value.func, value.args, value.keywords))
        case MethodType():
            return inner((value.__func__, value.__self__))
        case FunctionType():
            return (
                value.__qualname__,
                _source(value.__module__),
                inner([c.cell_contents for c in value.__closure__ or ()]),
            )
        case type():
            return [(kind.__qualname__, _source(kind.__module__)) for kind in value.__mro__]
        case ModuleType() | BuiltinFunctionType():
            return value.__name__
    return (inner(type(value)), inner(vars(value))) if hasattr(value, "__dict__") else repr(value)


@cache
def _source(module: str) -> str:
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return file_digest(path) if path.suffix == ".py" and path.is_file() else module
