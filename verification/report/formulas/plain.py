"""Formulas as one line of Unicode, for a terminal. They are read by the parser that serves the page."""

import html
import re
import unicodedata
from xml.etree.ElementTree import Element

from verification.report.formulas.mathml import BARS, CLOSING, OPENING, RELATIONS, SIGNS, styled
from verification.report.formulas.pieces import parse, pieces

SCRIPTS = {
    "^": dict(zip("0123456789+−*′⊤", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻*′ᵀ", strict=True)),
    "_": dict(zip("0123456789", "₀₁₂₃₄₅₆₇₈₉", strict=True)),
}
ACCENTS = {"~": "\u0303", "^": "\u0302", "¯": "\u0304", "―": "\u0304", "˙": "\u0307", "→": "\u20d7"}
MARKS = {"msub": "_", "msup": "^", "msubsup": "_^", "munder": "_", "mover": "^", "munderover": "_^"}
ATOM = re.compile(r"([\d.]+|[^\W\d_])[₀-₉⁰¹²³⁴-⁹]*|.|\([^()]*\)|⟨[^⟨⟩]*⟩")
"""What needs no brackets in a fraction, a root or a script."""


def as_plain(text: str) -> str:
    r"""A formula that cannot be read is shown as it was written.

    >>> as_plain(r"The rate is $2 \gamma_{1} - \frac{\sigma^{2}}{N + 1}$.")
    'The rate is 2γ₁ − σ²/(N + 1).'
    """
    written = []
    for kind, content in pieces(text):
        if kind != "prose":
            row = parse(content)
            content = f"${content}$" if row is None else " ".join(_written(row).split())
        written.append(f" {content} " if kind == "display" else content)
    return "".join(written)


def _written(element: Element) -> str:
    if not len(element):
        text = html.unescape(element.text or "")
        if (variant := element.get("mathvariant", "normal")) != "normal":
            return "".join(styled(letter, variant) for letter in text)
        return " " if element.tag == "mspace" else text
    parts = [_written(child).strip() or " " for child in element]
    if element.tag == "mover" and parts[1] in ACCENTS:
        return unicodedata.normalize("NFC", _grouped(parts[0]) + ACCENTS[parts[1]])
    if element.tag in MARKS:
        return parts[0] + "".join(map(_script, MARKS[element.tag], parts[1:]))
    if element.tag == "mfrac":
        return "/".join(map(_grouped, parts))
    if element.tag == "msqrt":
        return "√" + _grouped(_row(element, parts))
    if element.tag == "mroot":
        return f"{_grouped(parts[0])}^(1/{_grouped(parts[1])})"
    if element.tag in ("mtable", "mtr"):
        return ("; " if element.tag == "mtable" else ", ").join(parts)
    return _row(element, parts)


def _row(row: Element, parts: list[str]) -> str:
    """Spaces stand round relations and binary signs, and where two factors would run together."""
    if all(child.get("mathvariant") == "normal" for child in row):
        return "".join(parts)
    text, is_open = "", False
    for child, part in zip(row, parts, strict=True):
        last = text.rstrip()[-1:]
        is_binary = part in SIGNS and last not in {"", ",", *OPENING, *RELATIONS}
        is_word = child.tag == "mtext" or bool(re.match("[a-zA-Z]{2}", part))
        if part in RELATIONS or is_binary:
            text += f" {part} "
        elif part[0] in {*CLOSING, ",", "."}:
            text = text.rstrip() + part + " " * (part == ",")
        else:
            is_apart = is_open and (part[0] not in {"(", "[", *BARS} or "/" in text[-3:])
            text += " " * (is_apart or (last.isalnum() and (is_word or child.tag == "mfrac"))) + part
        is_open = is_word or child.tag == "mfrac" or "_" in part or "^" in part
    return text


def _script(mark: str, text: str) -> str:
    if set(text) <= SCRIPTS[mark].keys():
        return "".join(map(SCRIPTS[mark].__getitem__, text))
    return mark + (text if mark == "_" and text.isalpha() else _grouped(text))


def _grouped(text: str) -> str:
    return text if ATOM.fullmatch(text) else f"({' '.join(text.split())})"
