import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from cases import ORACLES, Herd, Linear

import meanfield as mf
import particles
import verification
from meanfield.models.momentum_cbo import energy_residual
from meanfield.runtime import checkpoints, marching
from particles import control

MODEL, LAW = ORACLES["Q2"].model, ORACLES["Q2"].law
CLOUD = {"n": 51, "t_end": 1, "dt": 0.02, "seed": 0, "replicas": 2}
WELL = control.LQG(1, "double_well", steps=5)


def trained(checkpoint=None, problem=WELL, **changes):
    settings = {"seed": 0, "iterations": 40, "starts": 2, "steps": 5, "agents": 4, "paths": 8} | changes
    result = control.train(problem, checkpoint=checkpoint, **settings)
    return result.policy, [(entry.iteration, entry.cost) for entry in result.history]


def studied(checkpoint=None, model=Herd(), quantity="variance", **options):  # noqa: B008
    result = verification.study(quantity, model, mf.Gaussian(0, 1), t_end=1, checkpoint=checkpoint, **options)
    return result.errors, result.interval


def numbers(result):
    return {name: variable.values for name, variable in result.variables.items()}, result.attrs


JOBS = {
    "simulate": lambda path: numbers(
        particles.simulate(MODEL, LAW, **CLOUD, monitors={"residual": energy_residual}, checkpoint=path)
    ),
    "couple": lambda path: numbers(particles.couple(MODEL, LAW, **CLOUD, checkpoint=path)),
    "solve": lambda path: numbers(mf.solve(Linear(), mf.Gaussian(1, 4), t_end=1, cells=48, checkpoint=path)),
    "solve, from a window into a box": lambda path: numbers(
        mf.solve(Linear(), mf.PointMass(1), t_end=1, cells=48, box=[(-4, 4)], checkpoint=path)
    ),
    "train": trained,
    "study in N": lambda path: studied(path, sizes=[8, 16, 32], precision=9),
    "study in dt": lambda path: studied(path, quantity="paths", vary="dt", n=8),
    "study in cells": lambda path: studied(
        path, Linear(), "density", vary="cells", box=[(-6, 6)], sizes=[24, 48, 96]
    ),
}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("job", JOBS)
def test_a_run_that_is_stopped_again_and_again_ends_bit_for_bit(job, tmp_path, monkeypatch):
    expected, writes = JOBS[job](None), []

    def write_and_die(*arguments, write=checkpoints.write_archive):
        write(*arguments)
        writes.append(None)
        if len(writes) in (1, 3, 4, 8, 30):
            raise Killed

    monkeypatch.setattr(checkpoints, "write_archive", write_and_die)
    monkeypatch.setattr(checkpoints.Checkpoint, "is_due", lambda self: True)
    monkeypatch.setattr(marching, "SECONDS_PER_CHUNK", 0)
    found, deaths = None, 0
    while found is None:
        try:
            found = JOBS[job](tmp_path / "run")
        except Killed:
            deaths += 1
    assert deaths >= 1
    assert eqx.tree_equal(found, expected)
    assert eqx.tree_equal(JOBS[job](tmp_path / "run"), expected)


LONG_RUN = """
import sys, meanfield as mf, particles
from cases import Herd
particles.simulate(Herd(), mf.Gaussian(0, 1), n=20_000, t_end=1, dt=2e-4, seed=0, checkpoint=sys.argv[1])
"""


def test_a_process_that_is_killed_resumes_where_it_was(tmp_path):
    path = tmp_path / "run"
    command = [sys.executable, "-c", LONG_RUN, path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process:
        while not path.exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.01)
        with pytest.raises(mf.CheckpointError, match="in use"):
            checkpoints.Checkpoint(path)
        process.kill()
    with np.load(path) as stored:
        assert 0 < stored["state/clock"] < 5000
    options = {"n": 20_000, "t_end": 1, "dt": 2e-4, "seed": 0}
    resumed = particles.simulate(Herd(), mf.Gaussian(0, 1), **options, checkpoint=path)
    assert resumed.identical(particles.simulate(Herd(), mf.Gaussian(0, 1), **options))


def edited(pull):
    """Another model under the same name and with the same parameters, as after an edit in a notebook."""
    return type("Herd", (Herd,), {"drift": lambda self, t, z, field: -pull * (z - field)})()


def simulated(path, model=Herd(), law=mf.Gaussian(0, 1), **changes):  # noqa: B008
    return particles.simulate(model, law, **CLOUD | changes, checkpoint=path)


def solved(path, model):
    return mf.solve(model, mf.Gaussian(0, 1), t_end=0.1, cells=48, checkpoint=path)


def pulsed(height):
    """They differ only between the first and the last step."""

    def drift(self, t, z, field):
        return height * (jnp.abs(t - 0.05) < 0.015) - z

    return type("Linear", (Linear,), {"drift": drift})()


