"""Averages over Gaussian mixtures, each with a bound on its error."""
