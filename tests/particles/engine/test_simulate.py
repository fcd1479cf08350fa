from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import ORACLE_TIMES, ORACLES, Circle, Correlated, Herd, Linear, compilations, mcbo, oracle_columns
from scipy import stats

import meanfield as mf
import particles
from meanfield.models.momentum_cbo import energy_residual
from meanfield.runtime import marching
from particles.engine import increments, threefry

LINE, PLANE = mf.Gaussian(1, 1), mf.Gaussian([1, 0], 1)


def run(model=None, law=LINE, **changes):
    return particles.simulate(
        model or Linear(), law, **{"n": 50, "t_end": 1, "dt": 0.05, "seed": 0} | changes
    )


def assert_mean(samples, expected, bias=0.0):
    """Within four standard errors over the first axis, plus a measured bias."""
    samples = np.asarray(samples)
    error = 4 * samples.std(0, ddof=1) / np.sqrt(len(samples)) + np.abs(bias)
    assert (np.abs(samples.mean(0) - expected) <= error).all(), (samples.mean(0), expected, error)


@pytest.mark.parametrize("name", ORACLES)
def test_oracles(name):
    model, law, rows = ORACLES[name]

    def columns(n, dt, draws):
        options = {"replicas": 32, "scheme": "heun", "times": ORACLE_TIMES, "draws_per_step": draws}
        return oracle_columns(run(model, law, n=n, t_end=5, dt=dt, **options))

    fine, coarse, small = columns(2000, 0.025, 1), columns(2000, 0.05, 2), columns(500, 0.025, 1)
    bias = np.abs((coarse - fine).mean(0)) / 3 + np.abs((small - fine).mean(0)) / 3
    assert_mean(fine, rows, bias)
    with pytest.raises(AssertionError):
        assert_mean(
            fine,
            oracle_columns(
                mf.exact_flow(model.replace(beta=2 * model.beta), law, t_end=5, times=ORACLE_TIMES)
            ),
            bias,
        )


@pytest.mark.parametrize(("scheme", "order"), [("euler", 1), ("heun", 2)])
def test_weak_order_with_noise_that_depends_on_time(scheme, order):
    model, law, rows = ORACLES["Q2"]
    limits = [
        particles.couple(model, law, n=1, t_end=1, dt=dt, seed=0, scheme=scheme) for dt in (1 / 100, 1 / 200)
    ]
    errors = [abs(limit.limit_energy[-1] - rows[1][3]) for limit in limits]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, rel=0.05)


@pytest.mark.parametrize("scheme", ["euler", "heun"])
@pytest.mark.parametrize("kind", ["gaussian", "discrete"])
def test_noise_that_depends_on_the_state_is_itos(scheme, kind):
    coarse, fine = (
        run(Herd(), n=4001, replicas=32, scheme=scheme, increments=kind, dt=dt).variances[:, -1]
        for dt in (0.02, 0.01)
    )
    assert_mean(fine, np.exp(-1.75), bias=(coarse - fine).mean("replica").values)
    with pytest.raises(AssertionError):
        assert_mean(fine, np.exp(-1.5), bias=(coarse - fine).mean("replica").values)


def test_generator_is_jaxs_threefry():
    with jax.enable_x64(True):
        key = jax.random.key(12345678901)
        high, low = (np.asarray(half, np.uint64) for half in threefry.words(key, (3, 5)))
        assert np.array_equal(high << 32 | low, jax.random.bits(key, (3, 5), jnp.uint64))
        assert threefry.fold_in(key, 7) == jax.random.fold_in(key, 7)


