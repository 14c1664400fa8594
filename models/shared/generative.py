"""What a model of p(x, y) adds to a classifier: densities, imputation, synthetic rows and profiles."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import sparse, special

from pgm.core.arguments import Seed, check_count, position, tails
from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.priors import site_mapping
from pgm.core.records import Sites
from pgm.core.row_wise import row_wise
from pgm.core.schema import Schema
from pgm.core.tables import Matrix, Table, dense
from pgm.core.targets import UNLABELLED, encode_labels, read_rows
from pgm.inference import Data, Population, block_rows, draw_levels, map_rows, pad

from ..base import Encoding
from ..legacy import LegacyEstimator
from ..problem import Fit, Problem
from .classifier import Classifier, Scores, refuse_impossible


class GenerativeClassifier(Classifier, LegacyEstimator):
    """A subclass provides ``_population``."""

    _likelihood_name = "joint"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @row_wise
    def score_samples(self, X: Any) -> np.ndarray:
        """The log density of what is observed in each row, averaged over the posterior if there is one."""
        population, X = self._population(self._fitted), self._read(X, None).X
        return map_rows(lambda block: _log_total(population.log_joint(block)), X, size=block_rows(population.row_cost))

    @in_float64
    def impute(self, X: Any, y: Any = None, *, draws: int | None = None, random_state: Seed = None) -> Any:
        """``X`` with its gaps filled, given the rest of each row and its label if ``y`` is passed.

        A gap gets its conditional mean (rounded, for a count) or its most probable level. With ``draws=m``
        the result is a list of ``m`` tables filled at random, for multiple imputation.
        """
        fit, rng, (table, labels, weight) = self._fitted, self._rng(random_state), read_rows(X, y)
        data, population = self._encode(fit.encoding, table, labels, weight), self._population(fit)
        rows = np.flatnonzero(np.isnan(data.X.sum(1)))
        picks = [None] if draws is None else rng.integers(population.n_draws, size=check_count("draws", draws))
        filled: list[list[Matrix]] = [[data.X[:0]] for _ in picks]
        size = block_rows(population.row_cost)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            block = dense(data.X[some])
            shares = _responsibilities(population, block, None if data.y is None else data.y[some])
            refuse_impossible(shares, table, some)
            for pieces, pick in zip(filled, picks, strict=True):
                if pick is None:
                    pieces.append(population.best_guess(block, shares))
                else:
                    pieces.append(population.draw(block, draw_levels(rng, shares.reshape(len(some), -1)), pick, rng))
        tables = [with_rows(fit.encoding.schema, table, data.X, rows, pieces) for pieces in filled]
        return tables[0] if draws is None else tables

    @in_float64
    def sample(
        self, n: int = 1, given: Any = None, evidence: Mapping[Hashable, Any] | None = None, random_state: Seed = None
    ) -> tuple[Any, np.ndarray]:
        """Synthetic rows and their labels, in the training data's form.

        Parameters
        ----------
        n : int
        given : optional
            The class to draw from.
        evidence : dict, optional
            Column name to the value that every row is to have.
        random_state : int or Generator, optional
            By default the estimator's own.
        """
        fit = self._fitted
        return _sample(
            self._population(fit), fit.encoding, check_count("n", n), given, evidence, self._rng(random_state)
        )

    @in_float64
    def profile(self, given: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """The typical member of a class, or of all classes.

        A numeric column has its predictive ``mean`` and the interval ``low`` to ``high`` that holds ``prob``
        of individuals. A categorical one has a row ``column[level]`` for each level, with its probability.
        """
        encoding, population = self._fitted.encoding, self._population(self._fitted)
        shares = _shares_given(population, encoding, np.full(len(encoding.schema.names), np.nan), given)
        return profile_table(population, encoding.schema, shares, prob)

    def _population(self, fit: Fit | Problem, draws: Sites | None = None) -> Population:
        """The predictive distribution of the fit; or, given draws, the mixture with a component for each."""
        raise NotImplementedError

    def _scores(self, fit: Fit) -> Scores:
        population = self._population(fit)
        return Scores(population.log_joint, population.row_cost)

    def _scores_by_draw(self, fit: Fit) -> Scores:
        population = self._population(fit, fit.result.flat())
        return Scores(population.log_joint, population.row_cost)

    def _log_likelihood(self, fit: Fit, data: Data, draws: Sites) -> np.ndarray:
        """The program's, in a tenth of the time. A row without a label has its class summed out."""
        population = self._population(fit, draws)

        def joint(X: Matrix, labels: np.ndarray) -> jax.Array:
            return _log_labelled(population.log_joint(X), labels)

        labels = np.full(len(data.weight), UNLABELLED) if data.y is None else data.y
        return map_rows(joint, data.X, labels, size=block_rows(population.row_cost)).T

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        assert encoding.classes is not None
        labels = None if y is None else encode_labels(y, encoding.classes, table, allow_missing=True)
        return Data(encoding.schema.encode(table, owner=type(self).__name__), labels, weight)

    def _priors_and_fixed(self) -> tuple[Any, Any]:
        if self.priors is None or isinstance(self.priors, Mapping):
            return super()._priors_and_fixed()
        # scikit-learn's meaning of priors: the class probabilities themselves.
        fixed = site_mapping("fixed", self.fixed)
        if "class_prob" in fixed:
            raise InputError("priors and fixed['class_prob'] both give the class probabilities. Keep one.")
        return {}, fixed | {"class_prob": self.priors}

    def _sample_prior(self, problem: Problem, n: int, rng: np.random.Generator) -> Any:
        size = sum(np.prod(prior.shape()) for prior in problem.model.priors.values())
        draws = self._draw_prior(problem, problem.data, int(np.clip(2e7 // size, 1, n)), rng)
        return _sample(self._population(problem, draws), problem.encoding, n, None, None, rng)


def profile_table(population: Population, schema: Schema, shares: np.ndarray, prob: float) -> pd.DataFrame:
    """The typical row of a population whose components have these shares."""
    found = population.profile(shares, tails(prob))
    rows = {}
    for j, name in enumerate(schema.names):
        if schema.domains[j] not in ("category", "binary"):
            rows[name] = found.get(j, [population.blank_row[j]] * 3)
            continue
        probs = found.get(j, np.arange(len(schema.levels_of(j))) == population.blank_row[j])
        rows |= {f"{name}[{level}]": [p, np.nan, np.nan] for level, p in zip(schema.levels_of(j), probs, strict=False)}
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=["mean", "low", "high"], dtype=float)


def with_rows(schema: Schema, table: Table, X: Matrix, rows: np.ndarray, pieces: list[Matrix]) -> Any:
    """The user's table with the gaps of some rows filled. Everything else stays as it was."""
    order = schema.match(table, "the model") if table.form == "frame" else np.arange(X.shape[1])
    values, filled = table.values.copy(), np.vstack([dense(piece) for piece in pieces])
    if table.form == "sparse":
        coo = values.tocoo()
        gaps = np.isnan(coo.data)
        for j in np.unique(coo.col[gaps]):
            own = gaps & (coo.col == j)
            values.data[own] = schema.decode_column(j, filled[np.searchsorted(rows, coo.row[own]), j])
        return values
    frame = pd.DataFrame(values)
    for j in np.flatnonzero(np.isnan(dense(X[rows])).any(0)).tolist():
        column = table.column(order[j])
        gaps = column.isna().to_numpy()  # a level unseen in training is the user's value, and stays
        frame.isetitem(order[j], filled_column(column, gaps, schema.decode_column(j, filled[gaps[rows], j])))
    return frame if table.form == "frame" else frame.to_numpy(copy=True)


def filled_column(column: pd.Series, gaps: np.ndarray, values: Any) -> Any:
    """The column keeps its type if the new values fit it."""
    cells = column.to_numpy(dtype=object, copy=True)
    cells[gaps] = np.asarray(values, dtype=object)
    merged = pd.Series(cells).infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype):
        new = [level for level in merged.dropna().unique() if level not in column.cat.categories]
        return merged.astype(column.cat.add_categories(new).dtype).array
    fits = column.dtype.kind == merged.dtype.kind != "O"
    return (merged.astype(column.dtype) if fits else merged).array


@jax.jit
def _log_total(scores: jax.Array) -> jax.Array:
    return jax.nn.logsumexp(scores, (1, 2))


@jax.jit
def _log_labelled(scores: jax.Array, labels: jax.Array) -> jax.Array:
    """Each draw is a component of the population, whose weight is taken out again."""
    labels = labels[:, None, None]
    possible = (labels == np.arange(scores.shape[2])) | (labels == UNLABELLED)
    return jax.nn.logsumexp(scores, 2, where=possible) + np.log(scores.shape[1])


def _responsibilities(population: Population, X: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """Each component's share of each row, shape (rows, draws or 1, classes). NaN for an impossible row."""
    if np.isnan(X).all():
        with np.errstate(divide="ignore"):
            scores = np.log(population.class_prob[None].repeat(len(X), 0))
    else:
        scores = np.asarray(population.log_joint(pad(X, block_rows(population.row_cost))))[: len(X)]
    if labels is not None:
        labels = labels[:, None, None]
        scores = np.where((labels == np.arange(scores.shape[2])) | (labels == UNLABELLED), scores, -np.inf)
    with np.errstate(invalid="ignore"):
        return special.softmax(scores, (1, 2))


def _shares_given(population: Population, encoding: Encoding, row: np.ndarray, given: Any) -> np.ndarray:
    assert encoding.classes is not None
    label = None if given is None else np.array([position(given, encoding.classes, "class")])
    (shares,) = _responsibilities(population, row[None], label)
    if np.isnan(shares).any():
        raise InputError("The class and evidence that were given have probability 0 under the model.")
    return shares


def _sample(
    population: Population, encoding: Encoding, n: int, given: Any, evidence: Any, rng: np.random.Generator
) -> tuple[Any, np.ndarray]:
    assert encoding.classes is not None
    schema = encoding.schema
    row = np.full(len(schema.names), np.nan) if evidence is None else schema.encode_row(evidence)
    shares = _shares_given(population, encoding, row, given).ravel()
    keep: Callable[[np.ndarray], Matrix] = sparse.csr_array if schema.form == "sparse" else np.asarray
    check_fits(n * (1 if schema.form == "sparse" else 3 * len(row)), f"{n} rows", "Ask for fewer at a time.")
    components, draws = rng.choice(len(shares), n, p=shares), rng.integers(population.n_draws, size=n)
    size = block_rows(len(row))
    pieces = [
        keep(population.draw(np.tile(row, (len(own), 1)), own, draws[start : start + size], rng))
        for start in range(0, n, size)
        for own in [components[start : start + size]]
    ]
    X = sparse.vstack(pieces, format="csr") if schema.form == "sparse" else np.vstack(pieces)
    return schema.decode(X), encoding.classes[components % len(encoding.classes)]
