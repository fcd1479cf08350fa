"""The phase transitions of the Kuramoto and Desai-Zwanzig models."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

import meanfield as mf
from verification.claims.computed import OnTwoGrids
from verification.core.claim import Assumption, Setting
from verification.theorems.classical import CLASSICAL
from verification.theorems.twins import with_false_variant

Curves = tuple[ArrayLike, ArrayLike, ArrayLike]
"""The abscissae, the measured values and the claimed ones."""

CIRCLE = mf.Uniform(-np.pi, np.pi)
KURAMOTO = mf.Kuramoto(coupling=0.7, diffusion=0.5, harmonics=[1, 0, 0])
COUPLINGS = np.array([1.1, 1.5, 2.0])
BETA_C = (math.gamma(1 / 4) / (2 * math.gamma(3 / 4))) ** 2
PLAIN = Assumption(
    r"$W = -\cos\theta$.", lambda m, _: np.trim_zeros(np.ravel(m.harmonics), "b").tolist() == [1]
)
SYMMETRIC = Assumption("$k = 1$, and there is no tilt.", lambda m, _: (m.coupling, m.tilt) == (1, 0))
THREE_MODES = Assumption("$W$ has three harmonics.", lambda m, _: np.size(m.harmonics) == 3)


def kuramoto_threshold(factor: float, setting: Setting, cells: int) -> Curves:
    diagram = mf.continuation(setting.model, setting.law, "coupling", to=1.1, cells=cells, step=0.3)
    return setting.model.diffusion, diagram.critical, factor * setting.model.diffusion


def bessel_order(ratio: float) -> float:
    """The positive root of r = I1(ratio r) / I0(ratio r)."""
    from scipy.optimize import brentq
    from scipy.special import i0e, i1e

    return float(brentq(lambda r: i1e(ratio * r) / i0e(ratio * r) - r, 1e-3, 1, xtol=1e-14))


def square_root_order(ratio: float) -> float:
    """The law of noiseless oscillators with Lorentzian frequencies."""
    return math.sqrt(1 - 2 / ratio)


def synchronised(formula: Callable[[float], float], setting: Setting, cells: int) -> Curves:
    states = mf.sweep(mf.steady_state, setting.model, setting.law, {"coupling": COUPLINGS}, cells=cells)
    return COUPLINGS, states.order_parameter, [formula(k / setting.model.diffusion) for k in COUPLINGS]


def mode_rates(power: int, setting: Setting, cells: int) -> Curves:
    """Each mode has a sine and a cosine. Those beyond the third decay faster than all of these."""
    model, k = setting.model, np.arange(1, 4)
    state = mf.steady_state(model, setting.law, cells=cells, modes=6)
    rates = k**power * model.coupling * np.array(model.harmonics) / 2 - k**2 * model.diffusion
    return np.arange(1, 7), state.growth_rates, np.sort(np.repeat(rates, 2))[::-1]


def double_well_threshold(claimed: float, setting: Setting, cells: int) -> Curves:
    """The critical beta, beta k Var there, and the number of steady states at the end of the range."""
    diagram = mf.continuation(
        setting.model, setting.law, "beta", to=2.4, cells=cells, box=[(-3, 3)], step=0.3
    )
    at_transition = diagram.isel(point=diagram.critical_point)
    product = at_transition.beta * setting.model.coupling * at_transition.variances[:, 0]
    measured = np.concatenate([diagram.critical, product, [np.isclose(diagram.beta, 2.4).sum()]])
    if len(measured) != 3:
        raise mf.NumericalError(f"There are {diagram.critical.size} transitions, not one.")
    return [1, 2, 3], measured, [claimed, 1, 3]


CLAIMS = [
    *with_false_variant(
        OnTwoGrids(
            functools.partial(kuramoto_threshold, 2),
            x_label="D",
            model=KURAMOTO,
            law=CIRCLE,
            hypotheses=[PLAIN],
            id="classical/kuramoto/threshold",
            title="Noisy oscillators synchronise at K = 2 D",
            statement=r"The uniform law loses its stability at $K_c = 2D$.",
            source=CLASSICAL,
        ),
        "halved",
        "Noisy oscillators that synchronise at K = D",
        r"$K_c = D$, as it would be if the noise were $\sqrt{D}\,dW$.",
        sides=functools.partial(kuramoto_threshold, 1),
    ),
    *with_false_variant(
        OnTwoGrids(
            functools.partial(synchronised, bessel_order),
            x_label="K",
            y_label="r",
            model=KURAMOTO,
            law=mf.Gaussian(0, 0.5),
            hypotheses=[PLAIN],
            id="classical/kuramoto/order",
            title="The order parameter of the synchronised state",
            statement=r"For $K > 2D$ there is a steady state with $r = I_1(Kr/D) / I_0(Kr/D) > 0$.",
            source=CLASSICAL,
        ),
        "square-root",
        "The order parameter by the law of noiseless oscillators",
        r"For $K > 2D$, $r = \sqrt{1 - 2D/K}$.",
        sides=functools.partial(synchronised, square_root_order),
    ),
    *with_false_variant(
        OnTwoGrids(
            functools.partial(mode_rates, 2),
            x_label="rank",
            y_label="growth rate",
            model=KURAMOTO.replace(coupling=2, harmonics=[1, 0.4, 0.7]),
            law=CIRCLE,
            hypotheses=[THREE_MODES],
            id="classical/kuramoto/modes",
            title="The spectrum of the uniform law",
            statement=r"For $W = -\sum_k a_k \cos k\theta$, mode $k$ grows at the rate $k^2 (K a_k / 2 - D)$.",
            source=CLASSICAL,
        ),
        "dropped-factor",
        "The spectrum of the uniform law, short of a factor k",
        r"Mode $k$ grows at the rate $k K a_k / 2 - k^2 D$.",
        sides=functools.partial(mode_rates, 1),
    ),
    *with_false_variant(
        OnTwoGrids(
            functools.partial(double_well_threshold, BETA_C),
            x_label="quantity",
            y_label="critical beta, beta k Var, steady states",
            model=mf.DesaiZwanzig(beta=1.9),
            law=mf.Gaussian(0, 0.5),
            hypotheses=[SYMMETRIC],
            id="classical/desai-zwanzig/threshold",
            title="One steady state becomes three",
            statement=r"The symmetric state splits into three where $\beta k \,\mathrm{Var} = 1$. For $k = 1$ that is "
            r"at $\beta_c = (\Gamma(1/4) / (2\Gamma(3/4)))^2 = 2.18844$.",
            source=CLASSICAL,
        ),
        "gaussian-closure",
        "The transition by Gaussian closure",
        r"For $k = 1$, $\beta_c = 3$, as a Gaussian approximation of the law predicts.",
        sides=functools.partial(double_well_threshold, 3),
    ),
]
