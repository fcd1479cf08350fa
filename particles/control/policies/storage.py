"""Policies on disk: a NumPy archive of their arrays, and a JSON header that says how to rebuild them."""

import dataclasses
import os
from typing import Any

import equinox as eqx
import jax
import numpy as np

from meanfield.runtime.files import read_archive, write_archive
from particles.control.policies.base import AnyPolicy, Policy, Signature
from particles.control.policies.names import POLICIES

FORMAT_VERSION = 1


def save(policy: AnyPolicy, path: str | os.PathLike[str]) -> None:
    """Write a policy. A failed write leaves an earlier file as it was.

    Args:
        policy: a trained policy, or an Equinox module of your own.
        path: the file, by convention with the ending `.npz`.
    """
    if not isinstance(policy, eqx.Module):
        raise TypeError(
            f"policy must be an Equinox module, such as result.policy; got {type(policy).__name__}."
        )
    name = next((name for name, kind in POLICIES.items() if type(policy) is kind), None)
    signature = dataclasses.asdict(policy.signature) if name and isinstance(policy, Policy) else None
    arrays = {
        str(index): leaf for index, leaf in enumerate(jax.tree.leaves(eqx.filter(policy, eqx.is_array)))
    }
    write_archive(path, {"policy_format": FORMAT_VERSION, "policy": name, "signature": signature}, arrays)


def load(path: str | os.PathLike[str], like: AnyPolicy | None = None) -> AnyPolicy:
    """Read what `save` wrote. No code in the file is run.

    Args:
        path: the file.
        like: for a module of your own, another instance with the same shapes.

    Returns:
        The policy, with NumPy arrays.
    """
    header, named = read_archive(path)
    if (version := header.get("policy_format")) != FORMAT_VERSION:
        raise ValueError(f"{path} has policy format {version}; this release reads format {FORMAT_VERSION}.")
    arrays = list(named.values())
    blanks, rest = eqx.partition(_build_blank(header) if like is None else like, eqx.is_array)
    leaves, layout = jax.tree.flatten(blanks)
    stored, wanted = ([array.shape for array in group] for group in (arrays, leaves))
    if stored != wanted:
        raise ValueError(f"{path} holds arrays of shapes {stored}, but the policy has {wanted}.")
    return eqx.combine(jax.tree.unflatten(layout, arrays), rest)


def _build_blank(header: dict[str, Any]) -> Policy:
    if header["policy"] not in POLICIES:
        raise ValueError(
            "This file holds a module of your own; pass like=, an instance with the same shapes."
        )
    fields: dict[str, Any] = {
        name: tuple(item) if isinstance(item, list) else item for name, item in header["signature"].items()
    }
    return POLICIES[header["policy"]](Signature(**fields), np.random.default_rng(0))
