"""The `meanfield` command. Commands import what they need, so that `--help` answers at once."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import platformdirs
import typer

from verification.cli import control_commands

if TYPE_CHECKING:
    from verification.catalogue import Entry

app = typer.Typer(
    help="Check theorems about mean-field particle methods by computation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Target = Annotated[
    str,
    typer.Argument(
        help="A prefix or a glob on claim ids, or a Python file that exports CLAIMS.", show_default=False
    ),
]


@app.command()
def verify(
    target: Target = "",
    out: Annotated[
        Path, typer.Option(help="The folder for index.html and findings.json.", file_okay=False)
    ] = Path("report"),
    seed: Annotated[int, typer.Option(min=0)] = 0,
    budget: Annotated[float, typer.Option(min=0.01, help="A multiple of the default effort.")] = 1.0,
) -> None:
    """Check claims and write a report. Exits with 1 if a verdict is not the expected one."""
    from verification.cli.session import verify_all

    entries = _selected(target)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise typer.BadParameter(str(error), param_hint="--out") from None
    raise typer.Exit(0 if verify_all(entries, target, out, seed, budget) else 1)


app.command()(control_commands.train)
app.command()(control_commands.figures)


@app.command("list")
def list_claims(target: Target = "") -> None:
    """List claims without checking them."""
    entries = _selected(target)
    width = max(len(entry.id) for entry in entries)
    for entry in entries:
        known = f" (known {entry.defect})" if entry.defect else ""
        typer.echo(f"{entry.id:<{width}}  {entry.claim.title or entry.claim.describe()}{known}")


def main() -> None:
    """Run the command, with compiled programs kept in the user's own folder: a cache can run code."""
    # As variables, so that JAX need not be imported yet and the catalogue's workers inherit them.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("meanfield-lab"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    app()


def _selected(target: str) -> list["Entry"]:
    from verification.catalogue import select

    try:
        return select(target)
    except Exception as error:  # A user's file may raise anything.
        reason = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise typer.BadParameter(reason, param_hint="TARGET") from None
