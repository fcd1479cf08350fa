"""How a model shows itself in a notebook."""

import contextlib
import textwrap

from meanfield.core.model import Model, as_markdown
from meanfield.runtime.tracing import as_code


@as_markdown.register
def _with_equations(model: Model) -> str | None:
    """The parameters, and the equations in the fewest coordinates that the model takes."""
    from meanfield.symbolic import Equations, Untranslatable

    parts = len(model.state._fields) if model.state else 1
    for dim in range(parts, 4 * parts, parts):
        with contextlib.suppress(Untranslatable, ValueError, TypeError):
            return f"{textwrap.indent(as_code(model), '    ')}\n\n{Equations(model, dim)._repr_latex_()}"
    return None
