"""Writing files so that a failure loses nothing, and archives of arrays that hold no code."""

import contextlib
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

FilePath = str | os.PathLike[str]


def check_destination(path: FilePath) -> Path:
    """The file that `path` names, through any links, if one can stand there. Call it before the work."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise ValueError(f"{path} must name a file in a folder that exists.")
    return target


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A path to write to, which becomes `path` only if the writing succeeds. Links and permissions stay."""
    target = check_destination(path)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{path} is read-only, so it is not replaced.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
        yield (draft := Path(folder) / Path(path).name)
        with draft.open("rb") as file:
            os.fsync(file)  # Or a power cut could leave the new name on an empty file.
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextlib.contextmanager
def locking(path: Path, refusal: Exception) -> Iterator[None]:
    """Hold the sole right to write `path`, or raise `refusal`. The right also ends when a process is killed."""
    from filelock import FileLock, Timeout

    marker = path.with_name(f".{path.name}.lock")  # `replacing` would take a lock on the file itself away.
    try:
        held = FileLock(marker, blocking=False, thread_local=False).acquire()
    except Timeout:
        raise refusal from None
    with held:
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)


def write_archive(path: FilePath, header: Mapping[str, object], arrays: Mapping[str, ArrayLike]) -> None:
    """Write named arrays and a JSON header as one NumPy archive."""
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)


def read_archive(path: FilePath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """What `write_archive` wrote. Checksums turn any damage into a `ValueError`."""
    with Path(path).expanduser().open("rb") as file:
        try:
            if damaged := zipfile.ZipFile(file).testzip():
                raise zipfile.BadZipFile(damaged)
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            return json.loads(arrays.pop("header").item()), arrays
        except Exception as error:  # Depending on the byte that changed, zipfile raises almost anything.
            raise ValueError(f"{path} is damaged, or is not an archive of meanfield-lab.") from error
