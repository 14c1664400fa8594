"""The public names with their signatures, as text. ``python -m tests.contract.public_api`` pins them anew.

A line of the pinned file may be added, or gain an optional argument. Any other change breaks users' programs.
"""

import inspect
from pathlib import Path

from sklearn.base import BaseEstimator

import pgm

PINNED = Path(__file__).with_suffix(".txt")


def signature(function):
    """Without annotations, which may be reworded freely."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([p for p in parameters if p.name != "self"]))


def members(kind):
    """Apart from those that scikit-learn and Python supply, and the defaults of arguments."""
    theirs = {*dir(BaseEstimator), *dir(Exception), *inspect.signature(kind).parameters}
    for name in dir(kind):
        if not name.startswith("_") and not name.endswith("_request") and name not in theirs:
            member = getattr(kind, name)
            yield name + (signature(member) if inspect.isroutine(member) else "")


def lines():
    for name in sorted(pgm.__all__):
        public = getattr(pgm, name)
        if isinstance(public, type) and issubclass(public, Exception):
            yield f"{name} < {public.__base__.__name__}"
            continue
        yield name + signature(public)
        if isinstance(public, type) and hasattr(public, "fit"):
            yield from (f"{name}.{member}" for member in members(public))


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in lines()))
