"""The N-particle system of any model."""
