"""Nonlinear diffusion, aggregation, and samplers that approach a target density."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import meanfield as mf
from meanfield.monitors import Moment, Monitor, RelativeEntropy, Residual
from verification import AllOf, Bound, Claim, DecayRate, Grid, Identity, ItoIdentity, OnTwoGrids, PowerLaw
from verification.theorems.twins import WithConstant, with_false_variant


def porous_medium(power: float, engine: Grid) -> dict[str, Claim]:
    """For m = 2, Barenblatt's solution passes through 3 (1 - x²) / 4 at the time 1/9."""
    barenblatt = mf.Density(lambda x: 1 - x**2, -1, 1)
    spread = WithConstant(lambda power, model, t, mu: (1 + 9 * t) ** power / 5, np.float64(power))
    return {
        "Barenblatt": Identity("variance", spread, law=barenblatt, t_end=0.1, engine=engine),
        "Gaussian start": PowerLaw("variance", equals=power, law=mf.Gaussian(0, 0.2), engine="grid"),
    }


def virial(critical_mass: float) -> Monitor:
    return lambda model, t, mu: 4 * (1 - model.mass / critical_mass)


def blow_up(
    critical_mass: float, model: mf.KellerSegel, law: mf.Law, cells: int
) -> tuple[float, float, float]:
    """The mass, the time for which the solution lasts, and the time at which its variance would vanish."""
    latest = float(law.variances.sum()) / (4 * (model.mass / critical_mass - 1))
    reach = 6 * 48 / cells  # So many cells lie across [-6, 6], and both grids share their programs.
    try:
        mf.solve(model, law, t_end=2 * latest, cells=48, box=[(-reach, reach)] * 2, progress=False)
    except mf.BlowUp as error:
        return model.mass, error.time, latest
    return model.mass, 2 * latest, latest


PRECISION = np.array([[4.0, 1.5], [1.5, 1.0]])


def gap_in_precision(model: mf.Model, t: Array, mu: mf.Measure) -> Array:
    return jnp.linalg.norm(jnp.linalg.inv(mu.covariance()) - PRECISION)


def harmonic(x: Array) -> Array:
    return jnp.sum(x**2) / 2


def hypocoercivity(is_coercive: bool) -> dict[str, Claim]:
    def envelope(model: mf.KineticLangevin, t: Array, start: Array) -> Array:
        constant = 1 if is_coercive else (2 + model.friction) / (2 - model.friction)
        return constant * start * jnp.exp(-model.friction * t)

    entropy = RelativeEntropy(mf.Gaussian([0, 0], 1))
    return {
        "rate": DecayRate(entropy, equals=lambda model: model.friction),
        "constant": Bound(entropy, at_most=envelope),
    }


def stein_dissipation(factor: Array, model: mf.SVGD, t: Array, mu: mf.Measure) -> Array:
    def stein(x: Array) -> Array:
        """For the target N(0, 1) and the width 1, Stein's kernel is (x y + 1 - 2 r²) k(r), with r = x - y."""
        return mu.pairwise(lambda y: (x @ y + 1 - 2 * (x - y) @ (x - y)) * model.kernel(x - y))

    return -factor * mu.mean(stein)


def stein_residual(factor: float) -> Monitor:
    return Residual(RelativeEntropy(mf.Gaussian(0, 1)), WithConstant(stein_dissipation, np.float64(factor)))