def fenced(radius):
    """They differ only where no particle of a small cloud goes."""
    return type("Herd", (Herd,), {"drift": lambda self, t, z, field: field - jnp.clip(z, -radius, radius)})()


def watched(radius):
    return lambda path: simulated(path, monitors={"near": mf.monitors.MassInBall(radius, 9)})


def sampled(middle):
    return lambda path: simulated(
        path, law=mf.Samples(np.insert(np.linspace(-1, 1, 2000), 1000, middle)), n=2001
    )


def aimed_at(target):
    return control.from_step(lambda t, x, a, z: (x + a, 1000 + jnp.sum(x - target) ** 2), start=0, steps=5)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (simulated, lambda path: simulated(path, seed=1), "seed = 0, not 1"),
        (simulated, lambda path: simulated(path, Herd(pull=2)), "pull=1.0.* not .*pull=2"),
        (simulated, lambda path: simulated(path, times=[0.5]), "steps = "),
        (simulated, lambda path: simulated(path, edited(1.001)), "other code"),
        (lambda path: simulated(path, pulsed(1)), lambda path: simulated(path, pulsed(2)), "other code"),
        (lambda path: solved(path, pulsed(1)), lambda path: solved(path, pulsed(2)), "other code"),
        (watched(0.2), watched(0.6), "other code"),
        (sampled(0), sampled(1e-9), "other code"),
        (simulated, trained, "belongs to a run with"),
        (lambda path: solved(path, Herd()), lambda path: solved(path, edited(1.01)), "other code"),
        (trained, lambda path: trained(path, iterations=80), "iterations = 40, not 80"),
        (lambda path: trained(path, aimed_at(1)), lambda path: trained(path, aimed_at(1.1)), "other code"),
        (
            JOBS["study in dt"],
            lambda path: studied(path, edited(1.01), "paths", vary="dt", n=8),
            "other code",
        ),
        (
            lambda path: studied(path, fenced(9), sizes=[8, 16, 32], precision=9),
            lambda path: studied(path, fenced(8), sizes=[8, 16, 32], precision=9),
            "other code or data in the model",
        ),
    ],
)
def test_a_checkpoint_of_another_run_is_refused_and_left_in_place(first, second, message, tmp_path):
    first(path := tmp_path / "run")
    before = path.read_bytes()
    with pytest.raises(mf.CheckpointError, match=message):
        second(path)
    assert path.read_bytes() == before


def test_after_an_upgrade_a_checkpoint_opens_and_an_edit_is_still_noticed(tmp_path, monkeypatch):
    expected = simulated(path := tmp_path / "run")
    monkeypatch.setattr(checkpoints, "toolkit_digest", lambda: "a later one")
    assert simulated(path, Herd(pull=1)).equals(expected)
    with pytest.raises(mf.CheckpointError, match="other values"):
        simulated(path, edited(1.001))


def test_damage_is_refused_or_harmless_and_the_file_is_left_in_place(tmp_path):
    expected = simulated(path := tmp_path / "run")
    whole, refused = path.read_bytes(), 0
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 211)]
    for damaged in [b"", whole[: len(whole) // 2], *flipped]:
        path.write_bytes(damaged)
        try:
            assert simulated(path).identical(expected)
        except mf.CheckpointError:
            refused += 1
        assert path.read_bytes() == damaged
    assert refused > 0.8 * len(flipped)


def test_pickles_and_later_formats_are_refused(tmp_path):
    np.savez(tmp_path / "pickled.npz", header='{"checkpoint_format": 1}', state=np.array([{}]))
    np.savez(tmp_path / "later.npz", header='{"checkpoint_format": 2}')
    with pytest.raises(mf.CheckpointError, match="damaged"):
        simulated(tmp_path / "pickled.npz")
    with pytest.raises(mf.CheckpointError, match="format 2"):
        simulated(tmp_path / "later.npz")
    with pytest.raises(ValueError, match="folder that exists"):
        simulated(tmp_path / "missing" / "run")


@pytest.mark.parametrize("job", ["simulate", "couple", "solve", "train", "study in dt"])
def test_a_checkpoint_in_use_is_refused_under_any_name(job, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "run")
    with checkpoints.Checkpoint(tmp_path / "run"), pytest.raises(mf.CheckpointError, match="in use"):
        JOBS[job](tmp_path / "link")


def test_a_refused_run_whose_error_is_kept_holds_no_lock(tmp_path):
    expected = simulated(path := tmp_path / "run")
    with pytest.raises(mf.CheckpointError) as by_settings:
        simulated(path, seed=1)
    with pytest.raises(mf.CheckpointError) as by_code:
        simulated(path, edited(2))
    assert simulated(path).identical(expected)
    assert list(tmp_path.iterdir()) == [path]
    assert "seed" in str(by_settings.value)
    assert "other code" in str(by_code.value)
