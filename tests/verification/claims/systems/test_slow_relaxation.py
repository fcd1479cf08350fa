"""A growth or a plateau refutes a claim about all times only where no slow relaxation fits."""

import jax.numpy as jnp
import pytest
from auditing.slow import Leaking, Wealth
from cases import Herd, Linear

import meanfield as mf
import verification as v
from verification.claims.systems.symmetry import wanders

G = mf.Gaussian
BOUNDED, DECAYS = v.UniformInTime("variance"), v.DecayRate("variance")


class BeneathAPeak(mf.Model):
    rate: float

    def drift(self, t, z, field):
        return -jnp.array([1, self.rate]) * z

    def noise(self, t, z, field):
        return jnp.array([0, 1e-3])


class Pinned(Herd):
    pin: float = 0.0

    def drift(self, t, z, field):
        return field - z - self.pin * z

    def noise(self, t, z, field):
        return self.sigma


@pytest.mark.parametrize(
    ("claim", "model", "expected"),
    [
        (BOUNDED, Leaking(1e-10, 0.0, 1.0), "supported"),
        (BOUNDED, Leaking(-1e-10, 0.0, 1.0), "refuted"),
        (BOUNDED, Wealth(0.5 + 1e-7, 1.0), "supported"),
        (BOUNDED, Wealth(0.5, 1.0), "refuted"),
        (DECAYS, Leaking(1e-9, 0.0, 0.0), "supported"),
        (DECAYS, Leaking(1e-8, 1.0, 0.0), "supported"),
        (DECAYS, Leaking(0.0, 1.0, 0.0), "refuted"),
        (DECAYS, Leaking(0.0, 0.0, 1.0), "refuted"),
        (DECAYS, Herd(sigma=(2 - 1e-6) ** 0.5), "supported"),
    ],
)
def test_exact_engines_follow_it_to_its_end(claim, model, expected):
    assert v.check(claim, model, G(1, 1), t_end=1).verdict == expected


@pytest.mark.parametrize(("rate", "expected"), [(1e-9, "supported"), (0.0, "refuted")])
def test_growth_beneath_an_early_peak_counts(rate, expected):
    assert v.check(BOUNDED, BeneathAPeak(rate), G([0, 0], [100, 1]), t_end=2).verdict == expected


@pytest.mark.parametrize(("rate", "expected"), [(1e-6, "inconclusive"), (5, "refuted")])
def test_particles_refute_only_an_explosion(rate, expected):
    assert v.check(BOUNDED, Linear(rate=rate), G(0, 1), t_end=5, dt=0.5, budget=0.1).verdict == expected


@pytest.mark.parametrize("claim", [v.DecayRate("means"), v.PowerLaw("means", at_most=-1)])
def test_a_metastable_state_on_the_grid_refutes_no_decay(claim):
    finding = v.check(claim, mf.DesaiZwanzig(beta=100, coupling=0), G(1, 0.01), t_end=1, budget=0.1)
    assert finding.verdict == "inconclusive"
    assert "metastable" in str(finding)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Pinned(), True),
        (mf.Kuramoto(2), True),
        (Pinned(pin=1e-6), False),
        (Pinned(sigma=0), False),
        (Herd(), False),
    ],
)
def test_the_centre_wanders_under_a_symmetry_and_a_constant_noise(model, expected):
    assert wanders(model, G(0, 1), 1.0) == expected
