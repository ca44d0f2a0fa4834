"""A digest of what the user's own code does. Comments, layout, and lists or counters that it fills change nothing."""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_INSTALLED = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")} | {Path(__file__).parents[1]}
_FILLING = {"append", "extend", "add", "update", "setdefault", "pop"}
_REBINDING = ("STORE_GLOBAL", "STORE_DEREF")


def code_digest(thing: Any) -> str:
    return hashlib.sha256(repr(_described(thing, ())).encode()).hexdigest()[:16]


def is_own(definition: Any) -> bool:
    """Whether a function or class is the user's, and not a library's."""
    module = sys.modules.get(definition.__module__)
    if (file := getattr(module, "__file__", None)) is None:
        return definition.__module__ not in sys.builtin_module_names  # a notebook or the prompt has no file
    return definition.__module__ == "__main__" or not _INSTALLED.intersection(Path(file).parents)


def names_used(kind: type, operations: tuple[str, ...] = ("LOAD_", "STORE_")) -> set[str]:
    """By the user's own methods of a class, apart from its constructor."""
    members = (each for base in kind.__mro__ if is_own(base) for each in vars(base).items())
    codes = (member.__code__ for name, member in members if isinstance(member, FunctionType) and name != "__init__")
    steps = (step for code in codes for step in _instructions(code) if step.opname.startswith(operations))
    return {step.argval for step in steps if isinstance(step.argval, str)}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _instructions(step.argval) if isinstance(step.argval, CodeType) else [step]


def _described(thing: Any, above: tuple[int, ...]) -> Any:
    if thing is None or isinstance(thing, str | bytes | int | float | np.generic):
        return thing
    if isinstance(thing, ModuleType):
        return thing.__name__
    if id(thing) in above:
        return "itself"
    inner = partial(_described, above=(*above, id(thing)))
    if isinstance(thing, np.ndarray):
        return thing.tolist()
    if isinstance(thing, dict):
        return sorted((str(key), inner(value)) for key, value in thing.items())
    if isinstance(thing, list | tuple):
        return list(map(inner, thing))
    if isinstance(thing, set | frozenset):
        return sorted(repr(inner(each)) for each in thing)
    if isinstance(thing, partial):
        return inner([thing.func, thing.args, thing.keywords])
    if isinstance(thing, MethodType):
        return inner([thing.__func__, thing.__self__])
    if isinstance(thing, FunctionType | type) and not is_own(thing):
        return thing.__qualname__
    if isinstance(thing, FunctionType):
        return inner(_function_parts(thing))
    if isinstance(thing, type):
        state = names_used(thing, ("STORE_ATTR",))
        members = {name: each for name, each in vars(thing).items() if callable(each) or not name.startswith("__")}
        return inner([thing.__bases__, {name: each for name, each in members.items() if name not in state}])
    return inner([type(thing), _arguments(thing)])


def _function_parts(function: FunctionType) -> list[Any]:
    steps = list(_instructions(function.__code__))
    rebound = {step.argval for step in steps if step.opname in _REBINDING}
    fills = any(
        step.opname == "STORE_SUBSCR" or (isinstance(step.argval, str) and step.argval in _FILLING) for step in steps
    )
    outer = {step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
    outer |= inspect.getclosurevars(function).nonlocals
    read = {
        name: value
        for name, value in outer.items()
        if name not in rebound and not (fills and isinstance(value, list | dict | set))
    }
    return [[(step.opname, step.argval) for step in steps], function.__defaults__, function.__kwdefaults__, read]


def _arguments(instance: Any) -> dict[str, Any]:
    """What an object was made with, as far as it keeps that under the same names and never changes it."""
    if hasattr(instance, "get_config"):
        return {name: value for name, value in instance.get_config().items() if name != "name"}
    constructors = (vars(base).get("__init__") for base in type(instance).__mro__)
    names = {
        name for each in constructors if isinstance(each, FunctionType) for name in inspect.signature(each).parameters
    }
    names -= {"verbose", *names_used(type(instance), ("STORE_ATTR",))}
    given: dict[str, Any] = {name: getattr(instance, name, getattr(instance, f"_{name}", None)) for name in names}
    # Keras's callbacks turn this one's sign at their first use.
    return given | {"min_delta": abs(given["min_delta"])} if given.get("min_delta") else given
