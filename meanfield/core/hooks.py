"""Noticing a member of a model that was meant as a hook, and that no engine would ever call."""

import contextlib
import difflib
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import TypeVar

M = TypeVar("M")
HOOKS = {"drift": 4, "noise": 4, "field": 3, "objective": 2, "monitors": 1, "validate": 1}
"""Each with its number of arguments as a method."""
ATTRIBUTES = ("state", "periods")
UNSUPPORTED = ("jump", "common_noise", "domain")


def refuse_stray_hooks(model: M, base: type, evaluate: Callable[[M], object]) -> None:
    """Raise if `model` has a member that is named like a hook, is none, and is never read.

    A parameter `period` or a helper `jump` that the model itself uses is fine.

    Args:
        base: the class whose members are not the user's.
        evaluate: runs the equation of a model, to show what that reads.
    """
    cls: type = type(model)
    suspects = dict(_suspects(cls, base))
    if not suspects:
        return

    def note_reading(self: M, name: str) -> object:
        suspects.pop(name, None)
        return object.__getattribute__(self, name)

    watching = type(cls.__name__, (cls,), {"__getattribute__": note_reading})
    watched: M = object.__new__(watching)
    vars(watched).update(vars(model))
    with contextlib.suppress(TypeError):  # The missing drift of a model that has `drfit`.
        evaluate(watched)
    for name, hook in suspects.items():
        reason = f"no engine runs {hook} yet" if hook in UNSUPPORTED else f"the hook is spelt {hook}"
        raise TypeError(
            f"{cls.__name__}.{name} would be ignored: {reason}. If it is a helper or a parameter, "
            "use it in the model or give it another name."
        )


@functools.lru_cache(128)
def _suspects(cls: type, base: type) -> list[tuple[str, str]]:
    """The members that resemble a missing hook and that no method mentions, each with that hook."""
    members: dict[str, object] = {}
    for owner in reversed(cls.__mro__):
        if owner not in base.__mro__:
            members |= dict.fromkeys(inspect.get_annotations(owner)) | dict(vars(owner))
    known = {*HOOKS, *ATTRIBUTES, *(kind.hook for kind in getattr(cls, "extra_terms", ()))}
    own = (member for name, member in members.items() if not name.startswith("__"))
    used = known | {name for member in own for name in _mentioned(member)}
    missing = [*(known - members.keys()), *UNSUPPORTED]
    return [
        (name, hook)
        for name, member in members.items()
        if name not in used and not name.startswith("_")
        for hook in difflib.get_close_matches(name.lower(), missing, 1, cutoff=0.8)
        if not inspect.isfunction(member) or HOOKS.get(hook) in (None, member.__code__.co_argcount)
    ]


def _mentioned(member: object) -> Iterator[str]:
    code = getattr(getattr(member, "fget", member), "__code__", member)
    if isinstance(code, types.CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            yield from _mentioned(constant)
