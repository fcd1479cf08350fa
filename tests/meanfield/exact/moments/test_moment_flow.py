import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import Circle, Herd, Linear, mcbo, model_of
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import meanfield as mf
from meanfield.exact.moments.flow import moment_refusal, moment_solution
from meanfield.monitors import Generator, MassInBall, Moment, Residual, variance

LINE, TIMES = mf.Gaussian(1, 2), np.linspace(0, 1, 5)


def assert_solves(model, law, monitor, truth, times=TIMES, digits=8, **options):
    """The error bound holds, and is small beside the value itself."""
    solution = moment_solution(model, law, t_end=times[-1], monitors={"q": monitor}, **options)
    value, error, _ = (part["q"] for part in solution.at(times))
    truth = np.reshape(truth, value.shape)
    assert np.all(np.abs(value - truth) <= error + 2e-13 * np.abs(truth))
    assert np.all(error[1:] <= 10.0**-digits * np.abs(truth[1:]))


class Bilinear(mf.Model):
    """dz = A (z, <z>, 1) dt + sum_k B_k (z, <z>, 1) dW_k."""

    a: np.ndarray
    b: np.ndarray

    def field(self, z, mu):
        return jnp.concatenate([z, mu.mean(), jnp.ones(1)])

    def drift(self, t, z, field):
        return self.a @ field

    def noise(self, t, z, field):
        return mf.MatrixNoise((self.b @ field).T)


def random_case(seed, dim):
    rng = np.random.default_rng(seed)
    model = Bilinear(rng.normal(size=(dim, 2 * dim + 1)), rng.normal(size=(dim, dim, 2 * dim + 1)) / 3)
    return model, mf.Samples(rng.normal(size=(4, dim)), rng.uniform(size=4))


def tensor_moments(model, law, n, order, t):
    """E X ⊗ ... ⊗ X for X = (z_1, ..., z_n, 1), which solves one linear SDE."""
    dim, size = law.dim, n * law.dim + 1
    picks = np.eye(size)[:-1].reshape(n, dim, size)
    fields = [np.vstack([pick, picks.mean(0), np.eye(size)[-1]]) for pick in picks]

    def acting(*pairs):
        return functools.reduce(np.kron, [dict(pairs).get(slot, np.eye(size)) for slot in range(order)])

    drift = sum(pick.T @ model.a @ field for pick, field in zip(picks, fields, strict=True))
    noises = [pick.T @ b @ field for pick, field in zip(picks, fields, strict=True) for b in model.b]
    generator = sum(acting((i, drift)) for i in range(order))
    generator += sum(
        acting((i, b), (j, b)) for b in noises for i, j in itertools.combinations(range(order), 2)
    )
    start = sum(
        law.weights[list(draw)].prod()
        * functools.reduce(np.kron, [np.append(law.points[list(draw)], 1)] * order)
        for draw in itertools.product(range(len(law.points)), repeat=n)
    )
    return (expm(t * generator) @ start).reshape([size] * order)


@pytest.mark.parametrize(("seed", "dim", "n"), [(0, 1, 1), (1, 1, 3), (2, 2, 2), (3, 3, 3)])
def test_finite_n_matches_the_sde_of_all_particles(seed, dim, n):
    model, law = random_case(seed, dim)
    second = tensor_moments(model, law, n, 2, 1.0)[:-1, :-1].reshape(n, dim, n, dim)

    def products(model, t, mu):
        return jnp.stack([mu.mean(lambda z: jnp.outer(z, z)), jnp.outer(mu.mean(), mu.mean())])

    flow = mf.moment_flow(model, law, t_end=1, n=n, monitors={"q": products})
    assert flow.q[-1].values == pytest.approx(np.stack([second[0, :, 0], second.mean((0, 2))]), rel=1e-10)


def test_the_squared_variance_of_three_particles():
    model, law = random_case(4, 1)
    form = (np.eye(3) - 1 / 3) / 3
    truth = [
        np.einsum("ij,kl,ijkl", form, form, tensor_moments(model, law, 3, 4, t)[:3, :3, :3, :3])
        for t in TIMES
    ]
    assert_solves(model, law, lambda *arguments: variance(*arguments) ** 2, truth, n=3)


