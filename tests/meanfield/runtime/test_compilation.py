"""Equal code shares a compiled program, and edited code never does."""

import functools
import gc
import operator
import types

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from cases import Herd, compilations

import meanfield as mf
import particles
from meanfield.runtime.compilation import compiled, programs

ENGINE = operator.call  # A function written in the tests would itself count as the user's code.


def value_of(function, x=1.0):
    return float(compiled(ENGINE, function)(np.float32(x)))


NOTEBOOKS = {
    "a global": ("def f(x): return x * A", "A = {}"),
    "a helper": ("def f(x): return g(x)", "def g(x): return x * {}"),
    "a jitted helper": ("def f(x): return g(x)", "g = jax.jit(lambda x: x * {})"),
    "a library's object": ("def f(x): return x * row['a']", "row = pd.Series(dict(a={}.0))"),
    "an array changed in place": ("A = np.ones(2000)\ndef f(x): return (x * A)[999]", "A[999] = {}"),
    "a loop's body": ("def f(x): return jax.lax.fori_loop(0, 1, lambda i, y: y * A, x)", "A = {}"),
    "a default": ("def f(x, a=1): return x * a", "f.__defaults__ = ({},)"),
    "a callable object": ("class F:\n def __call__(s, x): return x * s.a\nf = F()", "f.a = {}"),
    "a partial": ("f = functools.partial(lambda c, x: x * c.a, c := types.SimpleNamespace())", "c.a = {}"),
    "a pytree of JAX's": ("f = jax.tree_util.Partial(lambda c, x: x * c * A, np.ones(()))", "A = {}"),
    "a private method": (
        "class F(eqx.Module):\n def _a(s): return A\n def __call__(s, x): return x * s._a()\nf = F()",
        "A = {}",
    ),
    "a method set later": ("class F(eqx.Module): pass\nf = F()", "F.__call__ = lambda s, x: x * {}"),
    "a static field": (
        "class F(eqx.Module):\n g: object = eqx.field(static=True)\n def __call__(s, x): return s.g(x)\n"
        "f = F(lambda x: x * A)",
        "A = {}",
    ),
    "a function inside a library's module": ("f = eqx.nn.Lambda(lambda x: x * A)", "A = {}"),
    "a callback": (
        "def f(x): return jax.pure_callback(g, x, x)",
        "g = (lambda a: lambda x: x * np.float32(a))({})",
    ),
    "a rule of differentiation": (
        "g = jax.custom_jvp(lambda x: x)\nf = eqx.Partial(lambda x: jax.grad(g)(x))",
        "g.defjvp(lambda p, t: (p[0], {} * t[0]))",
    ),
}


def notebook():
    modules = {"jax": jax, "np": np, "pd": pd, "eqx": eqx, "mf": mf, "jnp": jnp}
    return modules | {"functools": functools, "types": types, "__name__": "__main__"}


@pytest.mark.parametrize("edit", NOTEBOOKS)
def test_an_edit_takes_effect(edit):
    setup, change = NOTEBOOKS[edit]
    exec(setup, cells := notebook())
    for factor in (2, 3, 2):
        exec(change.format(factor), cells)
        assert value_of(cells["f"]) == factor


MODEL = """
class Ring(mf.Model):
    @property
    def periods(self): return [PERIOD]
    def objective(self, x): return SIGN * x[0]
    def field(self, z, mu): return mu.mean(lambda z: 0 * z + SPEED * (mu.size == 2))
    def drift(self, t, z, field): return field
    def noise(self, t, z, field): return 0
PERIOD, SIGN, SPEED = 100, 1, 1
"""


def gibbs_mean(model, t, mu):
    return mu.gibbs(1e6).mean()


def test_an_engine_sees_edits_in_whatever_it_reads_of_a_model():
    def best():
        options = {"n": 2, "t_end": 1, "dt": 1, "seed": 0, "monitors": {"best": gibbs_mean}}
        return particles.simulate(cells["Ring"](), mf.Samples([0, 1]), **options).best.values[0, -1, 0]

    exec(MODEL, cells := notebook())
    assert best() == 1
    for change, expected in [("SIGN = -1", 2), ("SPEED = 3", 4), ("PERIOD = 5", -1)]:
        exec(change, cells)
        assert best() == expected


def test_a_hook_that_a_class_gains_later_takes_effect():
    class Still(mf.Model):
        def drift(self, t, z, field):
            return 3.0

        def noise(self, t, z, field):
            return 0

    def end():
        return particles.simulate(Still(), mf.PointMass(0), n=2, t_end=1, dt=1, seed=0).state.values.max()

    assert end() == 3
    Still.periods = [4]
    assert end() == -1


def test_the_users_code_meets_its_own_objects():
    class Choice(eqx.Module):
        f: object

        def __call__(self, x):
            return x * (type(self) is Choice and self.f is value_of)

    assert value_of(Choice(value_of)) == 1


def test_equal_code_shares_a_program_and_a_warm_call_traces_no_engine(monkeypatch):
    def run(model):
        monitors = {"m": lambda model, t, mu: mu.mean(lambda z: z**3)}
        return particles.simulate(model, mf.Gaussian(0, 1), n=7, t_end=1, dt=0.5, seed=0, monitors=monitors)

    first = run(Herd())
    with compilations() as seen:
        assert run(type("Herd", (Herd,), {})()).identical(first)
        monkeypatch.setattr(programs, "_trace", None)
        assert run(Herd()).identical(first)
    assert not seen


def test_old_programs_are_freed(monkeypatch):
    monkeypatch.setattr(programs, "CACHE", programs.Cache())
    monkeypatch.setattr(programs, "MOST_VERSIONS", 2)
    monkeypatch.setattr(programs, "MOST_PROGRAMS", 3)

    def alive():
        gc.collect()
        return len(jax.extend.backend.get_backend().live_executables())

    before = alive()
    for factor in range(8):
        assert value_of(lambda x, factor=factor: x * factor) == factor
    assert alive() <= before + 2
    for size in range(8):
        compiled(ENGINE, jnp.sin)(np.zeros(size))
    assert alive() <= before + 3


def test_an_error_comes_from_the_users_own_line():
    with pytest.raises(ZeroDivisionError) as caught:
        value_of(lambda x: 1 / 0)
    assert not any("watching" in str(entry.path) for entry in caught.traceback)


def test_one_captured_array_serves_both_precisions():
    table = np.array([0.1])

    def scaled(x):
        return (x * table)[0]

    for double in (False, True, False):
        with jax.enable_x64(double):
            result = compiled(ENGINE, scaled)(1.0)
        assert float(result) == (0.1 if double else float(np.float32(0.1)))