@pytest.mark.parametrize(
    ("sampler", "moments"), [(increments.gaussian, 6), (increments.two_point, 3), (increments.three_point, 5)]
)
@pytest.mark.parametrize("dim", [2, 3])
def test_increments_have_gaussian_moments_and_are_uncorrelated(sampler, moments, dim):
    draws = np.asarray(sampler(jax.random.key(dim), dim, 100_001), float).T
    for power in range(1, moments + 1):
        assert_mean(draws**power, stats.norm.moment(power), bias=1e-3 * (power == 4))
    for lag in (0, 1, len(draws) // 2 + 1):
        assert_mean(draws * np.roll(draws, (lag, lag == 0), (0, 1)), 0)


@pytest.mark.parametrize("n", [2, 50])
def test_vector_noise_is_independent_across_coordinates_and_particles(n):
    states = run(Linear(rate=0, sigma=[1, 0.5]), mf.PointMass([0, 0]), n=n, replicas=2000).state.values
    assert_mean(states[:, 0] ** 2, [1, 0.25])
    assert_mean(states[:, 0] * states[:, 1], 0)
    assert_mean(states[:, 0, 0] * states[:, 0, 1], 0)


def test_matrix_noise():
    states = run(Correlated(rate=0), mf.PointMass([0, 0]), n=20_000).state.values[0]
    assert_mean(states[:, :, None] * states[:, None], [[1, 0.6], [0.6, 0.61]])


def test_periodic_coordinates_wrap():
    assert run(Circle(rate=0, sigma=0, push=4), mf.PointMass(0)).state.values == pytest.approx(4 - 2 * np.pi)


def test_deviations_from_the_mean_ignore_the_objective_path_by_path():
    first, second = (run(mcbo(beta=beta, m=3), PLANE).state for beta in (0, 1e15))
    assert (first - first.mean("particle")).values == pytest.approx(
        (second - second.mean("particle")).values, abs=1e-12
    )
    assert abs(first - second).min() > 1e-3


def test_the_energy_residual_is_a_martingale():
    runs = [
        run(
            mcbo(m=2),
            PLANE,
            replicas=400,
            scheme="heun",
            dt=dt,
            draws_per_step=k,
            monitors={"r": energy_residual},
        )
        for dt, k in ((0.02, 2), (0.01, 1))
    ]
    assert_mean(runs[1].r[:, -1], 0, bias=float((runs[0].r - runs[1].r)[:, -1].mean()))
    assert runs[1].r.values[:, 0] == pytest.approx(0, abs=1e-14)


@pytest.mark.parametrize(("batch", "variance"), [(2, 0.2555583), (10, 0.1407374)])
def test_mini_batches_at_beta_zero_match_their_exact_recursion(batch, variance):
    result = run(
        mcbo(beta=0), mf.Gaussian([2, 0], [1, 0]), n=2000, replicas=16, t_end=2, dt=0.02, batch=batch
    )
    assert_mean(result.variances[:, -1, 0], variance, bias=variance * batch / 2000)


def test_every_particle_moves_once_when_the_batch_does_not_divide_n():
    assert run(Linear(rate=0, sigma=0, push=1), mf.PointMass(0), n=7, batch=3).state.values == pytest.approx(
        1
    )


@pytest.mark.parametrize(("dt", "steps"), [(0.3, 4), (0.1, 10), (5, 1)])
def test_a_run_ends_at_t_end(dt, steps):
    result = run(Linear(rate=0, sigma=0, push=1), mf.PointMass(0), dt=dt, times=[0.27])
    assert result.dt == 1 / steps
    assert result.time.values.tolist() == [round(0.27 * steps) / steps, 1]
    assert result.means.values.ravel() == pytest.approx(result.time.values)


def test_a_seed_fixes_the_run_whatever_the_chunks_and_saved_times(monkeypatch):
    reference = run(mcbo(), PLANE, dt=0.01)
    monkeypatch.setattr(marching, "SECONDS_PER_CHUNK", 1e-9)
    assert np.array_equal(run(mcbo(), PLANE, dt=0.01, times=np.linspace(0, 1, 101)).state, reference.state)
    assert not np.array_equal(run(mcbo(), PLANE, dt=0.01, seed=1).means[0, 0], reference.means[0, 0])


def test_input_as_people_write_it():
    plain = mf.MomentumCBO(lambda x: x**2 / 2, beta=2, m=1, gamma1=1, gamma2=1, sigma=lambda t: 1)
    clean = run(mcbo(mf.Quadratic(), beta=2.0, sigma=1.0), PLANE)
    assert run(plain, mf.Gaussian((1, 0), [[1, 0], [0, 1]]), n=5e1).state.values == pytest.approx(
        clean.state.values
    )


def test_an_offset_objective_changes_nothing_and_the_configuration_stays():
    shifted = run(mcbo(lambda x: 1e8 + jnp.sum(x**2) / 2), PLANE)
    assert shifted.consensus.values == pytest.approx(
        run(mcbo(mf.Quadratic()), PLANE).consensus.values, abs=1e-7
    )
    assert shifted.means.dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_changing_numbers_does_not_compile_again():
    run(Linear())
    with compilations() as seen:
        run(Linear(rate=2, sigma=0.1), seed=5, dt=0.02, t_end=3, times=[1, 2])
        assert not seen
        run(Linear(), n=13)
        assert seen


def test_a_named_state_of_ones_own():
    class Pair(NamedTuple):
        x: jax.Array
        v: jax.Array

    class Flight(Linear):
        state = Pair

        def drift(self, t, z, field):
            return z.v, 0

    assert run(Flight(sigma=0), mf.PointMass([0, 0, 1, 2])).means.values[0, -1] == pytest.approx([1, 2, 1, 2])


def test_particles_with_a_bad_objective_are_counted():
    result = run(mcbo(lambda x: jnp.sqrt(x[0])), mf.Samples([[-1, 0], [1, 0], [1, 0], [1, 0]]), n=4)
    assert result.excluded_share[0, 0] == 0.25
    assert result.consensus[0, 0] == 1


class Explosive(Linear):
    def drift(self, t, z, field):
        return z**3


class Branching(Linear):
    def drift(self, t, z, field):
        return z if z[0] > 0 else -z


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"n": 0}, "n must be at least 1"),
        ({"n": 2.5}, "whole number"),
        ({"n": 1e12}, r"would need about [\d,.]+ GB"),
        ({"dt": 0}, "dt must be greater than 0"),
        ({"dt": 1e-12}, "limit"),
        ({"times": [2]}, "times must lie"),
        ({"batch": 51}, "batch must be at most n = 50"),
        ({"scheme": "rk4"}, "'euler', 'heun'"),
        ({"law": np.zeros((5, 1))}, "Samples"),
        ({"model": Linear}, "instance"),
        ({"model": mcbo()}, "law has 1 coordinates"),
        ({"model": mcbo(m=-1), "law": PLANE}, "m must be greater than 0"),
        ({"model": mcbo(sigma=-1), "law": PLANE}, "sigma"),
        ({"model": mcbo(lambda x: jnp.append(x, 1)), "law": PLANE}, "one number"),
        ({"model": Linear(rate=np.nan)}, "rate must not be NaN"),
        ({"model": Linear(sigma=[1, 2, 3])}, r"shape \(3,\) for a state of shape \(1,\)"),
        ({"model": Branching()}, "jnp.where"),
        ({"model": mcbo(lambda x: np.sin(x)), "law": PLANE}, "jax.numpy"),
        ({"model": Linear(rate=50)}, "unstable by t = .*Reduce dt"),
        ({"model": Linear(rate=5000), "t_end": 100}, "t = .*Reduce dt"),
        ({"model": Explosive()}, "overflowed or became NaN at t = "),
        ({"model": mcbo(lambda x: jnp.log(-x @ x)), "law": PLANE}, "t = 0: The objective is NaN"),
        ({"model": mcbo(lambda x: -jnp.inf), "law": PLANE}, "-inf"),
        ({"monitors": {"means": mf.monitors.variance}}, "names"),
        ({"monitors": {"root": lambda model, t, mu: jnp.sqrt(0.52 - t)}}, "'root' is NaN at t = 0.55"),
    ],
)
def test_bad_runs_name_the_cause(changes, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        run(**changes)


def test_noise_that_draws_its_own_random_numbers_is_refused():
    with pytest.raises(TypeError, match="random"):
        run(mcbo(lambda x: x @ x + np.random.default_rng().normal()), PLANE)


def test_a_function_that_reads_a_changed_variable_is_not_stale():
    target = 0.0
    model = mcbo(lambda x: jnp.sum((x - target) ** 2), beta=100)
    before = run(model, PLANE).consensus[0, 0]
    target = 1.0
    assert run(model, PLANE).consensus[0, 0] - before > 0.5


@pytest.mark.parametrize("n", [1, 2, 5])
def test_a_handful_of_particles(n):
    result = particles.simulate(Linear(sigma=0), mf.PointMass(1), n=n, t_end=1, dt=0.1, seed=0)
    assert result.state.values == pytest.approx(np.full((1, n, 1), 0.9**10))


class TestCoupling:
    def test_the_particles_are_those_of_simulate_and_all_copies_lag_alike(self):
        result = particles.couple(mcbo(), PLANE, n=50, t_end=1, dt=0.05, seed=0)
        assert result.state.values == pytest.approx(run(mcbo(), PLANE).state.values, abs=1e-12)
        gaps = (result.state - result.copies).values[0]
        assert np.ptp(gaps, axis=0).max() < 1e-12
        assert result.coupling_error[0, -1] == pytest.approx(gaps[0] @ gaps[0])

    @pytest.mark.parametrize("model", [mcbo(), Herd()], ids=["exact limit", "reference cloud"])
    def test_the_copies_follow_the_limit(self, model):
        result = particles.couple(model, PLANE, n=200, replicas=100, t_end=1, dt=0.1, seed=0, scheme="heun")
        own_error = 0 if result.reference == "exact" else 4 / np.sqrt(result.reference)
        assert_mean(result.copies.mean("particle"), result.limit_means[-1].values, bias=own_error)


class TestFiles:
    def test_results_survive_saving(self, tmp_path):
        results = [
            run(mcbo(), PLANE, seed=2**40).assign_attrs(flag=True, nothing=None, nested={"a": 1}),
            mf.exact_flow(mcbo(), PLANE, t_end=1),
            mf.solve(Linear(), LINE, t_end=1, cells=32),
        ]
        for result in results:
            mf.save(result, tmp_path / "result.nc")
            assert mf.load(tmp_path / "result.nc").identical(result)

    def test_a_failed_write_keeps_the_old_file(self, tmp_path):
        mf.save(result := run(), path := tmp_path / "result.nc")
        with pytest.raises((ValueError, TypeError)):
            mf.save(result.assign(bad=("x", [object()])), path)
        assert mf.load(path).identical(result)
        assert list(tmp_path.iterdir()) == [path]

    def test_a_foreign_file_is_refused(self, tmp_path):
        run().drop_attrs().to_netcdf(tmp_path / "other.nc", engine="scipy")
        with pytest.raises(ValueError, match="format"):
            mf.load(tmp_path / "other.nc")
