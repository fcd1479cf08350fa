"""How often intervals cover the truth, and whether the seed matters: python benchmarks/calibration.py [PART ...]

The seeds are 0, 1, 2, ... and the parts are the functions in PARTS.
"""

import collections
import sys
import time
from typing import Any

import numpy as np

import meanfield as mf
import particles
import verification
from verification.catalogue import select
from verification.statistics.error_bars import error_bars

SIZES = np.array([16, 64, 256, 1024])
LAW = mf.Gaussian(0, 1)


class Herd(mf.Model):
    """Its variance is exp((sigma² - 2) t), and its tails grow heavy."""

    sigma: float = 0.5

    def field(self, z: Any, mu: mf.Measure) -> Any:
        return mu.mean()

    def drift(self, t: Any, z: Any, field: Any) -> Any:
        return field - z

    def noise(self, t: Any, z: Any, field: Any) -> Any:
        return self.sigma * (z - field)


def slopes() -> None:
    noises = {
        "normal": lambda rng, shape: rng.normal(1, 0.2, shape),
        "chi-squared": lambda rng, shape: rng.chisquare(1, shape),
        "lognormal": lambda rng, shape: rng.lognormal(0, 1, shape),
    }
    for name, noise in noises.items():
        for replicas in (8, 32, 200):
            errors = (
                noise(np.random.default_rng(seed), (4, replicas)) / SIZES[:, None] for seed in range(1000)
            )
            fits = [verification.fit_rate(SIZES, each).interval for each in errors]
            print(
                f"fit_rate, {name}, {replicas} replicas: covers {np.mean([a <= -1 <= b for a, b in fits]):.1%}"
            )


def sampling() -> None:
    """Against the exact mean of the simulated scheme, so that only the sampling interval is on trial."""
    n, steps = 256, 10
    truth = (1 - 1 / n) * ((1 - 1 / steps) ** 2 + (1 - 1 / n) / 4 / steps) ** steps
    covered: dict[str, list[bool]] = collections.defaultdict(list)
    for seed in range(1000):
        run = particles.simulate(
            Herd(), LAW, n=n, t_end=1, dt=1 / steps, seed=seed, replicas=16, times=[0, 1]
        )
        replicas = {"variance": run.variances.values[:, :, 0]}
        statistics = {
            "variance": (lambda means: means["variance"][1], truth),
            "decay rate": (
                lambda means: -np.diff(np.log(means["variance"]))[0],
                -np.log(truth / (1 - 1 / n)),
            ),
        }
        for name, (statistic, exact) in statistics.items():
            estimate = error_bars(replicas, statistic=statistic, level=0.95)
            covered[name].append(estimate.low <= exact <= estimate.high)
    for name, hits in covered.items():
        print(f"jackknife, {name}: covers {np.mean(hits):.1%}")


def catalogue() -> None:
    entries = select("mcbo")
    for seed in range(1, 11):
        findings = [verification.check(entry.claim, seed=seed) for entry in entries]
        odd = [
            str(finding)
            for entry, finding in zip(entries, findings, strict=True)
            if not entry.expects(finding.verdict)
        ]
        slowest = max(finding.seconds for finding in findings if finding.id.endswith("printed-search"))
        print(
            f"seed {seed}: {len(odd)} of {len(entries)} unexpected; slowest search {slowest:.1f} s",
            *odd,
            sep="\n",
            flush=True,
        )


def searches() -> None:
    """The corrected statements, against 1,000 cases each."""
    for name in ("mcbo/lemma-D.1/corrected", "mcbo/theorem-4.5/corrected"):
        *_, search = (
            case for case in select(name)[0].claim.cases.values() if isinstance(case, verification.ForAll)
        )
        print(name, verification.check(search, budget=1000 / search.cases), flush=True)


PARTS = {part.__name__: part for part in (slopes, sampling, catalogue, searches)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        began = time.perf_counter()
        PARTS[name]()
        print(f"({name}: {time.perf_counter() - began:.0f} s)\n", flush=True)
