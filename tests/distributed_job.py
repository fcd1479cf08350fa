"""The work that test_sharding.py runs in one process and in several: FOLDER [RANK PROCESSES PORT]."""

import sys
from pathlib import Path

import jax
import numpy as np
from cases import ORACLES, Herd

import meanfield as mf
import particles
from meanfield.models.momentum_cbo import energy_residual
from particles import control
from particles.control.training.search import flatten_parameters

MODEL, LAW = ORACLES["Q2"].model, ORACLES["Q2"].law
RUNS = {
    "uneven": (MODEL, LAW, {"n": 1001, "scheme": "heun", "monitors": {"residual": energy_residual}}),
    "replicas": (Herd(), mf.Gaussian(0, 1), {"n": 9001, "replicas": 2}),
    "pairs": (mf.CuckerSmale(sigma=0.3), LAW, {"n": 48, "increments": "discrete"}),
}


def results(folder, devices=None):
    found = {}
    for name, (model, law, options) in RUNS.items():
        options = options | {"devices": devices, "checkpoint": folder / name}
        run = particles.simulate(model, law, t_end=1, dt=0.02, seed=0, **options)
        found |= {f"{name}/{key}": variable.values for key, variable in run.items()}
    settings = {"iterations": 10, "agents": 6, "steps": 4, "double_precision": True, "devices": devices}
    trained = control.train(control.LQG(2), seed=0, checkpoint=folder / "train", **settings)
    return found | {"policy": flatten_parameters(trained.policy)}


if __name__ == "__main__":
    folder, (rank, count, port) = Path(sys.argv[1]), map(int, sys.argv[2:])
    address = f"127.0.0.1:{port}"
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address, count, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    np.savez(folder / f"rank{rank}.npz", **results(folder, jax.devices()))
