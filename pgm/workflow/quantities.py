"""What a model's pointwise likelihood is the probability of, and which of those can be compared."""

import hashlib
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
from sklearn.base import is_classifier

from pgm.core.errors import InputError, listing, plain
from pgm.inference import Data, is_observed, run
from pgm.models import (
    CustomEstimator,
    Fit,
    GraphicalModel,
    Grouped,
    HiddenMarkovModel,
    PoissonRegression,
    ProgramEstimator,
    Regression,
)

_RESPONSE, _ROW, _STEP = "p(y | x)", "p(x)", "p(step | the other steps)"
_MASS, _DENSITY, _FACTOR = "a probability mass", "a density", "a factor of unknown kind"


class Quantity(NamedTuple):
    """``measures`` maps each modelled variable, as a message would name it, to a mass, density or factor."""

    name: str
    measures: dict[str, str]
    labels: tuple[Hashable, ...] | None = None

    @property
    def is_opaque(self) -> bool:
        return _FACTOR in self.measures.values()


def quantity_of(model: ProgramEstimator, data: Data) -> Quantity:
    fit = model._fitted
    names = fit.encoding.schema.names
    labels = tuple(map(plain, model.classes_)) if is_classifier(model) else None
    if isinstance(model, CustomEstimator):
        measures = dict(_program_measures(fit, data))
        return Quantity(_ROW if data.y is None else _RESPONSE, measures, labels)
    if labels is not None:
        return Quantity(_RESPONSE, {"y": _MASS}, labels)
    if isinstance(model, GraphicalModel):
        seen = np.flatnonzero(~np.isnan(data.X).all(0))
        return Quantity(_ROW, {_column(names[j]): _MASS if j in fit.encoding.schema.levels else _DENSITY for j in seen})
    if isinstance(fit.model, Grouped):
        parts = fit.model.active
        measures = {_column(names[j]): _DENSITY if p.family.continuous else _MASS for p in parts for j in p.modelled}
        return Quantity(_STEP if isinstance(model, HiddenMarkovModel) else _ROW, measures)
    is_count = isinstance(model, PoissonRegression | Regression) and fit.model.family.domain in ("count", "successes")
    return Quantity(_RESPONSE, {"y": _MASS if is_count else _DENSITY})


def check_comparable(quantities: Mapping[Hashable, Quantity]) -> None:
    named = list(quantities.items())
    for i, (first, one) in enumerate(named):
        for second, other in named[i + 1 :]:
            if reason := _difference(one, other):
                template = "{first!r} and {second!r} cannot be compared: {reason}"
                raise InputError(template, cause="not comparable", first=first, second=second, reason=reason)


def _difference(one: Quantity, other: Quantity) -> str | None:
    if one.name != other.name:
        remedy = (
            "Compare hidden Markov models with each other; one with a single state has independent steps."
            if _STEP in (one.name, other.name)
            else "Compare models of y with each other, and models of the columns with each other."
        )
        return f"the first gives {one.name}, and the second {other.name}. {remedy}"
    if one.measures.keys() != other.measures.keys():
        own = [
            ", ".join([name for name in a.measures if name not in b.measures][:12])
            for a, b in [(one, other), (other, one)]
        ]
        only = "; ".join(f"only the {which} models {n}" for which, n in zip(("first", "second"), own, strict=True) if n)
        return f"{only}. Fit both to the same variables, on the same scale."
    for variable, measure in one.measures.items():
        if measure != other.measures[variable]:
            return (
                f"for {variable} the first gives {measure} and the second {other.measures[variable]}, and a "
                "density depends on the units. Use two discrete or two continuous models, or compare their "
                "errors with pgm.learning_curves."
            )
    if one.labels is not None and other.labels is not None and set(one.labels) != set(other.labels):
        return f"their classes are {listing(one.labels)} and {listing(other.labels)}. Fit both to the same labels."
    return None


def _column(name: Hashable) -> str:
    return f"column {name!r}"


def _program_measures(fit: Fit, data: Data) -> Iterator[tuple[str, str]]:
    """A user's program may name and transform what it observes as it likes, so its values identify it."""
    assert fit.encoding.design is not None
    known = {} if data.y is None else {"y": data.y}
    known |= dict(zip(map(_column, fit.encoding.design.names), data.X.T, strict=True))
    n_rows, values = len(data.weight), {site: value[0] for site, value in fit.result.flat().items()}
    for site in run(fit.model, data._replace(weight=None), values).values():
        if not is_observed(site):
            continue
        observed = np.asarray(site["value"], float)
        if isinstance(site["fn"], dist.Unit):
            if site["fn"].batch_shape[:1] == (n_rows,):
                yield "a term of numpyro.factor", _FACTOR
        elif observed.shape[:1] == (n_rows,):
            for column in observed.reshape(n_rows, -1).T:
                match = next((label for label, own in known.items() if np.array_equal(own, column)), None)
                if match is None:
                    match = f"derived values (checksum {hashlib.sha256(column.astype('f4')).hexdigest()[:8]})"
                known.pop(match, None)  # two columns may hold the same values
                yield match, _MASS if site["fn"].support.is_discrete else _DENSITY
