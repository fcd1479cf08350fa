"""The built-in engines by name."""

from verification.core.experiment import Engine
from verification.engines.exact import Exact
from verification.engines.grid import Grid
from verification.engines.particles import Particles

BY_NAME: dict[str, Engine] = {engine.name: engine for engine in (Exact(), Grid(), Particles())}
DEFAULTS = ("exact", "particles")
"""From the most exact down."""


def engine_for(choice: str | Engine) -> Engine:
    return BY_NAME[choice] if isinstance(choice, str) else choice
