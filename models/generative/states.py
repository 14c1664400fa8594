"""Grouped models whose groups are the states of a Markov chain: reading their steps, their priors and their fit."""

import numbers
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import numpyro.distributions as dist
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components

from pgm.core.arguments import check_choice, position
from pgm.core.beliefs import Claims, Duration
from pgm.core.constrained import dirichlet
from pgm.core.errors import InputError, warn
from pgm.core.family import Family as Declaration
from pgm.core.priors import unwrap
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.core.sources import Rows
from pgm.core.tables import Table
from pgm.core.wording import Message
from pgm.inference import (
    FAMILIES,
    Categorical,
    Data,
    Family,
    MarkovChain,
    Marks,
    Part,
    Result,
    normalized,
    pad,
    padded_length,
    stationary_distribution,
    take,
)

from ..shared.definition import Problem
from ..shared.design import densified
from ..shared.estimator import Encoding
from ..shared.fitted import Posed, Stated
from ..shared.readers import Digest, Survey
from . import hmm_states
from .covariates import with_covariates
from .lags import Autoregression, Lagged, lagged, needed_gaps, refuse_needed
from .priors import Groups
from .reader import ColumnReader
from .sequences import ages, step_name

_BARE_SITES = ("poisson", "categorical")  # emissions whose sites have the names that hmmlearn's users expect


class StepReader(ColumnReader):
    """The ``y`` of its rows and data holds ``Sequences.marks``.

    If ``families`` ``is_emission``, the sites have hmmlearn's names, and ``probs`` is any stated table of symbols.
    """

    is_emission: bool = True
    probs: Any = None
    lags: int = 0

    def _digest(self, encoding: Encoding, data: Data, rows: Rows) -> Digest:
        """The steps that serve only as lags are no rows of the fit."""
        digest = super()._digest(encoding, data, rows)
        return digest.replace(fingerprint=digest.fingerprint.replace(n_rows=len(data.weight)))

    def columns(self, rows: Rows, past: Digest | None, is_whole: bool) -> Encoding:
        if self.is_emission and not isinstance(self.families, Declaration):
            check_choice("emission", self.families, [name for name in FAMILIES if name != "multinomial"])
        encoding = super().columns(rows, past, is_whole)
        if "multinomial" in np.asarray(encoding.families):
            template = "{argument} has 'multinomial', which a hidden Markov model does not take. Use 'poisson'."
            raise InputError(template, cause="invalid argument", argument="families")
        if self.lags and "gaussian" not in np.asarray(encoding.families):
            template = "{argument} is for Gaussian columns, and there is none. Give earlier values as {@predictors}."
            raise InputError(template, cause="idle argument", argument="lags")
        encoding = encoding.replace(lags=self.lags)
        if not (self.is_emission and self.families == "categorical"):
            return encoding
        if (width := len(rows.table.names) - len(encoding.given)) > 1:
            template = "Categorical emissions take one column of symbols, but {@X} has {n}. Use {@families=}."
            raise InputError(Message(template, n=width, families="categorical"))
        return encoding if encoding.given else encoding.replace(schema=self._with_alphabet(encoding.schema))

    def steps(self, encoding: Encoding, rows: Rows) -> np.ndarray:
        """Every row, encoded. The Gaussian columns' lags come last."""
        X, lags = self.cells(encoding, rows.table), encoding.lags
        if not lags:
            return X
        age, columns = ages(np.asarray(rows.y)), np.flatnonzero(encoding.families == "gaussian")
        for end in np.flatnonzero((np.roll(age, -1) == 0) & (age < lags))[:1]:
            raise InputError(
                "The sequence that begins in {row} has {n} step(s), but {@lags=} needs more than {lags}. Drop it, or "
                "use fewer lags.",
                cause="too few rows",
                row=rows.table.row_name(end - age[end]),
                n=age[end] + 1,
                lags=lags,
            )
        refuse_needed(encoding, needed_gaps(X, age, lags), rows.table.row_name)
        return np.hstack([X, lagged(X[:, columns], age, lags).reshape(len(X), -1)])

    def cells(self, encoding: Encoding, table: Table) -> np.ndarray:
        """Rows with the terms of their predictors and covariates."""
        return densified(self._matrix(encoding, table, unseen="refuse"))

    def encode(self, encoding: Encoding, rows: Rows) -> Data:
        """Without the steps that only give the later ones their lags."""
        data = Data(self.steps(encoding, rows), rows.y, rows.weight)
        if not encoding.lags:
            return data
        age = ages(data.y)
        return take(data._replace(y=np.column_stack([age == encoding.lags, data.y[:, 1]])), age >= encoding.lags)

    def parts(self, encoding: Encoding) -> list[Part]:
        is_bare = self.is_emission and self.families in _BARE_SITES
        return [part.replace(sites=part.family.parameters) if is_bare else part for part in super().parts(encoding)]

    def regressors(
        self, encoding: Encoding, columns: np.ndarray, family: Family[Any]
    ) -> tuple[np.ndarray, tuple[str, ...]]:
        places, names = super().regressors(encoding, columns, family)
        if family is not self.gaussian:
            return places, names
        start = len(encoding.schema.names) + len(names) + len(encoding.inputs("covariates"))
        own = start + np.arange(len(columns) * encoding.lags).reshape(len(columns), -1)
        return np.hstack([places, own]), (*names, *(f"lag[{lag + 1}]" for lag in range(encoding.lags)))

    def _with_alphabet(self, schema: Schema) -> Schema:
        """A table of ``probs`` over integer symbols has a column for each from 0, whether or not the data do."""
        if not (levels := schema.levels[0]):
            raise InputError(Message("Every cell of {@X} is missing, so there are no symbols to fit."))
        table = self.probs
        shape = table.shape() if isinstance(table, dist.Distribution) else np.shape(np.array(table, dtype=object))
        if not shape or shape[-1] == len(levels) or schema.dtypes:
            return schema
        whole = np.array([level for level in levels if isinstance(level, numbers.Real) and level % 1 == 0], float)
        if len(whole) < len(levels):
            return schema
        if min(whole) > 0 and max(whole) < shape[-1]:  # as a die that never showed a six
            template = (
                "The {size} columns of probs are taken as the symbols 0 to {last}, but {@X} has no 0. If they run "
                "from 1, make {@X} a pandas category that lists them all."
            )
            warn(Message(template, size=shape[-1], last=shape[-1] - 1))
        return schema.replace(levels={0: tuple(range(shape[-1]))})


