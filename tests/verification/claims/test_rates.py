"""Rates of decay and orders of convergence are asymptotic: known ones, beside their false variants."""

import jax.numpy as jnp
import numpy as np
import pytest
from cases import Herd, Linear
from known_truths import FALSE, OPEN, TRUE, G, Oscillator, SelfDamped, first_mean, verdict

import meanfield as mf
import verification as v
from verification.core.claim import setting_for


class TestARateIsAsymptotic:
    @pytest.mark.parametrize(
        ("quantity", "model", "law", "t_end", "rate"),
        [
            ("variance", Linear(np.array([0.5, 4]), 0), G([0, 0], [1e-4, 1]), 0.2, 1),
            ("variance", Oscillator(5, 4), G([0, 0], [1, 0]), 1, 2),
            ("variance", Oscillator(1.5), G([0, 0], [1, 0]), 2, 1.5),
            (first_mean, Oscillator(0.2), G([1, 0], 1), 1e-3, 0.1),
            ("variance", Herd(), G(0, 1), 1e3, 1.75),
            ("variance", Herd(sigma=1.5), G(0, 1), 1, -0.25),
            ("order_parameter", mf.Kuramoto(0.4, 0.5), G(0, 1), 3, 0.3),
        ],
    )
    def test_transients_and_oscillations(self, quantity, model, law, t_end, rate):
        claims = (
            {"equals": rate},
            {"at_least": rate},
            {"equals": rate - 0.01 * abs(rate)},
            {"at_least": rate + 0.01 * abs(rate)},
        )
        assert [verdict(v.DecayRate(quantity, **each), model, law, t_end) for each in claims] == [
            TRUE,
            TRUE,
            FALSE,
            FALSE,
        ]

    def test_algebraic_decay_and_a_floor_have_no_rate(self):
        assert verdict(v.DecayRate("variance", at_least=0.05), SelfDamped(), G(0, 1), 2) == FALSE
        assert verdict(v.DecayRate("variance", at_least=1), Linear(sigma=1e-3), G(0, 1), 2) == FALSE

    def test_no_constant_serves_at_a_defective_rate(self):
        setting = (Oscillator(2), G([0, 0], 1), 5)  # The variance is of order t² exp(-2t).
        claims = {"at_least": 2}, {"at_least": 1.9}, {"equals": 2}
        assert [verdict(v.DecayRate("variance", **each), *setting) for each in claims] == [OPEN, TRUE, TRUE]

    def test_a_rate_from_particles(self):
        claims = (v.DecayRate("variance", equals=rate, tolerance=0.05) for rate in (1.75, 1.5, 2))
        assert [verdict(claim, Herd(), G(0, 1), 1, engine="particles") for claim in claims] == [
            TRUE,
            FALSE,
            FALSE,
        ]


@pytest.mark.parametrize(
    ("error", "slope", "expected"),
    [
        (lambda n: n**-0.3 * (1 + n**-0.1), -0.3, OPEN),
        (lambda n: n**-0.3 * (1 + n**-0.1), -0.5, FALSE),
        (lambda n: 1 / n + 1 / n**2, -1, TRUE),
        (lambda n: 1 / n, -1.01, FALSE),
    ],
)
def test_an_order_is_asymptotic(error, slope, expected):
    claim = v.Slope(lambda setting, n, seed, substeps: [error(n)], (250, 500, 1000), equals=slope)
    assert v.check(claim).verdict == expected


@pytest.mark.parametrize(
    ("error", "claim", "expected"),
    [
        (lambda n: 1 / n + 1 / n**2, {"at_most": -1}, TRUE),
        (lambda n: 1 / n + 1 / n**2, {"at_most": -0.98}, TRUE),
        (lambda n: 1 / n + 1 / n**2, {"at_most": -1.2}, FALSE),
        (lambda n: 1 / n, {"at_least": -2}, TRUE),
        (lambda n: 1 / n, {"at_least": -0.99}, FALSE),
        (lambda n: n**-0.3 * (1 + n**-0.1), {"at_most": -0.32}, OPEN),
        (lambda n: n**-0.3 * (1 + n**-0.1), {}, TRUE),
        (lambda n: 1 / np.log(n), {}, OPEN),
        (lambda n: 1 + 1 / n, {}, FALSE),
        (lambda n: n**0.5, {}, FALSE),
        (lambda n: n**0.5, {"limit": 0}, TRUE),
    ],
)
def test_one_sided_and_unknown_orders(error, claim, expected):
    claim = v.Slope(lambda setting, n, seed, substeps: [error(n)], (250, 500, 1000), **claim)
    assert v.check(claim).verdict == expected


