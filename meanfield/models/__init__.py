"""Ready-made models, one a file."""