class States(Lagged):
    """Its draws have "initial" even where that is no site."""

    noun = "state"
    likelihood_name = "step"
    likelihood_unit = "a step given all the other steps (under lags, the later ones inform only its state)"
    independent_rows = False
    reserved = (*Lagged.reserved, "state")

    @property
    def chain(self) -> MarkovChain:
        assert isinstance(self.assignment, MarkovChain)
        return self.assignment

    def marks(self, data: Data) -> Marks:
        return Marks(data.weight, data.y[:, 1] if (data.y[:, 1] >= 0).any() else None, data.y[:, 0] == 1)

    def inputs(self, data: Data) -> Data:
        size = padded_length(len(data.X))
        return Data(self.block(pad(data.X, size), self.marks(data).padded(size)))

    def with_references(self) -> Self:
        """With a coefficient of 0 for staying, against which the covariates move the odds, and for what cannot be."""
        if not (logit := self.chain.logit):
            return self
        if self.chain.stationary:
            template = "Transitions that depend on {@covariates} have no stationary start. Use {@stationary=False}."
            raise InputError(Message(template))
        if logit.site in self.fixed:
            return self
        if not (possible := self.possible("transition")).diagonal().all():
            template = "{argument} moves the odds of leaving a state against staying, but state {state} cannot stay."
            raise InputError(
                template, cause="structural zero", argument="covariates", state=possible.diagonal().argmin()
            )
        pins = np.where(possible & ~np.eye(self.size, dtype=bool), np.nan, 0)[..., None].repeat(len(logit.columns), 2)
        return self.replace(pinned=self.pinned | {logit.site: pins})

    def pointwise(self, posed: Posed[Self], data: Data, draws: Sites) -> np.ndarray:
        return hmm_states.whole_field(self, draws, data, "log_held_out")

    def emitted(
        self, posed: Posed[Self], data: Data, draws: Sites, labels: np.ndarray, rng: np.random.Generator
    ) -> Sites:
        """A simulated step follows the simulated steps before it."""
        if (lagged := Autoregression.of(self)) is None:
            return super().emitted(posed, data, draws, labels, rng)
        steps = ages(data.y)
        found = super().emitted(posed, data._replace(X=lagged.without_own_past(data.X, steps)), draws, labels, rng)
        names = next(own for part, _, own in self._variables(posed) if part is lagged.part)
        x = lagged.with_own_past(draws, np.stack([found[name] for name in names], -1), steps, labels)
        return found | dict(zip(names, np.moveaxis(x, -1, 0), strict=True))

    def draw_prior(self, posed: Posed[Self], data: Data, n: int, rng: np.random.Generator) -> Sites:
        return self.with_derived(super().draw_prior(posed, data, n, rng))

    def prior_line(self, site: str, by_mle: bool) -> str:
        if site == "initial" and self.chain.stationary:
            return "initial: the stationary distribution of the transitions"
        return super().prior_line(site, by_mle)

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        if self.chain.stationary and connected_components(self.possible("transition"), connection="strong")[0] > 1:
            raise InputError(
                Message(
                    "{@stationary=True} needs transitions by which every state can reach every other. "
                    "Use {@stationary=False}."
                )
            )
        result = super().fit(problem, rng)
        return result.replace(draws=self.with_derived(result.draws))

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        self._check_zeros(problem.data)
        return super().solve(problem, rng)

    def _check_zeros(self, data: Data) -> None:
        """Any tables that are positive wherever they may be show which data the zeros rule out."""
        parts = tuple(part for part in self.parts if type(part.family) is Categorical)
        tables = [*self.chain.tables, *(part.sites[0] for part in parts)]
        if all(self.possible(site).all() for site in tables):
            return
        values: Sites = {site: normalized(self.possible(site) * 1.0)[None] for site in tables}
        model = self.replace(assignment=self.chain.carefully().replace(logit=None), parts=parts)
        scores = hmm_states.log_predictive(model, values, data)
        if np.isinf(scores).any():
            step = step_name(data.y, int(np.isinf(scores).argmax()), self.lags)
            raise InputError(
                f"The data or known states at {step} need a transition "
                "or emission that was given probability 0. A zero is structural: correct the data, or allow it."
            )

    def with_derived(self, draws: Sites) -> Sites:
        return {"initial": stationary_distribution(draws["transition"])} | draws if self.chain.stationary else draws


