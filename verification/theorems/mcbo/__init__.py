"""Lyu and Chen, Consensus Based Stochastic Optimal Control (ICML 2025)."""
