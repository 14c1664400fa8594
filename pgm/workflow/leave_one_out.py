"""Leave-one-out by Pareto-smoothed importance sampling, a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from pgm.core.errors import InputError
from pgm.core.wording import Message
from pgm.inference import Data, block_rows, log_sum, pad, pareto_smoothed, take
from pgm.io.arviz import chain_statistics
from pgm.models import (
    CustomClassifier,
    CustomRegressor,
    Fit,
    HiddenMarkovModel,
    ProgramEstimator,
    Regression,
    repeated_rows,
    thinned,
)

LEAST_DRAWS = 100
_BLOCK_ROWS = 512
_HELD_VALUES = 20_000_000  # of the likelihood of rows that depend on each other, where a block costs a whole pass
_GROUP_VALUES = 10_000_000  # rows times draws, of which each takes some dozen densities to integrate
_FLAT = 0.1  # a log likelihood that varies less gives nearly equal weights, whatever the shape of their tail


class Pointwise(NamedTuple):
    """For each row: its log predictive density when left out and when kept, and the Pareto k of its weights.

    k is NaN where the weights are so nearly equal that no tail was fitted.
    A row of weight 30 is 30 observations, of which one is left out. A row that weighs less than 1 is left out whole.
    """

    elpd: np.ndarray
    in_sample: np.ndarray
    pareto_k: np.ndarray
    good_k: float
    weight: np.ndarray

    @property
    def total(self) -> float:
        return float(self.weight @ self.elpd)

    @property
    def p_loo(self) -> float:
        return float(self.weight @ (self.in_sample - self.elpd))

    @property
    def unreliable(self) -> np.ndarray:
        return self.pareto_k > self.good_k


def total_error(pointwise: np.ndarray, weight: np.ndarray) -> float:
    """The standard error of a sum over rows, as in ArviZ 1.x; 0.23 divides the variance by n, not n - 1."""
    if (n := weight.sum()) <= 1 + 1e-9:
        return np.nan
    return float(np.sqrt(n / (n - 1) * weight @ (pointwise - weight @ pointwise / n) ** 2))


def is_training_data(fit: Fit, data: Data) -> bool:
    """Whatever their weights. A fit to repeated rows also knows them where each stands once, with its count."""
    known = fit.fingerprint
    if not known.weighted and data.weight.sum() == known.n_rows > len(data.weight) and not (data.weight % 1).any():
        data = take(data, repeated_rows(data.weight))
    return known.matches(fit.encoding, data)


def obstacle(model: ProgramEstimator, is_training: bool) -> Message | None:
    """Why leave-one-out does not apply to this fit and these rows, with the way out."""
    fit = model._fitted
    if fit.result.diagnostics["solver"] == "fixed":  # nothing was learnt, so every row is as good as left out
        return None
    if not fit.is_posterior:
        method = fit.result.diagnostics["method"]
        template = "Leave-one-out needs a posterior, and {@method=} gives a point estimate. Use {@method='mcmc'}."
        return Message(template, "point estimate", argument="method", method=method)
    if not is_training:
        text = (
            "These are not the training rows. Leave-one-out applies only to those, with any {@sample_weight} that "
            "they had; on new rows, use score."
        )
        return Message(text, "not the training rows", argument="X")
    if fit.fingerprint.weighted and bool(getattr(model, "forgetting", 0)):
        return Message(
            "The training rows were weighted by their age, so leaving one out would change the others. Fit without "
            "{argument}, or score on held-out rows.",
            "forgotten rows",
            argument="forgetting",
        )
    if fit.result.n_draws < LEAST_DRAWS:
        template = "Leave-one-out needs at least {least} draws. Raise {argument}."
        return Message(template, "few draws", argument="num_samples", least=LEAST_DRAWS)
    return None


def leave_one_out(
    model: ProgramEstimator,
    fit: Fit,
    data: Data,
    advance: Callable[[int], object] = int,
    blocks: Iterable[np.ndarray] | None = None,
) -> Pointwise:
    """For all that the model's likelihood covers in a row. ``advance`` is told the size of each finished block.

    ``blocks`` are the rows' log likelihoods, if those are at hand.
    """
    independent = model._fitted.model.independent_rows or isinstance(model, CustomClassifier | CustomRegressor)
    smoother, parts, start = _Smoother(fit), [], 0
    for block in blocks or (independent_blocks(fit, data) if independent else _dependent_blocks(model, fit, data)):
        log_weights, pareto_k = smoother.weights(block, data.weight[start : (start := start + len(block))])
        parts.append((log_sum(log_weights + block, 1), pareto_k, _log_mean(block)))
        advance(len(block))
    return smoother.joined(parts, data.weight)


def leave_one_group_out(
    model: ProgramEstimator, fit: Fit, data: Data, groups: np.ndarray, advance: Callable[[int], object] = int
) -> Pointwise:
    """An entry for each of the ``groups``, which number the rows from 0. A group's own effects are integrated out."""
    if isinstance(model, Regression):
        fit = fit.replace(result=thinned(fit.result, max(_GROUP_VALUES // len(groups), 1000) // fit.result.shape[0]))
        totals, sizes = np.empty((groups.max() + 1, fit.result.n_draws)), np.bincount(groups)
        for k, own in enumerate(fit.model.by_set(data, groups, fit.result.flat())):
            totals[k] = own
            advance(sizes[k])
    else:
        totals, start = np.zeros((groups.max() + 1, fit.result.n_draws)), 0
        for block in independent_blocks(fit, data):
            rows = slice(start, start := start + len(block))
            np.add.at(totals, groups[rows], block * data.weight[rows, None])
            advance(len(block))
    smoother, weight = _Smoother(fit), np.ones(len(totals))
    log_weights, pareto_k = smoother.weights(totals, weight)
    return smoother.joined([(log_sum(log_weights + totals, 1), pareto_k, _log_mean(totals))], weight)


def leave_one_label_out(
    model: ProgramEstimator, fit: Fit, data: Data, advance: Callable[[int], object] = int
) -> Pointwise:
    """p(y | x) under a generative classifier that has seen neither the row's label nor its columns.

    Leaving the row out weights a draw by w = 1 / p(x, y), and the predictive is E[w p(x, y)] / E[w p(x)]. The
    numerator is 1, and w p(x) = 1 / p(y | x), so those are the terms to smooth. Both they and w must have a light
    tail: if w has not, the draws never visit the region where the label is in doubt.
    """
    population = fit.model.population(fit, fit.result.flat())
    smoother, parts, size = _Smoother(fit), [], block_rows(population.row_cost)
    for start in range(0, len(data.weight), size):
        X, labels, weight = take(data, slice(start, start + size))
        scores = np.asarray(population.log_joint(pad(X, size)))[: len(labels)]
        joint, marginal = scores[np.arange(len(labels)), :, labels], log_sum(scores, 2)
        by_joint, joint_k = smoother.weights(joint, weight)
        by_label, label_k = smoother.weights(joint - marginal, weight)
        of_part = log_sum(by_joint + joint, 1) - log_sum(by_joint + marginal, 1)  # the numerator is then not 1
        elpd = np.where(weight < 1, of_part, log_sum(by_label + joint - marginal, 1))
        parts.append((elpd, np.fmax(joint_k, label_k), _log_mean(joint) - _log_mean(marginal)))
        advance(len(labels))
    return smoother.joined(parts, data.weight)


class _Smoother:
    """Importance sampling from one fit's draws. The first rows that vary show how well the chains mixed."""

    def __init__(self, fit: Fit) -> None:
        self.shape, self.n_draws = fit.result.shape, fit.result.n_draws
        self.relative_ess: float | None = None

    def weights(self, log_likelihood: np.ndarray, row_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The draws' log weights without each row, and its Pareto k, from log likelihoods of shape (row, sample)."""
        if not np.isfinite(log_likelihood).all():
            raise InputError(
                "Some row has probability 0, or an invalid density, under a draw of the model, so it cannot be "
                "scored. Check the rows against the model's zeros and fixed values.",
                cause="unscorable row",
            )
        log_likelihood = log_likelihood * np.minimum(row_weight, 1)[:, None]
        log_weights, pareto_k = np.empty(log_likelihood.shape), np.full(len(log_likelihood), np.nan)
        varies = np.ptp(log_likelihood, axis=1) >= _FLAT
        log_weights[~varies] = log_softmax(-log_likelihood[~varies], axis=1)
        if varies.any():
            rows = log_likelihood[varies]
            self.relative_ess = self.relative_ess or self._mixing(rows)
            log_weights[varies], pareto_k[varies] = pareto_smoothed(rows, self.relative_ess)
        return log_weights, pareto_k

    def joined(self, parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]], weight: np.ndarray) -> Pointwise:
        elpd, pareto_k, in_sample = map(np.concatenate, zip(*parts, strict=True))
        return Pointwise(elpd, in_sample, pareto_k, min(1 - 1 / np.log10(max(self.n_draws, LEAST_DRAWS)), 0.7), weight)

    def _mixing(self, rows: np.ndarray) -> float:
        ess = chain_statistics(rows[:: 1 + len(rows) // 20].T.reshape(*self.shape, -1))["ess_bulk"]
        return float(np.clip(np.nan_to_num(np.median(ess), nan=np.inf) / self.n_draws, 0.01, 1))


def _log_mean(logs: np.ndarray) -> np.ndarray:
    return log_sum(logs, 1) - np.log(logs.shape[1])


def independent_blocks(fit: Fit, data: Data) -> Iterator[np.ndarray]:
    """Log likelihoods of shape (row, sample)."""
    draws, n_rows = fit.result.flat(), len(data.weight)
    size = n_rows if n_rows <= 2 * _BLOCK_ROWS else _BLOCK_ROWS  # a small table has the kernel of to_arviz
    for start in range(0, n_rows, size):
        yield fit.model.pointwise(fit, take(data, slice(start, start + size)), draws).T.copy()


def _dependent_blocks(model: ProgramEstimator, fit: Fit, data: Data) -> Iterator[np.ndarray]:
    """The same where a row needs its neighbours: they are scored too, a few draws at a time, and then dropped."""
    draws, n_draws, n_rows = fit.result.flat(), fit.result.n_draws, len(data.weight)
    cuts = np.append(np.flatnonzero(data.y[:, 0]) if isinstance(model, HiddenMarkovModel) else 0, n_rows)
    size = max(1, _HELD_VALUES // n_draws)
    for start in range(0, n_rows, size):
        stop = min(start + size, n_rows)
        first, last = cuts[cuts <= start].max(), cuts[cuts >= stop].min()
        context, step = take(data, slice(first, last)), max(1, _HELD_VALUES // (4 * (last - first)))
        held = np.empty((stop - start, n_draws))
        for i in range(0, n_draws, step):
            some = {site: value[i : i + step] for site, value in draws.items()}
            held[:, i : i + step] = fit.model.pointwise(fit, context, some)[:, start - first : stop - first].T
        yield from (held[i : i + _BLOCK_ROWS].copy() for i in range(0, len(held), _BLOCK_ROWS))
        del held  # before the next is allocated
