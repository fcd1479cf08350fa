"""Formulas as MathML, each beside its LaTeX. All other text stays text.

latex2mathml's own serialiser does not escape text, so its tree is written out here. Browsers implement MathML
Core, which breaks no lines and has no font variants; both are made up for here as well.
"""

import contextlib
import functools
import html
import re
import unicodedata
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from markupsafe import Markup, escape

from verification.report.formulas.pieces import Piece, parse, pieces

ATTRIBUTES = {
    *("accent", "accentunder", "columnalign", "displaystyle", "fence", "form", "linethickness", "lspace"),
    *("mathvariant", "maxsize", "minsize", "movablelimits", "rspace", "scriptlevel", "stretchy", "width"),
}
OPENING, CLOSING, BARS = frozenset("([{⟨"), frozenset(")]}⟩"), frozenset("|‖")
SIGNS, RELATIONS = frozenset("+−±∓"), frozenset("=<>≤≥≈≠∼→←⇒⪯⪰∈")
ORDINARY = frozenset("/∂∇∞⊤…!′.") | BARS | OPENING | CLOSING
"""TeX puts no space about these."""
ACCENTS = {"~": "˜", "^": "ˆ"}
LIMITS = ("lim", "min", "max", "inf", "sup")
THIN = "0.1667em"


def typeset(text: str) -> Markup:
    """Text with $inline$ and $$displayed$$ formulas. One that cannot be read is shown as it was written."""
    parts, written = list(pieces(text)), []
    for at, (kind, content) in enumerate(parts):
        if kind == "prose":
            written.append(escape(content))
        elif kind == "inline" and (after := parts[at + 1].text).startswith(tuple(".,;:)")):
            # A browser would let the punctuation begin a line.
            written.append(
                Markup('<span class="unbroken">{}{}</span>').format(_formula(content, False), after[0])
            )
            parts[at + 1] = Piece("prose", after[1:])
        else:
            written.append(_formula(content, kind == "display"))
    return Markup().join(written)


@functools.lru_cache(maxsize=4096)
def _formula(latex: str, display: bool) -> Markup:
    if (row := parse(latex, display)) is None:
        return Markup("<code>{0}{1}{0}</code>").format("$$" if display else "$", latex)
    for element in row.iter():
        _repair_token(element)
    for element in list(row.iter()):
        _repair_spacing(element)
    lines = (
        Markup('<math displaystyle="{}">{}</math>').format(
            str(display).lower(), Markup().join(map(_written, part))
        )
        for part in _unbreakable_parts(row)
    )
    return Markup('<span class="formula{}" data-latex="{}">{}</span>').format(
        " display" if display else "", latex, Markup("<wbr>").join(lines)
    )


def _repair_token(element: Element) -> None:
    text = re.sub(r"&#x[0-9A-Fa-f]+;", lambda match: html.unescape(match[0]), element.text or "")
    if (variant := element.get("mathvariant", "normal")) != "normal":
        text = "".join(styled(letter, variant) for letter in text)
    if element.tag == "mi" and text in {*"±∓:;⟨⟩"}:
        element.tag, element.attrib = "mo", {"stretchy": "false"}
    elif element.tag == "mi" and re.fullmatch("[Α-Ω]", text):
        element.set("mathvariant", "normal")
    if element.tag == "mover":
        element.set("accent", str(element[-1].tag == "mo").lower())
    element.text = "∗" if element.tag == "mo" and text == "*" else text


def styled(letter: str, variant: str) -> str:
    """The letter of Unicode's mathematical alphabets. Their oldest members lack the first word in their names."""
    name = re.sub("^(LATIN|GREEK) | LETTER", "", unicodedata.name(letter, ""))
    style = variant.upper().replace("BOLD-", "BOLD ")
    for full in (
        f"MATHEMATICAL {style} {name}",
        f"{style} {name}",
        f"BLACK-LETTER {name}" * (style == "FRAKTUR"),
    ):
        with contextlib.suppress(KeyError):
            return unicodedata.lookup(full)
    return letter


def _repair_spacing(parent: Element) -> None:
    """Give operators the spaces that TeX does, whatever their place in a row."""
    if parent.tag == "mover" and parent[-1].text in ACCENTS:
        parent[-1].text = ACCENTS[parent[-1].text]
    if parent.tag == "msup" and set(parent[1].text or "-") <= set(
        "′″‴"
    ):  # A prime's glyph is raised already.
        parent.tag, parent[1].tag = "mrow", "mi"
    if parent.tag == "msub" and parent[0].text in LIMITS:
        parent.tag = "munder"
        parent[0].set("movablelimits", "true")
    if parent.tag not in ("mrow", "mtd"):
        return
    children = list(parent)
    for before, child, after in zip([None, *children], children, [*children[1:], None], strict=False):
        core = _core(child)
        if _is_function(core):
            is_applied = after is not None and _core(after).text not in OPENING
            has_factor = before is not None and _core(before).text not in OPENING | SIGNS | RELATIONS
            core.tag = "mo"
            core.attrib |= {"lspace": THIN if has_factor else "0", "rspace": THIN if is_applied else "0"}
        elif core.tag != "mo":
            continue
        elif core.text in ORDINARY or len(children) == 1:
            core.attrib |= {"lspace": "0", "rspace": "0"}
        elif core.text in SIGNS | RELATIONS | {","}:
            is_unary = core.text in SIGNS and (before is None or before.text in OPENING | RELATIONS | {","})
            core.set("form", "prefix" if is_unary else "infix")


def _core(element: Element) -> Element:
    """The symbol that carries the element's scripts."""
    return _core(element[0]) if element.tag in ("msub", "msup", "msubsup", "munder") else element


def _is_function(element: Element) -> bool:
    return element.tag in ("mi", "mo") and bool(re.fullmatch("[a-zA-Z]{2,}", element.text or ""))


def _unbreakable_parts(row: Element) -> Iterator[list[Element]]:
    """A line may end after a relation, a sign, a comma or a wide space, unless it is inside a short bracket."""
    part: list[Element] = []
    depth = 0
    for child in row:
        part.append(child)
        depth += (child.text in OPENING) - (_core(child).text in CLOSING)
        is_gap = child.get("form") == "infix" or (
            child.tag == "mspace" and child.get("width") in ("1em", "2em")
        )
        if is_gap and len(part) > (12 if depth > 0 else 2):
            yield part
            part = []
    if part:
        yield part


def _written(element: Element) -> Markup:
    attributes = Markup().join(
        Markup(' {}="{}"').format(name, value) for name, value in element.items() if name in ATTRIBUTES
    )
    content = escape(element.text or "") + Markup().join(map(_written, element))
    return Markup("<{0}{1}>{2}</{0}>").format(element.tag, attributes, content)
