"""Claims whose truth is known, and the tally of the verdicts on them. The command is ../audit.py."""
