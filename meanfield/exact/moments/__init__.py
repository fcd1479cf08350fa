"""Closed equations for the moments of the law, read from the model's code."""
