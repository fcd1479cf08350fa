"""Compiling a function of a model, and keeping the programs that were used last."""

import contextlib
import contextvars
import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun
from jax.tree_util import PyTreeDef
from jaxtyping import PyTree

from meanfield.runtime.compilation.outlines import Outline, is_fixed
from meanfield.runtime.compilation.trigonometry import vectorised
from meanfield.runtime.compilation.watching import Call, Recorder, own_members, replay
from meanfield.runtime.fingerprints import describe
from meanfield.runtime.jaxprs import inner_programs, rewritten
from meanfield.runtime.precision import with_callers_precision
from meanfield.runtime.resources import cpu_limit

# XLA's CPU backend drops optimisation barriers before it fuses, and then recomputes every stencil for each
# of its readers: keeping them makes the grid three times as fast. Tree reductions only add kernels here.
# Hoisting makes one kernel of a loop over a handful of particles, and fails on a barrier inside it.
SKIPPED_PASSES = "cse_barrier_expander,tree_reduction_rewriter,small-while-loop-hoisting"

# A program takes about 5 MB and 100 memory maps, of which Linux allows a process 65,530.
MOST_PROGRAMS = 128
MOST_VERSIONS = 12
"""Of one function with the same arguments: a loop over new constants must not crowd out all the rest."""

FlatFunction = Callable[..., list[jax.Array]]
Binder = Callable[[Sequence[object]], Callable[[], object]]
"""From a flat list of arrays to the call that a function makes on them."""


class Program(NamedTuple):
    """A compiled function of flat arrays, and the structure of its result."""

    run: FlatFunction
    result: PyTreeDef
    description: Hashable


class Version(NamedTuple):
    """What the user's code computed in the calls that a trace made into it."""

    outline: Hashable
    calls: tuple[Call, ...] | None
    behaviour: Hashable


class Cache:
    """The programs that were used last, by the version of the code that they came from."""

    def __init__(self) -> None:
        self._programs: dict[Hashable, dict[Version, Program]] = {}
        self._by_contents: weakref.WeakValueDictionary[Hashable, FlatFunction] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def latest_calls(self, outline: Hashable) -> tuple[Call, ...] | None:
        """The calls into the user's code that this outline made last; None if they cannot be repeated."""
        with self._lock:
            return next((version.calls for version in reversed(self._programs.get(outline, {}))), None)

    def find(self, version: Version) -> Program | None:
        with self._lock:
            program = self._programs.get(version.outline, {}).get(version)
        return program and self.keep(version, program)

    def keep(self, version: Version, program: Program) -> Program:
        """Make `program` the latest, and drop the oldest beyond the limits."""
        with self._lock:
            versions = self._programs[version.outline] = self._programs.pop(version.outline, {})
            versions.pop(version, None)
            versions[version] = program
            if len(versions) > MOST_VERSIONS:
                del versions[next(iter(versions))]
            while sum(map(len, self._programs.values())) > MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
        return program

    def compile(self, traced: ClosedJaxpr, result: PyTreeDef, network: bool) -> Program:
        """The compiled form of `traced`, shared with every equal program that is still kept."""
        if (run := self._by_contents.get(contents := (describe(traced), network))) is None:
            # Copies, since the user may change an array, and JAX remembers the precision of one that lives on.
            constants = [np.array(c) if isinstance(c, np.ndarray) else c for c in traced.consts]
            jaxpr, options = traced.jaxpr, None
            if jax.default_backend() == "cpu":
                jaxpr, options = rewritten(jaxpr, vectorised), cpu_options(network)
            run = jax.jit(jaxpr_as_fun(ClosedJaxpr(jaxpr, constants)), compiler_options=options)
            run = self._by_contents[contents] = with_callers_precision(run) if _calls_back(traced) else run
        return Program(run, result, contents)


def cpu_options(network: bool) -> dict[str, str | int]:
    """How XLA is to compile for a CPU. Only the rollout of a `network` repays its full effort."""
    options: dict[str, str | int] = {
        "xla_disable_hlo_passes": SKIPPED_PASSES,
        # XLA would cut each program into 32 parts for as many threads, and each part has a fixed cost.
        "xla_cpu_parallel_codegen_split_count": min(cpu_limit(), 32),
        # LLVM's first level vectorises plain loops as well as its third, and compiles sooner.
        "xla_backend_optimization_level": 3 if network else 1,
        # XLA stops at 256 bits. Where a processor has wider vectors, they save a fifth of a run of particles.
        "xla_cpu_prefer_vector_width": 512,
    }
    if jax.__version_info__ < (0, 11):
        # The older code generator compiles in 60% of the time, but runs a network 1.6 to 3.6 times as slowly.
        options["xla_cpu_use_fusion_emitters"] = network
    return options


