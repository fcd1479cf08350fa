"""Rates without a value, power laws, thresholds and regions, each against a closed form."""

import jax.numpy as jnp
import numpy as np
import pytest
from cases import Herd, Linear
from known_truths import FALSE, OPEN, TRUE, G, Oscillator, SelfDamped, first_mean, verdict
from matplotlib import pyplot

import meanfield as mf
import verification as v


@pytest.mark.parametrize("t_end", [1e-3, 2])
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Herd(), TRUE),
        (Herd(sigma=1.414), TRUE),
        (Herd(sigma=1.415), FALSE),
        (Herd(pull=2, sigma=2), FALSE),
        (Linear(sigma=1e-3), FALSE),
        (SelfDamped(), FALSE),
    ],
)
def test_whether_some_rate_exists(model, expected, t_end):
    assert verdict(v.DecayRate("variance"), model, G(0, 1), t_end) == expected


def test_particles_find_a_rate_and_take_no_power_for_one():
    claim = v.DecayRate("variance")
    assert verdict(claim, Herd(), G(0, 1), 1, engine="particles") == TRUE
    assert verdict(claim, SelfDamped(), G(0, 1), 1, engine="particles", budget=0.2) == OPEN


def test_a_finding_gives_the_rate_and_the_prefactor():
    # The mean is 2 exp(-t / 2) (cos wt + sin(wt) / 2w), with w² = 3/4.
    finding = v.check(v.DecayRate(first_mean), Oscillator(1.0), G([2, 0], 1), t_end=1)
    numbers = finding.evidence[0].numbers
    assert numbers["measured"] == pytest.approx(0.5, rel=1e-3)
    assert numbers["prefactor"] == 2 * numbers["relative_prefactor"] == pytest.approx(4 / 3**0.5, rel=0.02)


class Fading(mf.Model):
    """The variance is (1 + t)^power (1 + log(1 + t))^logs (1 + extra / sqrt(1 + t))."""

    power: float
    logs: float = 0.0
    extra: float = 0.0

    def drift(self, t, z, field):
        slow = self.logs / (1 + jnp.log1p(t)) - self.extra / 2 / (jnp.sqrt(1 + t) + self.extra)
        return (self.power + slow) / (2 + 2 * t) * z

    def noise(self, t, z, field):
        return 0.0


@pytest.mark.parametrize(
    ("model", "claim", "expected"),
    [
        (SelfDamped(), {}, TRUE),
        (SelfDamped(), {"equals": -1}, TRUE),
        (SelfDamped(), {"at_most": -1}, TRUE),
        (SelfDamped(), {"at_least": -1}, TRUE),
        (SelfDamped(), {"at_most": -1.01}, FALSE),
        (SelfDamped(), {"at_least": -0.99}, FALSE),
        (Fading(2 / 3), {"equals": 2 / 3}, TRUE),
        (Fading(2 / 3), {}, FALSE),
        (Fading(-1, extra=1), {"at_most": -0.9}, TRUE),
        (Fading(-1, extra=1), {"equals": -1.1}, FALSE),
        (Fading(-2, logs=1), {"at_most": -2}, OPEN),
        (Fading(-2, logs=1), {"equals": -2}, TRUE),
        (Fading(0, logs=-1), {}, OPEN),
        (Linear(sigma=0.5), {}, FALSE),
        (Herd(), {"at_most": -3}, TRUE),
        (Herd(), {"equals": -3}, FALSE),
        (Herd(sigma=2), {"at_most": 3}, FALSE),
    ],
)
def test_power_laws(model, claim, expected):
    assert [verdict(v.PowerLaw("variance", **claim), model, G(0, 1), t) for t in (1e-3, 2)] == [expected] * 2


class Waving(Fading):
    """With s = log(1 + t), the variance is exp(power s + sin(0.6 s) / 6 + extra sqrt(1 + s)) (1 + s / 30)^logs."""

    def drift(self, t, z, field):
        s = jnp.log1p(t)
        slow = self.logs / (30 + s) + self.extra / 2 / jnp.sqrt(1 + s)
        return (self.power + jnp.cos(0.6 * s) / 10 + slow) / (2 + 2 * t) * z


