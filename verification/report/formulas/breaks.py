"""Long formulas in a form that TeX can break into lines. It breaks only at relations and signs outside all groups."""

import re

from verification.report.formulas.plain import as_plain

LINE, PART = 64, 40
"""How many characters of its plain form fit on a line, and in a piece that cannot be broken."""
LAID_OUT = re.compile(r"\\\\|\\(begin|middle|tag)(?![a-zA-Z])|\\(left|right)\s*\.")
STRETCHED = re.compile(r"\\(left|right)(?![a-zA-Z])")
COMMAND = re.compile(r"\\(frac|sqrt)(?=\{)")
NEW_TERM = re.compile(r"(^|[-+=<>(]|\\(leq?|geq?|langle))\s*$")


def overflows(formula: str, room: int = LINE) -> bool:
    """Whether it is too long for that room. One that its author has laid out is left alone."""
    return len(formula) > room and not LAID_OUT.search(formula) and len(as_plain(f"$${formula}$$")) > room


def breakable(formula: str) -> str:
    r"""The same mathematics with brackets of a fixed size, and with long numerators and roots in brackets.

    >>> print(breakable(r"\left(a + b\right) \sqrt{c}"))
    \bigl(a + b\bigr) \sqrt{c}
    """
    for command in reversed(list(COMMAND.finditer(formula))):
        before, (inner, after) = formula[: command.start()], _first_group(formula[command.end() :])
        below, after = _first_group(after) if command[1] == "frac" else ("", after)
        meets_script = before.rstrip().endswith(("^", "_")) or after.lstrip().startswith(("^", "_", "'"))
        if meets_script or not overflows(inner, PART):
            continue
        if command[1] == "sqrt":
            formula = rf"{before}\bigl({inner}\bigr)^{{1/2}}{after}"
        elif below:
            product = rf"\frac{{1}}{{{below}}} \bigl({inner}\bigr)"
            formula = before + (product if NEW_TERM.search(before) else rf"\bigl({product}\bigr)") + after
    return STRETCHED.sub(lambda match: rf"\big{match[1][0]}", formula)


def _first_group(text: str) -> tuple[str, str]:
    """What the braces at the start of `text` hold, and what follows them. Without any, "" and `text`."""
    depth = 0
    for token in re.finditer(r"\\.|[{}]", text if text.startswith("{") else ""):
        if not (depth := depth + {"{": 1, "}": -1}.get(token[0], 0)):
            return text[1 : token.start()], text[token.end() :]
    return "", text
