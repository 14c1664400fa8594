"""The subcommands and their flags. Each imports what it needs, so that ``--help`` answers at once."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import pgm

from . import flags
from .flags import Reading, Text, Texts, argument, flag, reads_a_table
from .zoo import ZOO

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)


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
@reads_a_table
def fit(
    model: Annotated[str, argument("MODEL", f"One of {', '.join(ZOO)}.")],
    data: flags.Data,
    *,
    output: Annotated[Path, flag("--output -o", "MODEL.npz", "The file to save the model in.")],
    target: flags.Target = None,
    formula: Annotated[Text, flag("--formula", "FORMULA", "For regression: such as 'y ~ x + (x | group)'.")] = None,
    family: Annotated[
        Text, flag("--family", "NAME", "Of a regression's response, or deep-generative's columns.")
    ] = None,
    order: Annotated[Text, flag("--order", "A,B,C", "For regression: the response's levels, lowest first.")] = None,
    method: Annotated[Text, flag("--method", "M", "map (the default), mle, mcmc or svi.")] = None,
    beliefs: Annotated[Path | None, flag("--beliefs", "FILE.toml", "What an expert knows.")] = None,
    settings: Annotated[
        Texts, flag("--set", "NAME=VALUE", "An argument of the model or method; see pgm models MODEL. Repeatable.")
    ] = None,
    seed: flags.Seed = None,
    report: Annotated[Path | None, flag("--report", "FILE.html", "Also write the diagnostics report.")] = None,
    force: flags.Force = False,
    weight: flags.Weight = None,
    sequence: flags.Sequence = None,
    exposure: flags.Exposure = None,
    network: Annotated[
        Path | None, flag("--network", "FILE", "A network file: its graph, and tables as priors.")
    ] = None,
    edges: Annotated[Texts, flag("--edge", "PARENT,CHILD", "An edge of a network or field. Repeatable.")] = None,
    learn: Annotated[bool, flag("--learn-structure", None, "Learn a network's edges, besides any --edge.")] = False,
    confidence: Annotated[Path | None, flag("--confidence", "FILE.csv", "Also write how sure each edge is.")] = None,
    reading: Reading,
) -> None:
    """Fit a model to a table, and save it."""
    from .building import Recipe
    from .fitting import run_fit
    from .formulas import Terms
    from .saved import Roles

    recipe = Recipe(
        model,
        method,
        settings or [],
        seed,
        beliefs,
        network,
        edges or [],
        learn,
        Terms(formula, family, order, target),
        confidence,
    )
    run_fit(recipe, data, Roles(target, sequence, exposure, weight), reading, output, report, force)


@app.command()
@reads_a_table
def predict(
    model: flags.Saved,
    data: flags.Data,
    *,
    output: flags.Output = None,
    force: flags.Force = False,
    keep: Annotated[Texts, flag("--keep", "A,B", "Copy these columns to the result. Repeatable.")] = None,
    interval: flags.Interval = None,
    forecast: Annotated[int | None, flag("--forecast", "STEPS", "For hmm: predict what follows instead.")] = None,
    future: Annotated[Path | None, flag("--future", "DATA", "The predictors and covariates of those steps.")] = None,
    groups: Annotated[Text, flag("--groups", "fitted|new|zero", "For regression: which group effects count.")] = None,
    target: flags.Target = None,
    sequence: flags.Sequence = None,
    exposure: flags.Exposure = None,
    settings: flags.NetworkSettings = None,
    reading: Reading,
) -> None:
    """Predict each row of a table, with intervals for a posterior, as CSV."""
    from .outputs import check_outputs, write_csv
    from .predicting import Wanted, predictions
    from .saved import Roles, open_model

    check_outputs([output], [model, data, future], force)
    saved = open_model(model, settings).with_roles(Roles(target, sequence, exposure))
    write_csv(predictions(saved, data, reading, Wanted(keep or [], interval, forecast, future, groups)), output)


@app.command()
@reads_a_table
def sample(
    model: flags.Saved,
    *,
    n: Annotated[
        int | None, flag("--rows -n", "N", "How many rows: 10, or with --data 1 for each of its rows.")
    ] = None,
    output: flags.Output = None,
    force: flags.Force = False,
    seed: flags.Seed = None,
    given: Annotated[Text, flag("--given", "LABEL", "The class or component to draw from, or the first state.")] = None,
    evidence: flags.Evidence = None,
    do: flags.Do = None,
    approximate: flags.Approximate = False,
    data: Annotated[Path | None, flag("--data", "DATA", "For a regression: the rows to draw responses for.")] = None,
    exposure: flags.Exposure = None,
    settings: flags.NetworkSettings = None,
    reading: Reading,
) -> None:
    """Draw synthetic rows from a model, as CSV."""
    from .outputs import check_outputs, write_csv
    from .sampling import Conditions, samples
    from .saved import Roles, open_model

    check_outputs([output], [model, data], force)
    saved = open_model(model, settings).with_roles(Roles(exposure=exposure))
    write_csv(samples(saved, n, Conditions(given, evidence, do, approximate, data), reading, seed), output)


@app.command()
def query(
    network: flags.Saved,
    variables: Annotated[Texts, argument("[VARIABLE]...", "Several give their joint; none, every marginal.")] = None,
    *,
    evidence: flags.Evidence = None,
    do: flags.Do = None,
    best: Annotated[bool, flag("--most-probable", None, "Give the most probable state of all nodes instead.")] = False,
    interval: flags.Interval = None,
    approximate: flags.Approximate = False,
    samples: Annotated[int | None, flag("--samples", "N", "How many samples --approximate takes.")] = None,
    seed: flags.Seed = None,
    drawing: Annotated[Path | None, flag("--draw", "FILE", "Also draw the marginals, as .svg, .png or .pdf.")] = None,
    confidence: flags.Confidence = None,
    effect: Annotated[
        Text, flag("--effect", "NODE=A,B", "Give the effect on VARIABLE of setting B, and not A.")
    ] = None,
    output: flags.Output = None,
    force: flags.Force = False,
    settings: flags.NetworkSettings = None,
) -> None:
    """Ask a network or field for probabilities, means or effects, as CSV."""
    from .outputs import check_outputs, write_csv
    from .querying import Query
    from .saved import open_model

    check_outputs([output, drawing], [network, confidence], force)
    sampling = {"approximate": approximate, "num_samples": samples, "random_state": seed}
    asked = Query(open_model(network, settings), evidence, do, sampling)
    if effect is not None:
        answer = asked.effect(variables or [], effect, interval, best)
    else:
        answer = (asked.most_probable if best else asked.probabilities)(variables or [], interval)
    asked.draw(drawing, confidence)
    write_csv(answer, output)


@app.command()
@reads_a_table
def report(
    model: flags.Saved,
    data: flags.Data,
    *,
    output: Annotated[Path, flag("--output -o", "FILE.html", "The page to write; report.html.")] = Path("report.html"),
    confidence: flags.Confidence = None,
    image_shape: Annotated[Text, flag("--image-shape", "H,W", "For deep-generative: show rows as pictures.")] = None,
    force: flags.Force = False,
    seed: flags.Seed = None,
    target: flags.Target = None,
    sequence: flags.Sequence = None,
    exposure: flags.Exposure = None,
    weight: flags.Weight = None,
    settings: flags.NetworkSettings = None,
    reading: Reading,
) -> None:
    """Write a model's diagnostics as one HTML page."""
    from .checking import write_report
    from .data import read_for
    from .outputs import check_outputs
    from .saved import Roles, open_model
    from .structure import read_confidence

    check_outputs([output], [model, data, confidence], force)
    saved = open_model(model, settings).with_roles(Roles(target, sequence, exposure, weight))
    rows = read_for([saved], data, reading, labelled=True)
    write_report(saved.model, rows, output, seed, read_confidence(confidence, saved.model), image_shape)


