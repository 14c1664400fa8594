"""The library's messages in the command's terms: lines for rows, and flags for arguments."""

import ast
import contextlib
import shlex

from pgm.core.wording import Message, Row, Vocabulary, fields_of, worded

from .flags import READING
from .zoo import ZOO

LIMITS = ("max_table_size", "max_iter", "n_init", "num_samples", "num_warmup", "num_chains", "num_steps")
_WORDS = {
    "X": "the table",
    "y": "the target",
    "sample_weight": "the weight",
    "NaN": "NA",
    "random_state": "--seed",
    "n": "--rows",
    "steps": "--forecast",
    **{name: f"--{name}" for name in ("formula", "family", "groups", "future", "by")},
    "target_accept": "target_accept (--set target_accept=0.99)",
    **dict.fromkeys(("prob", "predict_interval", "query_interval"), "--interval"),
    **{name: f"--{name.replace('_', '-')}" for name in (*READING, "image_shape")},
    **{name: f"{name} (--set {name}=N)" for name in LIMITS},
    **{entry.estimator: name for name, entry in ZOO.items()},
}

# The causes for which Python's remedy is of no use in a shell.
TEMPLATES = {
    "missing value": "Column {column!r} has a missing value in {row}. {advice}",
    "missing label": "{@y} has a missing label in {row}. Drop such rows, or use a generative model, which learns from "
    "them.",
    "missing number": "{argument} is missing in {row}. Fill it in, or remove such rows.",
    "text among numbers": "Column {column!r} holds {value!r} in {row}, but this model takes only numbers there. Leave "
    "the column out with --drop.",
    "no order": "The levels of the response {column!r} have no order: {levels}. List them, lowest first, with --order.",
    "no levels": "{belief}: the column has no levels. Name it in --categorical.",
    "no exposure": "This model was fitted with exposure, so counts mean nothing without it. Pass --exposure COLUMN.",
    "exact fit": "State what you know of it with --set fixed.sigma=VALUE.",
    "too wide": "Keep fewer columns, or use naive-bayes with --set families=multinomial, which stays sparse.",
    "undirected file": "{path} holds an undirected network. Fit it as a markov-random-field.",
    "continuous node": "If it is a measurement of a bayesian-network, say --set families.COLUMN=gaussian. Otherwise "
    "bin it, or leave it out with --drop.",
    "numbers as levels": "In column {names}, {what} are read as levels. If they are measurements, say --set "
    "families=gaussian, or families.COLUMN=gaussian for one; if they are levels, say categorical.",
    "hidden node": "Node {column!r} is never observed, so it has no states. If it is hidden, list them with --set "
    "states.NODE=a,b.",
    "state read as gap": "Column {column!r} has gaps but never its state {states}, which pandas.read_csv reads as a "
    "gap.",
    "weighted fit": "Leave-one-out and the checks need the rows to count as they did in the fit. Name their weights "
    "with --weight COLUMN.",
    "unit exposure": "This model was fitted with exposure, so these are predictions for one unit. For counts, pass "
    "--exposure COLUMN.",
    "impossible row": "The evidence in {row} has probability 0 under the model{others}.",
    "not a program": "Model {model!r} is a {kind}, which has no posterior to leave a row out of.",
    "undefined class": "Only the Python program that defines it can open this model.",
}


class Flags(Vocabulary):
    """The index of a table that the command has read holds the file's line numbers."""

    def __init__(self, command: str) -> None:
        self.words = _WORDS | {"num_samples": "--samples"} if command == "query" else _WORDS

    def row(self, row: Row) -> str:
        return f"line {row.label}" if isinstance(row.label, int) else str(row)

    def within(self, row: Row) -> str:
        return f"{'on' if isinstance(row.label, int) else 'in'} {self.row(row)}"

    def argument(self, name: str, value: str | None) -> str:
        if value is None:
            return self.words.get(name, name)
        if name == "approximate":
            return "--approximate"
        with contextlib.suppress(ValueError, SyntaxError):  # such as inf, which is typed as it is printed
            given = ast.literal_eval(value)
            value = str(given[0] if name in READING and isinstance(given, list) else given)
        if name not in (*READING, "method", "formula", "family", "groups"):
            return f"--set {name}={shlex.quote(value)}"
        return f"--{name.replace('_', '-')}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"

    def template(self, message: Message) -> str:
        own = TEMPLATES.get(message.cause or "", message.template)
        return own if fields_of(own) <= message.facts.keys() else message.template


def in_flags(problem: object, command: str) -> str:
    """An error, a warning or a text, as a subcommand says it."""
    text = problem.args[0] if isinstance(problem, Exception) and len(problem.args) == 1 else problem
    return worded(text, Flags(command)) if isinstance(text, Message) else str(problem)
