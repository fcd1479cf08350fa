"""The `meanfield` command."""
