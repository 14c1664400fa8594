"""Naive Bayes.

class_prob ~ Dirichlet
theta[k, j] ~ the prior of column j's family, for each class k
y[i]        ~ Categorical(class_prob)
x[i, j]     ~ family_j(theta[y[i], j]), independently over columns
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

from pgm.core.arguments import Seed, check_choice, check_count, position
from pgm.core.beliefs import Between, Prevalence, Proportions
from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.precision import detached, in_float64
from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.schema import Schema, locate
from pgm.core.settings import MLE
from pgm.core.tables import Table, dense
from pgm.core.targets import UNLABELLED
from pgm.inference import (
    Data,
    Family,
    Gaussian,
    Model,
    Multinomial,
    Part,
    Population,
    Result,
    block_rows,
    log_of,
    map_rows,
    times_log,
)

from .base import Encoding
from .bayes.classes import class_prior
from .bayes.naive_bayes_export import named_axes, observed_variables, replicated_variables
from .bayes.naive_bayes_fitting import FAMILIES, NaiveBayesFitting
from .bayes.naive_bayes_posterior import closed_form, is_coupled, population_of
from .bayes.naive_bayes_priors import (
    check_beliefs_were_used,
    has_structural_zero,
    part_priors,
    with_structural_zeros,
)
from .bayes.naive_bayes_statistics import ClassStatistics, multinomial_of
from .problem import Fit, Problem, Stated
from .shared.classifier import refuse_impossible
from .shared.design import unique_names
from .shared.export import Axes
from .shared.generative import GenerativeClassifier

_BERNOULLI = "bernoulli_probs"


class NaiveBayesModel(Model):
    """``X`` holds one input for each part in use, and a mask of the unlabelled rows if there are any."""

    parts: tuple[Part, ...]

    def program(self, X: Any, y: Any = None) -> None:
        inputs, unlabelled = X
        labelled = True if unlabelled is None else ~unlabelled
        class_prob = numpyro.sample("class_prob", self.priors["class_prob"])
        theta = {site: numpyro.sample(site, self.priors[site]) for part in self.parts for site in part.sites}
        columns = [(part, part.in_use(part.own(theta)), x) for part, x in zip(self.in_use, inputs, strict=True)]

        with numpyro.plate("row", len(y)):
            numpyro.sample("y", dist.Categorical(logits=log_of(class_prob)).mask(labelled), obs=y)
            for part, values, x in columns:
                _observe(_observed_site(part), part.family, values, x, y, labelled)
            if unlabelled is not None:
                joint = log_of(class_prob) + sum(part.family.log_density(values, x) for part, values, x in columns)
                numpyro.factor("unlabelled", jax.nn.logsumexp(jnp.where(unlabelled[:, None], joint, 0), 1) * unlabelled)

    def log_likelihood(self, statistics: ClassStatistics, values: Sites) -> Any:
        """Of the labelled rows behind the statistics, up to a constant."""
        counts = statistics.classes.counts[0, :-1]
        columns = zip(self.parts, statistics.parts, strict=True)
        of_columns = sum(part.log_likelihood(own.first(len(counts)), values) for part, own in columns)
        if statistics.gaps is not None:
            part = multinomial_of(self.parts)
            used = ~np.isin(np.arange(len(part.columns)), part.ignored)
            of_columns += statistics.gaps.log_likelihood(part.own(values)["probs"] * used)
        return times_log(counts, values["class_prob"]).sum() + of_columns

    @property
    def in_use(self) -> list[Part]:
        return [part for part in self.parts if not part.is_idle]


def _observed_site(part: Part) -> str:
    one_column = part.family.name == "categorical"
    return f"x[{part.sites[0].removeprefix('probs_')}]" if one_column else f"x_{part.family.name}"


def _observe(name: str, family: Family, values: Sites, x: Any, y: Any, labelled: Any) -> None:
    if isinstance(family, Multinomial):  # as a factor, because NumPyro's distributions need dense values
        numpyro.factor(name, jnp.where(labelled, family.log_density(values, x)[jnp.arange(len(y)), y], 0))
        return
    cells = family.distribution({parameter: jnp.asarray(value)[y] for parameter, value in values.items()})
    observed = ~jnp.isnan(x) & jnp.reshape(labelled, (-1, 1))
    filled = jnp.where(observed, x, family.filler).astype(int if cells.is_discrete else float)
    numpyro.sample(name, cells.mask(observed).to_event(1), obs=filled)


class BaseNaiveBayes(NaiveBayesFitting, GenerativeClassifier):
    _accepted_beliefs = (Between, Proportions, Prevalence)

    @property
    def class_prior_(self) -> np.ndarray:
        """The probability of each class."""
        return self.params_["class_prob"]

    @property
    def class_count_(self) -> np.ndarray:
        """The total weight of each class's labelled rows."""
        return self._running().statistics.classes.counts[0, :-1].copy()

    @property
    def priors_(self) -> Priors:
        """Site name to the prior that was used, beliefs included. It can be passed as ``priors``."""
        priors, model = super().priors_, self._fitted.model
        pinned = (model.fixed | model.pinned).get(_BERNOULLI)
        if pinned is None or _BERNOULLI in (self.fixed or {}) or self.diagnostics_["method"] == "mle":
            return priors
        return priors | {_BERNOULLI: detached(with_structural_zeros(model.priors[_BERNOULLI], pinned))}

    @property
    def theta_(self) -> np.ndarray:
        """The means of the Gaussian columns, shape (classes, columns)."""
        return self._gaussian("mean").mean(0)

    @property
    def var_(self) -> np.ndarray:
        """The variances of the Gaussian columns, shape (classes, columns)."""
        return (self._gaussian("scale") ** 2).mean(0)

    @in_float64
    def explain(self, X: Any, given: Any = None, against: Any = None) -> pd.DataFrame:
        """Each column's contribution to the log odds of class ``given`` against class ``against``.

        The result has a column for each of ``X``'s and one named ``(prior)``; a row sums to its log odds.
        ``against`` is ``classes_[0]`` by default. If ``given`` is left out and there are more than two
        classes, the rows are indexed by (row, class). Where the posterior ties columns together, what
        no single column accounts for stands under ``(dependence)``.
        """
        fit, table, classes = self._fitted, Table(X), self.classes_
        base = 0 if against is None else position(against, classes, "class")
        shown = [k for k in range(len(classes)) if k != base] if given is None else [position(given, classes, "class")]
        X = self._encode(fit.encoding, table, None, np.empty(0)).X
        check_fits(3 * X.shape[0] * len(classes) * X.shape[1], "The contributions", "Pass fewer rows.")
        population = population_of(fit, fit.result.flat(), by_draw=False)
        size = block_rows(max([len(classes) * X.shape[1], *(scorer.cell_cost for scorer in population.scorers)]))
        terms = map_rows(population.contributions, X, size=size)
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.dstack([terms, np.broadcast_to(np.log(population.class_prob), terms.shape[:2])])
            log_proba = self._by_row(table, self._scores(fit), lambda scores: jax.nn.logsumexp(scores, 1))
            refuse_impossible(log_proba - log_proba.max(1, keepdims=True), table)
            if is_coupled(fit):
                terms = np.dstack([terms, log_proba - terms.sum(2)])
            odds = (terms[:, shown] - terms[:, [base]]).reshape(-1, terms.shape[2])
        names = unique_names([*fit.encoding.schema.names, "(prior)", "(dependence)"])[: terms.shape[2]]
        by_class = pd.MultiIndex.from_product([table.index.to_flat_index(), classes[shown]], names=["row", "class"])
        return pd.DataFrame(odds, index=table.index if len(shown) == 1 else by_class, columns=list(names))

    def _gaussian(self, site: str) -> np.ndarray:
        if site not in (draws := self._fitted.result.flat()):
            raise AttributeError("The model has no Gaussian column.")
        return draws[site]

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        assert encoding.classes is not None
        if statistics.has_partial_counts and statistics.gaps is None:
            raise InputError("The saved model lacks the statistics of its multinomial gaps. Fit all the rows again.")
        claims = stated.claims()
        defaults: Priors = {"class_prob": class_prior(stated, encoding.classes, claims)}
        parts: list[Part] = []
        pinned: Sites = {}
        for part, own in zip(self._parts(encoding), statistics.parts, strict=True):
            part, priors, pins = part_priors(part, own, encoding, stated, claims)
            parts.append(part)
            defaults, pinned = defaults | priors, pinned | pins
        check_beliefs_were_used(stated, parts, encoding)
        if has_structural_zero(stated.priors.get(_BERNOULLI)) and _BERNOULLI in pinned:  # it is among the defaults now
            stated = stated._replace(priors={site: own for site, own in stated.priors.items() if site != _BERNOULLI})
        model = NaiveBayesModel(tuple(parts), **stated.settle(defaults))
        whole = {site: value for site, value in pinned.items() if not np.isnan(value).any()}
        return model.replace(fixed=model.fixed | whole, pinned={s: v for s, v in pinned.items() if s not in whole})

    def _program_data(self, model: Any, data: Data) -> Data:
        labels = np.full(len(data.weight), UNLABELLED) if data.y is None else data.y
        inputs = [
            part.family.program_input(x) if isinstance(part.family, Multinomial) else dense(x)
            for part in model.in_use
            for x in [part.read(data.X)]
        ]
        unlabelled = labels == UNLABELLED
        return Data((inputs, unlabelled if unlabelled.any() else None), labels.clip(min=0), data.weight)

    def _draw_prior(self, fit: Fit | Problem, data: Data, n: int, rng: np.random.Generator) -> Sites:
        no_rows = jax.tree.map(np.zeros_like, fit.statistics)
        draws = closed_form(fit, lambda prior: prior.draw(rng, (1, n)), no_rows)
        return (
            Result.of("exact", draws).completed(fit.model).flat() if draws else super()._draw_prior(fit, data, n, rng)
        )

    def _population(self, fit: Any, draws: Sites | None = None) -> Population:
        if draws is not None:
            return population_of(fit, draws, by_draw=True)
        return population_of(fit, fit.result.flat(), by_draw=is_coupled(fit))

    def _axes(self, fit: Fit) -> Axes:
        return named_axes(fit)

    def _observed(self, fit: Fit, data: Data) -> Sites:
        return observed_variables(fit, data)

    def _replicate(self, fit: Fit | Problem, data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        return replicated_variables(fit, data, draws, rng)


class NaiveBayes(BaseNaiveBayes):
    """Naive Bayes for a table of numbers, counts, text and gaps.

    Parameters
    ----------
    families : str or dict, optional
        One name for all columns, or column to name: "gaussian", "bernoulli", "categorical", "poisson",
        "gamma", "lognormal" or "multinomial". Otherwise numbers are Gaussian, booleans Bernoulli, and text
        or pandas categories categorical. All multinomial columns form one vector of counts.
    forgetting : float
        Each row of positive weight multiplies the weight of all earlier rows by ``1 - forgetting``.
    method : {"map", "mle", "mcmc", "svi"} or a settings object
    beliefs : sequence of Between, Proportions and Prevalence
    priors : dict or sequence, optional
        Site name to NumPyro distribution; or the class probabilities themselves.
    fixed : dict, optional
        Site name to known value.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pandas as pd, pgm
    >>> X = pd.DataFrame({"mass": [3.1, 3.4, None, 5.2, 4.9], "isle": ["a", "a", "b", "b", "b"]})
    >>> model = pgm.NaiveBayes().fit(X, ["small", "small", "small", "large", "large"])
    >>> model.predict(pd.DataFrame({"mass": [5.0], "isle": [None]})).tolist()
    ['large']
    """

    def __init__(
        self,
        *,
        families: str | Mapping[Hashable, str] | None = None,
        forgetting: float = 0.0,
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.families = families
        self.forgetting = forgetting
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    def _families(self, table: Table, known: dict[Hashable, str]) -> tuple[Schema, np.ndarray]:
        if self.families is not None and not isinstance(self.families, Mapping):
            check_choice("families", self.families, FAMILIES)
            return Schema.learn(table, FAMILIES[self.families].domain), np.full(len(table.names), self.families)
        chosen = dict(self.families or {})
        for column, name in chosen.items():
            check_choice(f"families[{column!r}]", name, FAMILIES)
        schema = Schema.learn(table, known | {column: FAMILIES[name].domain for column, name in chosen.items()})
        families = np.full(len(table.names), "gaussian", dtype="U11")
        families[schema.domains == "binary"], families[schema.domains == "category"] = ("bernoulli", "categorical")
        families[locate(chosen, table.names)] = list(chosen.values())
        return schema, families


class GaussianNB(BaseNaiveBayes):
    """Naive Bayes with every column Gaussian. Gaps are allowed.

    Parameters
    ----------
    ddof : int
        Under MLE, variances are divided by the class's size less this; 1 makes them unbiased.
    forgetting, method, beliefs, priors, fixed, random_state
        As for :class:`NaiveBayes`.

    Examples
    --------
    >>> import pgm
    >>> model = pgm.GaussianNB(method="mle").fit([[-1], [0], [1], [1], [2], [3]], [0, 0, 0, 1, 1, 1])
    >>> model.predict_proba([[0.5]]).round(6).tolist()
    [[0.817574, 0.182426]]
    """

    def __init__(
        self,
        *,
        ddof: int = 0,
        forgetting: float = 0.0,
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.ddof = ddof
        self.forgetting = forgetting
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    def _families(self, table: Table, known: dict[Hashable, str]) -> tuple[Schema, np.ndarray]:
        schema = Schema.learn(table, "real")
        return schema, np.full(len(table.names), "gaussian")

    def _family(self, name: str) -> Family:
        return Gaussian(check_count("ddof", self.ddof, least=0))

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        if not problem.may_use_fast_path:
            self._refuse_ddof(problem)
        return super()._solve(problem, rng)

    def _em_starts(self, problem: Problem, expected: Any, rng: np.random.Generator) -> Iterable[Sites]:
        self._refuse_ddof(problem)
        return super()._em_starts(problem, expected, rng)

    def _refuse_ddof(self, problem: Problem) -> None:
        if self.ddof and isinstance(problem.settings, MLE):
            raise InputError("ddof applies only to the closed form, which needs solver='auto' and every label.")
