"""Policies on disk: a NumPy archive of their arrays, and a JSON header that says how to rebuild them."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.runtime.files import read_archive, write_archive
from meanfield.runtime.tracing import as_code
from particles.control.policies.base import AnyPolicy, Policy, Signature
from particles.control.policies.names import POLICIES
from particles.control.policies.units import Rescaled, Units

#: Format 2 adds the units, the Python numbers of a module, and a record of its static parts.
FORMAT_VERSION = 2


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
    inner = policy.inner if isinstance(policy, Rescaled) else policy
    name = next((name for name, kind in POLICIES.items() if type(inner) is kind), None)
    header = {
        "policy_format": FORMAT_VERSION,
        "policy": name,
        "signature": dataclasses.asdict(inner.signature) if name and isinstance(inner, Policy) else None,
        "rescaled": inner is not policy,
        "values": jax.tree.leaves(eqx.filter(policy, _is_plain)),
        "fixed": dict(_describe_fixed(policy)),
    }
    arrays = jax.tree.leaves(eqx.filter(policy, eqx.is_array))
    write_archive(path, header, {str(index): leaf for index, leaf in enumerate(arrays)})


def load(path: str | os.PathLike[str], like: AnyPolicy | None = None) -> AnyPolicy:
    """Read what `save` wrote. No code in the file is run.

    Args:
        path: the file.
        like: for a module of your own, another instance. Its arrays, numbers and strings are replaced by the
            file's. Its shapes, static fields and functions must be those of the saved one.

    Returns:
        The policy, with NumPy arrays.
    """
    header, named = read_archive(path)
    if (version := header.get("policy_format")) not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"{path} has policy format {version}; this release reads 1 to {FORMAT_VERSION}.")
    arrays = [named[str(index)] for index in range(len(named))]
    policy = _build_blank(header, arrays) if like is None else like
    blanks = jax.tree.leaves(eqx.filter(policy, eqx.is_array))
    stored, wanted = ([array.shape for array in group] for group in (arrays, blanks))
    if stored != wanted:
        raise ValueError(f"{path} holds arrays of shapes {stored}, but the policy has {wanted}.")
    if version != 1 and like is not None:
        theirs, ours = header["fixed"], dict(_describe_fixed(like))
        for part in theirs | ours:
            if theirs.get(part) != ours.get(part):
                raise ValueError(f"{path} has {part} = {theirs.get(part)}, but like has {ours.get(part)}.")
        policy = _fill(policy, _is_plain, header["values"])
    return _fill(policy, eqx.is_array, arrays)


def _is_plain(leaf: object) -> bool:
    """Whether JSON holds it exactly."""
    return type(leaf) in (bool, int, float, str)


def _fill(policy: AnyPolicy, selects: Callable[[object], bool], leaves: Sequence[object]) -> AnyPolicy:
    blanks, rest = eqx.partition(policy, selects)
    return eqx.combine(jax.tree.unflatten(jax.tree.structure(blanks), leaves), rest)


def _describe_fixed(part: object, name: str = "policy") -> Iterator[tuple[str, str]]:
    """The name and a description of each part of a module, leaving out the values that `load` restores."""
    if isinstance(part, eqx.Module):
        for field in dataclasses.fields(part):
            item, label = getattr(part, field.name), f"{name}.{field.name}"
            yield from (
                [(label, _as_text(item))] if field.metadata.get("static") else _describe_fixed(item, label)
            )
    elif isinstance(part, list | tuple | dict):
        for key, item in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _describe_fixed(item, f"{name}[{key!r}]")
    elif not eqx.is_array(part):
        yield name, "a number or string" if _is_plain(part) else _as_text(part)


def _as_text(part: object) -> str:
    return re.sub(r" at 0x\w+", "", as_code(part))


def _build_blank(header: dict[str, Any], arrays: list[Floats]) -> Policy:
    if header["policy"] not in POLICIES:
        raise ValueError(
            "This file holds a module of your own; pass like=, an instance with the same shapes."
        )
    fields: dict[str, Any] = {
        name: tuple(item) if isinstance(item, list) else item for name, item in header["signature"].items()
    }
    blank = POLICIES[header["policy"]](Signature(**fields), np.random.default_rng(0))
    return Rescaled(blank, Units(*arrays[-3:])) if header.get("rescaled") else blank
