"""Classical results on mean-field models."""

CLASSICAL = "A classical result"
