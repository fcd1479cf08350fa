"""Recording the calls that a trace makes into the user's code, and tracing those calls alone later on."""

import collections
import contextlib
import contextvars
import dataclasses
import functools
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import equinox as eqx
import jax

from meanfield.runtime.compilation.outlines import Node, Outline, Parts, Slot, is_fixed, original_class
from meanfield.runtime.fingerprints import describe

_RECORDER: contextvars.ContextVar["Recorder | None"] = contextvars.ContextVar("recorder", default=None)


class Call(NamedTuple):
    """The outline of a function with its arguments, and the types of the arrays among them."""

    outline: Node
    arrays: tuple[jax.ShapeDtypeStruct, ...]


class Recorder:
    """Runs a function with stand-ins for the user's code, which note how they are used.

    The user's own code is handed the originals, so it cannot tell.

    Attributes:
        calls: each distinct call or attribute read.
        is_whole: whether repeating `calls` shows every change in the user's code that matters.
    """

    def __init__(self, function: Callable[[], object]) -> None:
        self._outline = Outline(function)
        self.is_paused = False
        self.calls: dict[Call, None] = {}
        self.is_whole = self._outline.is_whole

    def run(self) -> object:
        """The function's result."""
        stand_ins = [_StandIn(index) for index in range(len(self._outline.callables))]
        function = self._outline.root.build(Parts(self._outline.arrays, stand_ins, _watched_class))
        result = self.original(_run_under(self, function))
        self._examine(result)
        return result

    def record(self, function: Callable[..., object], /, *args: object, **keywords: object) -> object:
        """Note a call, and make it."""
        # Other arguments, such as a measure, are not copied: the engine may be watching them in turn.
        originals = [self.original(arg) if self._is_part(arg) else arg for arg in args]
        if self.is_paused:
            return function(*originals, **keywords)
        call = self._examine((function, args, keywords))
        arrays = (jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in call.arrays)
        self.calls[Call(call.root, tuple(arrays))] = None
        with unrecorded():  # Repeating this call repeats those that it makes.
            result = function(*originals, **keywords)
        self.is_whole &= all(map(is_fixed, self._examine(result).classes))
        return result

    def original(self, value: object) -> object:
        """`value` without stand-ins."""
        outline = Outline(value, self._outline.callables)
        return outline.root.build(Parts(outline.arrays, outline.callables))

    def _is_part(self, value: object) -> bool:
        return isinstance(value, Slot) or original_class(value) in self._outline.classes

    def _examine(self, value: object) -> Outline:
        """The outline of `value`. Code in it that has no stand-in could be called unnoticed."""
        outline = Outline(value)
        self.is_whole &= outline.is_whole and not outline.callables
        return outline


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """For diagnostics that call the same code as the computation itself: warm calls need not trace it twice."""
    if (recorder := _RECORDER.get()) is None or recorder.is_paused:
        yield
        return
    recorder.is_paused = True
    try:
        yield
    finally:
        recorder.is_paused = False


def replay(calls: Sequence[Call], callables: Sequence[object]) -> Hashable:
    """What the user's code computes now in each of `calls`. Equal values mean equal programs."""
    if not calls:
        return ()
    # Calls share their inputs by type, since each input costs time. Within a call they stay distinct.
    inputs: dict[tuple[jax.ShapeDtypeStruct, int], int] = {}
    positions: list[list[int]] = []
    results: list[Outline] = []
    for call in calls:
        seen: collections.Counter[jax.ShapeDtypeStruct] = collections.Counter()
        positions.append([])
        for array in call.arrays:
            seen[array] += 1
            positions[-1].append(inputs.setdefault((array, seen[array]), len(inputs)))

    def make_calls(*arrays: jax.Array) -> list[object]:
        for call, chosen in zip(calls, positions, strict=True):
            function, args, keywords = call.outline.build(Parts([arrays[at] for at in chosen], callables))
            results.append(Outline(function(*args, **keywords)))
        return [result.arrays for result in results]

    program = _run_under(None, lambda: jax.make_jaxpr(make_calls)(*(array for array, _ in inputs)))
    return describe(program, derivatives=True), *(result.root for result in results)


def own_members(kind: type) -> frozenset[str]:
    """The names of the methods, properties and constants that the user wrote in a module's class."""
    names = {name for base in kind.__mro__ if not _is_library(base) for name in vars(base)}
    names -= {field.name for field in dataclasses.fields(kind)}
    return frozenset(name for name in names if name == "__call__" or not name.startswith(("__", "_abc_")))


def _is_library(kind: type) -> bool:
    return is_fixed(kind) or kind.__module__ in ("abc", "collections.abc", "typing")


def _run_under(recorder: Recorder | None, function: Callable[[], object]) -> object:
    token = _RECORDER.set(recorder)
    try:
        return function()
    finally:
        _RECORDER.reset(token)


class _StandIn(Slot):
    def __call__(self, *args: object, **keywords: object) -> object:
        return _call(self, "__call__", *args, **keywords)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # JAX's transformations look for names and signatures.
            raise AttributeError(name)
        return _read(self, name)


def _watched_class(kind: type) -> type:
    is_users = issubclass(kind, eqx.Module) and not is_fixed(kind)
    return _subclass(kind, own_members(kind)) if is_users else kind


@functools.cache
def _subclass(kind: type, members: frozenset[str]) -> type:
    namespace: dict[str, object] = {name: property(functools.partial(_read, name=name)) for name in members}
    return type(kind)(
        kind.__name__, (kind,), namespace | {"_stands_for": kind, "__module__": kind.__module__}
    )


def _read(owner: object, name: str) -> object:
    """An attribute of a stand-in. A method is recorded when it is called, and anything else at once."""
    if (recorder := _RECORDER.get()) is None:
        raise AttributeError(f"{name} was read from a stand-in after its trace had ended.")
    value = getattr(recorder.original(owner), name, None)
    if isinstance(getattr(value, "__func__", value), types.FunctionType | jax.stages.Wrapped):
        return functools.partial(_call, owner, name)
    if (value := recorder.record(getattr, owner, name, NotImplemented)) is NotImplemented:
        raise AttributeError(name)
    return value


def _call(owner: object, name: str, /, *args: object, **keywords: object) -> object:
    if recorder := _RECORDER.get():
        return recorder.record(_call_method, owner, name, *args, **keywords)
    return _call_method(owner, name, *args, **keywords)  # In a replay, where the owner is the original.


def _call_method(owner: object, name: str, /, *args: object, **keywords: object) -> object:
    return getattr(owner, name)(*args, **keywords)
