"""How a finding shows itself in a notebook, a terminal and LaTeX. What writes each loads only when it is asked for."""

from verification.core.finding import Finding, latex_view, notebook_view, terminal_view


@notebook_view.register
def _as_html(finding: Finding) -> str:
    from verification.report.pages import for_notebook

    return for_notebook(finding)


@terminal_view.register
def _as_unicode(text: str) -> str:
    if "$" not in text and "\\" not in text:
        return text
    from verification.report.formulas.plain import as_plain

    return as_plain(text)


@latex_view.register
def _as_latex(finding: Finding) -> str:
    from verification.report import latex, outline

    return latex.entry(outline.alone(finding))