@pytest.mark.parametrize(
    ("order", "weight", "lower", "claimed"), [(-0.95, 2.75, 0.56, -0.965), (-2, 2.4, 0.62, -2.055)]
)
def test_a_second_term_supports_no_false_bound_on_a_sampled_order(order, weight, lower, claimed):
    def errors(setting, n, seed, substeps):
        return n**order * (1 + weight * n**-lower) * np.random.default_rng([seed, n]).chisquare(100, 256)

    claim = v.Slope(errors, (64, 256, 1024), at_most=claimed)
    assert TRUE not in {v.check(claim, seed=seed, budget=0.25).verdict for seed in range(5)}


def squared_mean(model, t, mu):
    return mu.mean()[0] ** 2


@pytest.mark.parametrize(
    ("quantity", "mean", "slope", "expected"),
    [
        ("variance", 1, -1, TRUE),
        ("variance", 1, -1.01, FALSE),
        (squared_mean, 1, -1, TRUE),
        (squared_mean, 0, -2, TRUE),  # The delta method's first term vanishes.
    ],
)
def test_closed_moments_give_an_order_in_n_without_sampling(quantity, mean, slope, expected):
    (evidence,) = v.check(v.ConvergenceRate(quantity, equals=slope), Herd(), G(mean, 1), t_end=1).evidence
    assert (evidence.engine, evidence.verdict) == ("moments", expected)


def test_moments_that_cancel_give_no_order_in_n():
    assert verdict(v.ConvergenceRate("means", equals=-1), Herd(), G(1e5, 1), 1, engine="moments") == OPEN


def read_curve(claim, curve, t_end, error):
    """The verdict on a known curve, as an engine would give it that has this error and cannot go further."""
    times = np.linspace(0, t_end, 257)
    data, bounds = [curve(times)], {"grid": error(times)}

    def derived(statistic):
        return v.error_bars(data, statistic=statistic, bounds=bounds)

    measurement = v.Measurement(times, derived(np.asarray), derived, {}, None)
    return claim.read(measurement, setting_for(claim, Herd(), G(0, 1), t_end, 0, None, 1)).verdict


@pytest.mark.parametrize(("error", "expected"), [(0.03, OPEN), (1e-6, FALSE)])
def test_a_slower_mode_may_hide_below_the_errors(error, expected):
    def curve(t):
        return np.exp(-2 * t) + 0.01 * np.exp(-0.3 * t)

    claim = v.DecayRate("variance", at_least=0.5)
    assert read_curve(claim, curve, 24, lambda t: error + 0 * t) == expected


def test_a_slow_oscillation_within_the_errors_refutes_no_true_rate():
    claim, phases = v.DecayRate("variance", equals=1), np.linspace(0, 2 * np.pi, 60)
    curves = (lambda t, phase=phase: np.exp(-t + 0.1 * np.sin(0.25 * t + phase)) for phase in phases)
    assert FALSE not in {read_curve(claim, curve, 12, lambda t: 0.01 * np.exp(-t)) for curve in curves}


def test_a_slope_that_a_shorter_horizon_changes_is_left_open():
    # Euler's strong order is 1/2 under multiplicative noise, but this weak one shows it only below dt = 1e-5.
    claims = (v.ConvergenceRate("paths", vary="dt", equals=order) for order in (0.5, 1))
    assert [verdict(claim, Herd(pull=2, sigma=0.1), G(0, 1), 1) for claim in claims] == [OPEN, OPEN]


@pytest.mark.parametrize(("speed", "expected"), [(-0.99, OPEN), (-0.999, OPEN), (-1.01, OPEN), (-1, TRUE)])
def test_a_faint_factor_t_is_not_taken_for_a_constant(speed, expected):
    critical, claim = Oscillator(friction=2.0), v.DecayRate(lambda m, t, mu: mu.mean()[0], at_least=1)
    assert verdict(claim, critical, G([1, speed], 1), 2) == expected  # The mean is (1 + t + speed t) exp(-t).


class Scheduled(mf.Model):
    """dz = -k(t) z dt, so the variance decays at twice the long-time mean of k, which is `level`."""

    level: float
    swing: float = 0.0
    fading: float = 0.0

    def drift(self, t, z, field):
        return -(self.level + self.swing * jnp.sin(t) + self.fading / jnp.log(2 + t)) * z

    def noise(self, t, z, field):
        return 0.0


@pytest.mark.parametrize("t_end", [2, 10])
@pytest.mark.parametrize("swing", [0.2, 0.9])
def test_part_of_a_period_is_not_taken_for_a_trend(swing, t_end):
    claims = v.DecayRate("variance", equals=2), v.DecayRate("variance", at_least=2.2)
    assert [verdict(claim, Scheduled(1.0, swing), G(0, 1), t_end) for claim in claims] == [TRUE, FALSE]


def test_a_rate_that_moves_logarithmically_has_not_settled():
    assert verdict(v.DecayRate("variance", at_least=0.1), Scheduled(0.0, fading=1.0), G(0, 1), 2) == OPEN
    assert verdict(v.DecayRate("variance", equals=2), Scheduled(1.0, fading=1.0), G(0, 1), 2) == OPEN
