"""The claims that ship with the toolkit or that a user's file exports, with the verdicts expected of them."""

import contextlib
import fnmatch
import importlib
import runpy
import sys
from pathlib import Path

from verification.core.claim import Claim
from verification.core.entry import Entry
from verification.theorems import TOPICS


def select(target: str = "") -> list[Entry]:
    """The entries of a Python file, or those of the catalogue whose ids match a prefix or a glob."""
    if target.endswith(".py"):
        return _from_file(Path(target))
    stem = target.replace("?", "*").replace("[", "*").partition("*")[0]
    modules = [name for name, prefix in TOPICS.items() if prefix.startswith(stem) or stem.startswith(prefix)]
    exported = {name: importlib.import_module(f"verification.theorems.{name}").CLAIMS for name in modules}
    entries = [entry for name, claims in exported.items() for entry in _entries(claims, name)]
    if chosen := [e for e in entries if e.id.startswith(target) or fnmatch.fnmatchcase(e.id, target)]:
        return chosen
    raise ValueError(f"No claim's id matches {target!r}. `meanfield list` shows them all.")


def _from_file(path: Path) -> list[Entry]:
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    sys.path.insert(0, str(path.resolve().parent))  # As `python FILE` does, so that it finds its neighbours.
    with contextlib.chdir("."):  # The file may change the folder, and workers must find it again.
        claims = runpy.run_path(str(path)).get("CLAIMS")
    if not isinstance(claims, list | tuple) or not claims:
        raise ValueError(f"{path} must define CLAIMS, a non-empty list of claims.")
    return _entries(list(claims), str(path))


def _entries(items: list[Entry | Claim], origin: str) -> list[Entry]:
    entries = [(item if isinstance(item, Entry) else Entry(item))._replace(topic=origin) for item in items]
    if strays := [entry.claim for entry in entries if not isinstance(entry.claim, Claim)]:
        raise ValueError(f"{origin} lists {strays[0]!r} in CLAIMS, which is not a claim.")
    given = [entry.claim.id for entry in entries if entry.claim.id]
    if repeated := sorted({name for name in given if given.count(name) > 1}):
        raise ValueError(f"{origin} uses the ids {repeated} more than once.")
    return entries
