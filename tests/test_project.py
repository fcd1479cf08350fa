"""The documentation's examples run, and its links and names are whole."""

import importlib
import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
LAYERS = ["meanfield", "particles", "verification"]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (program := tmp_path / "examples.py").write_text("\n".join(EXAMPLE.findall(page.read_text())))
    assert runpy.run_path(str(program))
    pyplot.close("all")


@pytest.mark.parametrize(
    "module",
    [
        *LAYERS,
        "meanfield.social",
        "meanfield.symbolic",
        "particles.control",
        "particles.optimize",
        "particles.social",
    ],
)
def test_the_api_page_lists_every_public_name(module):
    listed = re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text())
    assert not set(importlib.import_module(module).__all__) - set(listed)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
