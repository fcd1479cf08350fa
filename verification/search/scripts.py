"""A counterexample as a program that stands alone."""

import ast
import builtins
import dataclasses
import inspect
import sys
import textwrap
import types
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from meanfield.core.laws import PointMass
from meanfield.runtime.compilation.outlines import OUR_PACKAGES
from meanfield.runtime.tracing import as_code

LAMBDA = "<lambda>"


def call_of(
    function: Callable[..., Any], case: Mapping[str, Any], code: Callable[[Any], str] = as_code
) -> str:
    return f"{function.__name__}({', '.join(f'{name}={code(value)}' for name, value in case.items())})"


def script_for(function: Callable[..., Any], case: Mapping[str, Any]) -> str:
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

    def quote(self, definition: Any, name: str, keep_decorators: bool = True) -> None:
        self.provided.add(name)
        self.definitions.append(self._source(definition, keep_decorators))
        if name != definition.__name__:
            self.definitions.append(f"{name} = {definition.__name__}")

    def _source(self, definition: Any, keep_decorators: bool = True) -> str:
        """The text of a class, a function or a lambda, once all that it refers to has been provided."""
        members = vars(definition).values() if inspect.isclass(definition) else [definition]
        functions = list(filter(inspect.isfunction, map(inspect.unwrap, filter(callable, members))))
        try:
            lines, node = _located(definition, functions)
        except (OSError, TypeError, SyntaxError, StopIteration):
            return f"...  # Define {definition.__name__} here: Python keeps no source for it.\n"
        if not keep_decorators:
            node.decorator_list = []
        scope = dict(vars(sys.modules.get(definition.__module__, builtins)))
        for function in functions:
            scope |= function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        names = [child for child in ast.walk(node) if isinstance(child, ast.Name)]
        local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        local |= {child.arg for child in ast.walk(node) if isinstance(child, ast.arg)}
        for name in sorted(({name.id for name in names} - local) & scope.keys()):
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
        if callable(value) and hasattr(value, "__name__"):
            self.provide(value.__name__, value)
            return value.__name__
        if dataclasses.is_dataclass(value):
            names = ["mean"] if isinstance(value, PointMass) else [f.name for f in dataclasses.fields(value)]
            keyword = isinstance(value, eqx.Module)
            items = (f"{name}=" * keyword + self._field(getattr(value, name)) for name in names)
            return f"{self.code(type(value))}({', '.join(items)})"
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

    def _field(self, value: Any) -> str:
        """Models and laws take lists, which read better."""
        return self.code(value.tolist() if isinstance(value, np.ndarray) else value)


def _is_lambda(value: Any) -> bool:
    return getattr(value, "__name__", "") == LAMBDA


def _located(definition: Any, functions: list[Any]) -> tuple[list[str], Any]:
    """The lines of its file or notebook cell, and its node there. A notebook's class is found by its methods."""
    own = [f for f in functions if f.__code__.co_qualname.startswith(definition.__qualname__)]
    anchor = own[0] if own else functions[0] if inspect.isfunction(definition) else definition
    lines, index = inspect.findsource(anchor)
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


def _library_home(value: Any) -> str | None:
    """The installed module that `value` can be imported from by its own name."""
    module = sys.modules.get(getattr(value, "__module__", ""))
    name = getattr(value, "__name__", "")
    if module is None or getattr(module, name, None) is not value or not _is_installed(module):
        return None
    package = module.__name__.partition(".")[0]
    return package if getattr(sys.modules[package], name, None) is value else module.__name__


def _is_installed(module: types.ModuleType) -> bool:
    """Whether the module is ours, Python's or an installed one, so that a script can import it anywhere."""
    package, path = module.__name__.partition(".")[0], str(getattr(module, "__file__", ""))
    return package != "__main__" and (
        package in OUR_PACKAGES | sys.stdlib_module_names or "-packages" in path
    )
