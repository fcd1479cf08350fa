"""A counterexample as a program that stands alone."""

import ast
import builtins
import dataclasses
import enum
import functools
import inspect
import linecache
import re
import symtable
import sys
import textwrap
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import jax
import numpy as np

from meanfield.core.laws import Law
from meanfield.runtime.tracing import as_code
from verification.search.objects import arguments_of, is_library

LAMBDA = "<lambda>"
RESTORE = """def restored(kind, **attributes):
    instance = object.__new__(kind)
    vars(instance).update(attributes)
    return instance"""
"""For an object whose constructor does not take its attributes."""


def call_of(
    function: Callable[..., object], case: Mapping[str, object], code: Callable[[object], str] = as_code
) -> str:
    return f"{function.__name__}({', '.join(f'{name}={code(value)}' for name, value in case.items())})"


def script_for(function: Callable[..., object], case: Mapping[str, object]) -> str:
    """Quotes `function` and whatever of the user's it refers to, then prints its outcome for `case`."""
    script = _Script()
    script.quote(function, function.__name__, keep_decorators=False)
    result = f"result = {call_of(function, case, script.code)}"
    show = "print(verification.check(result) if isinstance(result, verification.Claim) else result)"
    header = "\n".join(
        sorted(
            {"import jax", "import verification", *script.imports}, key=lambda line: (line[0] == "f", line)
        )
    )
    return "\n\n".join(
        [header, 'jax.config.update("jax_enable_x64", True)', *script.definitions, f"{result}\n{show}\n"]
    )


class _Script:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.definitions: list[str] = []
        self.provided: set[str] = set()
        self.scope: dict[str, object] = {}
        """The names that the definitions quoted so far could see."""

    def quote(self, definition: Any, name: str, keep_decorators: bool = True) -> None:
        self.provided.add(name)
        self.definitions.append(self._source(definition, keep_decorators))
        if name != definition.__name__:
            self.definitions.append(f"{name} = {definition.__name__}")

    def _source(self, definition: Any, keep_decorators: bool = True) -> str:
        """The text of a class, a function or a lambda, once all that it refers to has been provided."""
        members = [*vars(definition).values()] if inspect.isclass(definition) else [definition]
        functions = [f for f in map(_function_in, members) if f and not is_library(f.__module__)]
        functions = functions if inspect.isclass(definition) else [inspect.unwrap(definition)]
        try:
            lines, node = _located(definition, functions, self.scope.get("__file__"))
        except (OSError, TypeError, SyntaxError, StopIteration):
            if not hasattr(definition, "_fields"):
                return f"...  # Define {definition.__name__} here: Python keeps no source for it.\n"
            self.imports.add("import collections")
            return f"{definition.__name__} = collections.namedtuple{definition.__name__, definition._fields}"
        if not keep_decorators:
            node.decorator_list = []
        scope = self.scope | vars(sys.modules.get(definition.__module__, builtins))
        # A class that was made inside a function keeps no scope, but it holds what its body named.
        held = [
            *members,
            *getattr(definition, "__bases__", ()),
            *inspect.get_annotations(definition).values(),
        ]
        scope |= {part.__name__: part for part in held if inspect.isclass(part)}
        for function in functions:
            if function.__code__.co_filename[:1] != "<" or function.__code__.co_filename in linecache.cache:
                scope |= function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        self.scope = scope
        for name in sorted(_outer_names(symtable.symtable(ast.unparse(node), "", "exec")) & scope.keys()):
            if scope[name] is not getattr(builtins, name, self):
                self.provide(name, scope[name])
        if isinstance(node, ast.Lambda):
            return ast.unparse(node)
        first = min(part.lineno for part in (node, *node.decorator_list))
        return textwrap.dedent("".join(lines[first - 1 : node.end_lineno])).rstrip()

    def provide(self, name: str, value: Any) -> None:
        if name in self.provided:
            return
        self.provided.add(name)
        if inspect.ismodule(value):
            self.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif home := _library_home(value):
            self.imports.add(
                f"from {home} import {value.__name__}" + f" as {name}" * (name != value.__name__)
            )
        elif inspect.isclass(value) or (inspect.isfunction(value) and not _is_lambda(value)):
            self.quote(value, name)
        else:
            self.definitions.append(f"{name} = {self.code(value)}")

    def code(self, value: Any) -> str:
        """An expression for `value`, once the classes and functions that it names have been provided."""
        if _is_lambda(value):
            return self._source(value)
        if inspect.ismethod(value):
            return f"{self.code(value.__self__)}.{value.__name__}"
        if callable(value) and hasattr(value, "__name__"):
            self.provide(value.__name__, value)
            return value.__name__
        if isinstance(value, enum.Enum):
            return f"{self.code(type(value))}.{value.name}"
        if isinstance(value, functools.partial):
            return self._call(functools.partial, value.func, *value.args, **value.keywords)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._call(type(value), *value)
        if isinstance(value, Law) and is_library(type(value).__module__):
            return self._call(type(value), *map(_as_list, arguments_of(value)))
        if hasattr(value, "__dict__") and (dataclasses.is_dataclass(value) or _is_users(value)):
            return self._object(value)
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key!r}: {self.code(item)}" for key, item in value.items()) + "}"
        if type(value) in (list, tuple):
            items_text = ", ".join(map(self.code, value))
            return (
                f"[{items_text}]" if isinstance(value, list) else f"({items_text}{',' * (len(value) == 1)})"
            )
        if isinstance(value, np.ndarray | jax.Array):
            self.imports.add(
                f"import {(module := 'numpy' if isinstance(value, np.ndarray) else 'jax.numpy')}"
            )
            return f"{module}.array({self.code(value.tolist())})"
        return f"float('{value}')" if isinstance(value, float) and not np.isfinite(value) else as_code(value)

    def _object(self, value: object) -> str:
        parameters = inspect.signature(type(value).__init__).parameters
        if dataclasses.is_dataclass(value) and type(value).__init__.__code__.co_filename[:1] == "<":
            given = {name: _as_list(item) for name, item in vars(value).items() if name in parameters}
            return self._call(type(value), **given)
        if RESTORE not in self.definitions:
            self.definitions.append(RESTORE)
        return "restored" + self._call(None, type(value), **vars(value))

    def _call(self, function: object, /, *arguments: object, **keywords: object) -> str:
        items = [
            *map(self.code, arguments),
            *(f"{name}={self.code(item)}" for name, item in keywords.items()),
        ]
        return f"{self.code(function) if function else ''}({', '.join(items)})"


