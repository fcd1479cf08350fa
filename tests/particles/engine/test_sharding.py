import contextlib
import math
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import distributed_job
import jax
import numpy as np
import pytest
from cases import Herd

import meanfield as mf
import particles

HERE = Path(__file__).parents[2]


def test_two_processes_match_one_to_rounding(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (shared := tmp_path / "shared").mkdir()
    with contextlib.ExitStack() as stack:
        commands = (
            [sys.executable, HERE / "distributed_job.py", shared, rank, "2", str(port)] for rank in "01"
        )
        processes = [stack.enter_context(subprocess.Popen(command)) for command in commands]
        for process in processes:
            stack.callback(process.kill)
        expected = distributed_job.results(tmp_path)
        assert [process.wait(300) for process in processes] == [0, 0]
    # One process can take over the checkpoints of four devices.
    outcomes = [distributed_job.results(shared)]
    for rank in "01":
        with np.load(shared / f"rank{rank}.npz") as archive:
            outcomes.append(dict(archive))
    for found in outcomes:
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-11, err_msg=name)


COMPILE = """
import sys, jax, meanfield as mf, particles
from cases import Herd, ORACLES
model = {"odd": Herd(), "even": ORACLES["Q1"].model, "pairs": mf.CuckerSmale()}[sys.argv[1]]
law = mf.Gaussian([0] * (2 if model.state else 1), 1)
particles.simulate(model, law, n=int(sys.argv[2]), t_end=0, dt=1, seed=0, times=[], devices=jax.devices())
"""
COLLECTIVE = re.compile(r"= (.*?) (?:all-reduce|all-gather|all-to-all|collective-permute)(?:-start)?\(")


@pytest.mark.parametrize(
    ("case", "n", "is_local"), [("odd", 200_003, True), ("even", 200_003, True), ("pairs", 3000, False)]
)
def test_only_reductions_cross_devices_unless_pairs_interact(case, n, is_local, tmp_path):
    flags = f"--xla_dump_to={tmp_path} --xla_dump_hlo_as_text"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3", "XLA_FLAGS": flags}
    subprocess.run([sys.executable, "-c", COMPILE, case, str(n)], cwd=HERE, env=environment, check=True)
    programs = "".join(path.read_text() for path in tmp_path.glob("*after_optimizations.txt"))
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(COLLECTIVE.findall(programs)))
    largest = max(math.prod(map(int, shape.split(","))) for shape in shapes)
    # Beside sums, neighbours exchange the few draws by which their blocks overhang.
    assert (largest < n / 50) == is_local


@pytest.mark.parametrize(("devices", "error"), [(2, TypeError), ([], TypeError), ("twice", ValueError)])
def test_bad_devices_are_refused(devices, error):
    devices = jax.devices()[:1] * 2 if devices == "twice" else devices
    with pytest.raises(error, match="devices must"):
        particles.simulate(Herd(), mf.Gaussian(0, 1), n=4, t_end=1, dt=0.1, seed=0, devices=devices)
