"""Cache keys for live objects: their settings, their weights and the code behind them."""

import threading
from contextlib import ContextDecorator, suppress
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
import xxhash

from .files import digest
from .sources import source_digest

# What these hold tells how a process is running at the moment, and not what it computes.
TRANSIENT_TYPES = (ContextDecorator, type(threading.Lock()), type(threading.RLock()))


def fingerprint(*objects: object) -> str:
    """A key that changes with the objects' attributes, their modules' source and whatever those modules import.

    Other code does not count, so pass the function or class that computes the result along with its inputs.
    An object with a method `cache_identity` is described by what that returns, in place of its attributes.
    """
    return digest(_describe(objects, ()))


def _describe(value: Any, parents: tuple[int, ...]) -> object:
    """Plain values whose `repr` tells all about `value`. `parents` holds the IDs of the objects around it."""
    if id(value) in parents:
        return "cycle"
    describe = partial(_describe, parents=(*parents, id(value)))
    if isinstance(value, TRANSIENT_TYPES):
        return describe(type(value))
    if hasattr(type(value), "cache_identity"):
        return describe((type(value), value.cache_identity()))
    match value:
        case None | int() | float() | str() | bytes():
            return value
        case torch.Tensor():
            return describe(value.detach().cpu().double().numpy())
        case torch.jit.ScriptModule():
            # Its attributes are handles to compiled objects, which differ from process to process.
            return getattr(value, "code", None), describe(dict(value.state_dict()))
        case np.ndarray():
            return value.shape, value.dtype.str, xxhash.xxh3_128_hexdigest(value.tobytes())
        case list() | tuple():
            return [describe(item) for item in value]
        case set() | frozenset():
            return sorted(repr(describe(item)) for item in value)
        case dict():
            return [(key, describe(item)) for key, item in value.items()]
        case partial():
            return describe((value.func, value.args, value.keywords))
        case MethodType():
            return describe((value.__func__, value.__self__))
        case FunctionType():
            # The bytecode tells apart lambdas of one module, and functions that have no source file.
            inputs = (value.__code__, value.__defaults__, value.__kwdefaults__, _closure(value))
            return value.__qualname__, source_digest(value.__module__ or ""), describe(inputs)
        case CodeType():
            return value.co_code, value.co_names, describe(value.co_consts)
        case type():
            return [
                (kind.__qualname__, source_digest(kind.__module__) or describe(_methods(kind)))
                for kind in value.__mro__
            ]
        case ModuleType():
            return value.__name__, source_digest(value.__name__)
        case BuiltinFunctionType():
            return value.__name__
    attributes = describe(vars(value)) if hasattr(value, "__dict__") else repr(value)
    return describe(type(value)), attributes


def _closure(function: FunctionType) -> list[object]:
    contents = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            contents.append(cell.cell_contents)
    return contents


def _methods(kind: type) -> list[FunctionType]:
    """What stands for the source of a class that has no file."""
    return [member for member in vars(kind).values() if isinstance(member, FunctionType)]
