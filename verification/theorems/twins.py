"""A true claim beside a false one that the same check must refute."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import numpy as np
from jax import Array

from meanfield import Measure, Model
from verification.core.claim import Claim
from verification.core.entry import SOURCES, STRONGER_READING, TWIN, Entry, known_false


class WithConstant(eqx.Module):
    """The monitor `function(constant, model, t, mu)`, whose programs a claim shares with its twin."""

    function: Callable[..., Array]
    constant: np.float64

    def __call__(self, model: Model, t: Array, mu: Measure) -> Array:
        return self.function(self.constant, model, t, mu)


def with_false_variant(
    claim: Claim, name: str, title: str, statement: str, **changes: Any
) -> list[Claim | Entry]:
    """The claim, and a copy whose `changes` make a deliberate mistake. `name` is added to the copy's id."""
    text: dict[str, Any] = {
        "id": f"{claim.id}/{name}",
        "title": title,
        "statement": statement,
        "note": "",
        "uses": (),
    }
    variant = dataclasses.replace(claim, source=SOURCES[TWIN], **text | changes)
    return [claim, Entry(variant, TWIN)]


def erratum(claim: Claim, statement: str, *, typo: bool = False, **changes: Any) -> list[Claim | Entry]:
    """A claim that is false as printed, and the true `statement` that `changes` make of it."""
    printed = dataclasses.replace(claim, id=f"{claim.id}/printed", title=f"{claim.title} as printed")
    text: dict[str, Any] = {
        "id": f"{claim.id}/corrected",
        "title": f"{claim.title}, corrected",
        "statement": statement,
        "note": "",
        "uses": (),
    }
    return [known_false(printed, typo=typo), dataclasses.replace(claim, **text | changes)]


def stronger_reading(claim: Claim) -> Entry:
    """A false statement that a reader could take from a paper, but that its authors did not make."""
    return Entry(dataclasses.replace(claim, source=SOURCES[STRONGER_READING]), STRONGER_READING)
