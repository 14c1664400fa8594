"""What a fitted autoencoder answers about a table."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpyro import handlers
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_count, position
from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.precision import detached, in_float64
from pgm.core.records import Array
from pgm.core.row_wise import row_wise
from pgm.core.sources import Rows
from pgm.core.tables import Table
from pgm.core.targets import UNLABELLED, encode_labels
from pgm.core.types import TableLike, VectorLike
from pgm.inference import (
    DRAWS,
    SEED,
    Autoencoder,
    Data,
    block_rows,
    completions,
    in_precision,
    latent_means,
    log_densities,
    log_probabilities,
    map_rows,
    pad,
    random_seed,
    reconstructions,
    simulated,
)

from ..shared.filling import with_rows
from ..shared.supervised import ReadsLabels
from .fitting import DeepFit
from .reading import blocks, decoded, encoded

Kernel = Callable[[Autoencoder, Array, Array], Array]  # of the rows as the guide sees them, and as they are


class Autoencoding(TransformerMixin, ReadsLabels):
    """A classifier by its guide, and a model of its columns by its program."""

    random_state: Seed
    _fitted: DeepFit

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def class_prior_(self) -> np.ndarray:
        """The probability of each class."""
        return np.array(self._fitted.model.class_prob, float)

    @property
    def diagnostics_(self) -> dict[str, Any]:
        """ "problems" and "notes"; and by step, the bound of a row ("trace", "feature_trace") and the "label_trace"."""
        return dict(self._fitted.diagnostics)

    @property
    def converged_(self) -> bool:
        """Whether training reported no problem."""
        return not self.diagnostics_["problems"]

    @property
    def n_iter_(self) -> int:
        """The steps of both stages, in the last call."""
        return self.diagnostics_["n_iter"]

    @row_wise
    def predict(self, X: TableLike) -> np.ndarray:
        """The most probable label of each row.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        best = self.predict_log_proba(X).argmax(1)
        return self.classes_[best]

    @row_wise
    def predict_proba(self, X: TableLike) -> np.ndarray:
        """The guide's probability of each class, averaged over the features and over any gaps.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return np.exp(self.predict_log_proba(X))

    @row_wise
    def predict_log_proba(self, X: TableLike) -> np.ndarray:
        """The logarithm of :meth:`predict_proba`, accurate where that underflows.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return self._by_row(self._table(X), lambda model, seen, _: log_probabilities(model, seen))

    @row_wise
    def transform(self, X: TableLike) -> np.ndarray:
        """The mean of z, which is what sets a row apart within its class.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, latent_size)
            Dimensions beyond the number of features or columns stay at their prior mean, 0.
        """
        means = self._by_row(self._table(X), lambda model, seen, _: latent_means(model, seen))
        return np.pad(means, ((0, 0), (0, self._fitted.latent_size - means.shape[1])))

    @row_wise
    def score_samples(self, X: TableLike, *, num_draws: int = 256) -> np.ndarray:
        """An importance-weighted lower bound on the log density of what is observed in each row.

        Parameters
        ----------
        X : table of shape (rows, columns)
        num_draws : int
            Of the latent values, rounded up to a multiple of 64. With more, the bound rises toward the density.

        Returns
        -------
        ndarray of shape (rows,)
        """
        rounds, log_unit = -(-check_count("num_draws", num_draws) // DRAWS), np.log(self._fitted.scaling.unit)

        def kernel(model: Autoencoder, seen: Array, cells: Array) -> Array:
            steps = log_unit + np.log(model.cells.steps)
            return np.asarray(log_densities(model, seen, cells, rounds)) - ~np.isnan(cells) @ steps

        return self._by_row(self._table(X), kernel)

    @in_float64
    def reconstruct(self, X: TableLike, given: Hashable = None) -> TableLike:
        """Each row as the model redraws it: the decoder's mean at the row's own z.

        Parameters
        ----------
        X : table of shape (rows, columns)
        given : optional
            A label. The rows then keep their style, and take this class.

        Returns
        -------
        table of shape (rows, columns)
            In the training data's form. A text or boolean column has its most probable value.
        """
        fit, table = self._fitted, self._table(X)
        label = None if given is None else np.asarray(position(given, self.classes_, "class"))
        cells = self._by_row(table, lambda model, seen, _: reconstructions(model, seen, label))
        redrawn = decoded(fit.encoding.schema, fit.scaling.columns(cells))
        return redrawn.set_axis(table.index) if isinstance(redrawn, pd.DataFrame) else redrawn

    @in_float64
    def sample(self, n: int = 1, given: Hashable = None, *, random_state: Seed = None) -> tuple[TableLike, np.ndarray]:
        """Synthetic rows.

        Parameters
        ----------
        n : int
        given : optional
            The class to draw from.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        X : table of shape (n, columns)
            In the training data's form.
        labels : ndarray of shape (n,)
        """
        fit, rng, prior = self._fitted, self._rng(random_state), self.class_prior_
        check_fits(3 * check_count("n", n) * self.n_features_in_, f"{n} rows", "Ask for fewer at a time.")
        if given is None:
            y = rng.choice(len(prior), n, p=prior / prior.sum())
        else:
            y = np.full(n, position(given, self.classes_, "class"))
        return decoded(fit.encoding.schema, self._simulated(y, rng)), self.classes_[y]

    @in_float64
    def impute(
        self, X: TableLike, y: VectorLike | None = None, *, draws: int | None = None, random_state: Seed = None
    ) -> TableLike | list[TableLike]:
        """``X`` with its gaps filled, given the rest of each row.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array of shape (rows,), optional
            The labels that are known.
        draws : int, optional
            The number of tables to fill at random. By default a gap gets its mean, or its most probable level.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        table or list of tables
            In the form of ``X``; a list if ``draws`` is given.
        """
        fit, model, rng, given = self._fitted, self._model(), self._rng(random_state), self._rows(X, y)
        data, n_tables = self._encode(given), 1 if draws is None else check_count("draws", draws)
        rows, size = np.flatnonzero(np.isnan(data.X).any(1)), self._block_rows
        filled = [[data.X[:0]] for _ in range(n_tables)]
        for some in np.split(rows, range(size, len(rows), size)) if len(rows) else ():
            block = pad(fit.scaling.cells(data.X[some]), size), pad(data.y[some], size)
            for i, pieces in enumerate(filled):
                if i % DRAWS == 0:
                    drawn, mean = map(np.asarray, completions(model, *block, random_seed(rng) if draws else SEED))
                    drawn = np.take_along_axis(drawn, rng.random((DRAWS, size, 1)).argsort(0), 0)
                X_new = fit.scaling.columns((drawn[i % DRAWS] if draws else mean)[: len(some)])
                pieces.append(np.where(fit.encoding.schema.domains == "binary", X_new.round(), X_new))
        tables = [with_rows(fit.encoding.schema, given.table, data.X, rows, pieces) for pieces in filled]
        return tables if draws else tables[0]

    @in_float64
    def program(self, X: TableLike, y: VectorLike | None = None) -> Callable[[], None]:
        """The NumPyro model with its trained networks, bound to these rows. Its site ``x`` holds them standardised.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array of shape (rows,), optional
            A label for every row. Without them, ``y`` is a latent site.

        Returns
        -------
        callable
            A function of no arguments.
        """
        model, cells, labels = self._bound(X, y)
        return functools.partial(model.program, cells, labels)

    @in_float64
    def guide(self, X: TableLike, y: VectorLike | None = None) -> Callable[[], None]:
        """The NumPyro guide of :meth:`program`.

        Parameters
        ----------
        X, y
            As for :meth:`program`.

        Returns
        -------
        callable
            A function of no arguments.
        """
        model, cells, labels = self._bound(X, y)
        return handlers.block(
            functools.partial(model.guide, cells, labels), lambda site: site.get("is_observed", False)
        )

    def _bound(self, X: TableLike, y: VectorLike | None) -> tuple[Autoencoder, np.ndarray, np.ndarray | None]:
        data = self._encode(self._rows(X, y))
        if y is not None and (data.y < 0).any():
            template = "{@y} has a missing label. Bind the labelled rows with {@y}, and the others without."
            raise InputError(template, cause="missing label", argument="y")
        return detached(self._fitted.model), self._fitted.scaling.cells(data.X), None if y is None else data.y

    def _encode(self, rows: Rows) -> Data:
        X = encoded(self._fitted.encoding.schema, rows.table, slice(None))
        return Data(X, labels_of(rows, self.classes_), rows.weight)

    def _model(self) -> Autoencoder:
        return jax.device_put(in_precision(self._fitted.model, np.float64))

    @property
    def _block_rows(self) -> int:
        return min(block_rows(DRAWS * max(max(own.shape) for own in self._fitted.model.decoder.weights) / 4), 64)

    def _simulated(self, y: np.ndarray, rng: np.random.Generator, mean: bool = False) -> np.ndarray:
        model, size = self._model(), block_rows(self.n_features_in_ + 1024)
        pieces = [
            np.asarray(simulated(model, pad(own, size), random_seed(rng))[mean])[: len(own)]
            for own in np.split(y, range(size, len(y), size))
        ]
        return self._fitted.scaling.columns(np.vstack(pieces))

    def _by_row(self, table: Table, kernel: Kernel) -> np.ndarray:
        fit, model, size = self._fitted, self._model(), self._block_rows

        def of_complete(cells: Array) -> Array:
            return kernel(model, cells[None], cells)

        def of_gappy(cells: Array) -> Array:
            return kernel(model, completions(model, cells, np.full(size, UNLABELLED, np.int32), SEED)[0], cells)

        def of_block(rows: slice) -> np.ndarray:
            cells = fit.scaling.cells(encoded(fit.encoding.schema, table, rows))
            has_gap = np.isnan(cells).any(1)
            groups = (of_complete, cells[~has_gap]), (of_gappy, cells[has_gap])
            found = np.concatenate([map_rows(function, own, size=size) for function, own in groups if len(own)])
            return found[np.argsort(np.argsort(has_gap, kind="stable"))]

        values = np.concatenate([of_block(rows) for rows in blocks(table)])
        if (is_lost := np.isnan(values).reshape(len(values), -1).any(1)).any():
            template = "The values in {row} are too far from those of the training rows for the networks. Check them."
            raise InputError(template, cause="overflow", row=table.row_name(int(is_lost.argmax())))
        return values


def labels_of(rows: Rows, classes: np.ndarray) -> np.ndarray:
    if rows.y is None:
        return np.full(len(rows.table), UNLABELLED, np.int32)
    return encode_labels(rows.y, classes, rows.table, allow_missing=True)
