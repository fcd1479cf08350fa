"""Taking a value apart into a hashable outline, its traced arrays and the user's code, and building it again."""

import dataclasses
import enum
import functools
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from meanfield.runtime.fingerprints import describe

OUR_PACKAGES = frozenset({"meanfield", "particles", "verification"})
FIXED_PACKAGES = OUR_PACKAGES | {"builtins", "_operator", "equinox", "jax", "jaxlib", "numpy"}
"""Their functions read nothing that a user edits, so the function itself identifies what it computes."""
ATOMS = frozenset({type(None), type(...), type(NotImplemented), bool, int, str, bytes})


class Parts(NamedTuple):
    """What `build` puts into an outline's gaps."""

    arrays: Sequence[object]
    callables: Sequence[object]
    replace_class: Callable[[type], type] = lambda kind: kind


class Node(NamedTuple):
    """`make(label, parts, *children)` is the value."""

    make: Callable[..., object]
    label: object
    children: tuple["Node", ...] = ()

    def build(self, parts: Parts) -> Any:
        return self.make(self.label, parts, *(child.build(parts) for child in self.children))


class Slot:
    """Stands for the user's callable number `index` of an outline."""

    def __init__(self, index: int) -> None:
        self._index = index


class Outline:
    """`value`, with gaps for its tracers and for the user's callables.

    Attributes:
        root: equal for two values that differ only in the gaps.
        arrays: the tracers.
        callables: the user's functions and callable objects, after those that are `known` to its slots.
        classes: those of the Equinox modules met, ours and the user's.
        is_whole: false if some object may hide code or data, so that only tracing tells what it does.
    """

    def __init__(self, value: object, known: Sequence[object] = ()) -> None:
        self.arrays: list[jax.core.Tracer] = []
        self.callables = list(known)
        self.classes: set[type] = set()
        self.is_whole = True
        try:
            self.root = self._outline(value)
        except RecursionError:  # The value refers to itself.
            self.root = self._opaque(value)

    def _outline(self, value: Any) -> Node:
        kind = type(value)
        if kind in ATOMS:
            return Node(_constant, (kind, value))
        if isinstance(value, jax.core.Tracer):
            self.arrays.append(value)
            return Node(_array, len(self.arrays) - 1)
        if isinstance(value, float | complex | np.ndarray | np.generic | jax.Array):
            return Node(_numbers, _Numbers(describe(value), value))
        if isinstance(value, Slot):
            return Node(_callable, (value._index, None))
        if isinstance(value, type):
            self.is_whole &= is_fixed(value) or _is_plain_tuple(value)
            return Node(_constant, (type, value))
        if kind in (tuple, list) or (hasattr(kind, "_fields") and (is_fixed(kind) or _is_plain_tuple(kind))):
            return self._node(_sequence, kind, value)
        if kind is dict:
            return self._node(_dictionary, None, value.items())
        if kind is functools.partial:
            return self._node(_partial, None, (value.func, value.args, value.keywords))
        if isinstance(value, eqx.Module):
            self.classes.add(kind := original_class(value))
        elif not _is_ours(kind) or isinstance(value, enum.Enum) or not hasattr(value, "__dict__"):
            return self._leaf(value)
        return self._node(_instance, (kind, tuple(vars(value))), vars(value).values())

    def _leaf(self, value: Any) -> Node:
        is_data = not callable(value) or isinstance(value, jax.sharding.Mesh)
        if is_fixed(type(value)) and isinstance(value, Hashable) if is_data else is_fixed(value):
            return Node(_constant, (type(value), value))
        if isinstance(value, types.MethodType) and _is_ours(value.__func__):
            return self._node(_method, value.__func__, [value.__self__])
        if module := _home_of_our_closure(value):
            cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
            self.is_whole &= len(cells) == len(value.__closure__ or ())
            return self._node(
                _closure, (value.__code__, module), (value.__defaults__, value.__kwdefaults__, *cells)
            )
        extends_ours = any(map(_is_ours, type(value).__mro__))
        if is_data or extends_ours or not jax.tree_util.all_leaves([value]):
            return self._opaque(value)
        self.callables.append(value)
        source = value.__code__ if isinstance(value, types.FunctionType) else type(value)
        return Node(_callable, (len(self.callables) - 1, source))

    def _node(self, make: Callable[..., object], label: object, children: Iterable[object]) -> Node:
        return Node(make, label, tuple(map(self._outline, children)))

    def _opaque(self, value: object) -> Node:
        self.is_whole = False
        return Node(lambda *_: value, None)


def original_class(value: object) -> type:
    """The class of `value`, or the user's class for which that one stands in."""
    return vars(type(value)).get("_stands_for", type(value))


def is_fixed(value: object) -> bool:
    """Whether `value` is a class or function that one of `FIXED_PACKAGES` defines under its name."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not isinstance(module, str) or module.partition(".")[0] not in FIXED_PACKAGES:
        return False
    found: object = sys.modules.get(module)
    for step in (name or getattr(value, "__name__", "")).split("."):
        found = getattr(found, step, None)
    return found is value


def _is_ours(value: Any) -> bool:
    return is_fixed(value) and value.__module__.partition(".")[0] in OUR_PACKAGES


def _home_of_our_closure(value: object) -> str | None:
    """The name of the module of ours in which a lambda or nested function was written."""
    module = value.__globals__.get("__name__", "") if isinstance(value, types.FunctionType) else ""
    is_ours = module.partition(".")[0] in OUR_PACKAGES
    return module if is_ours and value.__globals__ is vars(sys.modules[module]) else None  # type: ignore[attr-defined]


def _is_plain_tuple(kind: type) -> bool:
    """Whether `kind` is a named tuple without methods, such as a model's `state`."""
    names = (name for name in vars(kind) if name[0] != "_" or name == "__call__")
    return kind.__bases__ == (tuple,) and set(names) <= set(getattr(kind, "_fields", ()))


@dataclasses.dataclass(frozen=True)
class _Numbers:
    contents: Hashable
    value: object = dataclasses.field(compare=False)


def _constant(label: tuple[type, object], parts: Parts) -> object:
    return label[1]


def _numbers(label: _Numbers, parts: Parts) -> object:
    return label.value


def _array(index: int, parts: Parts) -> object:
    return parts.arrays[index]


def _callable(label: tuple[int, object], parts: Parts) -> object:
    return parts.callables[label[0]]


def _sequence(kind: Any, parts: Parts, *items: object) -> object:
    return getattr(kind, "_make", kind)(items)


def _dictionary(label: None, parts: Parts, *items: tuple[Hashable, object]) -> object:
    return dict(items)


def _partial(
    label: None, parts: Parts, function: Callable[..., object], args: tuple, keywords: dict
) -> object:
    return functools.partial(function, *args, **keywords)


def _method(function: Callable[..., object], parts: Parts, owner: object) -> object:
    return types.MethodType(function, owner)


def _instance(label: tuple[type, tuple[str, ...]], parts: Parts, *values: object) -> object:
    instance: object = object.__new__(parts.replace_class(label[0]))
    vars(instance).update(zip(label[1], values, strict=True))
    return instance


def _closure(
    label: tuple[types.CodeType, str], parts: Parts, defaults: tuple, keywords: dict, *cells: object
) -> object:
    namespace = vars(sys.modules[label[1]])
    function = types.FunctionType(label[0], namespace, None, defaults, tuple(map(types.CellType, cells)))
    function.__kwdefaults__ = keywords
    return function
