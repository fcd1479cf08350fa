"""Mean-field equations and everything deterministic about them."""
