import gc
import os

import hypothesis
import matplotlib
from threadpoolctl import threadpool_limits

matplotlib.use("agg")
gc.set_threshold(100_000)  # As in the workers of `meanfield verify`.

# The threads of XLA and BLAS wait for one another, so two workers that each use every core are slower than one.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw")) % len(cores)]])
    threadpool_limits(1)

# Compilation makes the first example slow, and a suite must not pass or fail by chance.
hypothesis.settings.register_profile(
    "meanfield",
    deadline=None,
    derandomize=True,
    database=None,
    max_examples=25,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("meanfield")
