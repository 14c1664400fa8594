"""Run each benchmark in a fresh process and print one Markdown table."""

import importlib
import json
import os
import pathlib
import subprocess
import sys

from .harness import BENCHMARKS, Row


def main(names):
    for path in sorted(pathlib.Path(__file__).parent.glob("bench_*.py")):
        importlib.import_module(f"benchmarks.{path.stem}")
    if names[:1] == ["--child"]:
        print(json.dumps(BENCHMARKS[names[1]]()))
        return
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"Unknown benchmark {sorted(unknown)}. Choose from {list(BENCHMARKS)}.")
    # These variables hold OpenBLAS to an older kernel, which would slow the peers; a cache would hide compiling.
    unwanted = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    print("| Workload | Peer | Peer, s | pgm warm, s | pgm first call, s | Ratio | Target |")
    print("|---|---|---|---|---|---|---|")
    for name in names or BENCHMARKS:
        command = [sys.executable, "-m", "benchmarks", "--child", name]
        output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
        for row in (Row(*fields) for fields in json.loads(output.splitlines()[-1])):
            ratio = row.peer_cost / row.warm
            target = "" if row.target is None else f"{row.target:.3g}x" + ("" if ratio >= row.target else ", missed")
            costs = " | ".join(f"{cost:.3g}" for cost in (row.peer_cost, row.warm, row.first))
            print(f"| {row.workload} | {row.peer} | {costs} | {ratio:.1f}x | {target} |", flush=True)


main(sys.argv[1:])
