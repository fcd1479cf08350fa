"""The commands `meanfield train` and `meanfield figures`. JAX is imported only when one of them runs."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer
from rich.console import Console
from rich.table import Table

from verification.cli.outputs import publishing, unused_path

if TYPE_CHECKING:
    from particles.control import Reference, Score, Task, Training

INTERRUPTED = 130
GYMNASIUM = "gymnasium:"


class NamedProblem(NamedTuple):
    """How the command builds and scores one named problem."""

    kind: str
    """Its class in `particles.control`."""
    options: dict[str, str]
    """From the command's options to that class's arguments."""
    standard_error: float | None


PROBLEMS = {
    "lqg": NamedProblem("LQG", {"dim": "dim", "terminal": "terminal"}, 0.0005),
    "ginzburg-landau": NamedProblem("GinzburgLandau", {"dim": "dim"}, 0.002),
    "systemic-risk": NamedProblem("SystemicRisk", {"dim": "banks"}, 0.0004),
    "robots": NamedProblem("Robots", {"dim": "count"}, 0.0005),
    "pendulum": NamedProblem("Pendulum", {}, None),
    "cartpole": NamedProblem("CartPole", {}, None),
}
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


def train(
    problem: Annotated[str, typer.Argument(help=f"{', '.join(PROBLEMS)}, or {GYMNASIUM}ID.")],
    dim: Annotated[int | None, typer.Option(help="The dimension, or the number of banks or robots.")] = None,
    terminal: Annotated[str | None, typer.Option(help="For lqg: convex, double_well or ring5.")] = None,
    policy: Annotated[str | None, typer.Option(help="mlp, skip, linear, radial, equivariant, ...")] = None,
    method: Annotated[str, typer.Option(help="m-cbo or adam-cbo.")] = "m-cbo",
    iterations: Annotated[int | None, typer.Option(help="In place of the problem's default.")] = None,
    preset: Annotated[str | None, typer.Option(help="paper: its LQG settings, which take days.")] = None,
    standard_error: Annotated[float | None, typer.Option(help="Score until this is reached.")] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="A file to keep progress in and resume from.")
    ] = None,
    seed: Seed = 0,
    out: Annotated[Path, typer.Option(file_okay=False, help="For the policy, result and plot.")] = Path(
        "training"
    ),
) -> None:
    """Train a policy without gradients, and score it beside its reference. Ctrl-C keeps the best so far."""
    from particles import control

    with _usage_errors():
        task, usual_error = _build_task(problem, {"dim": dim, "terminal": terminal})
        out.mkdir(parents=True, exist_ok=True)
        _require_own_files(out)
        result = control.train(
            task,
            seed=seed,
            policy=policy,
            method=method,
            iterations=iterations,
            preset=preset,
            checkpoint=checkpoint,
        )
        # Until it has a score, the policy replaces no other.
        is_first = not any((out / name).exists() for name in ("policy.npz", "result.json"))
        unscored = out / "policy.npz" if is_first else unused_path(out, "policy-unscored-{}.npz")
        control.save(result.policy, unscored)
        if result.interrupted:
            typer.echo(f"Interrupted. The best policy so far is in {unscored}.")
            raise typer.Exit(INTERRUPTED)
        with publishing(out) as drafts, Console(stderr=True).status(f"Scoring {unscored} on fresh paths"):
            target = usual_error if standard_error is None else standard_error
            scored = control.score(task, result.policy, seed=seed, standard_error=target)
            reference = task.reference()
            shutil.copy(unscored, drafts / "policy.npz")
            _write(
                drafts, task, result, scored, reference, {"problem": problem, "method": method, "seed": seed}
            )
        if not is_first:
            unscored.unlink()
    Console().print(_summary(task, result, scored, reference))
    typer.echo(f"Wrote policy.npz, result.json and training.png to {out}.")


def figures(
    names: Annotated[
        list[str] | None, typer.Argument(help="figure-1 to -9, table-1 to -4; by default all.")
    ] = None,
    effort: Annotated[float, typer.Option(min=0.001, help="Scales all iterations and scoring paths.")] = 1.0,
    seed: Seed = 0,
    out: Annotated[Path, typer.Option(file_okay=False, help="For the PNG and CSV files.")] = Path("figures"),
) -> None:
    """Regenerate the figures and tables of Lyu and Chen (ICML 2025) with our policies."""
    from meanfield.runtime.arguments import number, one_of
    from particles.control.figures import FIGURES, Study

    with _usage_errors():
        chosen = [one_of("NAMES", name, FIGURES) for name in names or FIGURES]
        study = Study(out, seed, number("effort", effort))
        out.mkdir(parents=True, exist_ok=True)
        for name in chosen:
            with publishing(out) as study.folder:
                FIGURES[name](study, name)
            typer.echo(f"Wrote {', '.join(map(str, sorted(out.glob(f'{name}.*'))))}")


@contextlib.contextmanager
def _usage_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, ModuleNotFoundError) as error:
        raise typer.BadParameter(str(error)) from error


def _require_own_files(out: Path) -> None:
    """Refuse a folder in which a training would replace a file of the same name and another kind."""
    from meanfield.runtime.files import read_archive

    tests = {
        "policy.npz": lambda path: "policy_format" in read_archive(path)[0],
        "result.json": lambda path: {"format", "problem", "score"} <= set(json.loads(path.read_bytes())),
        "training.png": lambda path: (out / "result.json").exists(),
    }
    for name, is_ours in tests.items():
        with contextlib.suppress(ValueError, TypeError):
            if not (out / name).exists() or is_ours(out / name):
                continue
        raise ValueError(
            f"{out / name} does not come from a training. Move it away, or choose another --out."
        )


def _build_task(name: str, options: dict[str, int | str | None]) -> tuple["Task", float | None]:
    """The problem, and the standard error to score it with."""
    from meanfield.runtime.arguments import one_of
    from particles import control

    if name.startswith(GYMNASIUM):
        entry, arguments = NamedProblem("Environment", {}, None), [name.removeprefix(GYMNASIUM)]
    else:
        entry, arguments = PROBLEMS[one_of("PROBLEM", name, [*PROBLEMS, f"{GYMNASIUM}ID"])], []
    given = {option: value for option, value in options.items() if value is not None}
    if unused := given.keys() - entry.options.keys():
        raise ValueError(f"--{min(unused)} does not apply to {name}; leave it out.")
    keywords = {entry.options[option]: value for option, value in given.items()}
    return getattr(control, entry.kind)(*arguments, **keywords), entry.standard_error


def _summary(task: "Task", result: "Training", scored: "Score", reference: "Reference | None") -> Table:
    sign, name = (-1, "return") if task.episodic else (1, "cost")
    table = Table("", name, "", box=None)
    evidence = f"± {scored.standard_error:.4f}, on {scored.paths:,} fresh paths of {scored.steps:,} steps"
    table.add_row(f"{result.recipe.policy} policy", f"{sign * scored.cost:.4f}", evidence)
    if reference is not None:
        table.add_row("reference", f"{sign * reference.cost:.4f}", reference.meaning)
        table.add_row("difference", f"{sign * (scored.cost - reference.cost):+.4f}")
    table.add_row("training", f"{result.seconds:.1f} s", f"{result.history[-1].iteration:,} iterations")
    return table


def _write(
    out: Path,
    task: "Task",
    result: "Training",
    scored: "Score",
    reference: "Reference | None",
    run: dict[str, object],
) -> None:
    from meanfield.results import versions
    from meanfield.runtime.files import replacing
    from meanfield.runtime.tracing import as_code
    from particles.control.plots import overview

    record = {
        "format": 1,
        **run,
        "task": as_code(task),
        "recipe": dataclasses.asdict(result.recipe),
        "score": dataclasses.asdict(scored),
        "reference": reference and dataclasses.asdict(reference),
        "seconds": result.seconds,
        "versions": versions(),
    }
    with replacing(out / "result.json") as draft:
        draft.write_text(json.dumps(record, indent=2))
    with replacing(out / "training.png") as draft:
        overview(task, result, reference).savefig(draft, dpi=150)
