"""What the search needs to know about the objects in a user's case."""

import dataclasses
import sys
from typing import Any

from meanfield.core.laws import PointMass
from meanfield.runtime.compilation.outlines import OUR_PACKAGES


def is_library(module: str | None) -> bool:
    """Whether the module is ours, Python's or an installed one, so that a script can import it anywhere."""
    name = module or "__main__"
    package, path = name.partition(".")[0], str(getattr(sys.modules.get(name), "__file__", ""))
    return package != "__main__" and (
        package in OUR_PACKAGES | sys.stdlib_module_names or "-packages" in path
    )


def arguments_of(law: Any) -> list[object]:
    """What the class of a built-in law takes to make it again."""
    return (
        [law.mean] if isinstance(law, PointMass) else [getattr(law, f.name) for f in dataclasses.fields(law)]
    )
