"""Writing files so that a failure loses nothing, and archives of arrays that hold no code."""

import contextlib
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

FilePath = str | os.PathLike[str]


def check_destination(path: FilePath) -> Path:
    """`path`, if a file can stand there. Call it before the work whose result is to be written."""
    target = Path(path).expanduser()
    if target.is_dir() or not target.parent.is_dir():
        raise ValueError(f"{path} must name a file in a folder that exists.")
    return target


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A path to write to, which becomes `path` only if the writing succeeds."""
    target = check_destination(path)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
        yield (draft := Path(folder) / target.name)
        with draft.open("rb") as file:
            os.fsync(file)  # Or a power cut could leave the new name on an empty file.
        draft.replace(target)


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
