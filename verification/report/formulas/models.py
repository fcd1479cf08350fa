"""The equations of the model that a finding is about."""

from verification.core.finding import Finding

MOST_COORDINATES = 4


def equations_of(finding: Finding) -> list[str]:
    """In LaTeX: those that it has stored, or else those of its model. A model that SymPy cannot read has none."""
    if finding.equations or finding.subject is None or finding.subject[1] > MOST_COORDINATES:
        return finding.equations
    from meanfield.symbolic import Equations

    try:
        return Equations(*finding.subject).latex()
    except Exception:  # A user's code may raise anything on symbols, and the equations only illustrate.
        return []
