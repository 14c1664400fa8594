"""Grouped models whose groups have no labels: how they are fitted in memory, in a stream and on Dask."""

import functools
import math
from collections import defaultdict
from typing import Self

import numpy as np
import pandas as pd
from numpyro.distributions import constraints

from pgm.core.errors import InputError, collecting_warnings, listing, warn
from pgm.core.priors import base_support
from pgm.core.records import Sites
from pgm.core.settings import MLE, PointMethod
from pgm.core.sources import Batch, InMemory
from pgm.core.wording import Message, sentences, setting
from pgm.inference import (
    Bernoulli,
    Categorical,
    Data,
    Gaussian,
    HiddenFit,
    Logit,
    Marks,
    Moments,
    Result,
    Stepwise,
    Totals,
    TrainingRows,
    collapsed_groups,
    count_parameters,
    fit_generic,
    merge_all,
    sample_rows,
)

from ..effects import estimates_of, estimates_table
from ..shared.criteria import criterion, point_fit
from ..shared.definition import Problem, remembered
from ..shared.fitted import Fit
from .checks import ALL_MISSING, check_sufficient
from .grouped import Grouped
from .reader import ColumnReader
from .statistics import GroupStatistics

_ROWS_A_COLUMN = 4  # that a component needs, if its spread is to take in new rows
_GLANCE = 64  # rows
_SHARE_DRAWS = 500
_ROUGH = MLE(max_iter=3, progress=False)
_LAGGING = (
    "The stream has not settled: recent rows favour other values than the estimate. Add more rows; or, if they are "
    "sorted or drift, shuffle them, start from a larger batch, or call fit."
)


