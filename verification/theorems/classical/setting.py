"""What the classical claims share."""

import dataclasses
from typing import Any

from verification.core.claim import Claim
from verification.core.entry import Entry

CLASSICAL = "A classical result"


def with_false_variant(
    claim: Claim, name: str, title: str, statement: str, **changes: Any
) -> list[Claim | Entry]:
    """The claim, and a copy with a deliberate mistake that shows its check can fail."""
    variant = dataclasses.replace(
        claim,
        id=f"{claim.id}/{name}",
        title=title,
        statement=statement,
        source="A deliberate mistake, made here",
        note="",
        **changes,
    )
    return [claim, Entry(variant, "deliberate mistake")]
