"""The named axes and observed variables of naive Bayes, for ArviZ and the report."""

from typing import Any

import numpy as np

from pgm.core.beliefs import Proportions
from pgm.core.records import Sites
from pgm.core.tables import dense
from pgm.core.targets import UNLABELLED
from pgm.inference import Block, Data, Multinomial, Part, replicate

from ..problem import Fit, Problem
from ..shared.design import unique_names
from ..shared.export import Axes
from .naive_bayes_posterior import by_class

_CHECKED_TERMS = 50  # the most frequent multinomial columns, which predictive checks show


def named_axes(fit: Fit) -> Axes:
    schema = fit.encoding.schema
    axes = Axes({"class_prob": ["class"]}, {"class": fit.encoding.classes})
    for part in fit.model.parts:
        names: Any = [schema.names[j] for j in part.columns]
        dim = "feature" if part.family.name == "gaussian" else f"{part.family.name}_feature"
        if part.family.name == "categorical":
            dim, names = f"level_{names[0]}", schema.levels[part.columns[0]]
        axes.coords[dim] = names
        axes.dims.update(dict.fromkeys(part.sites, ("class", dim)))
    levels: dict[str, Any] = {}
    for part, terms, variables in _variables(fit):
        columns = part.columns[part.used]
        if isinstance(part.family, Multinomial):
            axes.dims[variables[0]] = ("row", "frequent_feature")
            axes.coords["frequent_feature"] = [schema.names[j] for j in columns[terms]]
        elif part.family.belief is Proportions:
            levels |= dict(zip(variables, map(schema.levels_of, columns), strict=True))
    return axes._replace(levels=levels)


def observed_variables(fit: Fit, data: Data) -> Sites:
    observed = {"y": np.where(data.y == UNLABELLED, np.nan, data.y)}
    for part, terms, names in _variables(fit):
        x = part.read(data.X)
        multinomial = isinstance(part.family, Multinomial)
        observed |= dict(zip(names, [np.nan_to_num(dense(x[:, terms]))] if multinomial else dense(x).T, strict=True))
    return observed


def replicated_variables(fit: Fit | Problem, data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
    n_draws, n_rows = len(draws["class_prob"]), len(data.weight)
    replicated: Sites = {"y": np.stack([rng.choice(len(p), n_rows, p=p) for p in draws["class_prob"]])}
    for part, terms, names in _variables(fit):
        values = part.in_use(part.own(draws))
        step = max(1, 1_000_000 // (n_rows * min(values[part.family.parameters[0]].shape[-1], 1000)))
        x = np.concatenate(
            [
                replicate(
                    Block(part, {k: v[i : i + step] for k, v in values.items()}),
                    data.X,
                    replicated["y"][i : i + step],
                    rng,
                    terms,
                )
                for i in range(0, n_draws, step)
            ]
        )
        replicated |= dict(
            zip(names, [x] if isinstance(part.family, Multinomial) else np.moveaxis(x, 2, 0), strict=True)
        )
    return replicated


def _variables(fit: Any) -> list[tuple[Part, np.ndarray, tuple[Any, ...]]]:
    """The observed variables of each part in use: one a column, or one for a multinomial's frequent terms."""
    taken, found = {"y", "joint", "row", "chain", "draw", *fit.model.priors}, []
    for part, statistics in by_class(fit)[1:]:
        names, terms = [str(fit.encoding.schema.names[j]) for j in part.columns[part.used]], np.empty(0, int)
        if isinstance(part.family, Multinomial):
            names, terms = (
                ["counts"],
                np.argsort(-statistics.counts.sum(0)[part.used], kind="stable")[:_CHECKED_TERMS],
            )
        if not part.is_idle:
            found.append((part, terms, unique_names(names, taken)))
            taken.update(map(str, found[-1][2]))
    return found