class Hidden(Grouped):
    def criterion(self, fit: Fit[Self], name: str, scores: np.ndarray, weight: np.ndarray) -> float:
        """From the log density of each observation."""
        return criterion(name, scores @ weight, count_parameters(point_fit(fit, name).model), weight.sum())

    def point_columns(self, fit: Fit[Self], prob: float) -> dict[str, Sites]:
        if (information := fit.result.information) is None:
            return {}
        estimates, columns = estimates_of(fit, information), defaultdict[str, Sites](dict)
        boundary = information.by_site(information.boundary)
        for site, draws in self.with_derived({site: estimates.draws[site] for site in self.priors}).items():
            draws = np.reshape(np.asarray(draws), (len(draws), -1))
            se = estimates.table(range(draws.shape[1]), draws, prob)["se"].to_numpy()
            is_positive = site in self.priors and base_support(self.priors[site]) is constraints.positive
            scale = "log" if is_positive else "logit" if site in (*self.probabilities, "initial") else "identity"
            table = estimates_table(range(len(se)), draws[0], se, prob, scale)
            for name in ("se", "low", "high"):
                columns[name][site] = table[name].to_numpy()
            columns["boundary"][site] = boundary.get(site, np.zeros(len(se), bool))
        return columns

    def with_derived(self, draws: Sites) -> Sites:
        """With any values that follow from the sites."""
        return draws

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        result, data = super().fit(problem, rng), problem.rows.whole
        if data is None or result.diagnostics["solver"] != "fixed":
            return result
        return result.saying(log_likelihood=TrainingRows(self, data.X, self.marks(data)).expect(result.estimate)[0])

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        return self.solve_rows(problem, problem.data, rng)[0]

    def solve_rows(self, problem: Problem[Self], data: Data, rng: np.random.Generator) -> tuple[Result, Totals | None]:
        """``data`` holds the rows of the source, or else a sample of them."""
        if self.size > max(n_rows := problem.digest.n_rows, problem.statistics.counts.sum()):
            raise InputError(
                "There are more {noun}s ({size}) than rows (n_samples = {n_rows}). "
                "Lower {argument}, or pass more rows.",
                cause="too few rows",
                noun=self.noun,
                size=self.size,
                n_rows=n_rows,
                argument=f"n_{self.noun}s",
            )
        if not any(moments.count.any() for _, moments in _column_moments(problem, problem.statistics)):
            raise InputError(ALL_MISSING)
        self.warn_of_ignored(problem)
        if self.size > 1:
            self._warn_of_two_values(problem, data)
        rows = TrainingRows(self, data.X, self.marks(data))
        in_memory = isinstance(problem.rows, Batch)
        expect = self._distinct(rows).expect if in_memory else functools.partial(self._expect_all, problem)
        fit = HiddenFit(rows, expect, self.weak, problem.settings, self.noun)
        result, summary = fit.solve(
            problem.init, lambda starts: fit_generic(self, self.padded(data), problem.settings, starts, rng), rng
        )
        is_estimate = summary is not None and problem.rows.whole is not None and problem.source.whole is not None
        return result.replace(information=fit.information(result) if is_estimate else None), summary

    @property
    def has_coefficients(self) -> bool:
        return bool(self.assignment.logit or any(part.terms for part in self.parts))

    @property
    def n_patterns(self) -> float:
        """The cells of the table that independent rows of levels fill. Infinite for any other rows."""
        is_table = all(type(part.family) in (Bernoulli, Categorical) for part in self.parts)
        if not (is_table and self.independent_rows) or self.assignment.logit:
            return np.inf
        sizes = (
            self.priors[p.sites[0]].shape()[-1] if p.family.domain == "category" else 2
            for p in self.active
            for _ in p.modelled
        )
        return min(math.prod(sizes), 1e300)

    def _distinct(self, rows: TrainingRows) -> TrainingRows:
        """Each pattern of levels once, with the weight of all its rows."""
        if self.n_patterns == np.inf:
            return rows
        columns = np.concatenate([part.modelled for part in self.parts])
        which = pd.DataFrame(rows.X[:, columns]).groupby(list(range(len(columns))), sort=False, dropna=False).ngroup()
        first = np.flatnonzero(~which.duplicated())
        return TrainingRows(self, rows.X[first], Marks(np.bincount(which, rows.marks.weight)))

    def _warn_of_two_values(self, problem: Problem[Self], data: Data) -> None:
        """A group that takes one of a column's two values has no variance there, which beats any real structure."""
        spreads = [
            part for part in self.active if isinstance(part.family.plain, Gaussian) and part.sites[0] not in self.fixed
        ]
        columns = [j for part in spreads for j in part.modelled if _has_two_values(data.X[:, j])]
        if columns:
            template = (
                "Column {columns} has only two values but is modelled as Gaussian, so the {noun}s may do no more than "
                "follow it. Drop it, or give it a family that suits it: {way_out}."
            )
            names = [problem.encoding.schema.names[j] for j in columns]
            kind = "HiddenMarkovModel" if self.noun == "state" else "Mixture"
            way_out = f"pgm.{kind}(families={ {names[0]: 'categorical'} })"
            facts = {"column": names[0], "columns": listing(names), "noun": self.noun, "way_out": way_out}
            warn(Message(template, "two values", **facts))

    def _expect_all(self, problem: Problem[Self], values: Sites) -> tuple[float, Totals]:
        return problem.rows.fold(lambda data: TrainingRows(self, data.X, self.marks(data)).expect(values), merge_all)


