"""Claims about N particles, iterations, paths, pairs of flows and all times, each beside a false twin."""

import jax.numpy as jnp
import numpy as np
import pytest
from cases import Herd, Linear

import meanfield as mf
import verification as v

G = mf.Gaussian


def verdict(claim, *setting, **options):
    return v.check(claim, *setting, **options).verdict


def mean(model, t, mu):
    return mu.mean()[0]


class Drifting(Linear):
    def common_noise(self, t, z, field):
        return 0.5


class Halving(mf.Model):
    def update(self, t, z, field, xi):
        return z / 2 + xi


@pytest.mark.parametrize(("rate", "expected"), [(1.75 + 0.25 / 3, "supported"), (1.75, "refuted")])
def test_three_particles_have_a_rate_of_their_own(rate, expected):
    finding = v.check(v.DecayRate("variance", equals=rate), Herd(), G(0, 1), t_end=2, n=3)
    assert (finding.verdict, finding.evidence[0].engine) == (expected, "moments")
    assert finding.settings[""].endswith("n=3")


@pytest.mark.parametrize(
    ("solution", "expected"),
    [(lambda t: 0.5 ** (2 * t), "supported"), (lambda t: np.exp(-t), "refuted")],
)
def test_an_iteration_is_judged_at_its_steps_alone(solution, expected):
    claim = v.Bound(mean, at_least=lambda model, t, start: solution(t), n=1, dt=0.5)
    assert verdict(claim, Linear(sigma=0), mf.PointMass(1), t_end=2.2) == expected


def test_an_iteration_has_no_values_between_its_steps():
    def dipping(model, t, start):
        return 2 - 5 * np.sin(np.pi * t) ** 2

    assert verdict(v.Bound("variance", at_most=dipping), Halving(), G(0, 1), t_end=6) == "supported"
    assert verdict(v.Bound("variance", at_most=1.2), Halving(), G(0, 1), t_end=6) == "refuted"


@pytest.mark.parametrize("engine", ["exact", "grid"])
@pytest.mark.parametrize(("system", "cause"), [({"n": 5}, "finite number"), ({"dt": 0.1}, "given time step")])
def test_an_engine_for_the_limit_refuses_a_system(engine, system, cause):
    finding = v.check(v.Bound("variance", at_most=2), Linear(), G(0, 1), t_end=1, engine=engine, **system)
    assert finding.verdict == "inconclusive"
    assert cause in str(finding)


def test_a_claim_that_is_about_no_system_refuses_a_size():
    with pytest.raises(TypeError, match="takes no n= or dt="):
        v.check(v.ItoIdentity("variance", 0), Herd(), G(0, 1), n=5)


def test_all_cases_are_about_the_system_that_was_given():
    both = v.AllOf({"rate": v.DecayRate("variance", equals=1.75)})
    assert verdict(both, Herd(), G(0, 1), t_end=2, n=3) == "refuted"


@pytest.mark.parametrize(("probability", "expected"), [(0.6, "supported"), (0.8, "refuted"), (1, "refuted")])
def test_a_probability_is_that_of_the_whole_path(probability, expected):
    """A Brownian motion stays below 1 with probability 0.68, although at the end it lies below with 0.84."""
    claim = v.Bound(mean, at_most=1, probability=probability, n=1, dt=0.01)
    assert verdict(claim, Linear(rate=0), mf.PointMass(0), t_end=1) == expected


def test_rare_violations_do_not_pass_for_none():
    """About one path in 300 crosses 2.8."""
    claim = v.Bound(mean, at_most=2.8, probability=1, n=1, dt=0.01)
    assert verdict(claim, Linear(rate=0), mf.PointMass(0), t_end=1, budget=0.1) != "supported"


def test_a_probability_needs_a_random_law():
    with pytest.raises(ValueError, match="needs a random law"):
        v.check(v.Bound(mean, at_most=1, probability=0.5), Linear(), G(0, 1), t_end=1)


@pytest.mark.parametrize(("level", "expected"), [(0.9, "supported"), (0.6, "refuted")])
def test_a_supremum_is_taken_before_the_expectation(level, expected):
    """E sup W = 0.80, although E W = 0."""
    claim = v.Bound(v.Supremum(mean), at_most=level, n=1, dt=0.01)
    assert verdict(claim, Linear(rate=0), mf.PointMass(0), t_end=1) == expected