@app.command()
@reads_a_table
def compare(
    models: Annotated[list[Path], argument("MODEL...", "Posteriors that pgm fit saved.")],
    data: flags.Data,
    *,
    output: flags.Output = None,
    force: flags.Force = False,
    by: Annotated[Text, flag("--by", "COLUMN", "For regressions: leave out a whole group at a time.")] = None,
    target: flags.Target = None,
    sequence: flags.Sequence = None,
    exposure: flags.Exposure = None,
    weight: flags.Weight = None,
    reading: Reading,
) -> None:
    """Rank posteriors by leave-one-out accuracy on their training table, as CSV."""
    from .checking import ranking
    from .outputs import check_outputs, write_csv
    from .saved import Roles, open_model

    check_outputs([output], [*models, data], force)
    saved = [open_model(path).with_roles(Roles(target, sequence, exposure, weight)) for path in models]
    write_csv(ranking(saved, data, reading, by), output)


@app.command()
def models(model: Annotated[Text, argument("[MODEL]", "Show what this model takes.")] = None) -> None:
    """List the models, or one model's methods, beliefs and settings."""
    if model is None:
        for name, entry in ZOO.items():
            print(f"{name:23}pgm.{entry.estimator:26}{entry.purpose}")
    else:
        from .building import manual

        print(manual(model))


@app.command()
def demo(
    output: Annotated[Path | None, flag("--output -o", "FOLDER", "Where the reports go; pgm-demo.")] = None,
    force: flags.Force = False,
) -> None:
    """Fit two models to a bundled data set, and write their reports."""
    from .demo import run_demo

    run_demo(output or Path("pgm-demo"), force or output is None)  # the default folder is the demo's own


def main(arguments: list[str] | None = None) -> None:
    """Run the command, and exit with its status."""
    from .cache import trim
    from .messages import speaking_to_the_user

    # The command owns its process, so unlike the library it may keep compiled kernels between runs.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "pgm" / "jax"
    if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache)) == str(cache):
        trim(cache)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace", line_buffering=True)
    with speaking_to_the_user(next(iter(sys.argv[1:] if arguments is None else arguments), "")):
        app(arguments, prog_name="pgm")
