"""Run each benchmark in a fresh process and print Markdown tables. ``--write`` puts their rows in the docs."""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from .harness import BENCHMARKS

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
MARK = "row: "  # peers print too
# The first two hold OpenBLAS to an older kernel, which would slow the peers; a cache would hide compiling; and
# an installed package has its bytecode.
UNWANTED = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE")


def measure(name):
    """Each row's table and cells, as soon as it is measured."""
    environment = {variable: value for variable, value in os.environ.items() if variable not in UNWANTED}
    command = [sys.executable, "-m", "benchmarks", "--child", name]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
        yield from (json.loads(text.removeprefix(MARK)) for text in child.stdout if text.startswith(MARK))
    if child.returncode:
        sys.exit(f"The benchmark {name} failed.")


def line(cells):
    return f"| {' | '.join(cells)} |"


def write(table, cells):
    """A row takes the place of the one with the same workload and peer, or else ends its table."""
    page = PAGE.read_text()
    start, stop = re.search(rf"<!-- {table} -->\n((?:\|.*\n)*)", page).span(1)
    key = line([cells[name] for name in ("Workload", "Peer") if name in cells])
    rows = [line(cells.values()) if row.startswith(key) else row for row in page[start:stop].splitlines()[2:]]
    rows += [line(cells.values())] * (line(cells.values()) not in rows)
    lines = [line(cells), "|---" * len(cells) + "|", *rows]
    PAGE.write_text(page[:start] + "".join(f"{row}\n" for row in lines) + page[stop:])


def main(arguments):
    for path in sorted(Path(__file__).parent.glob("bench_*.py")):
        importlib.import_module(f"benchmarks.{path.stem}")
    if arguments[:1] == ["--child"]:
        for row in BENCHMARKS[arguments[1]]():
            print(MARK + json.dumps((row.table, row.cells())), flush=True)
        return
    names, heading = [name for name in arguments if name != "--write"], None
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"Unknown benchmark {sorted(unknown)}. Choose from {list(BENCHMARKS)}.")
    for name in names or BENCHMARKS:
        for table, cells in measure(name):
            if heading != (heading := line(cells)):
                print(f"\n{heading}\n{'|---' * len(cells)}|")
            print(line(cells.values()), flush=True)
            if "--write" in arguments:
                write(table, cells)


if __name__ == "__main__":  # Dask's workers import this module
    main(sys.argv[1:])
