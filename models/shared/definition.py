"""A model of the zoo: its program, and what follows from that unless the model knows a faster way."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.priors import Priors, describe
from pgm.core.records import Sites
from pgm.core.settings import MCMC, SVI, Method
from pgm.core.sources import Batch, Rows, Source
from pgm.core.wording import Message
from pgm.inference import (
    Data,
    Model,
    Result,
    Starts,
    bucket,
    draw_prior,
    fit_generic,
    log_likelihood,
    log_priors,
    pad_data,
    simulate,
)

from .fitted import Fit, M, Posed
from .readers import Digest, Reader


class Axes(NamedTuple):
    """Variable name to the names of its axes, and axis name to its labels."""

    dims: dict[str, Sequence[str]]
    coords: dict[str, Iterable[Hashable]]
    levels: dict[str, Sequence[Hashable]] | None = None  # for observed variables that hold codes


class Problem(Posed[M]):
    """All that a solver needs.

    ``source`` holds the user's rows and ``rows`` the same encoded. In a stream those are the latest batch alone,
    ``digest`` and ``statistics`` cover every row so far, and ``earlier`` is the fit before this batch.
    """

    digest: Digest
    reader: Reader
    source: Source[Rows]
    rows: Source[Data]
    settings: Method
    init: Sites
    earlier: Fit[M] | None = None

    @property
    def data(self) -> Data:
        """Every row, for a solver that needs them at once."""
        if (data := self.rows.whole) is None:
            raise self.refusal("priors or settings that need the generic solver", "Use conjugate priors")
        return data

    @property
    def may_use_fast_path(self) -> bool:
        return self.settings.solver == "auto" and not isinstance(self.settings, SVI)

    def refusal(self, what: str, remedy: str) -> InputError:
        """For something that needs all rows in memory."""
        facts = {"cause": "rows not in memory", "owner": self.reader.owner, "what": what, "remedy": remedy}
        if isinstance(self.rows, Batch):
            return InputError("{owner}.partial_fit does not take {what}. {remedy}, or call fit on all rows.", **facts)
        return InputError(
            "On a Dask collection, {owner} does not take {what}. {remedy}, or fit X.compute() or a sample of it.",
            **facts,
        )


class Definition(Model):
    """A subclass writes ``program`` and ``axes``. Any other method that it overrides must agree with the program."""

    likelihood_name: ClassVar[str] = "y"  # of the pointwise log likelihood
    likelihood_unit: ClassVar[str] = "a row's observation"  # what each of its entries covers
    independent_rows: ClassVar[bool] = True  # given the sites; only then may rows be padded or sampled

    @property
    def has_linear_scores(self) -> bool:
        """Whether its predictor, or each group's log density, is a sum of products of a row's and a draw's values.

        No check at a few draws could show that: a kink may lie between them.
        """
        return False

    def inputs(self, data: Data) -> Data:
        """Encoded rows in the form that the program takes."""
        return data

    def padded(self, data: Data) -> Data:
        """The program's inputs at a size that nearby numbers of rows share."""
        return self.inputs(pad_data(data, bucket(len(data.weight))) if self.independent_rows else data)

    def site_priors(self, data: Data | None) -> Priors:
        """A distribution with the shape and range of each site."""
        return self.priors

    # Fitting.

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        """``solve``, with the fixed sites among the draws."""
        settings, priors = problem.settings, self.site_priors(problem.rows.whole)
        if priors.keys() - self.fixed.keys():
            _check_draws_fit(priors, settings)
            result = self.solve(problem, rng)
        else:
            shape = (settings.num_chains if isinstance(settings, MCMC) else 1, getattr(settings, "num_samples", 1))
            result = Result.of("fixed", {s: np.broadcast_to(v, shape + v.shape) for s, v in self.fixed.items()})
        return result.completed(self).saying(method=settings.name)

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        """Refuse a problem that has no answer, and choose a solver for any other. Some site is not fixed."""
        return fit_generic(self, self.padded(problem.data), problem.settings, self.starts(problem), rng)

    def start(self, problem: Problem[Self]) -> Sites:
        """Where the generic solvers begin. Sites left out begin at random."""
        return {}

    def starts(self, problem: Problem[Self]) -> Starts:
        start = self.start(problem)
        return lambda attempt: start if attempt else start | problem.init

    # What draws of shape (sample, ...) say about some rows, for ArviZ and the report.

    def axes(self, fit: Fit[Self]) -> Axes:
        raise NotImplementedError

    def unreported(self) -> set[str]:
        """Sites that ``summary`` and ArviZ leave out, since others say the same more plainly."""
        return set()

    def point_columns(self, fit: Fit[Self], prob: float) -> dict[str, Sites]:
        """The columns that ``summary`` gives beside a point estimate, each by site."""
        return {}

    def given_columns(self, fit: Fit[Self]) -> Iterable[Hashable]:
        """Those that the model is conditional on."""
        names = fit.encoding.schema.names
        return names if self.likelihood_name == "y" else [names[j] for j in fit.encoding.given]

    def observed(self, fit: Fit[Self], data: Data) -> Sites:
        """The observed variables, by name. A gap is NaN."""
        return {"y": data.y}

    def pointwise(self, posed: Posed[Self], data: Data, draws: Sites) -> np.ndarray:
        """The log likelihood of each row, shape (sample, row)."""
        return log_likelihood(self, self.padded(data), draws, len(data.weight))

    def log_priors(self, data: Data, draws: Sites) -> dict[str, np.ndarray]:
        """By site, each of shape (sample,). Sites that are drawn from a population within the model are left out."""
        return log_priors(self, draws)

    def replicate(self, posed: Posed[Self], data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        """The observed variables, drawn afresh."""
        return simulate(self, self.padded(data), draws, len(data.weight), rng)

    def draw_prior(self, posed: Posed[Self], data: Data, n: int, rng: np.random.Generator) -> Sites:
        draws = draw_prior(self, self.padded(data), tuple(self.site_priors(data)), n, rng)
        return Result.of("prior", {site: value[None] for site, value in draws.items()}).completed(self).flat()

    def prior_line(self, site: str, by_mle: bool) -> str:
        if site in self.fixed:
            return f"{site} = {np.array2string(np.asarray(self.fixed[site]), threshold=12)} (fixed)"
        if by_mle:
            return f"{site}: no prior, under maximum likelihood"
        return f"{site} ~ {describe(self.priors[site]) if site in self.priors else 'as in the program'}"


def remembered(fit: Fit[Model], owner: str) -> Any:
    """The memory from which a stream goes on."""
    if fit.result.memory is None:
        raise InputError(
            f"This {owner} has nothing for partial_fit to continue from: it was fitted with settings that partial_fit "
            "does not take. Call fit again, or start a stream with sklearn.base.clone(model)."
        )
    return fit.result.memory


def _check_draws_fit(priors: Priors, settings: Method) -> None:
    size = sum(math.prod(prior.shape()) for prior in priors.values())
    n_draws = getattr(settings, "num_samples", 1) * getattr(settings, "num_chains", 1)
    largest = max(priors, key=lambda site: math.prod(priors[site].shape()))
    remedy = f"Most are in the site {largest!r}. If those are the levels of a column, drop or group them."
    if n_draws > 1:
        remedy = Message("Lower {@num_samples}, or use {@method='map'}. {remedy}", remedy=remedy)
    check_fits(3 * n_draws * size, f"{n_draws:,} draw(s) of {size:,} parameters", remedy)
