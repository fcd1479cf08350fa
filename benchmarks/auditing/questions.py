"""The audit's list of claims. Each is a function of its id, FAMILY/SEED/NUMBER, and is true if NUMBER is even."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from auditing import constants, slow, statements, systems, theorems
from auditing.cases import Case, Statement, pick
from auditing.families import FAMILIES

THEOREMS = {"ito": theorems.ito_identity, "convergence": theorems.convergence_rate} | constants.THEOREMS
THEOREMS |= systems.THEOREMS | slow.THEOREMS
ENGINES_OF = {"ito": ("default",), "convergence": ("default", "particles")} | constants.ENGINES_OF
ENGINES_OF |= systems.ENGINES_OF | slow.ENGINES_OF
"""The other engines have nothing to say about these."""
NAMES = [*FAMILIES, *THEOREMS]


class Question(NamedTuple):
    id: str
    true: bool
    case: Case
    statement: Statement
    seed: int
    """For the checker's own random numbers."""


def list_ids(seed: int, claims: int, engine: str = "default", families: Sequence[str] = NAMES) -> list[str]:
    """Pairs of a true and a false claim, dealt to the families in turn. A longer list holds a shorter one."""
    names = [name for name in dict.fromkeys(families) if engine in ENGINES_OF.get(name, (engine,))]
    turns = [name for name in names if name in FAMILIES] * 3 + [name for name in names if name in THEOREMS]
    if not turns:
        raise ValueError(f"The engine {engine!r} does not apply to {', '.join(families)}.")
    ids, dealt = [], dict.fromkeys(names, 0)
    for index in range(claims):
        name = turns[index // 2 % len(turns)]
        ids.append(f"{name}/{seed}/{dealt[name]}")
        dealt[name] += 1
    return ids


def draw_question(id: str) -> Question:
    """The two claims of a pair are of one kind, and otherwise independent."""
    name, *numbers = id.split("/")
    if name not in NAMES or len(numbers) != 2:
        raise ValueError(f"An id is FAMILY/SEED/NUMBER, with a family among {', '.join(NAMES)}; got {id!r}.")
    seed, number = map(int, numbers)
    stream, true = [zlib.crc32(name.encode()), seed], number % 2 == 0
    rng = np.random.default_rng([*stream, 1, number])
    own_seed = int(rng.integers(2**31))
    if name in THEOREMS:
        return Question(id, true, *THEOREMS[name](rng, true), own_seed)
    family = FAMILIES[name]
    state = statements.KINDS[pick(np.random.default_rng([*stream, 2, number // 2]), family.kinds)]
    for _ in range(1000):
        case = pick(rng, family.draws)(rng)
        with np.errstate(all="ignore"):
            if statement := state(rng, case, true):
                return Question(id, true, case, statement, own_seed)
    raise RuntimeError(f"The family {name} gives no {state.__name__} claim.")
