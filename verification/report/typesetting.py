"""Mathematics as inline SVG outlines, which need no font, script or network. All other text stays text."""

import functools
import re

import matplotlib
from markupsafe import Markup, escape
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextToPath

MATHEMATICS = re.compile(r"(\$\$.+?\$\$|\$(?=\S)[^$]+?(?<=\S)\$)", re.DOTALL)
COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C", Path.CLOSEPOLY: "M"}
UNITS_PER_EM = TextToPath.FONT_SCALE / 1.1


class Typesetter:
    """Each glyph is drawn once, in `glyphs`, which the page must include."""

    def __init__(self) -> None:
        self.glyphs: dict[str, str] = {}
        self._engine = TextToPath()
        self.formula = functools.cache(self._formula)

    def text(self, text: str) -> Markup:
        """Text with $inline$ and $$displayed$$ formulas."""
        pieces = []
        for index, piece in enumerate(MATHEMATICS.split(text)):
            is_displayed = index % 2 and piece.startswith("$$")
            latex = piece.strip("$").replace(r"\frac", r"\dfrac" if is_displayed else r"\frac")
            formula = self.formula(latex) if index % 2 else escape(piece)
            pieces.append(
                Markup('<span class="display">{}</span>').format(formula) if is_displayed else formula
            )
        return Markup().join(pieces)

    def _formula(self, latex: str) -> Markup:
        font, source = (
            FontProperties(size=TextToPath.FONT_SCALE, math_fontfamily="cm"),
            " ".join(latex.split()),
        )
        try:
            with matplotlib.rc_context({"text.usetex": False}):
                width, height, depth = self._engine.get_text_width_height_descent(
                    f"${source}$", font, ismath=True
                )
                placed, outlines, rules = self._engine.get_glyphs_mathtext(font, f"${source}$")
        except ValueError:
            return Markup("<code>{}</code>").format(latex)
        for name, outline in outlines.items():
            self.glyphs.setdefault(name, _outline(Path(*outline)))
        numbers = {name: index for index, name in enumerate(self.glyphs)}
        shapes = [
            f'<use href="#g{numbers[n]}" transform="translate({x:.0f} {y:.0f}) scale({k:.2f})"/>'
            for n, x, y, k in placed
        ]
        shapes += [f'<path d="{_outline(Path(*rule))}"/>' for rule in rules]
        size = f"width:{width / UNITS_PER_EM:.2f}em;vertical-align:{-depth / UNITS_PER_EM:.2f}em"
        return Markup(
            '<svg class="math" role="img" aria-label="{}" style="{}" viewBox="0 {:.0f} {:.0f} {:.0f}">'
            '<g transform="scale(1 -1)">{}</g></svg>'
        ).format(latex, size, depth - height, width, height, Markup("".join(shapes)))


def _outline(path: Path) -> str:
    segments = path.iter_segments(simplify=False) if len(path) else []
    return "".join(COMMANDS[code] + " ".join(f"{value:.1f}" for value in points) for points, code in segments)
