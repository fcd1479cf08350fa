"""Files that a release wrote open whole in every later one. Never regenerate them: add one for a new format."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from cases import Herd, Linear, mcbo

import meanfield as mf
import particles
import verification
from meanfield.models.momentum_cbo import energy_residual
from meanfield.runtime.checkpoints import StudyCheckpoint
from particles import control
from verification.report.folder import ReportFolder

STORED = Path(__file__).parent / "stored"
CLOUD = {"n": 5, "t_end": 1, "dt": 0.1, "seed": 0, "times": [0.2]}
TRAINING = {"seed": 0, "iterations": 40, "agents": 4, "paths": 2, "steps": 3, "width": 2}


def test_a_result_of_format_1_is_where_a_half_finished_checkpoint_leads(tmp_path):
    stored, path = mf.load(STORED / "result-1.nc"), shutil.copy(STORED / "simulation-1.npz", tmp_path)
    resumed = particles.simulate(Herd(), mf.Gaussian(0, 1), **CLOUD, checkpoint=path)
    assert stored.attrs["model"] == "Herd(pull=1.0, sigma=0.5)"
    for name, variable in stored.items():
        np.testing.assert_allclose(resumed[name], variable, rtol=1e-6)


def test_a_policy_of_format_1_is_where_a_half_finished_checkpoint_leads(tmp_path):
    stored, path = control.load(STORED / "policy-1.npz"), shutil.copy(STORED / "training-1.npz", tmp_path)
    resumed = control.train(control.LQG(1), **TRAINING, checkpoint=path)
    assert resumed.history[-1].iteration == 40
    assert abs(action := stored(0.5, 1).item()) > 0.01
    assert resumed.policy(0.5, 1).item() == pytest.approx(action, rel=0.01)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("study-in-n-1.npz", {"quantity": "variance", "sizes": [8, 16, 32], "precision": 9}),
        ("study-in-dt-1.npz", {"quantity": "paths", "vary": "dt", "n": 8}),
    ],
)
def test_a_half_finished_study_goes_on_from_its_stored_runs(name, options, tmp_path, monkeypatch):
    def study(**more):
        return verification.study(model=Herd(), law=mf.Gaussian(0, 1), t_end=1, **options, **more)

    def spy(self, run, compute, compute_once=StudyCheckpoint.compute_once):
        asked.add(run)
        return compute_once(self, run, compute)

    expected, asked = study(), set()
    monkeypatch.setattr(StudyCheckpoint, "compute_once", spy)
    resumed = study(checkpoint=shutil.copy(STORED / name, tmp_path))
    np.testing.assert_allclose(resumed.errors, expected.errors, rtol=1e-4)
    with np.load(STORED / name) as stored:
        assert set(stored) - {"header"} < asked


def test_findings_of_format_1_survive_another_round(tmp_path):
    (finding,) = verification.load_findings(STORED / "findings-1.json")
    assert (finding.verdict, finding.evidence[0].plot.y_label) == ("refuted", "variance")
    verification.save_findings([finding], tmp_path / "again.json")
    assert verification.load_findings(tmp_path / "again.json") == [finding]


TIMES = {"t_end": 1, "times": np.linspace(0, 1, 31)}
PAIRS = {"n": 5, "dt": 1 / 30, "seed": 0, **TIMES}
HALF_FINISHED = {
    "coupling-exact": (
        particles.couple,
        mcbo(mf.Quadratic()),
        mf.Gaussian([1, 0], 1),
        {"scheme": "heun", "monitors": {"residual": energy_residual}, **PAIRS},
    ),
    "coupling-cloud": (
        particles.couple,
        Herd(),
        mf.Mixture([1, 2], [mf.Uniform(0, 1), mf.Gaussian(0, 1)]),
        PAIRS,
    ),
    "grid": (mf.solve, Linear(), mf.Gaussian(0, 1), {"cells": 48, **TIMES}),
    "grid-in-box": (
        mf.solve,
        mf.DesaiZwanzig(beta=2),
        mf.PointMass(0.5),
        {"cells": 32, "box": [(-3, 3)], **TIMES},
    ),
}


@pytest.mark.parametrize("name", HALF_FINISHED)
def test_a_half_finished_coupling_or_grid_keeps_its_rows_and_goes_on(name, tmp_path):
    (engine, model, law, options), path = HALF_FINISHED[name], STORED / f"{name}-1.npz"
    resumed = engine(model, law, **options, checkpoint=shutil.copy(path, tmp_path))
    with np.load(path) as stored:
        rows = stored["observed/means"].ravel()
    assert rows.size < resumed.means.size
    np.testing.assert_array_equal(resumed.means.values.ravel()[: rows.size], rows)
    np.testing.assert_allclose(
        resumed.variances, engine(model, law, **options).variances, rtol=1e-5, atol=1e-12
    )


def test_a_result_of_format_2_opens_whole():
    stored = mf.load(STORED / "result-2.nc")
    assert stored["σ² / 2"].dims == ("seed", "time")
    assert stored["σ² / 2"].values.tolist() == [[1 + 2j, 0.5], [3, -1j]]
    assert stored["σ² / 2"].attrs["error"].tolist() == [[0.25, 0], [0, 1]]
    assert stored.seed.values.tolist() == [1, 2**70]
    assert stored.attrs == {"model": "Herd(pull=1.0, sigma=0.5)", "box": (-1, None)}


def test_a_study_of_format_2_opens_whole():
    stored = mf.load(STORED / "study-2.nc")
    assert isinstance(stored, verification.Study)
    assert (stored.vary, stored.sizes.tolist(), stored.errors.shape) == (
        "dt",
        [1 / 16, 1 / 32, 1 / 64, 1 / 128],
        (4, 64),
    )
    assert stored.interval[0] < stored.slope == pytest.approx(0.6068, abs=1e-4)


def test_a_report_with_runs_of_format_1_opens_whole(tmp_path):
    shutil.copy(STORED / "findings-1.json", tmp_path / "findings.json")
    shutil.copy(STORED / "runs-1.json", tmp_path / "runs.json")
    with contextlib.closing(ReportFolder(tmp_path)) as report:
        assert [row.origin.defect for row in report.rows] == ["false statement"]
        assert report.unchecked == [("", "later")]


def test_a_training_on_a_users_problem_resumes_with_the_defaults_of_format_1(tmp_path):
    problem = control.from_dynamics(
        drift=lambda t, x, a: 8 * a, noise=1, start=8, terminal_cost=lambda x: x @ x, steps=3
    )
    stored, path = (
        control.load(STORED / "policy-own-1.npz"),
        shutil.copy(STORED / "training-own-1.npz", tmp_path),
    )
    for _ in range(2):  # The second call reads the file that the first has rewritten.
        resumed = control.train(problem, seed=0, iterations=40, checkpoint=path)
        assert resumed.policy(0.5, 3).item() == pytest.approx(stored(0.5, 3).item(), rel=0.01)
    with pytest.raises(mf.CheckpointError, match="units"):
        control.train(problem, seed=0, iterations=40, checkpoint=path, units="measured")