@pytest.mark.parametrize(("start", "expected"), [(2, "supported"), (0.1, "refuted")])
def test_a_variance_rises_only_from_below_its_limit(start, expected):
    assert verdict(v.Bound(v.Rise("variance"), at_most=0), Linear(), G(0, start), t_end=1) == expected


def test_under_common_noise_a_claim_is_about_expectations():
    def squared_mean(model, t, mu):
        return mean(model, t, mu) ** 2

    for slope, expected in ((0.25, "supported"), (0.0, "refuted")):
        claim = v.Identity(squared_mean, lambda model, t, mu, slope=slope: slope * t)
        finding = v.check(claim, Drifting(rate=0), G(0, 1), t_end=1, engine="moments")
        assert finding.verdict == expected
        assert "common noise is averaged over" in str(finding)


@pytest.mark.parametrize(("factor", "expected"), [(1, "supported"), (1.01, "refuted")])
@pytest.mark.parametrize(
    ("gap", "solution"),
    [
        (v.PathGap(law=G(2, 4)), lambda t: 5 * jnp.exp(-2 * t)),
        (v.PathGap(model=lambda model: model.replace(sigma=3)), lambda t: 2 * -jnp.expm1(-2 * t)),
        (v.WassersteinGap(law=G(2, 1)), lambda t: 2 * jnp.exp(-t)),
        (v.Difference("variance", law=G(2, 4)), lambda t: 3 * jnp.exp(-2 * t)),
    ],
)
def test_the_gap_between_two_ornstein_uhlenbeck_flows(gap, solution, factor, expected):
    claim = v.Identity(gap, lambda model, t, mu: factor * solution(t))
    engine = "exact" if isinstance(gap, v.WassersteinGap) else "moments"
    assert verdict(claim, Linear(), G(0, 1), t_end=1, engine=engine) == expected


def test_shared_noise_refuses_what_it_cannot_share():
    class Resetting(Linear):
        def jump(self, t, z, field):
            return mf.Jump(1, 0)

    with pytest.raises(ValueError, match="shared noise cannot run the term jump"):
        v.check(v.Bound(v.PathGap(law=G(1, 1)), at_most=1), Resetting(), G(0, 1), t_end=1)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ({"equals": 2}, "supported"),
        ({"at_least": 1}, "supported"),
        ({}, "supported"),
        ({"at_least": 2.5}, "refuted"),
    ],
)
def test_the_order_of_a_gap_in_a_parameter(order, expected):
    claim = v.Order(v.PathGap(model=Linear(rate=0)), "rate", [0.08, 0.04, 0.02, 0.01], **order)
    assert verdict(claim, Linear(), G(1, 1), t_end=1, engine="moments") == expected


def test_an_order_that_has_not_settled_is_followed_towards_the_limit():
    """The gap is (rate + 0.01)² to leading order, so that its order falls from 2 to 0."""
    claim = v.Order(v.PathGap(model=Linear(rate=-0.01)), "rate", [0.32, 0.16, 0.08, 0.04], at_most=0.5)
    assert verdict(claim, Linear(), G(1, 1), t_end=0.1, engine="moments") == "supported"


class Pushed(Linear):
    """From 0, its mean is proportional to push (1 + 30 push) (1 - log push)^logs."""

    push: float = 1.0
    logs: float = 0.0

    def drift(self, t, z, field):
        return self.push * (1 + 30 * self.push) * (1 - jnp.log(self.push)) ** self.logs - z


@pytest.mark.parametrize(
    ("logs", "order", "expected"),
    [
        (0.0, {"at_least": 1.02}, "refuted"),
        (0.0, {"at_most": 1.02}, "supported"),
        (1.0, {"equals": 0.95}, "inconclusive"),
        (1.0, {"at_least": 0.98}, "inconclusive"),
    ],
)
def test_nearer_values_remove_a_second_power_but_no_logarithm(logs, order, expected):
    claim = v.Order("means", "push", [0.08, 0.04, 0.02, 0.01], **order)
    assert verdict(claim, Pushed(logs=logs), G(0, 1), t_end=1, engine="moments") == expected


def test_w2_between_a_gaussian_and_a_law_that_is_not_known_to_be_one():
    times, histories = np.array([0, 0.1]), {}
    for other in (G(1, 4), mf.Mixture([0.5, 0.5], [G(1, 4), G(1, 4)])):
        runs, distance = v.WassersteinGap(law=other).experiment("gap", Linear(), G(0, 1), 0.1)
        for key, run in runs.items():
            flow = mf.exact_flow(run.model, run.law, t_end=0.1, times=times, monitors=run.monitors)
            histories[key] = {name: flow[name].values for name in run.monitors}
        assert distance(times, histories)[0] == pytest.approx(2**0.5, rel=1e-9)