@pytest.mark.parametrize(("seed", "dim"), [(5, 1), (6, 2), (7, 4)])
def test_the_limit_matches_the_raw_moment_equations(seed, dim):
    model, law = random_case(seed, dim)

    def rates(t, flat):
        mean, second = flat[:dim], flat[dim:].reshape(dim, dim)
        expected = np.r_[mean, mean, 1]
        pairs = np.outer(expected, expected)
        pairs[:dim, :dim] = second
        flux = model.a @ pairs[:, :dim]
        return np.append(model.a @ expected, flux + flux.T + sum(b @ pairs @ b.T for b in model.b))

    start = np.append(law.mean, law.cov + np.outer(law.mean, law.mean))
    truth = solve_ivp(rates, (0, 1), start, "DOP853", rtol=1e-13, atol=1e-13).y[:, -1]
    flow = mf.moment_flow(
        model, law, t_end=1, monitors={"q": lambda m, t, mu: mu.mean(lambda z: jnp.outer(z, z))}
    )
    assert np.append(flow.means[-1], flow.q[-1]) == pytest.approx(truth, rel=1e-10)


@pytest.mark.parametrize(
    ("law", "fourth"),
    [
        (mf.Gaussian(1, 2), 1 + 12 + 12),
        (mf.Uniform(1, 3), 24.2),
        (mf.PointMass(2), 16),
        (mf.Samples([1, 2], [3, 1]), 4.75),
        (
            mf.Mixture([1, 1], [mf.Uniform(1, 3), mf.Mixture([1, 1], [mf.Gaussian(1, 2), mf.PointMass(1)])]),
            18.6,
        ),
    ],
)
@pytest.mark.parametrize("n", [None, 7])
def test_geometric_brownian_motion_from_any_law(law, fourth, n):
    model = model_of(lambda t, z, f: -z, lambda t, z, f: z / 2)
    assert_solves(model, law, Moment(4), fourth * np.exp(-2.5 * TIMES), n=n)


@pytest.mark.parametrize(("n", "share"), [(None, 0), (10, 0.1), (10**9, 1e-9)])
def test_a_variance_decays_over_eighty_decades_beside_a_large_mean(n, share):
    times = np.linspace(0, 100, 9)
    truth = (1 - share) * np.exp(-(1.75 + 0.25 * share) * times)
    assert_solves(Herd(), mf.Gaussian(1e8, 1), variance, truth, times, n=n, digits=6)


def test_n_samples_are_the_particles_themselves():
    flow = mf.moment_flow(Herd(), mf.Samples([0, 2]), t_end=0, n=2)
    assert flow.variances.item() == pytest.approx(1)


def first_mean(model, t, mu):
    return mu.mean()[0]


def test_any_function_of_averages_closes_in_the_limit_only():
    cooling = model_of(lambda t, z, f: -f * z, field=lambda z, mu: mu.variance())
    assert_solves(cooling, LINE, variance, 2 / (1 + 4 * TIMES))
    saturating = model_of(lambda t, z, f: -jnp.tanh(f))
    assert_solves(saturating, LINE, first_mean, np.arcsinh(np.sinh(1) * np.exp(-TIMES)))
    assert "do not close" in moment_refusal(cooling, LINE, n=5)
    assert "tanh" in moment_refusal(saturating, LINE, n=5)


@pytest.mark.parametrize("n", [None, 4])
@pytest.mark.parametrize(
    "noise",
    [
        lambda t, z, f: jnp.linalg.norm(z - f) / 2**0.5,
        lambda t, z, f: jnp.abs(z - f),
        lambda t, z, f: (z - f)[::-1],
    ],
)
def test_a_noise_whose_square_is_a_polynomial(noise, n):
    share = 1 - 1 / (n or np.inf)
    model = model_of(lambda t, z, f: f - z, noise)
    assert_solves(model, mf.Gaussian([1, 2], 1), variance, 2 * share * np.exp((share - 2) * TIMES), n=n)


