"""Run simulation-based calibration. The exit status is 1 if a sampler fails or a planted fault is missed."""

import argparse
import sys

from joblib import Parallel, delayed

from tests.support import ROOT

from .page import rewrite
from .study import calibrate
from .verdicts import EVERYTHING, Verdict


def _outcome(name, replicates, seed):
    import tests.conftest  # noqa: F401, for the tests' cache of compiled kernels

    return calibrate(name, EVERYTHING[name], replicates, seed)


def main(argv=None):
    parser = argparse.ArgumentParser("python -m tests.calibration", description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, or the beginnings of their names; by default all")
    parser.add_argument("--replicates", type=int, help="in place of each case's own number")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="rewrite the tables and figure of docs/calibration.md")
    parser.add_argument("--jobs", type=int, default=1, help="processes, which change no result")
    options = parser.parse_args(argv)
    if unknown := [start for start in options.names if not any(name.startswith(start) for name in EVERYTHING)]:
        parser.error(f"no case begins with {', '.join(unknown)}. The cases are {', '.join(EVERYTHING)}.")
    if options.seed < 0 or (options.replicates is not None and options.replicates < 1):
        parser.error("--seed must be at least 0, and --replicates at least 1.")
    if options.write and (options.names or options.replicates or options.seed):
        parser.error("the page shows the default run, so --write takes no other argument.")

    verdicts, names = [], [name for name in EVERYTHING if name.startswith(tuple(options.names) or "")]
    runs = Parallel(options.jobs, return_as="generator")(
        delayed(_outcome)(name, options.replicates, options.seed) for name in names
    )
    for name, outcome in zip(names, runs, strict=True):
        verdicts.append(Verdict(name, EVERYTHING[name], outcome))
        print(verdicts[-1], flush=True)
    if options.write:
        rewrite(ROOT / "docs" / "calibration.md", verdicts)
    bad = [verdict.name for verdict in verdicts if not verdict.is_good]
    print(f"{len(verdicts) - len(bad)} of {len(verdicts)} as they should be." + f" Not: {', '.join(bad)}." * bool(bad))
    return int(bool(bad))


if __name__ == "__main__":
    from tests.calibration import __main__ as by_name  # which a worker can import

    sys.exit(by_name.main())
