"""How a notebook shows a finding. The templates load only when it does."""

from verification.core.finding import Finding, notebook_view


@notebook_view.register
def _as_html(finding: Finding) -> str:
    from verification.report.pages import for_notebook

    return for_notebook(finding)
