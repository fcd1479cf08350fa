"""Classical results on mean-field models."""