def _calls_back(program: ClosedJaxpr | Jaxpr) -> bool:
    return any(
        equation.primitive.name.endswith("callback") or any(map(_calls_back, inner_programs(equation)))
        for equation in program.eqns
    )


CACHE = Cache()
_LISTENER: contextvars.ContextVar[set[Hashable] | None] = contextvars.ContextVar("listener", default=None)


@contextlib.contextmanager
def programs_run() -> Iterator[set[Hashable]]:
    """A set that gains the description of each program that `compiled` finds or makes within the block."""
    descriptions: set[Hashable] = set()
    token = _LISTENER.set(descriptions)
    try:
        yield descriptions
    finally:
        _LISTENER.reset(token)


def compiled(
    function: Callable[..., PyTree], owner: PyTree, *, network: bool = False
) -> Callable[..., PyTree]:
    """`function(owner, *arrays)` as a compiled function of the arrays.

    Its first call with each shape traces the user's code again, to see whether that has changed. Later calls
    are as cheap as those of `jax.jit`, so call `compiled` itself outside a loop.

    Args:
        owner: any pytree. Its arrays are inputs of the program, so other numbers need no new one.
        network: marks the rollout of a policy, which repays a longer compilation.
    """
    leaves, structure = jax.tree.flatten(owner)
    arrays = list(filter(eqx.is_array, leaves))
    programs: dict[Hashable, Program] = {}

    def bind(arguments: PyTreeDef, inputs: Sequence[object]) -> Callable[[], object]:
        rest = iter(inputs)
        filled = jax.tree.unflatten(
            structure, [next(rest) if eqx.is_array(leaf) else leaf for leaf in leaves]
        )
        return functools.partial(function, filled, *jax.tree.unflatten(arguments, rest))

    def call(*args: PyTree) -> PyTree:
        if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            return function(owner, *args)
        inputs, arguments = jax.tree.flatten(args)
        if (program := programs.get(signature := (arguments, *map(_type_of, inputs)))) is None:
            program = _program(functools.partial(bind, arguments), [*arrays, *inputs], network)
            programs[signature] = program
            if (descriptions := _LISTENER.get()) is not None:
                descriptions.add(program.description)
        return jax.tree.unflatten(program.result, program.run(*arrays, *inputs))

    return call


def _type_of(array: object) -> Hashable:
    return (array.shape, array.dtype) if isinstance(array, np.ndarray | np.generic) else jax.typeof(array)


def _program(bind: Binder, inputs: list[object], network: bool) -> Program:
    """The program of `bind(inputs)()`: a kept one if the user's code still does the same, or else a new one."""
    outline = Outline(bind([...] * len(inputs)))
    members = frozenset((kind, own_members(kind)) for kind in outline.classes if not is_fixed(kind))
    settings = jax.config.jax_enable_x64, jax.config.jax_default_matmul_precision, network  # type: ignore[attr-defined]
    key = (outline.root, members, *map(_type_of, inputs), *settings)

    def version(calls: tuple[Call, ...] | None) -> Version | None:
        with contextlib.suppress(Exception):  # The full trace will say what is wrong with the code.
            return None if calls is None else Version(key, calls, replay(calls, outline.callables))
        return None

    if (known := version(CACHE.latest_calls(key))) and (program := CACHE.find(known)):
        return program
    if outline.is_whole and (members or outline.callables):
        traced, result, calls = _trace_watching(bind, inputs)
    else:
        traced, result = _trace(lambda *arrays: bind(arrays)(), inputs)
        calls = () if outline.is_whole else None
    program = CACHE.compile(traced, result, network)
    # Code that cannot be replayed is traced whole each time, and kept only to spare its compilation.
    return CACHE.keep(version(calls) or Version(program.run, None, None), program)


def _trace(function: Callable[..., object], inputs: list[object]) -> tuple[ClosedJaxpr, PyTreeDef]:
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*inputs)
    return traced, jax.tree.structure(shapes)


def _trace_watching(
    bind: Binder, inputs: list[object]
) -> tuple[ClosedJaxpr, PyTreeDef, tuple[Call, ...] | None]:
    recorders: list[Recorder] = []

    def watched(*arrays: jax.Array) -> object:
        recorders.append(Recorder(bind(arrays)))
        return recorders[0].run()

    # If the stand-ins are at fault, a plain trace succeeds. If not, it raises the error without them.
    with contextlib.suppress(Exception):
        return *_trace(watched, inputs), tuple(recorders[0].calls) if recorders[0].is_whole else None
    return *_trace(lambda *arrays: bind(arrays)(), inputs), None
