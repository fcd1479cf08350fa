"""A counterexample as a program that stands alone."""

import ast
import builtins
import dataclasses
import inspect
import sys
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from meanfield.purity import is_library
from meanfield.results import as_code


def call_of(function: Callable[..., Any], case: Mapping[str, Any]) -> str:
    return f"{function.__name__}({', '.join(f'{name}={as_code(value)}' for name, value in case.items())})"


def script_for(function: Callable[..., Any], case: Mapping[str, Any]) -> str:
    """Quotes `function` and whatever of the user's it refers to, then prints its outcome for `case`."""
    script = _Script()
    script.quote(function, keep_decorators=False)
    for value in case.values():
        script.provide_parts(value)
    result = f"result = {call_of(function, case)}"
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

    def quote(self, definition: Any, keep_decorators: bool = True) -> None:
        self.provided.add(definition.__name__)
        try:
            source = textwrap.dedent(inspect.getsource(definition))
            node: Any = ast.parse(source).body[0]
        except (OSError, TypeError, SyntaxError):
            self.definitions.append(f"# Define {definition.__name__} here: Python keeps no source for it.")
            return
        if not keep_decorators:
            source, node.decorator_list = "\n".join(source.splitlines()[node.lineno - 1 :]), []
        methods = [definition, *vars(definition).values()] if inspect.isclass(definition) else [definition]
        scope = dict(vars(sys.modules.get(definition.__module__, builtins)))
        for method in filter(inspect.isfunction, map(inspect.unwrap, filter(callable, methods))):
            scope |= method.__globals__ | dict(inspect.getclosurevars(method).nonlocals)
        names = [child for child in ast.walk(node) if isinstance(child, ast.Name)]
        local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        local |= {child.arg for child in ast.walk(node) if isinstance(child, ast.arg)}
        for name in sorted(({name.id for name in names} - local) & scope.keys()):
            self.provide(name, scope[name])
        self.definitions.append(source.rstrip())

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
        elif inspect.isclass(value) or inspect.isfunction(value):
            self.quote(value)
        else:
            self.provide_parts(value)
            is_array = isinstance(value, np.ndarray)
            self.imports |= {"import numpy"} if is_array else set()
            self.definitions.append(
                f"{name} = {f'numpy.array({value.tolist()})' if is_array else as_code(value)}"
            )

    def provide_parts(self, value: Any) -> None:
        """The classes and functions that `as_code(value)` names."""
        if dataclasses.is_dataclass(value) and not inspect.isclass(value):
            self.provide(type(value).__name__, type(value))
            self.provide_parts([getattr(value, field.name) for field in dataclasses.fields(value)])
        elif isinstance(value, list | tuple):
            for item in value:
                self.provide_parts(item)
        elif callable(value) and hasattr(value, "__name__"):
            self.provide(value.__name__, value)


def _library_home(value: Any) -> str | None:
    """The installed module that `value` can be imported from by its own name."""
    module = sys.modules.get(getattr(value, "__module__", ""))
    name = getattr(value, "__name__", "")
    if module is None or getattr(module, name, None) is not value or not is_library(module.__name__):
        return None
    package = module.__name__.partition(".")[0]
    return package if getattr(sys.modules[package], name, None) is value else module.__name__
