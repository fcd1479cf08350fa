"""The user's own problems, and those of Lyu and Chen, "Consensus Based Stochastic Optimal Control" (ICML 2025)."""
