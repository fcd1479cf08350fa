"""Plots draw the numbers that they are given, and notebooks get a view of models and findings."""

import functools

import numpy as np
import pytest
from cases import ORACLES, Herd, Linear
from matplotlib import pyplot

import meanfield as mf
import particles
import verification

MODEL, LAW = ORACLES["Q1"][:2]
RUN = {"t_end": 1, "times": [0, 0.5], "monitors": {"snapshot": mf.monitors.Snapshot(30)}}


@pytest.fixture
def ax():
    yield pyplot.subplots()[1]
    pyplot.close("all")


@functools.cache
def runs():
    return mf.solve(MODEL, LAW, cells=48, **RUN), particles.simulate(
        MODEL, LAW, n=99, dt=0.1, seed=0, replicas=4, **RUN
    )


def test_particles_lie_over_the_density(ax):
    grid, cloud = runs()
    assert mf.plots.phase_space(grid, cloud, components=(1, 0), ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("omega", "theta", "t = 1")
    assert np.array_equal(ax.collections[-1].get_offsets(), cloud.state[0, :, ::-1])
    peak = ax.collections[0].get_paths()[-1].vertices.mean(0)
    assert peak == pytest.approx(grid.means[-1, ::-1].values, abs=np.diff(grid.theta)[0])


def test_a_marginal_is_a_probability_density(ax):
    x, density = mf.plots.phase_space(*runs(), components=1, ax=ax).lines[0].get_data()
    assert np.trapezoid([density, x * density], x) == pytest.approx([1, runs()[0].means[-1, 1].item()])


def test_an_animation_goes_from_the_start_to_the_final_state(ax, tmp_path):
    grid, cloud = runs()
    assert np.allclose(grid.snapshot[-1, -1], grid.density)
    mf.plots.animation(grid, cloud, ax=ax).save(tmp_path / "flow.gif", writer="pillow", dpi=30)
    assert np.array_equal(ax.collections[-1].get_offsets(), cloud.state[0, :30])
    assert ax.get_xlim()[1] > cloud.snapshot[0, 0, 0].max()


def test_a_history_stands_beside_its_bound(ax):
    grid, cloud = runs()
    lines = mf.plots.history("energy", grid, cloud, bound=lambda t: 3 - t, ax=ax).lines
    assert np.allclose(
        [line.get_ydata() for line in lines], [grid.energy, cloud.energy.mean("replica"), [3, 2.5, 2]]
    )


def test_trajectories_end_at_the_final_state(ax):
    lines = mf.plots.trajectories(runs()[1], component=1, count=3, ax=ax).lines
    assert [line.get_ydata()[-1] for line in lines[:3]] == runs()[1].state[0, :3, 1].values.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ax: mf.plots.phase_space(mf.exact_flow(MODEL, LAW, t_end=0), ax=ax), "Give results of"),
        (lambda ax: mf.plots.phase_space(*runs(), components=(0, 2), ax=ax), "components must"),
        (lambda ax: mf.plots.animation(runs()[1].drop_vars("snapshot"), ax=ax), "Snapshot"),
        (
            lambda ax: mf.plots.animation(runs()[0], runs()[1].isel(time=[0]), ax=ax),
            "share their saved times",
        ),
        (lambda ax: mf.plots.history("entropy", *runs(), ax=ax), "quantity must be one of"),
    ],
)
def test_a_plot_says_what_it_lacks(ax, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(ax)


def test_a_study_shows_its_rate_with_the_interval(ax):
    study = verification.study("means", Linear(), mf.Gaussian(1, 1), t_end=1, vary="dt")
    measured, fitted = verification.plot(study, ax=ax).lines
    assert np.allclose(measured.get_ydata(), study.errors.mean(1))
    assert fitted.get_label() == f"slope {study.estimate}"


def test_a_finding_is_drawn_and_its_text_stays_text(ax):
    claim = verification.DecayRate("variance", equals=3, title="<script>")
    finding = verification.check(claim, Linear(sigma=0), mf.Gaussian(0, 1), t_end=1)
    assert len(verification.plot(finding, ax=ax).lines) == 2
    page = finding._repr_html_()
    assert "&lt;script&gt;" in page
    assert "refuted" in page


def test_a_model_shows_its_equations_if_it_has_any():
    class Sorted(Herd):
        def field(self, z, mu):
            return np.median(mu.mean())

    assert Herd()._repr_markdown_().startswith("    Herd(pull=1.0, sigma=0.5)\n\n$$")
    assert r"\mathrm{d}\omega" in MODEL._repr_markdown_()
    assert Sorted()._repr_markdown_() is None
