"""The built-in engines, by name and in the order in which the default tries them."""

from verification.core.experiment import Engine
from verification.engines.exact import Exact, Moments
from verification.engines.grid import Grid
from verification.engines.particles import Particles

FROM_MOST_EXACT: tuple[Engine, ...] = (Moments(), Exact(), Grid(), Particles())


def engine_for(choice: str | Engine) -> Engine:
    return choice if isinstance(choice, Engine) else next(e for e in FROM_MOST_EXACT if e.name == choice)
