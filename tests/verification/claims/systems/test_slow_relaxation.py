"""A growth or a plateau refutes a claim about all times only where no slow relaxation fits."""

import jax.numpy as jnp
import pytest
from auditing.slow import Leaking, Wealth
from cases import Herd, Linear

import meanfield as mf
import verification as v
from meanfield.analysis.forcing import last_new_motion
from verification.claims.systems.symmetry import may_wander, wanders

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
    assert wanders(model, G(0, 1), 1.0) == may_wander(model, G(0, 1), 1.0) == expected


class Fenced(Pinned):
    fence: float = 0.0

    def drift(self, t, z, field):
        return field - z - self.pin * (z - jnp.clip(z, -self.fence, self.fence))


class Cancelling(Pinned):
    def field(self, z, mu):
        return z + (mu.mean() - z) * (mu.mean(lambda y: y**2 / 3) - mu.mean() ** 2 / 3)


@pytest.mark.parametrize(
    "model", [Pinned(pin=1e-12), Fenced(pin=1, fence=1e4), Fenced(pin=1e-6, fence=1e9), Cancelling()]
)
def test_a_symmetry_in_doubt_neither_refutes_nor_allows_support(model):
    assert may_wander(model, G(0, 1), 1.0)
    assert not wanders(model, G(0, 1), 1.0)


class Scheduled(mf.Model):
    pull: object
    variance: object = None

    def drift(self, t, z, field):
        return -self.pull(t) * z

    def noise(self, t, z, field):
        return 0 if self.variance is None else jnp.sqrt(self.variance(t))


@pytest.mark.parametrize(
    ("pull", "lowest", "highest"),
    [
        (lambda t: 1.0, 0, 0),
        (lambda t: 1 + jnp.cos(20 * t), 0, 0),
        (lambda t: 1 + jnp.exp(-3 * t), 0, 0),
        (lambda t: t**2, 0, 0),
        (lambda t: 1 / jnp.log(2 + 9 * t), 0, 0),
        (lambda t: jnp.tanh(t - 30), 31, 128),
        (lambda t: jnp.exp(-t / 1e4), 5e3, 1e5),
    ],
)
def test_the_last_new_motion_of_a_schedule(pull, lowest, highest):
    assert lowest <= last_new_motion(Scheduled(pull), G(0, 1), 1.0) <= highest


@pytest.mark.parametrize(
    ("claim", "model", "expected"),
    [
        (DECAYS, Scheduled(lambda t: jnp.tanh(t - 30)), "supported"),
        (DECAYS, Scheduled(lambda t: jnp.tanh(30 - t)), "refuted"),
        *((DECAYS, Scheduled(lambda t, p=p: (1 + t) ** -p), "inconclusive") for p in (0.001, 0.01, 0.02)),
        (v.DecayRate("variance", at_least=1), Scheduled(lambda t: 1 / (1 + t / 1e4)), "inconclusive"),
        (BOUNDED, Scheduled(lambda t: t / 200 - 1, lambda t: 1.0), "supported"),
        (BOUNDED, Scheduled(lambda t: 0.0, lambda t: (1 + t) ** -2 + 1e-6), "refuted"),
    ],
)
def test_a_schedule_is_followed_to_its_end(claim, model, expected):
    assert v.check(claim, model, G(0, 1), t_end=1, engine="moments").verdict == expected


def test_the_first_growth_from_a_point_is_no_power_law():
    claim = v.PowerLaw("variance", at_most=0)
    assert (
        v.check(claim, Linear(rate=0.01), mf.PointMass(0), t_end=1, dt=0.1, budget=0.05).verdict != "refuted"
    )


def test_an_iteration_is_followed_to_its_noise_floor():
    assert v.check(DECAYS, Linear(sigma=0.003), G(0, 1), t_end=1, dt=0.1, budget=0.1).verdict != "supported"


@pytest.mark.parametrize(("quantity", "expected"), [("variance", True), (mf.monitors.Moment(2), False)])
def test_only_what_ignores_a_free_centre_is_found_bounded(quantity, expected):
    finding = v.check(v.UniformInTime(quantity), Pinned(), G(0, 1), t_end=4, n=1000, dt=0.5, budget=0.05)
    assert (finding.verdict == "supported") == expected


def test_an_order_must_last_to_the_limit():
    """The variance at t = 10,000 is 1 / (2 rate) at the given values, and tends to 10,000."""
    claim = v.Order("variance", "rate", [0.1, 0.05, 0.025, 0.0125], equals=-1)
    assert v.check(claim, Linear(), mf.PointMass(0), t_end=1e4).verdict != "supported"


class Scaling(mf.Model):
    factor: float

    def update(self, t, z, field, xi):
        return self.factor * z + xi


@pytest.mark.parametrize(("factor", "expected"), [(0.5, "supported"), (1.3, "refuted")])
def test_a_few_iterations_are_continued(factor, expected):
    assert v.check(BOUNDED, Scaling(factor), G(0, 1), t_end=5, budget=0.1).verdict == expected


class Annealed(Scaling):
    def update(self, t, z, field, xi):
        return z - self.factor / (1 + t / 1000) * z + xi


def test_an_update_may_have_a_schedule():
    assert last_new_motion(Scaling(0.5), G(0, 1), 5) == 0
    assert 100 < last_new_motion(Annealed(0.5), G(0, 1), 5) < 1e4