class Components(Hidden):
    """A mixture. Its point estimates keep the state of stepwise EM as their memory."""

    noun = "component"
    likelihood_name = "x"
    likelihood_unit = "what is observed in a row"
    reserved = (*Hidden.reserved, "component")

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        if problem.rows.whole is None:
            self._check_in_parts(problem)
        result = super().fit(problem, rng)
        return (
            result.saying(shares=self._shares(logit, result, problem.data))
            if (logit := self.assignment.logit)
            else result
        )

    def _shares(self, logit: Logit, result: Result, data: Data) -> np.ndarray:
        """The probability of each component before a row's columns are seen, as a mean over rows and draws."""
        draws, covariates = result.flat(), logit.read(data.X)
        picks = range(0, result.n_draws, -(-result.n_draws // _SHARE_DRAWS))
        by_draw = (logit.log_probs({site: draws[site][i] for site in self.assignment.sites}, covariates) for i in picks)
        return np.mean([np.average(np.exp(own), 1, data.weight) for own in by_draw], 0)

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        if problem.statistics.has_partial_counts:
            raise InputError(
                f"A row has a gap in some multinomial columns but not in all, which {problem.reader.owner} cannot "
                "average over. Fill it, or leave all of the row's counts empty."
            )
        self._check_identified(problem)
        if problem.earlier is not None:
            return self._stepped(problem, problem.earlier)
        data, settings = sample_rows(problem.rows, rng), problem.settings
        if not isinstance(problem.rows, Batch) and isinstance(settings, PointMethod):
            problem = problem.replace(settings=settings.replace(n_init=1), init=self._searched(problem, data, rng))
            data = data._replace(weight=data.weight * len(data.weight) / problem.digest.n_rows)
        result = self._remembering(problem, data, rng)
        if problem.rows.whole is not None or not isinstance(problem.rows, Batch) or problem.init:
            return result
        # On few rows the posterior mode often shrinks a component onto a handful, and it then never gains another.
        # A stream then starts from the first few steps of maximum likelihood, whose components are still broad.
        if self._has_few_rows(result.memory, data).any():
            with collecting_warnings():
                rough = self._remembering(problem.replace(settings=_ROUGH), data, rng)
            if rough.memory.sizes.min() > result.memory.sizes.min() + data.weight.mean():
                return self._estimate(rough.memory, problem, data, list(rough.diagnostics["trace"]))
        return result

    def _check_identified(self, problem: Problem[Self]) -> None:
        if problem.rows.whole is None or (size := count_parameters(self)) < self.n_patterns:
            return
        finding = Message(
            "{n} components have {size} parameters, but the table of these columns' levels can identify at most "
            "{most}. Lower {argument}, or add columns.",
            "not identified",
            n=self.size,
            size=size,
            most=int(self.n_patterns) - 1,
            argument="n_components",
        )
        if isinstance(problem.settings, MLE):
            raise InputError(finding)
        warn(sentences([finding, "As it is, the answer rests on the priors."]))

    def _remembering(self, problem: Problem[Self], data: Data, rng: np.random.Generator) -> Result:
        result, summary = self.solve_rows(problem, data, rng)
        can_go_on = self.is_additive and not problem.encoding.given and not any(p.family.common for p in self.parts)
        return result.keeping(Stepwise.start(result.estimate, summary)) if summary and can_go_on else result

    def _check_in_parts(self, problem: Problem[Self]) -> None:
        """Refuse what EM on summaries of the rows cannot do."""
        settings = problem.settings
        check_sufficient(problem)
        if not isinstance(settings, PointMethod) or settings.solver != "auto":
            if isinstance(problem.rows, Batch):
                asked = ("solver", "generic") if isinstance(settings, PointMethod) else ("method", settings.name)
                reason = Message("{asked}, which needs every row", asked=setting(*asked))
                raise problem.refusal(reason, Message("Use {@method='map'}"))
            raise problem.refusal(Message("samplers or {@solver='generic'}"), Message("Use {@method='map'} or 'mle'"))
        ones: Sites = {site: np.ones(prior.shape()) for site, prior in self.priors.items()}
        if sites := self.without_update(ones, isinstance(settings, MLE)):
            what = f"the prior or beliefs on {listing(sites)}, for which EM has no update"
            raise problem.refusal(what, "Use conjugate priors")
        if problem.earlier is not None and len(problem.earlier.model.parts) != len(self.parts):
            raise InputError(
                "Every column of some family was constant or empty in the first batch, and one now varies. Start the "
                "stream from a batch in which it does, or call fit."
            )
        if problem.earlier is not None and _architecture(problem.earlier.model) != _architecture(self):
            raise InputError("n_components or covariance_type has changed since the last batch. Call fit.")
        for before, part in zip(problem.earlier.model.parts if problem.earlier else (), self.parts, strict=False):
            if before.ignored != part.ignored and not isinstance(part.family, Gaussian):
                raise InputError(
                    "Column {column!r} was constant or empty in the earlier batches, and now varies, which only a "
                    "Gaussian one may. Start the stream from a batch in which it does, or call fit.",
                    cause="constant column",
                    column=problem.encoding.schema.names[part.columns[min({*before.ignored} ^ {*part.ignored})]],
                )

    def _searched(self, problem: Problem[Self], sample: Data, rng: np.random.Generator) -> Sites:
        """The user's start if it is whole and the only one, and else the sample's best optimum."""
        settings = problem.settings
        assert isinstance(settings, PointMethod)
        if settings.n_init in (None, 1) and not self.priors.keys() - problem.init.keys() - self.fixed.keys():
            return problem.init
        search = problem.replace(
            rows=InMemory(sample), settings=settings.replace(max_iter=300, tol=1e-2, progress=False)
        )
        with collecting_warnings():  # the fit to all rows gives them again
            return self.solve_rows(search, sample, rng)[0].estimate

    def _stepped(self, problem: Problem[Self], earlier: Fit[Self]) -> Result:
        settings = problem.settings
        assert isinstance(settings, PointMethod) and isinstance(problem.rows, Batch)
        data, known, mean = problem.rows.block, *np.zeros((2, len(self.constants)))
        for columns, moments in _column_moments(problem, earlier.statistics):
            known[columns] = moments.count[0] / earlier.statistics.counts[0]
        for columns, moments in _column_moments(problem, problem.statistics):
            mean[columns] = moments.mean[0]
        state = remembered(earlier, problem.reader.owner).for_columns(earlier.model, self, known, mean)
        state = state.replace(values=state.values | self.fixed)
        is_alike = all(old.ignored == new.ignored for old, new in zip(earlier.model.parts, self.parts, strict=True))
        estimate = earlier.result.estimate if is_alike else state.values
        rows = TrainingRows(self, data.X, self.marks(data))
        state, trace = state.after(rows, estimate, isinstance(settings, MLE), settings.max_iter)
        return self._estimate(state, problem, data, trace)

    def _estimate(self, state: Stepwise, problem: Problem[Self], batch: Data, trace: list[float]) -> Result:
        by_mle, sizes = isinstance(problem.settings, MLE), state.sizes
        values = self.maximize(state.values, state.whole, by_mle)
        if not all(np.isfinite(value).all() for value in (trace, *values.values(), *state.values.values())):
            raise InputError(
                Message("This batch has probability 0 under the mixture. Check its values, or use {@method='map'}.")
            )
        problems = [_LAGGING] * state.is_lagging
        if by_mle and len(collapsed := collapsed_groups(self, values, state.whole, by_mle)):
            problems += [
                Message("The variance is at its floor in component {k}. Use {@method='map'}.", k=listing(collapsed))
            ]
        if len(starved := np.flatnonzero(self._has_few_rows(state, batch) & (sizes < 0.01 * sizes.sum()))):
            problems += [
                f"Hardly any rows fall in component {listing(starved)}. Use fewer, or start from a larger batch."
            ]
        note = "Stepwise EM refines the optimum of its first batch, and cannot find a cluster that the batch lacked."
        result = Result.point("stepwise_em", values, problems, trace=np.array(trace), n_iter=len(trace), sizes=sizes)
        return result.saying(notes=[note]).keeping(state)

    def _has_few_rows(self, state: Stepwise, batch: Data) -> np.ndarray:
        return state.sizes < _ROWS_A_COLUMN * sum(len(part.modelled) for part in self.parts) * batch.weight.mean()


def _column_moments(problem: Problem[Grouped], statistics: GroupStatistics) -> list[tuple[np.ndarray, Moments]]:
    """For the columns of each family, even one that the model leaves out."""
    assert isinstance(problem.reader, ColumnReader)
    pairs = zip(problem.reader.parts(problem.encoding), statistics.parts, strict=True)
    return [(part.columns, part.family.moments(own)) for part, own in pairs]


def _has_two_values(x: np.ndarray) -> bool:
    """The first rows settle it for nearly every column."""
    return len(np.unique(x[:_GLANCE])) <= 3 and len(np.unique(x[~np.isnan(x)])) == 2


def _architecture(model: Grouped) -> object:
    return model.size, [(type(part.family), part.family.shared) for part in model.parts]