@pytest.mark.parametrize(
    ("model", "claim", "expected"),
    [
        (Waving(-1.0), {"at_most": -1}, TRUE),
        (Waving(-1.0), {"at_most": -1.01}, FALSE),
        (Waving(-1.0, logs=1.0), {"at_most": -1}, OPEN),
        (Waving(0.7, logs=-1.0, extra=0.6), {"equals": 0.7}, OPEN),
    ],
)
def test_a_power_law_that_oscillates_in_log_t(model, claim, expected):
    assert verdict(v.PowerLaw("variance", **claim), model, G(0, 1), 1, engine="moments") == expected


def test_the_prefactor_of_a_power_law():
    finding = v.check(v.PowerLaw("variance", equals=-1), SelfDamped(), G(0, 1), t_end=1)
    assert finding.evidence[0].numbers["prefactor"] == pytest.approx(0.5, rel=1e-4)
    assert v.plot(finding).get_xscale() == "log"
    pyplot.close("all")


def test_the_critical_noise_of_a_herd():
    def decays(square):
        return v.DecayRate("variance", model=Herd(sigma=square**0.5))

    result = v.threshold(decays, 1, 3, Herd(), G(0, 1), t_end=1)
    assert 1.995 < result.interval[0] <= 2 <= result.interval[1] < 2.005
    assert result.holds_below


def test_the_best_prefactor():
    def bounded(c):
        return v.Bound(first_mean, at_most=lambda model, t, start: c * jnp.exp(-t / 2))

    low, high = v.threshold(bounded, 0.01, 100, Oscillator(1.0), G([1, 0], 1), t_end=3).interval
    assert low <= 2 / 3**0.5 <= high < 1.003 * low


def blurred(value, bound, error):
    return v.Computed(
        lambda setting: v.Sides(v.error_bars([value], bounds={"grid": error}), bound), relation="at_most"
    )


@pytest.mark.parametrize("error", [0.005, 0.2])
def test_error_bars_widen_a_threshold(error):
    """The measured 1 stands for any number within the error, also where a claim near it counts as supported."""
    result = v.threshold(lambda c: blurred(1, c, error), 0, 3)
    assert (
        1 - 2 * error < result.interval[0] < 1 - error < 1 + 0.99 * error < result.interval[1] < 1 + 2 * error
    )
    assert not result.holds_below
    assert "open" in str(result)


def test_a_threshold_needs_both_verdicts():
    with pytest.raises(ValueError, match="hold at one of low and high"):
        v.threshold(lambda c: blurred(1, c, 0), 2, 3)
    with pytest.raises(mf.NumericalError, match="inconclusive"):
        v.threshold(lambda c: blurred(1, c, 0.5), 1, 3)
    with pytest.raises(ValueError, match="high"):
        v.threshold(lambda c: blurred(1, c, 0), 3, 0)


def test_the_region_in_which_a_herd_contracts():
    def decays(pull, sigma):
        return v.Bound("variance", at_most=1, model=Herd(pull=pull, sigma=sigma), engine="moments")

    result = v.region(decays, {"pull": (0.1, 2), "sigma": (0, 2.5)}, law=G(0, 1), t_end=1, halvings=1)
    pull, sigma = np.meshgrid(*result.edges, indexing="ij")
    margin = 2 * pull - sigma**2
    assert np.array_equal(result.cells == "holds", margin[:-1, 1:] > 0)
    assert np.array_equal(result.cells == "refuted", margin[1:, :-1] < 0)
    assert len(result.findings) < pull.size
    assert result.plot().get_ylabel() == "sigma"
    pyplot.close("all")
    with pytest.raises(ValueError, match="two parameters"):
        v.region(decays, {"pull": (2, 1), "sigma": (0, 1)})
