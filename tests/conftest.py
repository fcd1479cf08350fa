import gc
import os

import hypothesis
import jax
import matplotlib
import pytest
from threadpoolctl import threadpool_limits

from meanfield.runtime.compilation import programs

CATALOGUE = "tests/verification/theorems/"

matplotlib.use("agg")
gc.set_threshold(100_000)  # As in the workers of `meanfield verify`.

# The threads of XLA and BLAS wait for one another, so two workers that each use every core are slower than one.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw")) % len(cores)]])
    threadpool_limits(1)

# Outside a compiled function each operation of JAX is a program of its own. The tests make thousands of these and
# run each once, so they are compiled with little effort. The product's programs state their own options.
LITTLE_EFFORT = ["--xla_backend_optimization_level=1", "--xla_cpu_parallel_codegen_split_count=1"]
LITTLE_EFFORT += ["--xla_cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11))
os.environ["XLA_FLAGS"] = " ".join([*LITTLE_EFFORT, os.environ.get("XLA_FLAGS", "")])
jax.config.update("jax_traceback_in_locations_limit", 0)  # Only XLA's profiler reads them.
jax.config.update("jax_enable_compilation_cache", False)  # JAX computes its keys even if it has no folder.
programs.MOST_PROGRAMS = 384  # Many files use the same few models.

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


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Whole files go to one worker, and so do the catalogue and its mutations, which share most of their work."""
    from xdist.scheduler import LoadFileScheduling

    class WithOneCatalogue(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return CATALOGUE if nodeid.startswith(CATALOGUE) else super()._split_scope(nodeid)

    return WithOneCatalogue(config, log) if config.getvalue("dist") == "loadfile" else None
