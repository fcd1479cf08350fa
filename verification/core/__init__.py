"""Claims, the experiments that they state, and findings."""
