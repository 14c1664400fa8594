"""The command's options. Each subcommand imports what it needs, so that ``--help`` answers at once."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import pgm

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"pgm {pgm.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Probabilistic models with point estimates, posteriors and diagnostics."""


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for the reports.")] = Path("pgm-demo"),
) -> None:
    """Fit naive Bayes and logistic regression to a bundled data set, and write their reports."""
    from .demo import run_demo

    run_demo(output)


def main() -> None:
    # The command owns its process, so unlike the library it may keep compiled kernels between runs.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pgm" / "jax"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    try:
        app()
    except Exception as error:
        if not isinstance(error, OSError | pgm.InputError):
            raise
        print(f"pgm: {error}", file=sys.stderr)
        sys.exit(2)