@pytest.mark.parametrize(
    "field",
    [
        lambda z, mu: mu.pairwise(lambda y: z - y),
        lambda z, mu: jax.grad(lambda x: mu.convolve(lambda gap: gap @ gap / 2, x))(z),
        lambda z, mu: jnp.linalg.solve(2 * jnp.eye(2), 2 * (z - mu.mean())),
        lambda z, mu: jnp.zeros(2).at[0].set(z[0]).at[1].add(z[1]) - mu.mean(),
        lambda z, mu: jax.lax.fori_loop(0, 4, lambda _, total: total + z / 4, -mu.mean()),
        lambda z, mu: jnp.diff(jnp.cumsum(z), prepend=0.0) - mu.mean(),
        lambda z, mu: jax.lax.cond(mu.mean()[0] > 0, lambda: z - mu.mean(), lambda: 3 * z),
        lambda z, mu: jnp.linalg.solve(c := jnp.diag(mu.variance()), c @ (z - mu.mean())),
    ],
)
def test_the_spelling_does_not_matter(field):
    assert_solves(
        model_of(lambda t, z, f: -f, field=field), mf.Uniform([0, 0], 6), variance, 6 * np.exp(-2 * TIMES)
    )


def test_a_triangular_system_closes_despite_its_degree():
    model = model_of(lambda t, z, f: jnp.stack([-z[0], z[0] ** 2]))
    truth = 2 * ((1 - np.exp(-2 * TIMES)) / 2) ** 2
    assert_solves(model, mf.Gaussian([0, 0], [1, 0]), lambda m, t, mu: mu.variance()[1], truth)


@pytest.mark.parametrize(
    ("forcing", "integral"),
    [
        (lambda t: jnp.cos(50 * t), np.sin(1000) / 50),
        (lambda t: jnp.where((t > 7.3) & (t < 7.4), 5.0, 0), 0.5),
        (lambda t: 1e7 * jnp.exp(-(((t - 7.3) / 1e-7) ** 2)), np.pi**0.5),
        (lambda t: jnp.cos(t) + 1e-3 * ((t > 7.3) & (t < 7.301)), np.sin(20) + 1e-6),
        (lambda t: 100.0 * (t % 8 < 0.01), 3),
        (lambda t: jnp.sqrt(t), 20**1.5 * 2 / 3),
        (lambda t: jnp.interp(t, jnp.array([0, 3.0, 20]), jnp.array([0, 1.0, 0])), 10),
    ],
)
def test_coefficients_that_depend_on_time(forcing, integral):
    model = model_of(lambda t, z, f: forcing(t))
    assert_solves(model, mf.PointMass(0), first_mean, [0, integral], np.array([0, 20]), digits=5)


@pytest.mark.parametrize("kink", np.linspace(0.7, 19.3, 5))
def test_the_error_bound_holds_wherever_a_kink_falls_in_a_step(kink):
    model = model_of(lambda t, z, f: jnp.interp(t, jnp.array([0, kink, 20]), jnp.array([0, 1.0, 0])))
    assert_solves(model, mf.PointMass(0), first_mean, [0, 10], np.array([0, 20]))


class Slowed(mf.Model):
    centre: float
    width: float

    def field(self, z, mu):
        return mu.mean()

    def drift(self, t, z, field):
        return jnp.where(jnp.abs(field - self.centre) < self.width, 1e-3, 1.0)

    def noise(self, t, z, field):
        return 0


def test_the_bound_covers_an_error_that_a_jump_of_the_drift_amplifies():
    """What the mean errs by inside the slow window is a thousand times as large once it has left."""
    for centre, width in np.random.default_rng(0).uniform([3, 1e-4], [6, 5e-4], (12, 2)):
        truth = [1, 11 - 1998 * width]
        assert_solves(Slowed(centre, width), LINE, first_mean, truth, np.array([0, 10]), digits=5)


