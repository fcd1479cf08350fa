"""Text as pdfLaTeX takes it: formulas stay as they are, and every other character stands for itself."""

import re
import unicodedata

from verification.report.formulas.breaks import PART, breakable, overflows
from verification.report.formulas.pieces import parse, pieces

SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': "''"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"“": "``", "”": "''", "‘": "`", "’": "'", "–": "--", "—": "---", "\u00a0": "~", "…": r"\dots{}"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "æ": r"\ae{}", "§": r"\S{}"},
}
MATHEMATICAL = {
    **{"±": r"\pm", "×": r"\times", "·": r"\cdot", "−": "-", "√": r"\surd", "∞": r"\infty", "′": "'"},
    **{"≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "∈": r"\in", "→": r"\to", "←": r"\gets"},
    **{"⟨": r"\langle", "⟩": r"\rangle", "‖": r"\|", "∇": r"\nabla", "∂": r"\partial", "∫": r"\int"},
    **{"∑": r"\sum", "⪯": r"\preceq", "⪰": r"\succeq", "ℝ": r"\mathbb{R}", "ϵ": r"\epsilon", "ϕ": r"\phi"},
}
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
SMALL_GREEK = "αβγδεζηθικλμνξπρστυφχψω"
CAPITAL_GREEK = "ΓΔΘΛΞΠΣΥΦΨΩ"


def as_tex(text: str) -> str:
    """Prose is escaped. A formula that cannot be read is shown as it was written."""
    written = []
    for kind, content in pieces(text):
        if kind == "prose":
            written.append(escaped(content))
        elif parse(content) is None:
            written.append(rf"\texttt{{{escaped(f'${content}$')}}}")
        else:
            written.append(_inline(content) if kind == "inline" else f"\n{_displayed(content)}\n")
    return re.sub(r"\s*\n\s*", "\n", "".join(written)).strip()


def _inline(formula: str) -> str:
    formula = _in_ascii(breakable(formula) if overflows(formula, PART) else formula)
    if formula.count(", ") > 5:  # TeX breaks no line at a comma.
        formula = re.sub(r"(?<!\\), ", r",\\allowbreak ", formula)
    return f"${formula}$"


def _displayed(formula: str) -> str:
    """TeX never breaks a display, so a long one is set as a centred paragraph."""
    if overflows(formula):
        return rf"\begin{{center}}$\displaystyle {_in_ascii(breakable(formula))}$\end{{center}}"
    return rf"\[ {_in_ascii(formula)} \]"


def _in_ascii(formula: str) -> str:
    return re.sub(r"[^\x00-\x7f]", lambda match: _in_formula(match[0]), formula)


def escaped(prose: str) -> str:
    """A character that pdfLaTeX's standard fonts lack is given by its code point."""
    return "".join(map(_in_prose, re.sub(r"[\x00-\x20\x7f]+", " ", unicodedata.normalize("NFC", prose))))


def _in_prose(character: str) -> str:
    if character in SPECIAL or character.isascii():
        return SPECIAL.get(character, character)
    if symbol := _symbol(character):
        return rf"\ensuremath{{{symbol}}}"
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return rf"\{ACCENTS[marks[0]]}{{{letter}}}"
    return f"(U+{ord(character):04X})"


def _in_formula(character: str) -> str:
    symbol = _symbol(character)
    return rf"\ensuremath{{{symbol}}}" if symbol else rf"\text{{{_in_prose(character)}}}"


def _symbol(character: str) -> str:
    """The character in mathematics, or "" if it is none of its symbols."""
    if character in SMALL_GREEK + CAPITAL_GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return "\\" + (name.lower() if character in SMALL_GREEK else name.title())
    kind, plain = unicodedata.decomposition(character), unicodedata.normalize("NFKC", character)
    if kind.startswith(("<super>", "<sub>")) and (script := plain if plain.isascii() else _symbol(plain[0])):
        return f"{{}}{'^' if kind.startswith('<super>') else '_'}{{{script}}}"
    return MATHEMATICAL.get(character, "")
