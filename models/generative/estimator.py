"""What a model of whole rows adds to their memberships: densities, imputation, synthetic rows and profiles."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Self, TypeVar

import jax
import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_count, position, tails
from pgm.core.beliefs import check_beliefs
from pgm.core.errors import InputError, listing
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Array, Sites
from pgm.core.row_wise import row_wise
from pgm.core.schema import Schema
from pgm.core.settings import Method, settings_for
from pgm.core.sources import Rows, Source
from pgm.core.tables import Matrix, Table, dense
from pgm.core.targets import UNLABELLED
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Gaussian, Independent, Population, block_rows, draw_levels, log_means, map_rows, pad, take

from ..shared.classifier import Classifier, Memberships, refuse_impossible
from ..shared.definition import Problem
from ..shared.estimator import Encoding
from ..shared.filling import with_rows
from ..shared.fitted import Fit, Stated, class_sites
from ..shared.many_rows import Scores, Shortcut, answer_rows
from ..shared.readers import Reader, Survey
from ..shared.streaming import Merging
from .gaussians import GAUSSIANS
from .grouped import Grouped
from .inputs import with_inputs
from .labelled import Labelled
from .priors import Groups
from .reader import ClassReader, Families

G = TypeVar("G", bound=Grouped)
L = TypeVar("L", bound=Labelled)


class Generative(Memberships[G]):
    """An estimator of independent rows that fall into groups."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @row_wise
    def score_samples(self, X: TableLike, *, exact: bool = False) -> np.ndarray:
        """The log density of what is observed in each row, averaged over the posterior if there is one.

        Parameters
        ----------
        X : table of shape (rows, columns)
        exact : bool
            As for :meth:`predict_proba`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        population = self._population

        def in_full(rows: Matrix) -> np.ndarray:
            size = _joint_scores(population).block_size(rows)
            return map_rows(lambda block: _log_total(population.log_joint(block)), rows, size=size)

        shortcut = self._joint_shortcut(self._fitted, lambda log_joint: special.logsumexp(log_joint, 1))
        return answer_rows(self._read(X).X, in_full, shortcut if population.by_draw and not exact else None)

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
            The number of tables to fill at random, for multiple imputation. By default a gap gets its conditional
            mean (rounded, for a count) or its most probable level.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        table or list of tables
            In the form of ``X``; a list if ``draws`` is given.
        """
        population, rng, given = self._population, self._rng(random_state), self._rows(X, y)
        data, fit = self._encode(given), self._fitted
        rows = np.flatnonzero(np.isnan(data.X.sum(1)))
        picks = rng.integers(population.n_draws, size=(0 if draws is None else check_count("draws", draws), 1))
        # All rows of a table follow one draw, or the tables would not differ by its uncertainty.
        sources = [fit.model.population(fit, take(fit.result.flat(), pick)) for pick in picks] or [population]
        filled: list[list[Matrix]] = [[data.X[:0]] for _ in sources]
        size = block_rows(population.row_cost)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            block = dense(data.X[some])
            labels = None if data.y is None else data.y[some]
            refuse_impossible(shares := _responsibilities(population, block, labels), given.table, some)
            for pieces, own in zip(filled, sources, strict=True):
                if draws is None:
                    pieces.append(own.best_guess(block, shares))
                else:
                    groups = draw_levels(rng, _responsibilities(own, block, labels)[:, 0])
                    pieces.append(own.draw(block, groups, 0, rng))
        tables = [with_rows(fit.encoding.schema, given.table, data.X, rows, pieces) for pieces in filled]
        return tables[0] if draws is None else tables

    @in_float64
    def sample(
        self,
        n: int = 1,
        given: Hashable = None,
        evidence: Mapping[Hashable, object] | None = None,
        random_state: Seed = None,
    ) -> tuple[TableLike, np.ndarray]:
        """Synthetic rows, with the parameters' uncertainty if there is a posterior.

        Parameters
        ----------
        n : int
        given : optional
            The class or component to draw from.
        evidence : dict, optional
            Column name to the value that every row is to have. It must give any predictors and covariates.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        X : table of shape (n, columns)
            In the training data's form.
        labels : ndarray of shape (n,)
        """
        population, encoding, rng = self._population, self._fitted.encoding, self._rng(random_state)
        shares = _shares_given(population, encoding, row := _evidence_row(encoding, evidence), given).ravel()
        _check_sample_fits(encoding.schema, check_count("n", n))
        return _sample(
            population, encoding, np.broadcast_to(row, (n, len(row))), rng.choice(len(shares), n, p=shares), rng
        )

    @in_float64
    def profile(self, given: Hashable = None, prob: float = 0.9) -> pd.DataFrame:
        """The typical member of a class or component, with any predictors and covariates at their mean.

        Parameters
        ----------
        given : optional
            Its label. By default all are taken together.
        prob : float
            The share of individuals that an interval holds.

        Returns
        -------
        DataFrame
            A numeric column has its predictive ``mean`` and the interval ``low`` to ``high``. A categorical one has a
            row ``column[level]`` for each level, with its probability.
        """
        encoding, population = self._fitted.encoding, self._population
        shares = _shares_given(population, encoding, np.full(len(encoding.schema.names), np.nan), given)
        return profile_table(population, encoding.schema, shares, prob, encoding.given)

    @property
    def _population(self) -> Population:
        return self._fitted.model.predictive(self._fitted)

    def _scores_by_draw(self, fit: Fit[G]) -> Scores:
        return _joint_scores(fit.model.population(fit, fit.result.flat()))

    def _joint_shortcut(self, fit: Fit[G], finish: Callable[[np.ndarray], np.ndarray]) -> Shortcut:
        """To a function of the log of each group's mean weight times density, shape (rows, groups)."""

        def under(draws: Sites) -> Scores:
            return self._scores_under(fit, draws).then(lambda shared: shared + np.log(shared.shape[1]))

        summary = (lambda rows: finish(log_means(rows))) if fit.model.has_linear_scores else None
        return Shortcut(fit.result.flat(), under, summary)

    def _sample_prior(self, problem: Problem[G], n: int, rng: np.random.Generator) -> tuple[TableLike, np.ndarray]:
        size = sum(np.prod(prior.shape()) for prior in problem.model.priors.values())
        draws = problem.model.draw_prior(problem, problem.data, int(np.clip(2e7 // size, 1, n)), rng)
        population, encoding, data = problem.model.population(problem, draws), problem.encoding, problem.data
        _check_sample_fits(encoding.schema, n)
        if not encoding.given:
            blank = np.broadcast_to(np.nan, (n, len(encoding.schema.names)))
            shares = _shares_given(population, encoding, blank[0], None).ravel()
            return _sample(population, encoding, blank, rng.choice(len(shares), n, p=shares), rng)
        rows = data.X[rng.choice(len(data.X), n, p=data.weight / data.weight.sum())]  # for their predictors
        rows[:, np.setdiff1d(range(len(encoding.schema.names)), encoding.given)] = np.nan
        blocks = np.split(rows, range(size := block_rows(population.row_cost), n, size))
        components = [
            draw_levels(rng, _responsibilities(population, own, None).reshape(len(own), -1)) for own in blocks
        ]
        return _sample(population, encoding, rows, np.concatenate(components), rng)


class GenerativeClassifier(Generative[L], Classifier[L], Merging[L]):
    """A subclass names its ``_definition``, and the ``_families`` of its columns."""

    forgetting: float
    _definition: type[L]

    @property
    def class_prior_(self) -> np.ndarray:
        """The probability of each class."""
        return self.params_["class_prob"]

    @property
    def class_count_(self) -> np.ndarray:
        """The total weight of each class's labelled rows."""
        return self._past().statistics.counts[:-1].copy()

    def _families(self) -> tuple[Families, Gaussian]:
        """Those that were asked for, and the one that the Gaussian columns have together."""
        raise NotImplementedError

    def _reader(self, classes: VectorLike | None = None) -> ClassReader:
        return ClassReader(type(self).__name__, self.forgetting, *self._families(), classes)

    def _encoder(self) -> ClassReader:
        gaussian = GAUSSIANS["full" if self._fitted.encoding.families is None else "diag"]
        return ClassReader(type(self).__name__, 0.0, None, gaussian)

    def _add(self, batch: Source[Rows], reader: Reader) -> Self:
        return super()._add(batch, reader.replace(stated=self._stated(settings_for(self.method))))

    def _model(self, survey: Survey, stated: Stated) -> L:
        encoding, reader = survey.digest.encoding, self._reader()
        classes = np.asarray(encoding.classes)
        assignment, compact = Independent(len(classes), "class_prob"), reader.gaussian.joint
        groups = Groups(assignment, classes, "class", encoding.schema, stated, stated.claims(), compact)
        tables = groups.weights_prior("Prevalence rules out the class {labels}, but {@y} has it.")
        return self._definition(**groups.model_arguments(reader.parts(encoding), survey.digest.statistics, tables))

    def _stated(self, settings: Method) -> Stated:
        beliefs = check_beliefs(self.beliefs, self._accepted_beliefs, type(self).__name__)
        return Stated(beliefs, *class_sites(self.priors, self.fixed), settings)

    def _scores(self, fit: Fit[L]) -> Scores:
        return _joint_scores(fit.model.predictive(fit))

    def _predictive_shortcut(self, fit: Fit[L], from_logs: Callable[[np.ndarray], np.ndarray]) -> Shortcut | None:
        if not fit.model.is_coupled(fit):
            return None
        return self._joint_shortcut(fit, lambda log_joint: from_logs(special.log_softmax(log_joint, 1)))


def profile_table(
    population: Population, schema: Schema, shares: np.ndarray, prob: float, given: Collection[int] = ()
) -> pd.DataFrame:
    """The typical row of a population whose components have these shares, without the ``given`` columns."""
    found = population.profile(shares, tails(prob))
    rows = {}
    for j, name in enumerate(schema.names):
        if j in given:
            continue
        if schema.domains[j] not in ("category", "binary"):
            rows[name] = found.get(j, [population.blank_row[j]] * 3)
            continue
        probs = found.get(j, np.arange(len(schema.levels_of(j))) == population.blank_row[j])
        rows |= {f"{name}[{level}]": [p, np.nan, np.nan] for level, p in zip(schema.levels_of(j), probs, strict=False)}
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=["mean", "low", "high"], dtype=float)


def memberships(population: Population, X: np.ndarray) -> np.ndarray:
    """Each encoded row's probability of each group."""
    size = block_rows(population.row_cost)
    return np.vstack([_responsibilities(population, X[at : at + size], None).sum(1) for at in range(0, len(X), size)])


def _joint_scores(population: Population) -> Scores:
    return Scores(population.log_joint, population.row_cost, population.sparse_cost)


@jax.jit
def _log_total(scores: Array) -> jax.Array:
    return jax.nn.logsumexp(scores, (1, 2))


def _responsibilities(population: Population, X: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """Each component's share of each row, shape (rows, draws or 1, classes). NaN for an impossible row."""
    if np.isnan(X).all():
        with np.errstate(divide="ignore"):
            scores = np.log(population.weights[None].repeat(len(X), 0))
    else:
        scores = np.asarray(population.log_joint(pad(X, block_rows(population.row_cost))))[: len(X)]
    if labels is not None:
        labels = labels[:, None, None]
        scores = np.where((labels == np.arange(scores.shape[2])) | (labels == UNLABELLED), scores, -np.inf)
    with np.errstate(invalid="ignore"):
        return special.softmax(scores, (1, 2))


def _shares_given(population: Population, encoding: Encoding, row: np.ndarray, given: Hashable) -> np.ndarray:
    assert encoding.classes is not None
    label = None if given is None else np.array([position(given, encoding.classes, "class")])
    (shares,) = _responsibilities(population, row[None], label)
    if np.isnan(shares).any():
        raise InputError("The class and evidence that were given have probability 0 under the model.")
    return shares


def _evidence_row(encoding: Encoding, evidence: Mapping[Hashable, object] | None) -> np.ndarray:
    schema = encoding.schema
    row = np.full(len(schema.names), np.nan) if evidence is None else schema.encode_row(evidence)
    if lacking := [schema.names[j] for j in encoding.given if np.isnan(row[j])]:
        raise InputError(
            "{columns} is not modelled, so {argument} must give its value. To simulate at many values, call impute "
            "with draws on rows that hold only those.",
            cause="missing column",
            argument="evidence",
            column=lacking[0],
            columns=listing(lacking),
        )
    if not (evidence and encoding.given):
        return row
    cells = pd.DataFrame([[evidence.get(name) for name in schema.names]], ["evidence"], list(schema.names))
    return with_inputs(encoding, row[None], Table(cells), "the model")[0]


def _check_sample_fits(schema: Schema, n: int) -> None:
    check_fits(n * (1 if schema.form == "sparse" else 3 * len(schema.names)), f"{n} rows", "Ask for fewer at a time.")


def _sample(
    population: Population, encoding: Encoding, rows: np.ndarray, components: np.ndarray, rng: np.random.Generator
) -> tuple[TableLike, np.ndarray]:
    """The rows with their gaps filled from these components, and their labels."""
    assert encoding.classes is not None
    schema, size = encoding.schema, block_rows(rows.shape[1])
    keep: Callable[[np.ndarray], Matrix] = sparse.csr_array if schema.form == "sparse" else np.asarray
    draws = rng.integers(population.n_draws, size=len(rows))
    blocks = (slice(start, start + size) for start in range(0, len(rows), size))
    pieces = [keep(population.draw(rows[at], components[at], draws[at], rng)[:, : len(schema.names)]) for at in blocks]
    X = sparse.vstack(pieces, format="csr") if schema.form == "sparse" else np.vstack(pieces)
    return schema.decode(X), encoding.classes[components % len(encoding.classes)]