def test_a_narrow_window_in_an_average_is_not_stepped_over():
    model = model_of(lambda t, z, f: jnp.where(jnp.abs(f - 5) < 5e-4, 1e-3, 1.0))
    assert_solves(model, LINE, first_mean, [1, 10.001], np.array([0, 10]), digits=6)


def test_monitors_of_high_degree_and_dimension():
    rest, law = Linear(sigma=2**0.5), mf.Gaussian(np.zeros(10), 1)
    assert_solves(rest, law, lambda m, t, mu: mu.mean(lambda z: z[0] ** 2 * z[1] ** 2), np.ones(5))
    assert_solves(rest, law, Moment(4), np.full(5, 120))
    residual = Residual(Moment(4), Generator(lambda m, z: (z @ z) ** 2))
    flow = mf.moment_flow(Herd(), mf.Uniform([0, 1], 2), t_end=1, monitors={"residual": residual})
    assert np.all(np.abs(flow.residual) <= flow.residual.error)
    assert flow.residual.error.max() < 1e-8


def test_all_second_moments_in_fifty_dimensions():
    matrix = np.random.default_rng(0).normal(size=(50, 50)) / 7 - np.eye(50)
    truth = [0, np.sum(expm(matrix) ** 2)]
    flow = mf.moment_flow(model_of(lambda t, z, f: matrix @ z), mf.Gaussian(np.ones(50), 1), t_end=1)
    assert flow.variances[-1].sum() == pytest.approx(truth[1], rel=1e-10)


def test_a_distance_to_a_target_is_not_lost_to_cancellation():
    times = np.linspace(0, 12, 5)
    assert_solves(Linear(push=1, sigma=0), LINE, Moment(2, about=1), 2 * np.exp(-2 * times), times, digits=6)


def test_rounding_at_an_unstable_symmetric_state_shows_as_error():
    model, monitors = model_of(lambda t, z, f: jnp.tanh(2 * f) - z), {"q": first_mean}
    _, errors, _ = moment_solution(model, mf.Samples([-0.3, 0.1, 0.2]), t_end=60, monitors=monitors).at(
        [1, 60]
    )
    assert errors["q"][0] < 1e-13 < 0.5 < errors["q"][1]
    values, errors, scales = moment_solution(model, mf.Gaussian(0, 4), t_end=60, monitors=monitors).at(
        [0, 60]
    )
    assert values["q"][1] == 0
    assert errors["q"][1] < 1e-100
    assert scales["q"][0] == pytest.approx(2)


def test_an_overflow_in_what_was_not_asked_for_is_harmless():
    model = model_of(lambda t, z, f: -z, lambda t, z, f: 30 * z)
    assert_solves(model, LINE, first_mean, np.exp(-TIMES))
    with pytest.raises(mf.NumericalError, match="overflows"):
        mf.moment_flow(model, LINE, t_end=1)


@pytest.mark.parametrize(
    ("model", "monitor", "reason"),
    [
        (mf.DesaiZwanzig(beta=1, coupling=1), variance, "each needs higher ones"),
        (model_of(lambda t, z, f: 0, lambda t, z, f: z**2), first_mean, "each needs higher ones"),
        (model_of(lambda t, z, f: jnp.where(z > 1e9, 0, -z)), variance, "drift applies .* to the state"),
        (model_of(lambda t, z, f: -jnp.abs(z)), variance, "abs"),
        (mcbo(), variance, "exp\\(-beta J\\)"),
        (Circle(), variance, "periodic"),
        (Herd(), MassInBall(1), "monitor 'q'"),
        (Herd(), Moment(3), "power"),
    ],
)
def test_refusals_give_the_reason(model, monitor, reason):
    with pytest.raises(ValueError, match=reason):
        mf.moment_flow(model, mf.Gaussian([1, 1], 1), t_end=1, monitors={"q": monitor})


def test_too_many_moments_are_refused():
    assert "too large" in moment_refusal(Herd(), mf.Gaussian(np.ones(50), 1), {"q": Moment(12)})
