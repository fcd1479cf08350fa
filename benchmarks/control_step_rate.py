"""Agent-rollouts a second, with the paper's network and sizes: 100 agents, 64 paths of 20 steps.

python benchmarks/control_step_rate.py

The authors' code is not run here. Its rates were measured apart, on one core of the same processor.
"""

from particles import control

AUTHORS = {1: 2403, 4: 418, 16: 21}
ITERATIONS = {1: 600, 4: 200, 16: 20}

for dim, theirs in AUTHORS.items():
    problem = control.LQG(dim, "double_well")
    result = control.train(problem, seed=0, policy="paper", agents=100, steps=20, iterations=ITERATIONS[dim])
    # The first entries hold the compilation. The later ones include validation, which counts against us.
    first, last = result.history[2], result.history[-1]
    rate = 100 * (last.iteration - first.iteration) / (last.seconds - first.seconds)
    print(f"dim {dim:2}: {rate:8,.0f} a second, {rate / theirs:.0f} times the authors' {theirs:,}")
