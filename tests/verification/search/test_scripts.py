"""A counterexample's script runs by itself, whatever the user's function refers to."""

import linecache
import runpy
import textwrap

import pytest

import verification as v

BODY = """
class Pair(NamedTuple):
    x: jnp.ndarray
    y: jnp.ndarray

class Units(NamedTuple):
    length: float
    time: float = 2.0

Offset = collections.namedtuple("Offset", "value")

class Sign(enum.Enum):
    PLUS = 1

@dataclasses.dataclass(kw_only=True)
class Weights:
    first: float

class Doubled:
    def __init__(self, half): self.whole = 2 * half
    @property
    def value(self): return self.whole * units.length

class Spring(mf.Model):
    k: float = 1.0
    state = Pair
    def drift(self, t, z, field): return type(z)(z.y, -self.k * z.x)
    def noise(self, t, z, field):
        scaled = 0.0
        return scaled

class Stiff(Spring):
    k: float = 3.0

def scaled(factor, x): return factor * x
def pull(model, t, mu): return -mu.mean(lambda z: model.drift(t, z, None).y.sum())

units, offset, triple = Units(0.5), Offset(1.0), functools.partial(scaled, 3)
extras = [Sign.PLUS, Weights(first=1.0), Doubled(1.0)]

def too_weak(x):
    force = mf.monitors.evaluate(pull, Stiff(), mf.Samples([[x, 0]]))
    return triple(force) + units.time + offset.value + extras[0].value + extras[1].first + extras[2].value, 0

claim = verification.ForAll(too_weak, {"x": 2.0})
"""
HEADER = """
import collections, dataclasses, enum, functools
from typing import NamedTuple
import jax.numpy as jnp, meanfield as mf, verification
"""
NESTED = f"def make():{textwrap.indent(BODY, '    ')}    return claim\nclaim = make()\n"


@pytest.mark.parametrize("body", [BODY, NESTED], ids=["top level", "inside a function"])
@pytest.mark.parametrize("place", ["file", "notebook"])
def test_the_script_defines_every_class_that_the_model_uses(body, place, tmp_path, monkeypatch):
    source = HEADER + body
    if place == "file":
        (path := tmp_path / "claims.py").write_text(source)
        names = runpy.run_path(str(path))
    else:
        monkeypatch.setitem(linecache.cache, "<cell>", (len(source), None, source.splitlines(True), "<cell>"))
        exec(compile(source, "<cell>", "exec"), names := {"__name__": "__main__"})
    script = v.check(names["claim"]).evidence[0].script
    exec(script.replace('jax.config.update("jax_enable_x64", True)', ""), scope := {"__name__": "__main__"})
    assert scope["result"] == (24, 0), script
