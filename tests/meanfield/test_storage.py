"""Whatever the toolkit returns comes back from disk as it was, or the damage is noticed."""

import os

import hypothesis.strategies as st
import numpy as np
import pytest
import xarray
from cases import Herd, Linear
from hypothesis import given

import meanfield as mf
import particles

LAW, CLOUD = mf.Gaussian(0, 1), {"n": 5, "t_end": 1, "dt": 0.5}
SMALL = xarray.Dataset({"x": ("time", [1.0, 2.0])}, {"time": [0, 1], "label": "first"}, {"seed": 3})
RESULTS = {
    "simulate": lambda: particles.simulate(Herd(), LAW, **CLOUD, seed=2**63),
    "one variable": lambda: particles.simulate(Herd(), LAW, **CLOUD, seed=0).means,
    "an unnamed number": lambda: xarray.DataArray(0.5),
    "a sweep": lambda: mf.sweep(particles.simulate, Herd(), LAW, {"seed": [1, 2**40]}, **CLOUD),
    "the exact flow": lambda: mf.exact_flow(Linear(), LAW, t_end=1),
    "the grid": lambda: mf.solve(Herd(), LAW, t_end=0.1, cells=48),
    "every type": lambda: xarray.Dataset(
        {
            "complex": (("a", "b"), np.array([[1j, np.nan], [np.inf, 2]], np.complex64)),
            "one complex": 1 - 2j,
            "flags": ("a", [True, False], {"error": np.eye(2), "units": "days", "_FillValue": 1}),
            "large": ("a", np.array([2**64 - 1, 0], np.uint64)),
            "larger": ("a", [2**70, -1]),
            "empty": ("none", []),
            "dates": ("a", np.array(["2020-01-01", "NaT"], "M8[ns]")),
        },
        {"b": ["σ", ""], "label": ("a", ["x y", "z"])},
        {
            "box": [(0, None)],
            "by size": {8: 1j},
            "$type": "tuple",
            "n": np.int64(3),
            "none": np.zeros((0, 2)),
        },
    ),
}


def round_trip(result, path):
    mf.save(result, path)
    return mf.load(path)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_comes_back_identical(name, tmp_path):
    stored = round_trip(result := RESULTS[name](), tmp_path / "result.nc.gz")
    xarray.testing.assert_identical(stored, result)
    for variable in getattr(result, "variables", ()):
        assert stored[variable].dtype == result[variable].dtype


@given(
    st.lists(
        st.text() | st.sampled_from(["a/b", "σ²", "e\u0301", "_x", "h[1]", "."]),
        min_size=3,
        max_size=3,
        unique=True,
    )
)
def test_any_names_come_back(tmp_path_factory, names):
    variable, dim, label = names
    result = xarray.Dataset(
        {variable: ((dim,), [1, 2])}, {dim: [3, 4], label: ((dim,), [5, 6])}, {label: dim}
    )
    assert round_trip(result, tmp_path_factory.mktemp("names") / "result.nc").identical(result)


def test_other_programs_read_the_file_as_netcdf(tmp_path):
    mf.save(SMALL, tmp_path / "result.nc")
    assert xarray.load_dataset(tmp_path / "result.nc").equals(SMALL)


def test_any_damage_is_noticed(tmp_path):
    mf.save(SMALL, path := tmp_path / "result.nc")
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 7)]
    for damaged in [b"", b"CDF\x01junk", whole[:-1], whole[:-32], whole + b"0", *flipped]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            mf.load(path)


@pytest.mark.parametrize("bad", [SMALL.assign_attrs(f=print), {"x": 1}])
def test_what_cannot_be_saved_leaves_the_earlier_file(bad, tmp_path):
    mf.save(SMALL, path := tmp_path / "result.nc")
    with pytest.raises(TypeError, match="result"):
        mf.save(bad, path)
    assert mf.load(path).identical(SMALL)
    assert os.listdir(tmp_path) == ["result.nc"]


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    (target := tmp_path / "target.nc").touch(0o600)
    (link := tmp_path / "link.nc").symlink_to(target)
    mf.save(SMALL, link)
    assert link.is_symlink()
    assert mf.load(target).identical(SMALL)
    assert target.stat().st_mode & 0o777 == 0o600


def test_only_a_plain_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="must name a file"):
        mf.save(SMALL, tmp_path / "pipe")


def test_a_variable_of_more_than_2_gib_is_stored(tmp_path):
    values = np.zeros(2**28 + 1)
    values[-1] = 7
    path = tmp_path / "large.nc"
    try:
        assert round_trip(xarray.DataArray(values), path).values[-2:].tolist() == [0, 7]
    finally:
        path.unlink(missing_ok=True)
