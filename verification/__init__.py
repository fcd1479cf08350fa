"""Claims about mean-field models, and verdicts on them."""
