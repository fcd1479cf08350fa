"""What the classical claims rest on."""

import dataclasses

import numpy as np
import pytest
from scipy.integrate import simpson

import meanfield as mf
from meanfield.free_energy import dissipation, free_energy
from verification import check
from verification.catalogue import select
from verification.theorems.classical.flows import BOX, CELLS, Potential


def test_the_free_energy_falls_by_the_integral_of_the_dissipation():
    model = mf.GranularMedia(Potential(-0.5, 0.5, 0.5, 0.3), Potential(0.5, 0.05, 1))
    options = {"t_end": 0.3, "box": BOX, "monitors": {"value": free_energy, "rate": dissipation}}
    runs = [mf.solve(model, mf.Gaussian(0.5, 0.3), cells=cells, **options) for cells in CELLS]
    coarse, fine = (float(run.value[0] - run.value[-1]) / simpson(run.rate, x=run.time) for run in runs)
    assert abs(fine - 1) < 1.5 * np.abs(fine - coarse) < 0.01


def test_a_model_outside_the_hypotheses_refutes_nothing():
    claim = select("classical/kuramoto/threshold")[0].claim
    assert check(claim, claim.model.replace(harmonics=[2, 0, 0])).verdict == "not_applicable"
    with pytest.raises(ValueError, match="4/3"):
        dataclasses.replace(claim, cells=(127, 128))
