import json

import equinox as eqx
import jax
import numpy as np
import pytest

from particles.control import POLICIES, load, save
from particles.control.policies.base import Signature

X = np.array([0.3, -1.0, 2.0])


def randomised(name):
    rng = np.random.default_rng(0)
    policy = POLICIES[name](Signature((3,), (3,), 1.0, (1.0, 1.0, 1.0), 4), rng)
    return jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32), policy)


@eqx.filter_jit
def act(policy, x):
    return policy(0.4, x)


@pytest.mark.parametrize("name", POLICIES)
def test_a_saved_policy_acts_as_before(name, tmp_path):
    policy = randomised(name)
    save(policy, tmp_path / "policy")
    assert np.array_equal(act(load(tmp_path / "policy"), X), act(policy, X))
    assert act(policy, X).all()


@pytest.mark.parametrize(
    ("name", "symmetric"), [("equivariant", True), ("cylindrical", True), ("mlp", False)]
)
def test_permuting_the_members_permutes_their_actions(name, symmetric):
    policy = randomised(name)
    assert np.allclose(act(policy, np.roll(X, 1)), np.roll(act(policy, X), 1), atol=1e-5) == symmetric


def test_a_cylindrical_policy_sees_only_the_empirical_law():
    policy = randomised("cylindrical")
    np.testing.assert_allclose(act(policy, np.tile(X, 2)), np.tile(act(policy, X), 2), atol=1e-5)


def test_a_radial_policy_turns_with_the_state():
    policy, rotation = randomised("radial"), np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    np.testing.assert_allclose(act(policy, rotation @ X), rotation @ act(policy, X), atol=1e-5)


def test_the_papers_network_has_the_papers_size():
    network = POLICIES["paper"](Signature((4,), (4,), 1.0, (1.0,) * 4, 20), np.random.default_rng(0))
    assert sum(leaf.size for leaf in jax.tree.leaves(network)) == 1040


def test_a_policy_takes_lists_and_refuses_batches():
    policy = randomised("linear")
    assert np.array_equal(policy(0, [1, 2, 3]), policy(0.0, np.array([1.0, 2.0, 3.0])))
    with pytest.raises(ValueError, match=r"one observation of shape \(3,\)"):
        policy(0, np.ones((5, 3)))


class Gain(eqx.Module):
    gain: np.ndarray

    def __call__(self, t, x):
        return self.gain * x


def test_a_users_module_loads_into_its_like(tmp_path):
    save(Gain(np.arange(3.0)), tmp_path / "policy")
    assert load(tmp_path / "policy", like=Gain(np.zeros(3))).gain.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="like="):
        load(tmp_path / "policy")
    with pytest.raises(ValueError, match="shapes"):
        load(tmp_path / "policy", like=Gain(np.zeros(2)))


def test_other_files_and_formats_are_refused(tmp_path):
    (tmp_path / "text").write_text("no policy")
    np.savez(tmp_path / "later.npz", header=json.dumps({"policy_format": 3}))
    with pytest.raises(ValueError, match="not an archive"):
        load(tmp_path / "text")
    with pytest.raises(ValueError, match="format 3"):
        load(tmp_path / "later.npz")


class Shaped(eqx.Module):
    weights: np.ndarray
    numbers: dict
    activation: object = np.tanh
    power: float = eqx.field(static=True, default=1.0)


def test_a_modules_numbers_come_from_the_file_and_its_fixed_parts_must_match(tmp_path):
    saved, blank = {"gain": 0.1, "lag": 3, "on": True}, {"gain": 9.0, "lag": 0, "on": False}
    save(Shaped(np.ones(2), saved), path := tmp_path / "policy")
    assert load(path, like=Shaped(np.zeros(2), blank)).numbers == saved
    with pytest.raises(ValueError, match=r"policy.power = 1.0, but like has 2.0"):
        load(path, like=Shaped(np.zeros(2), blank, power=2.0))
    with pytest.raises(ValueError, match="activation = tanh, but like has sin"):
        load(path, like=Shaped(np.zeros(2), blank, np.sin))
    with pytest.raises(ValueError, match="'lag'"):
        load(path, like=Shaped(np.zeros(2), {"gain": 1.0, "on": True}))
