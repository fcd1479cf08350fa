"""Exact mean-field flows of Gaussian mixtures, for models whose drift is affine once the field is fixed."""
