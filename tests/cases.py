"""Models and reference values that several test files use."""

import contextlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import meanfield as mf
from verification.theorems.mcbo.setting import model_with as mcbo


class Herd(mf.Model):
    """Its variance decays at the rate 2 pull - sigma²."""

    pull: float = 1.0
    sigma: float = 0.5

    def field(self, z, mu):
        return mu.mean()

    def drift(self, t, z, field):
        return -self.pull * (z - field)

    def noise(self, t, z, field):
        return self.sigma * (z - field)


class Linear(mf.Model):
    """dz = (push - rate z) dt + sigma dW."""

    rate: float = 1.0
    sigma: Any = 1.0
    push: float = 0.0

    def drift(self, t, z, field):
        return self.push - self.rate * z

    def noise(self, t, z, field):
        return self.sigma


class Circle(Linear):
    periods = 2 * np.pi


class Correlated(Linear):
    def noise(self, t, z, field):
        return mf.MatrixNoise(jnp.array([[1.0, 0.0], [0.6, 0.5]]))


def model_of(drift, noise=lambda t, z, field: 0.0, field=lambda z, mu: mu.mean()):
    methods = {"drift": drift, "noise": noise, "field": field}
    return type("Given", (mf.Model,), {name: staticmethod(method) for name, method in methods.items()})()


class Oracle(NamedTuple):
    """Rows of (mean theta, mean omega, consensus, energy) at ORACLE_TIMES."""

    model: mf.MomentumCBO
    law: mf.Gaussian
    rows: list


def oracle_columns(result):
    return np.concatenate([result.means, result.consensus, result.energy.values[..., None]], axis=-1)


# From a separate implementation of the moment equations, by two integrators that agree to 2e-12.
ORACLE_TIMES = [0.5, 1, 2, 5]
ORACLES = {
    "Q1": Oracle(
        mcbo(mf.Quadratic(0, 1), beta=1, m=1, gamma1=1, gamma2=1, sigma=0.5, decay=0),
        mf.Gaussian([2, 0], [[1, 0], [0, 1]]),
        [
            [1.5592972327, -0.2720353032, 1.0776854987, 1.6996000441],
            [1.2392971518, -0.2968341120, 0.9966855717, 1.0554023331],
            [0.8340327344, -0.2000189058, 0.7309496890, 0.5088352664],
            [0.3268829131, -0.0556405148, 0.2905523297, 0.1800138778],
        ],
    ),
    "Q2": Oracle(
        mcbo(mf.Quadratic(1, 2), beta=10, m=4, gamma1=2, gamma2=0.5, sigma=1, decay=1.5),
        mf.Gaussian([-1, 0.5], [[0.5, 0.1], [0.1, 2]]),
        [
            [0.7121522334, 1.9951691355, 0.9477256288, 0.8416020200],
            [1.4619360046, 1.3232168257, 1.1340421442, 0.4534497823],
            [1.4969831284, 0.0504456543, 1.3988972729, 0.1370616836],
            [1.2431327758, -0.0368850176, 1.2430822283, 0.0297367015],
        ],
    ),
    "R1": Oracle(
        mcbo(mf.Rastrigin(), beta=1, m=1, gamma1=1, gamma2=1, sigma=0.7, decay=0),
        mf.Gaussian([2, 0], [[1, 0], [0, 1]]),
        [
            [1.3924880084, -0.3770713673, 0.6986526110, 1.5633518128],
            [0.9311555779, -0.4230637365, 0.5631003919, 0.8701949566],
            [0.3012469758, -0.3096440669, 0.1333267233, 0.3521429017],
            [-0.0386468227, 0.0065836278, -0.0143941433, 0.2458027375],
        ],
    ),
    "DW1": Oracle(
        mcbo(mf.DoubleWell(), beta=2, m=1, gamma1=1, gamma2=1, sigma=0.5, decay=0),
        mf.Gaussian([0.5, 0], [[1, 0], [0, 1]]),
        [
            [0.2500487874, -0.1541171971, -0.0242459857, 1.2851896025],
            [0.0499993198, -0.1825733346, -0.1707352629, 0.8493247179],
            [-0.4395809746, -0.2446211458, -0.7101620935, 0.3485525892],
            [-1.0117421683, -0.0129622627, -0.9858938573, 0.1254078255],
        ],
    ),
    "B1": Oracle(
        mcbo(mf.GaussianWell(), beta=10, m=2, gamma1=1, gamma2=1, sigma=0.5, decay=0.5),
        mf.Gaussian([1.5, 0], [[1, 0], [0, 2]]),
        [
            [0.7852348587, -0.7386941298, 0.1690440011, 0.8722563918],
            [0.2277945177, -0.7102545180, 0.0833972800, 0.3455318639],
            [-0.2179871582, -0.2261666598, -0.1505552852, 0.0841175900],
            [-0.2245290933, 0.0130980548, -0.2208346165, 0.0269680833],
        ],
    ),
}


@contextlib.contextmanager
def compilations():
    """A list that gains an entry for each program that JAX prepares for compilation."""

    def note(event, seconds, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details)

    seen = []
    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
