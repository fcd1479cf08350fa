"""Compiled programs, each found again by what it computes: equal code shares one, and edited code never does.

Tracing a whole engine takes far longer than a small run, so a warm call traces only the user's part of it.
`outlines` separates that part from the toolkit's own, which cannot change. `watching` records the calls into
it during the first trace, and repeats them later. `programs` keeps the results.
"""

from meanfield.runtime.compilation.programs import compiled, programs_run
from meanfield.runtime.compilation.watching import unrecorded

__all__ = ["compiled", "programs_run", "unrecorded"]
