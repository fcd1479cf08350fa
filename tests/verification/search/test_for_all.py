"""The search counts what it cannot judge, tells rounding from violation, and leaves nothing behind."""

import math
import os
import subprocess
import sys

import hypothesis
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st

import meanfield as mf
import verification as v
from verification.strategies import gaussians, positive, real

SINGLE = np.float32(0.3)


def search(function, values, **options):
    """`function` as the instance of a search over one argument."""

    def instance(x):
        return function(x)

    return v.check(v.ForAll(instance, {"x": values}, cases=options.pop("cases", 80)), **options)


IDENTITIES = {
    "a difference of huge numbers": (lambda x: np.exp(3 * x) - np.exp(x) ** 3, positive()),
    "a rare last bit": (lambda x: 1 - x * (1 / x), positive()),
    "an input that is lost whole": (lambda x: np.log(np.exp(x)) - x, positive(1e-30, 1)),
    "a zero input": (lambda x: (x + 0.1 + 0.2) - 0.3 - x, real()),
    "integers": (lambda n: math.sqrt(n) ** 2 - n, st.integers(0, 40)),
    "small units": (lambda x: 1e-40 * (x + 1) ** 2 - 1e-40 * (x**2 + 2 * x + 1), positive()),
    "single precision": (lambda x: np.sin(np.float32(x)) ** 2 + np.cos(np.float32(x)) ** 2 - 1, real()),
    "a law": (lambda law: np.linalg.det(law.cov) - law.cov[0, 0] * law.cov[1, 1], gaussians(2)),
    "a model": (lambda m: np.sqrt(m.coupling) ** 2 - m.coupling, st.builds(mf.Kuramoto, positive())),
}


@pytest.mark.parametrize("name", IDENTITIES)
def test_rounding_refutes_no_identity(name):
    residual, values = IDENTITIES[name]
    finding = search(lambda x: (abs(residual(x)), 0), values)
    assert finding.verdict == "supported", str(finding)


@pytest.mark.parametrize(
    ("function", "values", "verdict"),
    [
        (lambda x: (1 - np.cos(x), x**2 / 2), positive(1e-12, 1), "supported"),
        (lambda x: (1 - np.cos(x), x**2 / 2.001), positive(1e-12, 1), "refuted"),
        (lambda x: (x, np.exp(x) - 1), st.floats(0, 1), "supported"),
        (lambda x: (np.float64(x) * SINGLE, 0.3 * x), positive(), "supported"),
        (lambda x: (np.float64(x) * SINGLE, 0.2999 * x), positive(), "refuted"),
        (lambda x: (1e-60 * np.sqrt(x), 1e-60 * x), positive(), "refuted"),
        (lambda x: (x, x / 2), positive(1e-25, 1e-20), "refuted"),
        (lambda x: (x * (1 + 1e-11), x), positive(), "refuted"),
        (lambda x: (float(x == 1), 0), positive(), "refuted"),
        (lambda x: (np.floor(x), 4.5), real(), "refuted"),
        (lambda n: (2**n, n**2 + 100), st.integers(0, 10), "refuted"),
        (lambda x: (jnp.log(1 + jnp.exp(x)), x + 1), positive(1, 1e4), "inconclusive"),
        (lambda n: (sum([0.1] * n), n / 10), st.integers(1, 10_000), "supported"),
        (lambda x: (0.3 * abs((x + 0.1) - x - 0.1), 0), real(), "inconclusive"),
        (lambda x: (x, np.sqrt(x * x)), positive(1e-200, 1), "inconclusive"),
        (lambda x: (math.inf, x), positive(), "refuted"),
        (lambda x: ([np.sqrt(2 - x), x], 2), positive(), "refuted"),
    ],
)
def test_the_size_of_a_violation_is_judged_against_the_rounding(function, values, verdict):
    finding = search(function, values)
    assert finding.verdict == verdict, str(finding)


class Undecided(v.Claim):
    def evidence(self, setting):
        return [v.Evidence("particles", "inconclusive", "Too noisy.")]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: (np.sqrt(5 - x), 3), "nan"),
        (lambda x: (math.sqrt(5 - x), 3), "ValueError"),
        (lambda x: Undecided() if x > 5 else (0, 1), "Too noisy"),
    ],
)
def test_cases_that_cannot_be_judged_are_counted_and_shown(function, cause):
    (evidence,) = search(function, st.integers(1, 8)).evidence
    assert evidence.verdict == "inconclusive"
    assert (evidence.numbers["cases"], evidence.numbers["undecided"]) == (5, 3)
    assert cause in evidence.summary
    assert "instance(x=" in evidence.summary


def test_a_function_that_never_runs_raises_its_own_error():
    with pytest.raises(AttributeError, match="shapes"):
        search(lambda x: (x.shapes, 1), positive())


@pytest.mark.parametrize("outside", [lambda n: None, lambda n: hypothesis.assume(False)])
@pytest.mark.parametrize("budget", [1, 20])
def test_trying_every_case_supports_at_any_budget(outside, budget):
    (evidence,) = search(
        lambda n: outside(n) if n > 2 else (n, 2), st.integers(1, 30), budget=budget
    ).evidence
    assert evidence.verdict == "supported"
    assert (evidence.numbers["cases"], evidence.numbers["outside"]) == (2, 28)


def test_fixed_values_make_one_case():
    def instance(a, b, c):
        return a + b, c

    assert v.check(v.ForAll(instance, {"a": 1, "b": 2, "c": 3})).evidence[0].numbers["cases"] == 1


def test_a_few_valid_cases_among_endless_ones_support_nothing():
    assert search(lambda x: (x, 1) if x == 0 else None, st.floats(0, 1)).verdict == "inconclusive"


@pytest.mark.parametrize("draw", [np.random.random, np.random.default_rng(0).random])
def test_a_random_instance_is_refuted_only_if_it_always_fails(draw):
    verdicts = [search(lambda x, top=top: (draw(), top), positive()).verdict for top in (1, 0.9, 0)]
    assert verdicts == ["supported", "inconclusive", "refuted"]


def test_a_refutation_that_is_not_confirmed_does_not_end_the_search():
    class Suspect(v.Claim):
        def evidence(self, setting):
            is_false = self.t_end == 7 or not setting.confirm
            return [v.Evidence("particles", "refuted" if is_false else "supported", "")]

    assert search(lambda n: Suspect(t_end=n), st.integers(1, 6)).verdict == "supported"
    assert search(lambda n: Suspect(t_end=n), st.integers(1, 9)).evidence[0].counterexample == "instance(x=7)"


def test_a_search_leaves_no_files_and_keeps_the_global_generator(tmp_path):
    program = (
        "import numpy as np, verification as v\n"
        "def f(x): return x, 1000\n"
        "claim = v.ForAll(f, {'x': v.strategies.positive()})\n"
        "np.random.seed(1)\n"
        "assert v.check(claim).verdict == 'supported'\n"
        "assert np.random.random() == np.random.RandomState(1).random()\n"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert os.listdir(tmp_path) == []
