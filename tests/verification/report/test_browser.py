"""A referee's jobs, in Chromium."""

import re

import pytest
from reports import AWKWARD, pasted, program, row, text_of

from verification import check
from verification.catalogue import select
from verification.core.context import Erratum
from verification.core.finding import Evidence, Plot, Premise, Series
from verification.core.paper import Paper
from verification.report.pages import render

sync_api = pytest.importorskip("playwright.sync_api")

THEOREM = "mcbo/theorem-4.5/printed"
LONG_SUM = " + ".join(f"a_{{{k}}} x^{{{k}}}" for k in range(40)) + r" = \text{LASTTERM}"
WIDE_FRACTION = r"\frac{\text{FIRSTTERM} + " + "b + " * 60 + r"\text{ENDTERM}}{2}"


def awkward_row():
    """With a user's text in every field."""
    erratum = Erratum(
        AWKWARD, gravity="major", effect=AWKWARD, instead=AWKWARD, counterexample=f"$x$ {AWKWARD}"
    )
    paper = Paper(
        AWKWARD, citation=AWKWARD, setting=AWKWARD, symbols={"x": AWKWARD}, errata={AWKWARD: erratum}
    )
    plot = Plot("<b>", "</text>", [Series("<i>", [0, 1], [1, 2])])
    evidence = [
        Evidence(AWKWARD, "refuted", AWKWARD, {}, plot, *[AWKWARD] * 3, [AWKWARD], f"</pre>{AWKWARD}")
    ]
    texts = dict.fromkeys(["statement", "source", "note"], f"</script>\"'{AWKWARD}")
    more = {"hypotheses": [Premise(AWKWARD, None)], "uses": [f"{AWKWARD}?"], "equations": [AWKWARD]}
    return row(AWKWARD, "refuted", file="own.py", paper=paper, evidence=evidence, **texts, **more)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    program("chromium")
    entries = {entry.id: entry for entry in select("mcbo/")}

    def of_catalogue(name, verdict):
        claim, defect, paper = entries[name].claim, entries[name].defect, entries[name].paper
        return row(name, verdict, defect, paper=paper, title=claim.title, statement=claim.statement)

    theorem = entries[THEOREM].paper.describe(check(entries[THEOREM].claim, engine="exact"))
    rows = [
        of_catalogue("mcbo/theorem-4.2", "supported"),
        of_catalogue("mcbo/lemma-A.1/printed", "refuted"),
        of_catalogue("mcbo/lemma-D.1/printed", "refuted"),
        of_catalogue(THEOREM, "refuted")._replace(finding=theorem),
        of_catalogue("mcbo/theorem-4.5/corrected", "supported"),
        of_catalogue("mcbo/theorem-4.5/corrected/moderate-beta", "refuted"),
        row("long", statement=f"$${LONG_SUM}$$ $${WIDE_FRACTION}$$"),
        awkward_row(),
    ]
    (path := tmp_path_factory.mktemp("report") / "index.html").write_text(
        render(rows, [], 0), encoding="utf-8"
    )
    return path.as_uri()


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, address):
    """The report, offline. It may raise no error, open no dialogue and ask for no other file."""
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 720}) as context:
        page, events = context.new_page(), []
        for kind in ("pageerror", "console", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on(
            "request", lambda request: request.url.startswith((address, "data:")) or events.append(request)
        )
        page.goto(address)
        yield page
        assert not events


def entry(page, name):
    return page.locator(f'[id="{name}"]')


def clipboard(page):
    editor = page.context.new_page()
    editor.set_content("<textarea></textarea>")
    editor.locator("textarea").press("ControlOrMeta+V")
    return editor.locator("textarea").input_value()


def shown(page):
    return page.locator(".topic > article:visible").evaluate_all("entries => entries.map(entry => entry.id)")


def test_the_first_screen_names_the_paper_and_its_errors_that_matter(page):
    first = page.locator(".glance li").first
    assert "Lyu" in first.inner_text()
    assert first.locator("span a").all_inner_texts() == ["Theorem 4.5 as printed", "Lemma D.1 as printed"]
    sync_api.expect(first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("way", ["selection", "button"])
def test_the_counterexample_pastes_into_a_latex_document(page, way, tmp_path):
    page.locator(".glance").get_by_text("Theorem 4.5 as printed").click()
    assert page.url.endswith(f"#{THEOREM}")
    counterexample = entry(page, THEOREM).locator(".counterexample")
    if way == "button":
        counterexample.get_by_role("button").click()
    else:
        counterexample.select_text()
        page.keyboard.press("ControlOrMeta+C")
    copied = clipboard(page)
    assert r"\[ \min_{t \leq T^*} E(t) = E(T^*) \approx 0.3608 > \epsilon. \]" in copied
    assert "Copy" not in copied
    assert "0.1076" in pasted(copied, tmp_path)
    assert (r"d\omega = " in copied and r"\emph{Statement.}" in copied) == (way == "button")


def test_a_click_selects_a_whole_formula(page):
    entry(page, "long").locator("math").nth(3).click()
    page.keyboard.press("ControlOrMeta+C")
    assert clipboard(page) == rf"\[ {LONG_SUM} \]"


def test_the_command_and_the_downloads(page, tmp_path):
    entry(page, THEOREM).locator(".command button").click()
    assert clipboard(page) == f"meanfield verify ::{THEOREM}"
    for label, start in {"Save as SVG": "<?xml", "Save the errata": r"\documentclass"}.items():
        with page.expect_download() as download:
            page.get_by_role("button", name=label).first.click()
        assert download.value.path().read_text(encoding="utf-8").startswith(start)


def test_search_and_filters(page):
    page.get_by_role("searchbox").fill("CROSS term")
    assert shown(page) == ["mcbo/lemma-D.1/printed"]
    page.get_by_role("searchbox").fill(r"\sigma_1^2")
    assert shown(page) == [THEOREM]
    page.get_by_role("button", name="Show everything").click()
    page.get_by_label("Kind of entry").select_option("Resting on an error")
    assert shown(page) == [THEOREM, "mcbo/theorem-4.2"]
    page.get_by_label("Verdict").select_option("Supported")
    assert shown(page) == ["mcbo/theorem-4.2"]
    page.get_by_label("Paper").select_option("Other claims")
    assert "Showing 0 of 7" in page.locator(".matches").inner_text()


def test_a_link_reaches_a_twin_that_is_folded_and_filtered_out(page, address):
    twin = "mcbo/theorem-4.5/corrected/moderate-beta"
    assert not entry(page, twin).is_visible()
    page.get_by_role("searchbox").fill("nothing has this")
    page.goto(f"{address}#{twin}")
    sync_api.expect(entry(page, twin)).to_be_in_viewport()


def test_every_link_has_its_target(page):
    broken = (
        "links => links.filter(a => !document.getElementById(decodeURIComponent(a.hash.slice(1)))).length"
    )
    assert page.locator("a").evaluate_all(broken) == 0


def test_a_users_text_stays_text(page, tmp_path):
    assert page.locator("body b, body i, img:not([src^='data:']), a:not([href^='#']), [onerror]").count() == 0
    assert page.locator("script").count() == 1
    own = page.locator("article", has_text="onerror")
    assert own.locator("h3").inner_text().startswith("<img src=x onerror=alert(1)> & 50%")
    own.locator("header button").click()
    assert "<img src=x onerror=alert(1)> & 50%" in pasted(clipboard(page), tmp_path)


def test_nothing_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    scrolls = (
        entry(page, "long")
        .locator(".display")
        .evaluate_all("all => all.map(e => e.scrollWidth > e.clientWidth)")
    )
    assert scrolls == [False, True]  # A sum wraps, and a fraction cannot.


@pytest.mark.parametrize(
    ("media", "scheme", "is_dark"),
    [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)],
)
def test_dark_mode_is_for_the_screen(page, media, scheme, is_dark):
    page.emulate_media(media=media, color_scheme=scheme)
    ink, paper = (
        int(re.search(r"\d+", page.evaluate(f"getComputedStyle(document.body).{name}"))[0])
        for name in ("color", "backgroundColor")
    )
    assert (ink - paper if is_dark else paper - ink) > 180
    assert (
        page.locator("img").first.evaluate("image => getComputedStyle(image).filter") != "none"
    ) == is_dark


def test_printing_cuts_no_equation(page, tmp_path):
    page.pdf(path=(pdf := tmp_path / "report.pdf"), format="A4")
    text, boxes = text_of(pdf), text_of(pdf, "-bbox")
    assert all(word in text for word in ("LASTTERM", "FIRSTTERM", "ENDTERM", "0.3608"))
    assert "Copy as LaTeX" not in text
    assert max(map(float, re.findall(r'xMax="([\d.]+)"', boxes))) < 596 - 40
    # Chromium would otherwise shrink every page until the widest equation fits.
    heights = re.findall(r'yMin="([\d.]+)" xMax="[\d.]+" yMax="([\d.]+)">Evidence', boxes)
    assert float(heights[0][1]) - float(heights[0][0]) > 9.5
