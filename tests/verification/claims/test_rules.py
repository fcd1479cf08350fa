"""The rules for a verdict, each on claims whose truth is known in closed form, beside their false variants."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from cases import Herd, Linear
from known_truths import FALSE, OPEN, TRUE, Feedback, G, Oscillator, distance, first_mean, verdict
from scipy import stats

import meanfield as mf
import verification as v


class TestTheMostExactEngineDecides:
    @pytest.mark.parametrize(
        ("quantity", "model", "law", "engine"),
        [
            ("variance", Herd(), mf.Uniform(-1, 1), "moments"),
            (lambda m, t, mu: mu.mean(jnp.cos)[0], Linear(), G(0, 1), "exact"),
            (mf.free_energy.entropy, mf.DesaiZwanzig(beta=2), G(0, 1), "grid"),
            ("variance", mf.DesaiZwanzig(beta=2), G([0] * 5, 0.2), "particles"),
        ],
    )
    def test_the_default(self, quantity, model, law, engine):
        (evidence,) = v.check(v.Bound(quantity, at_most=9), model, law, t_end=0.5).evidence
        assert (evidence.engine, evidence.verdict) == (engine, TRUE)

    def test_a_refutation_names_the_engine_that_confirms_it(self):
        finding = v.check(v.Bound("variance", at_least=0.6), Linear(), G(0, 1), t_end=2)
        assert "'exact' shows the same violation" in finding.evidence[0].summary

    def test_a_second_engine_that_contradicts_a_refutation_leaves_it_open(self, monkeypatch):
        run = v.Moments.run
        monkeypatch.setattr(
            v.Moments, "run", lambda self, r, *rest: run(self, r._replace(model=Linear(rate=5)), *rest)
        )
        finding = v.check(v.Bound("variance", at_least=0.4), Linear(), G(0, 1), t_end=2)
        assert (finding.verdict, [item.verdict for item in finding.evidence]) == (OPEN, [FALSE, TRUE])

    def test_a_refutation_by_chance_does_not_survive_fresh_seeds(self):
        @dataclasses.dataclass(frozen=True)
        class Unlucky(v.Particles):
            seeds: list = dataclasses.field(default_factory=list)

            def run(self, run, resolution, seed):
                self.seeds.append(seed)
                return super().run(
                    run._replace(model=Linear(rate=5)) if seed == self.seeds[0] else run, resolution, seed
                )

        assert verdict(v.Bound("variance", at_least=0.4), Linear(), G(0, 1), 1, engine=Unlucky()) == TRUE

    @pytest.mark.parametrize(
        "claim",
        [
            v.ConvergenceRate("coupling", equals=-1),
            v.OnTwoGrids(lambda setting, cells: (0, 1, 1)),
            v.Slope(lambda setting, n, seed, substeps: np.array([1, 2]) / n, (1, 2, 4), equals=-1),
        ],
    )
    def test_no_claim_ignores_its_engine(self, claim):
        (evidence,) = v.check(claim, Linear(), G(0, 1), t_end=1, engine="moments").evidence
        assert (evidence.engine, evidence.verdict) == ("moments", OPEN)

    def test_the_budget_counts_pairs(self):
        def first_size(model):
            return v.Particles().first([v.Run(model, G([0, 0], 1), 1.0, {})], 5).n

        assert first_size(mf.CuckerSmale()) < first_size(Herd())


class TestBetweenTheSteps:
    @pytest.mark.parametrize("engine", [None, "particles"])
    def test_a_brief_peak(self, engine):
        # x = 8 t exp(-8 t) peaks at 1 / e, in the first 1% of the horizon.
        setting = (Oscillator(16, 64), mf.PointMass([0, 8]), 12)
        assert verdict(v.Bound(first_mean, at_most=0.3), *setting, engine=engine) == FALSE
        assert verdict(v.Bound(first_mean, at_most=0.4), *setting, engine=engine) == TRUE

    @pytest.mark.parametrize(("rate", "expected"), [(50, TRUE), (52, FALSE)])
    def test_a_monitor_that_moves_faster_than_the_law(self, rate, expected):
        claim = v.Bound(
            lambda m, t, mu: mu.mean(lambda z: jnp.cos(10 * z[0])),
            at_most=lambda m, t, start: np.exp(-rate * t),
        )
        assert (verdict(claim, Linear(rate=0), mf.PointMass(0), 30) == FALSE) == (expected == FALSE)

    @pytest.mark.parametrize(("depth", "expected"), [(0.05, TRUE), (0.2, FALSE)])
    def test_a_brief_dip_of_the_bound(self, depth, expected):
        claim = v.Bound(
            "variance", at_most=lambda m, t, start: 0.6 - depth * np.exp(-(((t - 2.77) / 0.004) ** 2))
        )
        assert verdict(claim, Linear(), G(0, 0.5), 9) == expected

    def test_a_level_that_is_only_approached_is_not_reached(self):
        claims = (v.Reaches("variance", level) for level in (0.5, 0.5001, 0.4999))
        assert [verdict(claim, Linear(), G(0, 2), 40) for claim in claims] == [OPEN, TRUE, FALSE]

    def test_a_peak_is_located(self):
        finding = v.check(
            v.Bound(first_mean, at_most=0.1), Oscillator(16, 64), mf.PointMass([0, 8]), t_end=12
        )
        assert finding.evidence[0].numbers["measured"] == pytest.approx(1 / np.e, rel=1e-6)
        for factor, expected in ((1 + 1e-6, TRUE), (1 - 1e-6, FALSE)):
            claim = v.Bound(first_mean, at_most=factor / np.e)
            assert verdict(claim, Oscillator(16, 64), mf.PointMass([0, 8]), 12) == expected

    @pytest.mark.parametrize("engine", [None, "grid"])
    def test_a_crossing(self, engine):
        # The mean 2 exp(-t) - 1 crosses 0 at log 2.
        setting = (Linear(push=-1), G(1, 1), 3)
        assert verdict(v.Reaches(distance, 1e-3), *setting, engine=engine) == TRUE
        assert verdict(v.Bound(distance, at_least=1e-3), *setting, engine=engine) == FALSE
        assert verdict(v.Reaches(distance, 1e-3), *setting[:2], 0.69, engine=engine) == FALSE

    def test_particles_do_not_support_what_a_crossing_between_their_steps_refutes(self):
        claim = v.Bound(distance, at_least=1e-4)
        assert (
            verdict(claim, Linear(push=-1, sigma=0), mf.PointMass(1), 3, engine="particles", budget=0.1)
            == OPEN
        )

    @pytest.mark.parametrize("engine", [None, "particles"])
    def test_a_forcing_whose_period_divides_the_steps(self, engine):
        model = Oscillator(4, 4, force=50, frequency=2 * np.pi)  # The steady amplitude is 1.15.
        assert (
            verdict(v.Bound(first_mean, at_most=0.8), model, mf.PointMass([0, 0]), 64, engine=engine) == FALSE
        )

    @pytest.mark.parametrize("is_boolean", [False, True])
    def test_a_stopping_time_is_located(self, is_boolean):
        def above(m, t, mu):
            return mu.mean()[0] > 0.5 if is_boolean else mu.mean()[0] - 0.5

        for bound, expected in ((0.5, TRUE), (0.499, TRUE), (0.501, FALSE)):
            finding = v.check(
                v.Bound(first_mean, at_least=bound, as_long_as=above), Linear(), G(1, 1), t_end=200
            )
            assert finding.verdict == expected
            assert "holds until t = 0.6931" in finding.evidence[0].summary

    def test_a_condition_that_fails_only_briefly_ends_the_claim(self):
        def away_from_zero(m, t, mu):
            return (jnp.abs(mu.mean()[0]) > 1e-4) & (t < 50)

        claim = v.Bound(lambda m, t, mu: t, at_most=1.6, as_long_as=away_from_zero)
        assert verdict(claim, Oscillator(0), mf.PointMass([1, 0]), 10) == TRUE  # cos t vanishes at 1.571.
        assert (
            verdict(dataclasses.replace(claim, at_most=1.5), Oscillator(0), mf.PointMass([1, 0]), 10) == FALSE
        )


class TestParticlesAndTheLimit:
    def test_a_decay_to_the_sampling_floor(self):
        def bound(rate):
            return v.Bound("order_parameter", at_most=lambda m, t, start: start * np.exp(-rate * t))

        setting = (mf.Kuramoto(0.0, 1.0), G(0, 0.5), 12)
        assert verdict(bound(1), *setting, engine="particles", budget=0.3) == OPEN
        assert verdict(bound(1.3), *setting, engine="particles") == FALSE
        assert [verdict(bound(rate), *setting) for rate in (1, 1.001)] == [TRUE, FALSE]

    def test_tails_that_outgrow_the_sample_end_the_window(self):
        claim, setting = v.Bound("variance", at_least=0.9), (Herd(sigma=1.6), G(0, 1), 15)
        finding = v.check(claim, *setting[:2], t_end=15, engine="particles", budget=0.3)
        assert finding.verdict == OPEN
        assert "decide nothing" in finding.evidence[0].summary
        assert verdict(claim, *setting) == TRUE

    @pytest.mark.parametrize(
        ("engine", "t_end", "expected"), [("particles", 15, OPEN), ("grid", 5, TRUE), ("grid", 45, OPEN)]
    )
    def test_noise_that_leaves_an_unstable_state_refutes_nothing(self, engine, t_end, expected):
        claim = v.Bound(distance, at_most=0.3)
        assert verdict(claim, Feedback(2), G(0, 0.5), t_end, engine=engine, budget=0.3) == expected

    def test_an_order_that_shows_only_at_huge_sizes_is_not_refuted(self):
        assert verdict(v.ConvergenceRate("coupling", equals=-1), Feedback(2), G(0, 1), 7, budget=0.1) == OPEN

    @pytest.mark.parametrize(
        "consensus",
        [
            lambda m, t, mu: mu.positions().reweighted(lambda x: -20 * x @ x).mean(),
            lambda m, t, mu: (
                mu.mean(lambda z: z * jnp.exp(-20 * z**2)) / mu.mean(lambda z: jnp.exp(-20 * z**2))
            ),
        ],
    )
    def test_weights_that_no_particle_carries(self, consensus):
        # The weighted mean is 5 / 41.
        claim = v.Bound(consensus, at_most=0.2)
        assert verdict(claim, Linear(rate=0, sigma=0), G(5, 1), 0.1, engine="particles", budget=0.05) == OPEN

    @pytest.mark.parametrize("engine", ["particles", "grid"])
    def test_zero_hits_are_no_zero_probability(self, engine):
        def far(m, t, mu):
            return mu.mean(lambda z: z[0] > 8)

        for claim in (v.Bound(far, at_least=stats.norm.sf(8) / 2), v.Bound(far, at_most=0)):
            assert verdict(claim, Linear(sigma=2**0.5), G(0, 1), 0.1, engine=engine, budget=0.05) == OPEN
        assert verdict(v.Bound(far, at_most=0.1), Linear(sigma=2**0.5), G(0, 1), 0.1, engine=engine) == TRUE

    def test_a_part_of_the_start_that_no_particle_meets(self):
        law, claim = (
            mf.Mixture([1, 1e-8], [G(0, 1), G(1e9, 1)]),
            v.Bound(first_mean, at_most=1),
        )  # The mean is 10.
        assert verdict(claim, Linear(), law, 0.1, engine="particles") == OPEN

    def test_a_window_does_not_make_an_infinite_moment_finite(self):
        claim = v.Bound(lambda m, t, mu: mu.mean(lambda z: jnp.exp(z[0] ** 2 / 2)), at_most=50)
        assert verdict(claim, Linear(sigma=2**0.5), G(0, 1), 0.1, engine="grid", budget=0.05) == OPEN


class Ranks(mf.Model):
    """From a uniform law on [-1, 1], every particle moves along z(0) (1 - t)."""

    def field(self, z, mu):
        return mu.pairwise(lambda other: jnp.sign(other - z))

    def drift(self, t, z, field):
        return field

    def noise(self, t, z, field):
        return 0.0


@pytest.mark.parametrize(("factor", "expected"), [(1, TRUE), (1.03, FALSE)])
def test_grids_that_agree_by_chance_on_a_density_with_jumps(factor, expected):
    claim = v.Identity("variance", lambda m, t, mu: factor * (1 - t) ** 2 / 3)
    assert verdict(claim, Ranks(), mf.Uniform(-1, 1), 0.8, engine="grid") == expected


class Hyperbolic(mf.Model):
    """z = sinh(x) for an Ornstein-Uhlenbeck process x, so that the tails of z are log-normal."""

    def drift(self, t, z, field):
        return -20 * jnp.arcsinh(z) * jnp.hypot(1, z) + 10 * z

    def noise(self, t, z, field):
        return 20**0.5 * jnp.hypot(1, z)


class TestSlackIsMeasuredError:
    def test_the_edge_of_a_grid_is_a_source_of_error(self):
        def square(m, t, mu):
            return mu.mean(lambda z: jnp.arcsinh(z[0]) ** 2)

        claims = (v.Identity(square, lambda m, t, mu, c=c: -c * jnp.expm1(-40 * t)) for c in (0.5, 0.6))
        verdicts = [
            verdict(claim, Hyperbolic(), mf.PointMass(0), 0.3, engine="grid", budget=0.1) for claim in claims
        ]
        assert (verdicts[0] != FALSE, verdicts[1]) == (True, FALSE)

    @pytest.mark.parametrize(("factor", "expected"), [(1, TRUE), (1.01, FALSE)])
    def test_a_kink_between_two_copies(self, factor, expected):
        def mean_difference(m, t, mu):
            return mu.mean(lambda x: mu.pairwise(lambda y: jnp.abs(x - y)))

        assert (
            verdict(v.Identity(mean_difference, factor * np.sqrt(2 / np.pi)), Linear(), G(0, 0.5), 0.1)
            == expected
        )

    @pytest.mark.parametrize(("factor", "expected"), [(1, TRUE), (1 + 1e-6, FALSE)])
    def test_however_small_the_gap(self, factor, expected):
        claims = (
            v.DecayRate("variance", at_least=1.75 * factor),
            v.Identity("variance", lambda m, t, mu: jnp.exp(-1.75 * factor * t)),
            v.Bound("variance", at_most=lambda m, t, start: np.exp(-1.75 * factor * t)),
        )
        assert [verdict(claim, Herd(), G(0, 1), 30) for claim in claims] == [expected] * 3

    @pytest.mark.parametrize(("factor", "expected"), [(1, TRUE), (1.05, FALSE)])
    def test_a_gap_that_opens_only_after_many_decades(self, factor, expected):
        claim = v.Bound(
            "variance", at_least=lambda m, t, start: np.exp(-1.75 * t) * factor ** np.tanh(t - 30)
        )
        assert verdict(claim, Herd(), G(0, 1), 40) == expected

    def test_cancellation_in_a_bound_refutes_nothing(self):
        claim = v.Bound("variance", at_most=lambda m, t, start: (1 + np.exp(-1.75 * t)) - 1)
        assert verdict(claim, Herd(), G(0, 1), 15) != FALSE

    def test_a_tolerance_allows_for_rounded_constants(self):
        claims = (v.DecayRate("variance", equals=1.8, tolerance=share) for share in (0.03, 0.02))
        assert [verdict(claim, Herd(), G(0, 1), 1) for claim in claims] == [TRUE, FALSE]

    @pytest.mark.parametrize(("second", "expected"), [(1e-6, TRUE), (1.01e-6, FALSE)])
    def test_each_entry_has_its_own_error(self, second, expected):
        claim = v.Identity("means", lambda m, t, mu: jnp.array([1e3, second]) * jnp.exp(-t))
        assert verdict(claim, Linear(sigma=0), G([1e3, 1e-6], [1, 1e-12]), 5) == expected

    @pytest.mark.parametrize("engine", [None, "grid"])
    @pytest.mark.parametrize(("start", "expected"), [(0, TRUE), (1e-3, FALSE)])
    def test_sides_that_vanish(self, start, expected, engine):
        assert verdict(v.Identity("means", 0), Linear(), G(start, 1), 1, engine=engine) == expected

    @pytest.mark.parametrize("t_end", [1e-6, 40])
    @pytest.mark.parametrize("sigma", [0.3, jnp.array(0.3)])
    def test_rounding_refutes_nothing(self, sigma, t_end):
        def claim(factor):
            return v.Identity("variance", lambda m, t, mu: factor * 0.045 * (1 - jnp.exp(-2 * t)))

        assert [verdict(claim(f), Linear(sigma=sigma), mf.PointMass(0), t_end) for f in (1, 1.001)] == [
            TRUE,
            FALSE,
        ]

    def test_the_width_that_a_grid_gives_a_point_refutes_nothing(self):
        claim = v.Bound("variance", at_most=lambda m, t, start: 1e-6 * t)
        assert (
            verdict(claim, Linear(rate=0, sigma=1e-3), mf.PointMass(1000), 1, engine="grid", budget=0.05)
            == OPEN
        )

    @pytest.mark.parametrize(("constant", "expected"), [(0.19, TRUE), (0.18, FALSE)])
    def test_a_bound_that_is_infinite_at_the_start(self, constant, expected):
        claim = v.Bound("variance", at_most=lambda m, t, start: constant / t)  # t exp(-2t) peaks at 0.184.
        assert verdict(claim, Linear(sigma=0), G(0, 1), 50) == expected


class Rotators(mf.Model):
    """Free diffusion on the circle, with a complex field that the drift does not feel."""

    periods = (2 * np.pi,)

    def field(self, z, mu):
        return mu.mean(lambda y: jnp.exp(1j * y))

    def drift(self, t, z, field):
        return 0 * field.imag

    def noise(self, t, z, field):
        return 1.0


@pytest.mark.parametrize("engine", ["grid", "particles"])
@pytest.mark.parametrize(("level", "expected"), [(0.5, TRUE), (0.7, FALSE)])
def test_complex_averages_may_lie_behind_a_real_quantity(engine, level, expected):
    def coherence(m, t, mu):  # It falls to exp(-0.55) = 0.577.
        return jnp.abs(mu.mean(lambda z: jnp.exp(1j * z[0])))

    assert verdict(v.Bound(coherence, at_least=level), Rotators(), G(0, 0.1), 1, engine=engine) == expected
