"""The arguments and flags that several subcommands share. Nothing here imports JAX or pandas."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

Text = str | None
Texts = list[str] | None
Reading = dict[str, Any]  # the keywords of read_table


def flag(names: str, metavar: str | None, text: str) -> object:
    return typer.Option(*names.split(), metavar=metavar, help=text, show_default=False)


def argument(metavar: str, text: str) -> object:
    return typer.Argument(metavar=metavar, help=text, show_default=False)


Saved = Annotated[
    Path, argument("MODEL", "A file that pgm fit saved, or a network file: BIF, XMLBIF, NET, XDSL or UAI.")
]
Data = Annotated[Path, argument("DATA", "A table: CSV, TSV, xlsx, Parquet or JSON Lines.")]
Output = Annotated[Path | None, flag("--output -o", "FILE.csv", "Write there instead of to standard output.")]
Force = Annotated[bool, flag("--force", None, "Replace output files that exist.")]
Seed = Annotated[int | None, flag("--seed", "N", "The same seed gives the same result.")]
Interval = Annotated[
    float | None, flag("--interval", "PROB", "The probability inside an interval; 0.9 for a posterior.")
]
Target = Annotated[Text, flag("--target", "COLUMN", "The column, or node, to predict.")]
Sequence = Annotated[
    Text, flag("--sequence", "COLUMN", "For hmm: rows with the same value form one sequence, in file order.")
]
Weight = Annotated[Text, flag("--weight", "COLUMN", "How many times each row counts.")]
Exposure = Annotated[Text, flag("--exposure", "COLUMN", "For poisson-regression: the time or size behind each count.")]
Evidence = Annotated[Texts, flag("--evidence -e", "NAME=VALUE", "What is known of a column or node. Repeatable.")]
Confidence = Annotated[Path | None, flag("--confidence", "FILE.csv", "From pgm fit: draw edges by their strength.")]
Do = Annotated[Texts, flag("--do", "NODE=STATE", "An intervention on a node. Repeatable.")]
Approximate = Annotated[
    bool, flag("--approximate", None, "Answer by sampling, where a network is too large for an exact answer.")
]
NetworkSettings = Annotated[
    Texts, flag("--set", "NAME=VALUE", "For a network: max_table_size=N, or normalize=true for its file. Repeatable.")
]

READING = {
    "columns": Annotated[Texts, flag("--columns", "A,B", "Read only these columns; #3 is the third. Repeatable.")],
    "drop": Annotated[Texts, flag("--drop", "A,B", "Leave these columns out. Repeatable.")],
    "categorical": Annotated[Texts, flag("--categorical", "A,B", "These columns hold labels. Repeatable.")],
    "numeric": Annotated[Texts, flag("--numeric", "A,B", "These columns hold numbers. Repeatable.")],
    "gaps": Annotated[Texts, flag("--gaps", "TEXT", "This marks a gap, as do an empty cell, NA and ?. Repeatable.")],
    "not_gaps": Annotated[
        Texts, flag("--not-gaps", "TEXT", "This is a label, though it would mark a gap. Repeatable.")
    ],
    "spellings": Annotated[Text, flag("--spellings", "merge|keep", "Whether Male and male are one label, or two.")],
    "decimal": Annotated[Text, flag("--decimal", ".|,", "The decimal mark.")],
    "separator": Annotated[Text, flag("--separator", "CHAR", "What separates cells: one character, or tab.")],
    "encoding": Annotated[Text, flag("--encoding", "NAME", "The text encoding, such as cp1251.")],
    "sheet": Annotated[Text, flag("--sheet", "NAME", "The sheet of a workbook.")],
    "header_line": Annotated[
        int | None, flag("--header-line", "N", "The line with the column names; 0 if there is none.")
    ],
    "first_line": Annotated[int | None, flag("--first-line", "N", "The first line of data.")],
    "last_line": Annotated[int | None, flag("--last-line", "N", "The last line of data.")],
}


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a subcommand a flag for each keyword of ``read_table``. It gets them as one dict, ``reading``."""

    @functools.wraps(command)
    def with_flags(**given: object) -> None:
        reading = {name: given.pop(name) for name in READING}
        command(**given, reading=reading)

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "reading"]
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in READING.items()]
    with_flags.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return with_flags
