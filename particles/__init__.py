"""Everything that samples."""

from particles.simulation import simulate

__all__ = ["simulate"]
