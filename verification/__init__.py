"""Claims about mean-field models, and verdicts on them.

Names load on first use, so that the command line answers without importing JAX.
"""

import importlib
from typing import Any

_EXPORTS = {
    "catalogue": ["known_false"],
    "claim": ["AllOf", "Assumption", "Claim", "check"],
    "comparisons": ["Bound", "Identity", "Inequality", "MatchesExactFlow"],
    "convergence": ["ConvergenceRate", "study"],
    "decay": ["DecayRate", "Reaches"],
    "derivation": ["Derivation", "ItoIdentity"],
    "distances": ["wasserstein"],
    "finding": ["Evidence", "Finding", "Verdict", "load_findings", "save_findings"],
    "flow_claim": ["estimate"],
    "objective_conditions": ["assumption_4_1"],
    "plots": ["plot"],
    "rates": ["fit_rate"],
    "refinement": ["OnTwoGrids"],
    "search": ["ForAll", "for_all"],
    "slopes": ["Slope"],
    "studies": ["Study"],
    "testing": ["assert_holds", "assert_refuted"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = [*_HOMES, "strategies"]


def __getattr__(name: str) -> Any:
    if name == "strategies":
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
