"""Everyday LaTeX is typeset, and everything else stays text."""

from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reports import AWKWARD, overflows, pasted

import meanfield as mf
from meanfield.runtime.tracing import as_code
from verification.report.formulas.breaks import breakable
from verification.report.formulas.examples import in_words
from verification.report.formulas.mathml import ATTRIBUTES, typeset
from verification.report.formulas.plain import as_plain
from verification.report.formulas.symbols import used_in
from verification.report.formulas.tex import as_tex

EVERYDAY = {
    r"a \le b \ge c": "a≤b≥c",
    r"\frac12": "12",
    r"\mathbb E X + \mathbb R + \mathcal L + \mathbf x": "𝔼X+ℝ+ℒ+𝐱",
    r"\lVert x \rVert \operatorname{tr} A": "‖x‖trA",
    r"a<b>c": "a<b>c",
    r"\begin{aligned} a &= b \\ c &\le d \end{aligned}": "a=bc≤d",
    r"\begin{cases} 1 & x > 0 \\ 0 & \text{else} \end{cases}": "{1x>00else",
    r"\sup_{t \le T} U'(t)": "supt≤TU′(t)",
}


@pytest.mark.parametrize(
    ("latex", "plain"),
    [
        (r"2 \,\mathrm{pull}\, - 4 \sigma^{2}", "2 pull − 4σ²"),
        (r"- f_{10} + \gamma_{1} \le \mathbb E X", "−f₁₀ + γ₁ ≤ 𝔼X"),
        (r"\frac{a + b}{c d} e^{-2 t}", "(a + b)/(cd) e^(−2t)"),
        (r"\sqrt{x y} + \sqrt{x} + x^{a b}", "√(xy) + √x + x^(ab)"),
        (r"\left(a + b\right)^{2} \langle \tilde\theta \rangle", "(a + b)²⟨θ̃⟩"),
        (r"\unknown{x}", r"$\unknown{x}$"),
    ],
)
def test_a_formula_in_a_terminal_keeps_its_meaning(latex, plain):
    assert as_plain(f"It costs $5 or ${latex}$.") == f"It costs $5 or {plain}."


def tree(text):
    return ElementTree.fromstring(f"<p>{str(typeset(text)).replace('<wbr>', '')}</p>")


@pytest.mark.parametrize("latex", EVERYDAY)
def test_everyday_latex_becomes_mathml_beside_its_source(latex):
    formula = tree(f"${latex}$").find("span")
    assert formula.get("data-latex") == latex
    assert "".join(formula.itertext()) == EVERYDAY[latex]
    assert {part.tag for part in formula} == {"math"}


@pytest.mark.parametrize(
    "text",
    [
        "$5 or $6",
        "$1,000-$2,000",
        r"$\nonsense{x}$",
        r"$\frac{1}$",
        r"$x^$",
        r"$a}{b$",
        r"$\left( x$",
        r"$a & b$",
        r"$5% x$",
        r"$\href{page.html}{x}$",
        r"$\style{color:red}{x}$",
        r"$\text{\input{file}}$",
    ],
)
def test_what_is_no_formula_is_shown_as_written(text):
    assert "".join(tree(text).itertext()) == text
    assert tree(text).find(".//math") is None
    assert "$" not in as_tex(text).replace(r"\$", "")


FRAGMENTS = [
    *"${}^_&%#<>\"' x2\\",
    *(
        r"\text{",
        r"\frac",
        r"\color{",
        r"\left(",
        r"\right)",
        r"\bar",
        r"\sqrt",
        "<b>",
        "&#x3C;",
        r"\hspace{",
    ),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join))
@settings(max_examples=500)
def test_no_text_makes_anything_but_mathml(text):
    for element in tree(f"${text}$ {text}").iter():
        assert element.tag in ("p", "span", "code") or element.tag.startswith("m")
        assert set(element.attrib) <= {*ATTRIBUTES, "class", "data-latex"}


def test_formulas_and_awkward_prose_compile(tmp_path):
    every_character = "".join(
        map(chr, [*range(36), *range(37, 0x250), *range(0x370, 0x400), *range(0x2000, 0x2300)])
    )
    texts = [AWKWARD, *(f"$${latex}$$" for latex in EVERYDAY), "$γ² ≤ é$", every_character]
    text = pasted("\n\n".join(map(as_tex, texts)), tmp_path)
    assert "<img src=x onerror=alert(1)> & 50% #1" in text
    assert r"\input{x}" in text


