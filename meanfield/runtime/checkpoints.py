"""Checkpoints of long runs: a NumPy archive of named arrays, and a JSON header that says which run it is."""

import contextlib
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import KeyPath
from jaxtyping import PyTree

from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import programs_run
from meanfield.runtime.files import check_destination, locking, read_archive, write_archive
from meanfield.runtime.fingerprints import as_numbers, digest, fingerprint, is_key, toolkit_digest
from meanfield.runtime.tracing import as_code, with_traced_numbers

FORMAT_VERSION = 1
LONGEST_GAP = 60.0

Location = str | os.PathLike[str] | None


class CheckpointError(ValueError):
    """The file is damaged, in use, or belongs to another run. It is left as it was."""


class Checkpoint:
    """The file of the run that `settings` describe. Use it in a `with` block, at whose end others may open it.

    Args:
        path: None keeps nothing.
        writes: false in all but the first process of a distributed run, which share its file and its lock.

    Attributes:
        arrays: what the file held when the run began; empty if there was none.
    """

    def __init__(self, path: Location, writes: bool = True, /, **settings: object) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise TypeError(f"checkpoint must be the path of a file, like 'run.npz'; got {path!r}.")
        self.path = None if path is None else check_destination(path)
        self.arrays: dict[str, np.ndarray] = {}
        self._began = self._due = time.perf_counter()
        self._programs: dict[str, str] = {}
        with contextlib.ExitStack() as stack:
            if self.path is not None:
                self._settings = {name: _as_text(item) for name, item in settings.items()}
                if writes and os.access(self.path.parent, os.W_OK):  # A finished run can be read anywhere.
                    in_use = f"{self.path} is in use by another run. Wait, or give checkpoint another path."
                    stack.enter_context(locking(self.path, CheckpointError(in_use)))
                if self.path.exists():
                    self._read(self.path)
            self._unlock = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._unlock()

    def _read(self, path: Path) -> None:
        try:
            header, self.arrays = read_archive(path)
        except ValueError as error:
            raise self._refusal("is damaged, or is no checkpoint") from error
        if (version := header.get("checkpoint_format")) != FORMAT_VERSION:
            raise self._refusal(f"has checkpoint format {version}, and this release reads {FORMAT_VERSION}")
        for name in self._settings | header["settings"]:
            if (theirs := header["settings"].get(name)) != (ours := self._settings.get(name)):
                raise self._refusal(f"belongs to a run with {name} = {theirs!s:.300}, not {ours!s:.300}")
        self._programs = header["programs"]

    def require_program(self, function: Callable[..., object], *arguments: object) -> None:
        """Refuse a file that was written for another computation, in ways that settings cannot show."""
        if self.path is not None:
            self._require_digest(toolkit_digest(), fingerprint(function, *arguments))

    def _require_digest(self, name: str, ours: str) -> None:
        if self.arrays and self._programs.get(name, ours) != ours:
            raise self._refusal("was written with other code or data in the model, its start or a monitor")
        self._programs[name] = ours

    def restore(self, name: str, like: PyTree) -> PyTree:
        """The pytree that was written under `name`, which has the structure of `like`."""

        def leaf(path: KeyPath, blank: PyTree) -> PyTree:
            if (stored := self.arrays.get(_label(name, path))) is None:
                raise self._refusal(f"belongs to a run without {_label(name, path)}")
            return (
                jax.random.wrap_key_data(jnp.asarray(stored), impl="threefry2x32")
                if is_key(blank)
                else stored
            )

        return jax.tree.map_with_path(leaf, like)

    def confirm(self, name: str, probe: PyTree) -> None:
        """Refuse unless `probe` repeats what was written under `name`: a test that works across releases."""
        for old, new in zip(*map(jax.tree.leaves, (self.restore(name, probe), probe)), strict=True):
            # Another processor or compiler may round differently, and the normal draws have single precision.
            size = np.abs(old[np.isfinite(old)]).max(initial=1e-5)
            slack = 8 * max(np.sqrt(np.finfo(old.dtype).eps), 2 * np.finfo(np.float32).eps) * size
            if old.shape != np.shape(new) or not np.allclose(old, new, rtol=0, atol=slack, equal_nan=True):
                raise self._refusal(
                    "was written with other code or data: the same step now gives other values"
                )

    def is_due(self) -> bool:
        """Whether it is time to `write` again."""
        return self.path is not None and time.perf_counter() >= self._due

    def write(self, **trees: PyTree) -> None:
        """Replace the file, and set the time of the next write."""
        if self.path is None:
            return
        began = time.perf_counter()
        arrays = {
            _label(name, path): as_numbers(leaf)
            for name, tree in trees.items()
            for path, leaf in jax.tree.leaves_with_path(tree)
        }
        header = {"checkpoint_format": FORMAT_VERSION, "settings": self._settings, "programs": self._programs}
        write_archive(self.path, header, arrays)
        # A kill costs at most a tenth of the time so far, unless writing would then take over a twentieth.
        now = time.perf_counter()
        self._due = now + max(min(LONGEST_GAP, (now - self._began) / 10), 20 * (now - began))

    def _refusal(self, reason: str) -> CheckpointError:
        return CheckpointError(f"{self.path} {reason}. Delete it, or give checkpoint another path.")


class StudyCheckpoint(Checkpoint):
    """The checkpoint of a study, which keeps the result of each of its runs under a name."""

    _confirmed = False

    def compute_once(self, name: str, compute: Callable[[], Floats]) -> Floats:
        """`compute()`, unless the file holds it. The first run is repeated, to notice edited code."""
        if self.path is None:
            return compute()
        if not self._confirmed:
            with programs_run() as programs:
                result = compute()
            self._require_digest(f"{toolkit_digest()} {name}", digest(sorted(map(digest, programs))))
            if name in self.arrays:
                self.confirm(name, result)
            self._confirmed, compute = True, lambda: result
        if name not in self.arrays:
            self.arrays[name] = compute()
            if self.is_due():
                self.flush()
        return self.arrays[name]

    def flush(self) -> None:
        """Write the runs so far."""
        self.write(**self.arrays)


def _as_text(setting: object) -> str:
    """The same for 1 and 1.0 in a model, and without the addresses of objects."""
    return re.sub(
        r" at 0x\w+",
        "",
        as_code(with_traced_numbers(setting) if isinstance(setting, eqx.Module) else setting),
    )


def _label(name: str, path: KeyPath) -> str:
    return f"{name}/{jax.tree_util.keystr(path, simple=True, separator='/')}" if path else name
