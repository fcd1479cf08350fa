"""The control problems of Lyu and Chen (ICML 2025)."""