class Fading(Linear):
    """Its variance is the integral of (1 + t)^(-2 power)."""

    power: float = 0.0

    def noise(self, t, z, field):
        return (1 + t) ** -self.power


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Linear(rate=0.05), "supported"),
        (Linear(rate=5e-5), "supported"),
        (Linear(rate=-0.7), "refuted"),
        (Linear(rate=0), "refuted"),
        (Linear(rate=-0.02), "refuted"),
        (Fading(rate=0, power=0.5), "refuted"),
        (Fading(rate=0, power=1), "supported"),
    ],
)
def test_a_bound_is_uniform_if_its_constant_stops_growing(model, expected):
    finding = v.check(v.UniformInTime("variance"), model, G(0, 1), t_end=2, engine="moments")
    assert finding.verdict == expected
    assert finding.evidence[0].numbers["horizon"] >= 1024 or "exponentially" in str(finding)
    assert f"{finding.evidence[0].numbers['horizon']:.4g}" in str(finding)


def test_a_slow_relaxation_is_not_taken_for_growth():
    assert verdict(v.UniformInTime("variance"), Linear(rate=0.05), G(0, 1), t_end=5, dt=0.5) != "refuted"


def test_a_gap_that_vanishes_in_one_step_ends_the_check():
    claim = v.DecayRate(v.PathGap(law=G(1, 1)), at_least=2)
    assert verdict(claim, Linear(), G(0, 1), t_end=8, dt=1, budget=0.2) != "refuted"


def test_steps_that_err_widely_hide_a_peak_between_them():
    """The variance peaks at 3.18 at t = 0.44, and 64 steps record it first at t = 0.67."""
    model = mf.KineticLangevin(mf.Quadratic(hessian=4.92), friction=2.26, temperature=0.212, coupling=0.4)
    claim, law = v.Bound("variance", at_most=3.1), G([1.2, -1.7], [1.53, 0.058])
    assert verdict(claim, model, law, t_end=21.3, engine="moments") == "refuted"
    assert verdict(claim, model, law, t_end=21.3, engine="particles", budget=0.2) != "supported"


@pytest.mark.parametrize(("quantity", "system"), [("coupling", {}), ("coupling_constant", {"n": 5})])
def test_the_coupling_error_says_whether_it_needs_a_size(quantity, system):
    assert "needs n=" in str(v.check(v.Bound(quantity, at_most=1), Herd(), G(0, 1), t_end=1, **system))


def test_jumps_that_no_particle_meets_decide_nothing():
    class Rare(Linear):
        def jump(self, t, z, field):
            return mf.Jump(1e-7, z + 1e5)

    finding = v.check(
        v.Bound("variance", at_most=2), Rare(), G(0, 1), t_end=1, engine="particles", budget=0.1
    )
    assert finding.verdict == "inconclusive"
    assert "jumps are too rare" in str(finding)


@pytest.mark.parametrize(("dt", "expected"), [(1.5, "supported"), (2.5, "refuted")])
def test_the_instability_of_a_given_step_is_a_result(dt, expected):
    claim = v.Bound(mf.monitors.Moment(2), at_most=1, n=1, dt=dt)
    assert verdict(claim, Linear(sigma=0), mf.PointMass(1), t_end=15) == expected


def test_a_distance_between_laws_takes_no_size():
    with pytest.raises(ValueError, match="takes no n="):
        v.check(v.Bound(v.WassersteinGap(law=G(1, 1)), at_most=1), Linear(), G(0, 1), t_end=1, n=5)


def test_grids_that_agree_at_a_free_boundary_refute_no_exact_solution():
    """Barenblatt's variance errs by 4.5e-4 on 128 cells, and differs by a third of that from 256 cells."""
    claim = v.Identity("variance", lambda model, t, mu: 0.2 * (1 + 9 * t) ** (2 / 3))
    law, engine = mf.Density(lambda x: 1 - x**2, -1, 1), v.Grid(cells=256)
    finding = v.check(claim, mf.AggregationDiffusion(), law, t_end=1, engine=engine, budget=0.2)
    assert finding.verdict == "supported"
    assert finding.evidence[0].numbers["grid_error"] > 3e-4 * finding.evidence[0].numbers["measured"]
