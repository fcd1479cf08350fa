"""Each reference against figures computed another way, and against simulation."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from meanfield import Gaussian
from particles.control import LQG, TABLE_LAWS, GinzburgLandau, Robots, SystemicRisk, costs_to_go, score
from particles.control.problems.systemic_risk import TABLE_TIMES
from particles.control.published import TABLES


def agrees(found, expected):
    return abs(found.cost - expected) < 4 * found.standard_error


# From adaptive quadrature in mpmath.
@pytest.mark.parametrize(
    ("dim", "terminal", "optimum", "idle"),
    [
        (1, "convex", -0.08735381, 0.11696601),
        (2, "double_well", 0.96553692, 1.81565870),
        (4, "ring5", 1.44583061, 2.40630657),
        (100, "double_well", 10.52497072, 10.56636418),
    ],
)
def test_lqg_quadrature(dim, terminal, optimum, idle):
    problem = LQG(dim, terminal)
    assert (problem.reference().cost, problem.idle_cost()) == pytest.approx((optimum, idle), abs=2e-8)


def test_lqg_control_is_minus_the_gradient_of_its_value():
    problem, x, h = LQG(3, "ring5"), np.array([0.3, -1.2, 0.8]), 1e-5
    gradient = (problem.value(0.6, x + h * np.eye(3)) - problem.value(0.6, x - h * np.eye(3))) / (2 * h)
    assert problem.optimal_control(0.6, x) == pytest.approx(-gradient, abs=1e-7)


def test_lqg_optimum_from_spread_starts_averages_the_value():
    problem = LQG(1, spread=2)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    assert problem.reference().cost == pytest.approx(
        weights @ problem.value(0, 2 * nodes[:, None]) / weights.sum()
    )


class PlainLQG(LQG):
    def costate(self, t, x, a):
        return 0 * x


def test_the_control_variate_cuts_the_error_and_keeps_the_mean():
    def policy(t, x):
        return -2 * x / (5 - 4 * t + x @ x)

    reduced, plain = (score(kind(2, steps=20), policy, seed=0, paths=40_000) for kind in (LQG, PlainLQG))
    assert agrees(plain, reduced.cost)
    assert reduced.standard_error < plain.standard_error / 2


def test_costs_to_go_start_where_and_when_they_are_told():
    costs = costs_to_go(LQG(1, "double_well", steps=2), lambda t, x: x, 1, [[0], [1], [2]], seed=0, paths=2)
    assert costs == pytest.approx(np.log([2, 1, 10]))


@pytest.mark.parametrize("table", TABLES)
def test_closed_form_gives_the_papers_exact_column(table):
    problem = SystemicRisk(law=TABLE_LAWS[table])
    assert [round(problem.mean_field_value(t), 3) for t in TABLE_TIMES] == TABLES[table][-1].tolist()


def test_riccati_recursion_tends_to_the_closed_form():
    problem = SystemicRisk(10, Gaussian(3, 0.5), q=0.7, sigma=0.6, steps=1000)
    extrapolated = 2 * problem.with_steps(2000).optimal_cost(0.2) - problem.optimal_cost(0.2)
    assert extrapolated == pytest.approx(0.9 * problem.mean_field_value(0.2), rel=1e-6)


def test_simulated_banks_reach_the_finite_optimum_and_not_the_mean_field_one():
    problem = SystemicRisk(5, TABLE_LAWS[3], q=0.7)
    times = np.linspace(1, 0, 101)
    riccati = solve_ivp(
        lambda t, p: p**2 + 2 * 1.3 * p - (2 - 0.7**2), (1, 0), [2], t_eval=times, rtol=1e-8
    ).y[0]

    def optimal(t, x):
        return (0.7 + jnp.interp(t, times[::-1], riccati[::-1])) * (x.mean() - x)

    found = score(problem, optimal, seed=0, standard_error=0.001, t=0.25)
    assert agrees(found, problem.optimal_cost(0.25))
    assert not agrees(found, problem.mean_field_value(0.25))


def test_chain_by_dynamic_programming():
    # From a separate dynamic programme, which a finite-difference HJB solution confirms in the limit.
    assert GinzburgLandau(2).optimal_cost() == pytest.approx(4.8978, abs=3e-4)
    assert GinzburgLandau(2, mu=10).optimal_cost(points=161) == pytest.approx(4.9526, abs=1e-3)


def test_linear_feedback_is_consistent_where_it_is_optimal():
    problem = GinzburgLandau(4, mu=0, steps=400)
    policy, states = problem.linear_feedback(), np.eye(4)[:2] * 2
    implied = problem.with_steps(200).implied_control(policy, 0.5, states, seed=0, paths=4000)
    actions = np.array([policy(0.5, x) for x in states])
    # The gradient's sampling error is about 0.01.
    assert implied == pytest.approx(actions, abs=0.05)
    assert implied != pytest.approx(2 * actions, abs=0.05)


def test_a_stiff_chain_is_refused():
    with pytest.raises(ValueError, match="steps must be at least 26"):
        GinzburgLandau(64)


class OpenField(Robots):
    def _penalty(self, squared_radii):
        return 0 * squared_radii


def test_robots_reach_their_bound_only_without_obstacles():
    def straight(t, x):
        return -10 * x / (0.1 + 100 * (1 - t))

    bound = Robots(2).reference().cost
    assert agrees(score(OpenField(2), straight, seed=0), bound)
    assert score(Robots(2), straight, seed=0).cost > bound + 0.5
    assert [Robots(n).reference().cost for n in (4, 50)] == pytest.approx([2.903, 7.374], abs=5e-4)


def test_a_robot_that_jumps_an_obstacle_touches_it():
    through, beside = [[0, 0], [5, 0]], [[0, 1.3], [5, 1.3]]
    assert Robots(2).touches(np.stack([through, beside], axis=1)[None]).tolist() == [[True, False]]


def test_changing_the_grid_keeps_the_horizon():
    assert eqx.tree_equal(LQG(2).with_steps(7), LQG(2, steps=7))
