"""Imports go one way, folders stay small, and the tests mirror the source."""

import ast
import graphlib
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = ["meanfield", "particles", "verification"]
SOURCES = [path.relative_to(ROOT) for package in PACKAGES for path in (ROOT / package).rglob("*.py")]


def imported_files(text):
    """Of every import statement, those inside functions and those for type checkers included."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "Imports are absolute."
            for alias in node.names:
                name = Path(*getattr(node, "module", "").split("."), *alias.name.split("."))
                places = (
                    p for base in (name, name.parent) for p in (Path(f"{base}.py"), base / "__init__.py")
                )
                yield from [place for place in places if place in SOURCES][:1]


IMPORTS = {path: set(imported_files((ROOT / path).read_text())) for path in SOURCES}


def require_no_circle(imports):
    """An import between two files is one between the two entries of their common folder that hold them."""
    graph = graphlib.TopologicalSorter()
    for source, targets in imports.items():
        for target in targets - {source}:
            depth = len(Path(os.path.commonpath([source, target])).parts) + 1
            graph.add(Path(*source.parts[:depth]), Path(*target.parts[:depth]))
    graph.prepare()


def test_no_files_or_folders_import_one_another_in_a_circle():
    require_no_circle(IMPORTS)


@pytest.mark.parametrize(
    ("source", "module"),
    [
        ("meanfield/core/laws.py", "particles"),
        ("meanfield/core/laws.py", "meanfield.fokker_planck.space.grid"),
        ("verification/core/finding.py", "verification.core.claim"),
    ],
)
def test_a_circle_through_an_import_inside_a_function_is_found(source, module):
    with pytest.raises(graphlib.CycleError):
        require_no_circle(IMPORTS | {Path(source): set(imported_files(f"def f():\n    import {module}"))})


def test_a_core_imports_no_engine_report_or_plot():
    above = {"engine", "engines", "exact", "fokker_planck", "symbolic", "report", "plots"}
    for source, targets in IMPORTS.items():
        assert "core" not in source.parts or not any(above & set(target.parts) for target in targets), source


def test_no_folder_holds_much_more_than_a_dozen_files():
    for folder in {path.parent for path in SOURCES}:
        assert sum(path.parent == folder and path.name != "__init__.py" for path in SOURCES) <= 13, folder


def test_the_tests_mirror_the_source():
    for path in (ROOT / "tests").rglob("test_*.py"):
        assert (ROOT / path.parent.relative_to(ROOT / "tests")).is_dir(), path
