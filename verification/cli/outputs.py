"""Putting a command's files into a folder without losing what was there."""

import contextlib
import filecmp
import itertools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import typer


def unused_path(folder: Path, pattern: str) -> Path:
    """The first path in `folder` that is free, with 1, 2, ... in the place of the braces in `pattern`."""
    paths = (folder / pattern.format(number) for number in itertools.count(1))
    return next(path for path in paths if not (path.exists() or path.is_symlink()))


@contextlib.contextmanager
def publishing(out: Path) -> Iterator[Path]:
    """A folder to write to, whose files go to `out` if all went well. Those they replace are kept."""
    from meanfield.runtime.files import replacing

    with tempfile.TemporaryDirectory(dir=out, prefix=".") as folder:
        yield Path(folder)
        drafts = {out / draft.name: draft for draft in sorted(Path(folder).iterdir())}
        earlier = [path for path in drafts if path.exists()]
        if not all(filecmp.cmp(path, drafts[path], shallow=False) for path in earlier):
            (kept := unused_path(out, "earlier-{}")).mkdir()
            for path in earlier:
                shutil.copy2(path, kept)
            typer.echo(f"Kept the earlier {', '.join(path.name for path in earlier)} in {kept}.")
        for path, draft in drafts.items():
            with replacing(path) as final:
                shutil.copyfile(draft, final)