def _as_list(value: object) -> object:
    """Models and laws take lists, which read better than arrays."""
    return value.tolist() if isinstance(value, np.ndarray) else value


def _is_users(value: object) -> bool:
    return not is_library(type(value).__module__)


def _function_in(member: Any) -> FunctionType | None:
    """The function behind a method, a property or a decorated function; None for any other member."""
    function = inspect.unwrap(getattr(member, "fget", None) or getattr(member, "__func__", member))
    return function if inspect.isfunction(function) else None


def _outer_names(table: symtable.SymbolTable) -> set[str]:
    """The names that this code reads and does not itself define."""
    is_class = table.get_type() == "class"  # Its body may bind a name to the outer one: `law = law`.
    names = {s.get_name() for s in table.get_symbols() if s.is_referenced() and (s.is_global() or is_class)}
    return names.union(*map(_outer_names, table.get_children()))


def _is_lambda(value: object) -> bool:
    return getattr(value, "__name__", "") == LAMBDA


def _located(definition: Any, functions: list[FunctionType], file: object) -> tuple[list[str], Any]:
    """The lines of its file or notebook cell, and its node there. A notebook's class is found by its methods."""
    own = [f for f in functions if f.__code__.co_qualname.startswith(definition.__qualname__)]
    anchor = own[0] if own else functions[0] if inspect.isfunction(definition) else definition
    try:
        lines, index = inspect.findsource(anchor)
    except (OSError, TypeError):
        lines, index = _last_class_named(definition.__name__, file)
    places: list[Any] = [(index + 1, len(lines[index]) - 1)]
    if inspect.isfunction(anchor):
        places = [(line, start) for line, _, start, end in anchor.__code__.co_positions() if end]

    def holds_it(node: Any) -> bool:
        body = node.body if isinstance(node, ast.Lambda) else node
        first = min((part.lineno, part.col_offset) for part in (body, *getattr(node, "decorator_list", ())))
        return any(first <= place <= (body.end_lineno, body.end_col_offset) for place in places)

    kinds = ast.Lambda | ast.FunctionDef | ast.ClassDef
    nodes = (node for node in ast.walk(ast.parse("".join(lines))) if isinstance(node, kinds))
    return lines, next(n for n in nodes if getattr(n, "name", LAMBDA) == definition.__name__ and holds_it(n))


def _last_class_named(name: str, file: object) -> tuple[list[str], int]:
    """Python records no place for a class without methods, so look in `file` and in the notebook's cells."""
    start = re.compile(rf"\s*class {re.escape(name)}\b")
    cells = (
        e[2]
        for path, e in reversed(linecache.cache.items())
        if len(e) == 4 and (path == file or e[1] is None)
    )
    return next((lines, index) for lines in cells for index, line in enumerate(lines) if start.match(line))


def _library_home(value: object) -> str | None:
    """The installed module that `value` can be imported from by its own name."""
    module = sys.modules.get(getattr(value, "__module__", ""))
    name = getattr(value, "__name__", "")
    if module is None or getattr(module, name, None) is not value or not is_library(module.__name__):
        return None
    package = module.__name__.partition(".")[0]
    return package if getattr(sys.modules[package], name, None) is value else module.__name__