CLAIMS = [
    *with_false_variant(
        AllOf(
            # The front needs so many cells, and each coarser grid on the way would be compiled in vain.
            porous_medium(2 / 3, Grid(box=[(-4, 4)], cells=1152)),
            model=mf.AggregationDiffusion(exponent=2),
            t_end=2,
            id="literature/porous-medium",
            title="A porous medium spreads like Barenblatt's solution",
            statement=r"Under $\partial_t \rho = \Delta \rho^m$ on the line, the variance of Barenblatt's solution "
            r"is a multiple of $t^{2 / (m + 1)}$, and that of other solutions grows like it.",
            source="Vázquez, The Porous Medium Equation: Mathematical Theory, 2007",
        ),
        "diffusive",
        "A porous medium, spreading like heat",
        "The variance grows like $t$.",
        cases=porous_medium(1, Grid()),
    ),
    *with_false_variant(
        ItoIdentity(
            Moment(2),
            virial(8 * np.pi),
            dims=[2],
            model=mf.KellerSegel(mass=30),
            id="literature/keller-segel",
            title="The virial identity of the Keller-Segel model",
            statement=r"For cells of mass $M$ in the plane, $\frac{d}{dt} \langle |x|^2 \rangle = 4 (1 - M / 8\pi)$. "
            r"So above the mass $8\pi$ no solution stays smooth.",
            source="Blanchet, Dolbeault and Perthame, Electron. J. Differential Equations 2006, no. 44",
        ),
        "unsymmetrised",
        "The virial identity, with each pair counted twice",
        r"The critical mass is $4\pi$.",
        rate=virial(4 * np.pi),
    ),
    *with_false_variant(
        OnTwoGrids(
            lambda setting, cells: blow_up(8 * np.pi, setting.model, setting.law, cells),
            cells=(36, 48),
            at_most=True,
            x_label="mass",
            y_label="lifetime",
            model=mf.KellerSegel(mass=10 * np.pi),
            law=mf.Gaussian([0, 0], 1),
            id="literature/keller-segel/blow-up",
            title="The Keller-Segel model blows up above the critical mass",
            statement=r"For $M > 8\pi$, a solution with the variance $V$ blows up by the time "
            r"$V / (4 (M / 8\pi - 1))$.",
            source="Blanchet, Dolbeault and Perthame, Electron. J. Differential Equations 2006, no. 44",
            note="The lifetime is extrapolated from the growth of the peak, until it is narrower than a cell.",
        ),
        "subcritical",
        "Blow-up above half the critical mass",
        r"For $M > 4\pi$, a solution with the variance $V$ blows up by the time $V / (4 (M / 4\pi - 1))$.",
        sides=lambda setting, cells: blow_up(4 * np.pi, setting.model, setting.law, cells),
        model=mf.KellerSegel(mass=6 * np.pi),
    ),
    *with_false_variant(
        DecayRate(
            gap_in_precision,
            equals=2,
            model=mf.EnsembleKalmanSampler(lambda x: x @ PRECISION @ x / 2),
            law=mf.Gaussian([1, -2], [3, 0.5]),
            t_end=2,
            id="literature/ensemble-kalman",
            title="The ensemble Kalman sampler has one rate for every Gaussian",
            statement=r"For a Gaussian posterior with precision $P$, the covariance $C$ has "
            r"$|C^{-1} - P| \sim e^{-2t}$, whatever $P$ is.",
            source="Garbuno-Inigo, Hoffmann, Li and Stuart, SIAM J. Appl. Dyn. Syst. 19, 2020",
        ),
        "langevin-rate",
        "The ensemble Kalman sampler, as slow as Langevin's",
        "The rate is twice the least eigenvalue of $P$.",
        equals=2 * np.linalg.eigvalsh(PRECISION)[0],
    ),
    *with_false_variant(
        AllOf(
            hypocoercivity(is_coercive=False),
            model=mf.KineticLangevin(harmonic, friction=1),
            law=mf.Gaussian([2, 0], [0.5, 1]),
            t_end=6,
            engine="exact",
            id="literature/hypocoercivity",
            title="Kinetic Langevin dynamics is hypocoercive",
            statement=r"In a unit harmonic well with friction $\gamma < 2$, the relative entropy $H$ decays at the "
            r"rate $\gamma$, and $H(t) \le C H(0) e^{-\gamma t}$ with $C = (2 + \gamma) / (2 - \gamma)$.",
            source="Villani, Hypocoercivity, 2009; for the sharp rate, Arnold and Erb, arXiv:1409.5425",
        ),
        "coercive",
        "Hypocoercivity, with the constant 1",
        r"$H(t) \le H(0) e^{-\gamma t}$.",
        cases=hypocoercivity(is_coercive=True),
    ),
    *with_false_variant(
        Identity(
            stein_residual(1),
            0,
            scale=1,
            model=mf.SVGD(harmonic),
            law=mf.Gaussian(1, 0.5),
            t_end=0.5,
            engine=Grid(box=[(-4, 6)]),
            id="literature/svgd",
            title="SVGD dissipates the kernel Stein discrepancy",
            statement=r"Along Stein variational gradient descent, the relative entropy $H$ to the target has "
            r"$H' = -\mathrm{KSD}^2$.",
            source="Liu, Stein variational gradient descent as gradient flow, NeurIPS 2017",
        ),
        "halved",
        "The dissipation of SVGD, halved",
        r"$H' = -\mathrm{KSD}^2 / 2$.",
        lhs=stein_residual(1 / 2),
    ),
]
