"""Cold figures for the classical models: python benchmarks/classical.py kuramoto | desai-zwanzig | pairs

Each runs in a process of its own, and its time includes the imports and the compilation.
"""

import resource
import sys
import time


def kuramoto() -> str:
    import meanfield as mf
    from verification.theorems.classical_transitions import CIRCLE, bessel_order

    diagram = mf.continuation(mf.Kuramoto(coupling=0.5, diffusion=0.5), CIRCLE, "coupling", to=2, cells=128)
    branch = diagram.isel(point=diagram.branch == 1).isel(point=slice(1, None))
    error = abs(branch.order_parameter - [bessel_order(2 * k) for k in branch.coupling.values]).max().item()
    return f"K_c errs by {abs(diagram.critical.item() - 1):.1e}, and r by at most {error:.1e}"


def desai_zwanzig() -> str:
    import meanfield as mf
    from verification.theorems.classical_transitions import BETA_C

    diagram = mf.continuation(
        mf.DesaiZwanzig(beta=1), mf.Gaussian(0, 0.5), "beta", to=4, cells=128, box=[(-3, 3)]
    )
    return f"beta_c errs by {abs(diagram.critical.item() - BETA_C):.1e}"


def pairs() -> str:
    import meanfield as mf
    import particles

    model, law = mf.CuckerSmale(sigma=0.1), mf.Gaussian([0, 0], 1)
    particles.simulate(model, law, n=20_000, t_end=0.1, dt=0.1, seed=0, times=[])
    return "one Cucker-Smale step of 20,000 particles"


began = time.perf_counter()
outcome = {"kuramoto": kuramoto, "desai-zwanzig": desai_zwanzig, "pairs": pairs}[sys.argv[1]]()
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
print(f"{outcome}: {time.perf_counter() - began:.1f} s, peak {peak:.0f} MB")