def test_an_entry_lists_the_symbols_that_it_uses_and_those_that_they_use():
    symbols = {
        "E": r"the mean of $|x - \tilde x|$",
        r"\tilde x": "a target",
        r"\gamma": "a rate",
        r"\gamma_1, \gamma_2": "two frictions",
        r"\rho": "a law",
        "e": "an error",
        "V": "a potential",
    }
    text = r"E and V: $E \le e^{-\gamma_{2} t}\, \mathrm{Var}(\rho_t) + \mathbb{E} X$"
    assert list(used_in([text], symbols)) == ["E", r"\tilde x", r"\gamma_1, \gamma_2", r"\rho"]
    assert not used_in([r"$\mathbb E X$"], symbols)


@pytest.mark.parametrize(
    ("name", "value", "written"),
    [
        ("law", mf.Gaussian([0, 1], [1, 10]), r"\rho_0 = \mathcal{N}((0, 1), \mathrm{diag}(1, 10))"),
        ("law", mf.Gaussian([0, 0], [[2, 1], [1, 1]]), r"\begin{pmatrix} 2 & 1 \\ 1 & 1 \end{pmatrix}"),
        (
            "law",
            mf.Mixture([1, 3], [mf.PointMass(2), mf.Gaussian(0, 1)]),
            r"0.25\, \delta_{2} + 0.75\, \mathcal{N}(0, 1)",
        ),
        ("law", mf.Samples([[0, 1], [2, 3]]), r"0.5\, \delta_{(0, 1)} + 0.5\, \delta_{(2, 3)}"),
        ("law", mf.Uniform([0, -1], [1, 1]), r"\mathrm{Uniform}([0, 1] \times [-1, 1])"),
        ("objective", mf.CappedQuadratic(-2, 5), r"J(x) = \min(|x + 2|^2, 5)"),
        ("sigma", mf.ExponentialDecay(5, 1.5), r"\sigma(t) = 5\, e^{-1.5\, t}"),
        ("gamma1", 1e-5, r"\gamma_{1} = 10^{-5}"),
        ("step_size", 1 / 3, r"\text{step size} \approx 0.333333"),
        ("model", mf.Kuramoto(2, 0.5), r"the model Kuramoto with $\text{coupling} = 2$"),
    ],
)
def test_a_case_is_written_as_mathematics(name, value, written):
    assert written in (phrase := in_words(f"{name}={as_code(value)}"))
    assert "<code>" not in typeset(phrase)


@pytest.mark.parametrize("code", ["f(x=<object at 0x1>)", "f(x='$')", "f(x=1 / 0)", "f(1)"])
def test_other_code_is_left_alone(code):
    assert in_words(code) is None


LONG = " + ".join(rf"\gamma_{{{k}}} \left(x - {k}\right)" for k in range(12))
OPEN = LONG.replace("left", "bigl").replace("right", "bigr")


@pytest.mark.parametrize("shape", [r"\left(%s\right)^2", r"V = \frac{%s}{2 m}", r"\log \frac{\sqrt{%s}}{2}"])
def test_a_long_display_is_broken_into_lines(shape, tmp_path):
    pasted(rf"\[ {shape % LONG} \]", tmp_path)
    assert overflows(tmp_path)
    pasted(as_tex(f"$${shape % LONG}$$"), tmp_path)
    assert not overflows(tmp_path)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (r"a \leq \frac{%s}{b}", r"a \leq \frac{1}{b} \bigl(%s\bigr)"),
        (r"a / \frac{%s}{b}", r"a / \bigl(\frac{1}{b} \bigl(%s\bigr)\bigr)"),
        (r"1 / \sqrt{%s}", r"1 / \bigl(%s\bigr)^{1/2}"),
        *((kept, kept) for kept in (r"e^\frac{%s}{b}", r"\sqrt{%s}^3", r"\sqrt[3]{%s}", r"\frac{%s}2")),
    ],
)
def test_a_formula_that_is_made_breakable_keeps_its_meaning(before, after):
    assert breakable(before % LONG) == after % OPEN
