"""The two halves of `minimize`'s default, each without the other, for the optimisers' benchmarks."""

import numpy as np

from particles.optimize import MCBO, Adaptive, EffectiveSize, Geometric, Search


def without_momentum(dim: int) -> Adaptive:
    """Each iteration scatters the agents afresh about the consensus, which is an evolution strategy."""
    return Adaptive(MCBO(agents=Search(np.zeros(dim)).batch_size, sigma=1.0, beta=0.0, m=1e-30, gamma2=1.0))


def without_adaptation(spread: float, budget: int) -> MCBO:
    """M-CBO in the problem's own coordinates, with noise that falls to 1e-6 over the budget."""
    return MCBO(agents=64, sigma=Geometric(spread, 1e-6, budget // 64), beta=EffectiveSize(0.5))