def chain_arguments(
    chain: MarkovChain,
    transitions: ArrayLike | None,
    parts: Sequence[Part],
    survey: Survey,
    stated: Stated,
    tied: tuple[str, ...],
) -> dict[str, Any]:
    """Those of a ``States`` model in which only these ``transitions`` are allowed."""
    allowed, claims = _allowed(transitions, chain.size), stated.claims()
    tables = {} if chain.stationary else {"initial": dirichlet(np.ones(chain.size))}
    tables["transition"] = _transition_prior(allowed, stated, claims)
    if chain.stationary and "initial" in {*stated.priors, *stated.fixed}:
        raise InputError(
            Message("With {@stationary=True} the transitions settle 'initial', so it takes no prior or value.")
        )
    own = unwrap(stated.priors["transition"]) if "transition" in stated.priors else None
    if isinstance(own, dist.Dirichlet) and np.shape(own.concentration) in (allowed.shape, allowed.shape[1:]):
        masked = dirichlet(np.array(own.concentration, float) * allowed)
        stated = stated._replace(priors=stated.priors | {"transition": masked})
    encoding, (chain, coefficients) = survey.digest.encoding, with_covariates(chain, survey)
    groups = Groups(chain, np.arange(chain.size), "state", encoding.schema, stated, claims, whole=("rate",))
    groups = groups._replace(tied=tied, data=survey.rows.whole)
    return groups.model_arguments(parts, survey.digest.statistics, tables | coefficients) | {"lags": encoding.lags}


def _allowed(transitions: ArrayLike | None, size: int) -> np.ndarray:
    if transitions is None:
        return np.ones((size, size), bool)
    given = np.asarray(transitions, dtype=object)
    if given.shape != (size, size) or not all(np.ndim(cell) == 0 and cell in (0, 1) for cell in given.flat):
        template = "{argument} must be a {size} x {size} table of booleans, or of 0 and 1."
        raise InputError(template, cause="invalid argument", argument="allowed_transitions", size=size)
    if not (allowed := given.astype(bool)).any(1).all():
        template = "{argument} gives state {state} no next state, not even itself."
        raise InputError(
            template, cause="invalid argument", argument="allowed_transitions", state=allowed.any(1).argmin()
        )
    return allowed


def _transition_prior(allowed: np.ndarray, stated: Stated, claims: Claims) -> dist.Distribution:
    """A duration makes a row worth ``strength`` steps, of which one in ``steps`` leaves the state."""
    concentration, states = allowed * 1.0, np.arange(len(allowed))
    for belief in stated.beliefs:
        if not isinstance(belief, Duration):
            continue
        for k in states.tolist() if belief.state is None else [position(belief.state, states, "state")]:
            claims.add(belief, "transition", k)
            exits = allowed[k] & (states != k)
            if not (allowed[k, k] and exits.any()):
                raise InputError(f"{belief}: state {k} can never be {'left' if allowed[k, k] else 'kept'}.")
            concentration[k] = belief.strength / belief.steps * exits / exits.sum()
            concentration[k, k] = belief.strength * (1 - 1 / belief.steps)
    return dirichlet(concentration)
