"""The peak memory of ten million particles, for few and for many steps: python benchmarks/particle_memory.py"""

import resource

from standard_case import LAW, MODEL

import particles

for steps in (5, 50):
    particles.simulate(MODEL, LAW, n=10_000_000, t_end=1, dt=1 / steps, seed=0)
    print(f"{steps} steps: peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")
