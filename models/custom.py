"""Estimators for a user's own ``Model``."""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from pgm.core.arguments import Seed, invalid
from pgm.core.beliefs import Belief, Effect
from pgm.core.errors import InputError, collecting_warnings, plain
from pgm.core.precision import detached, to_host
from pgm.core.priors import Priors, unwrap
from pgm.core.records import Array, Sites
from pgm.core.settings import MAP, Method
from pgm.core.sources import Rows, Source
from pgm.core.tables import Matrix, Table
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, VectorLike
from pgm.core.wording import Message, Row
from pgm.inference import (
    Data,
    Model,
    Result,
    Stray,
    block_rows,
    find_optimum,
    find_stray,
    is_latent,
    is_observed,
    judge_scales,
    layout_of,
    log_likelihood,
    log_total,
    pad,
    run,
    site_graph,
    site_log_prob,
    take,
    walk,
)
from pgm.io.codec import encode

from .discriminative.effects import feature_meant, state_effect
from .discriminative.features import FeatureReader, ReadsFeatures, design_of
from .discriminative.regressor import Regressor, ResponseModel, response_distribution
from .shared.classifier import DiscriminativeClassifier
from .shared.definition import Axes, Problem
from .shared.fitted import Fit, Stated
from .shared.many_rows import Scores, Shortcut
from .shared.program import ProgramEstimator
from .shared.readers import Reader, Survey


class CustomModel(ResponseModel):
    """The user's ``own`` model, which so gains no attribute. If it ``predicts``, its rows must be independent."""

    own: Model
    predicts: bool

    independent_rows = False

    @classmethod
    def of(cls, own: Model, predicts: bool = False) -> Self:
        return cls(
            own, predicts, priors=own.priors, fixed=own.fixed, pinned=own.pinned, probabilities=own.probabilities
        )

    def program(self, X: Array, y: Array | None = None) -> None:
        self.own.program(X, y)

    def site_priors(self, data: Data | None) -> Priors:
        assert data is not None
        return _read_program(self.own.replace(fixed={}), data)

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        weight, probe = problem.data.weight, to_host(_probe(self.own, problem.data, 0.3))
        if self.predicts:
            _check_rows_apart(self.own, problem.data, probe)
        elif (weight != 1).any() and not any(value.shape[:1] == weight.shape for value in probe.observed.values()):
            template = "{argument} needs an observed site with one entry a row, and the program has none."
            raise InputError(template, cause="idle argument", argument="sample_weight")
        if not isinstance(problem.settings, MAP):
            return super().solve(problem, rng)
        optimum = find_optimum(self, problem.data, problem.settings, self.starts(problem), rng)
        return judge_scales(optimum, probe.priors).result()

    def log_priors(self, data: Data, draws: Sites) -> dict[str, np.ndarray]:
        graph = site_graph(self, data, {site: value[0] for site, value in draws.items()})
        free = self.site_priors(data).keys() - self.fixed.keys()
        top = [site for site in graph if site in free and (site in self.priors or free.isdisjoint(graph[site].parents))]
        return {site: log_total(self, data, draws, (site,)) for site in top}

    def observed(self, fit: Fit[Self], data: Data) -> Sites:
        return to_host(_observed_values(self, data, {site: value[0] for site, value in fit.result.flat().items()}))

    def axes(self, fit: Fit[Self]) -> Axes:
        dims: dict[str, Sequence[str]] = {site: list(names) for site, names in self.own.dims.items()}
        coords: dict[str, Sequence[Hashable] | np.ndarray] = {"feature": design_of(fit.encoding).names}
        if fit.encoding.classes is not None:
            coords["class"] = fit.encoding.classes
        for site in dims.keys() & fit.result.draws.keys():
            shape = fit.result.draws[site].shape[2:]
            if len(shape) != len(dims[site]) or any(
                len(coords.get(d, range(n))) != n for d, n in zip(dims[site], shape, strict=True)
            ):
                raise InputError(
                    f"The model's dims give site {site!r} the axes {dims[site]}, but it has shape {shape}."
                )
        return Axes(dims, dict(coords))


class CustomEstimator(ReadsFeatures, ProgramEstimator[CustomModel]):
    """Fit any :class:`Model` by MLE, MAP, NUTS or SVI, with summaries, ArviZ output, reports and saving.

    The program gets ``X`` as a float matrix of features, with text columns as indicators, and ``y`` as a
    float vector or ``None``. For predictions, use :class:`CustomRegressor` or :class:`CustomClassifier`.

    Parameters
    ----------
    model : Model
    missing, method, beliefs, priors, fixed, random_state
        As for :class:`LogisticRegression`. ``priors`` and ``fixed`` may name any site of the program, and
        the model's ``effects`` says which beliefs it takes.

    Examples
    --------
    >>> import numpyro, pgm
    >>> import numpyro.distributions as dist
    >>> class Center(pgm.Model):
    ...     def program(self, X, y=None):
    ...         numpyro.sample("x", dist.Normal(numpyro.sample("center", dist.Normal(0, 1)), 1), obs=X[:, 0])
    >>> pgm.CustomEstimator(Center()).fit([[1], [2], [5]]).params_["center"].round(6).item()
    2.0
    """

    _response: ClassVar[str | None] = None  # the domain of the y that it predicts

    def __init__(
        self,
        model: Model,
        *,
        missing: str = "error",
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.model = model
        self.missing = missing
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    @property
    def _accepted_beliefs(self) -> tuple[type[Belief], ...]:  # type: ignore[override]
        if not isinstance(self.model, Model):
            raise invalid("model", "an instance of a subclass of pgm.Model", self.model)
        return tuple(self.model.effects)

    def _reader(self, classes: VectorLike | None = None) -> FeatureReader:
        return FeatureReader(type(self).__name__, self.missing, self._response or "real", needs_y=bool(self._response))

    def _model(self, survey: Survey, stated: Stated) -> CustomModel:
        model, encoding, data = detached(self.model), survey.digest.encoding, survey.rows.whole
        assert encoding.design is not None and data is not None
        defaults = _read_program(model, data)
        steady = _steady(model, data, defaults)
        claims = stated.claims()
        for belief in cast(Sequence[Effect], stated.beliefs):
            site = next(site for kind, site in model.effects.items() if isinstance(belief, kind))
            prior, shape = unwrap(defaults[site]) if site in steady else None, (len(encoding.design.names),)
            if not isinstance(prior, dist.Normal) or defaults[site].shape() != shape or belief.given is not None:
                raise InputError(f"{belief} needs given=None, and site {site!r} with a normal prior for each feature.")
            loc, scale = (np.full((1, *shape), value, dtype=float) for value in (prior.loc, prior.scale))
            state_effect(belief, feature_meant(encoding.design, belief, encoding.schema), [0], site, claims, loc, scale)
            defaults[site] = dist.Normal(loc[0], scale[0])
        # A prior that depends on other sites stays in the program. The others are frozen as they are now.
        arguments = stated.settle(defaults)
        arguments["priors"] = {
            site: p for site, p in arguments["priors"].items() if site in steady or site in stated.priors
        }
        return CustomModel.of(model.replace(**arguments), bool(self._response))

    def _problem(self, reader: Reader, source: Source[Rows], survey: Survey, settings: Method) -> Problem[CustomModel]:
        problem = super()._problem(reader, source, survey, settings)
        assert source.whole is not None
        _check_indices(problem.model.own, problem.data, source.whole.table.index)
        return problem

    def _observed(self, rows: Rows) -> Data:
        data = super()._observed(rows)
        _read_program(self._fitted.model.own, data)
        _check_indices(self._fitted.model.own, data, rows.table.index)
        return data

    def _encoded(self, table: Table) -> Matrix:
        X, fit = super()._encoded(table), self._fitted
        values, size = {site: own[0] for site, own in fit.result.flat().items()}, block_rows(X.shape[1])
        for start in range(0, len(table), size):
            rows = slice(start, start + size)
            stray = find_stray(_response_parameters, (fit.model, values, pad(X[rows], size)), size)
            _refuse_stray(stray, table.index[rows])
        return X


class CustomRegressor(Regressor[CustomModel], CustomEstimator):
    """A :class:`CustomEstimator` that predicts the program's observed site "y".

    Parameters
    ----------
    model, missing, method, beliefs, priors, fixed, random_state
        As for :class:`CustomEstimator`.

    Examples
    --------
    >>> import numpyro, pgm
    >>> import numpyro.distributions as dist
    >>> class Proportional(pgm.Model):
    ...     def program(self, X, y=None):
    ...         slope = numpyro.sample("slope", dist.Normal(0, 10))
    ...         numpyro.sample("y", dist.Normal(slope * X[:, 0], 1), obs=y)
    >>> fitted = pgm.CustomRegressor(Proportional(), method="mle").fit([[1], [2]], [2, 4])
    >>> fitted.predict([[3]]).round(6).tolist()
    [6.0]
    """

    _response = "real"

    def _by_row(
        self,
        rows: Rows,
        draws: Sites,
        rng: np.random.Generator | None,
        finish: Callable[[Array], np.ndarray],
        shortcut: Shortcut | None = None,
    ) -> np.ndarray:
        with collecting_warnings():  # they come again when the rows are read for the answer
            self._encoded(rows.table)
        try:
            values = super()._by_row(rows, draws, rng, finish, shortcut)
        except NotImplementedError:
            values = np.array(np.nan)
        if np.isnan(values).any():
            raise InputError(
                "The distribution of site 'y' has no mean, or invalid parameters at these rows. Without a mean, "
                "use sample_y or predict_interval."
            )
        return values


class CustomClassifier(DiscriminativeClassifier, CustomEstimator):
    """A :class:`CustomEstimator` for labels. The program's site "y" observes positions in ``classes_``.

    Parameters
    ----------
    model, missing, method, beliefs, priors, fixed, random_state
        As for :class:`CustomEstimator`.

    Examples
    --------
    >>> import jax, numpyro, pgm
    >>> import numpyro.distributions as dist
    >>> class ProbitLink(pgm.Model):
    ...     def program(self, X, y=None):
    ...         slope = numpyro.sample("slope", dist.Normal(0, 1))
    ...         numpyro.sample("y", dist.Bernoulli(jax.scipy.special.ndtr(slope * X[:, 0])), obs=y)
    >>> pgm.CustomClassifier(ProbitLink()).fit([[-1], [2]], ["no", "yes"]).predict([[3]]).tolist()
    ['yes']
    """

    _response = "class"

    def _scores_by_draw(self, fit: Fit[CustomModel]) -> Scores:
        model, draws, labels = jax.device_put((fit.model, fit.result.flat(), np.arange(len(self.classes_))))
        cost = fit.result.n_draws * len(labels) + self.n_features_in_
        return Scores(lambda X: _label_scores(model, draws, X, labels), cost)


class _Probe(NamedTuple):
    """A program at one arbitrary point. ``ranges`` has each observed site's support, and which values lie in it."""

    priors: Priors
    ranges: dict[str, tuple[dist.constraints.Constraint, Array]]
    latent: Sites
    observed: Sites


def _check_rows_apart(model: Model, data: Data, probe: _Probe) -> None:
    """Predictions are made block by block, which is wrong if a row depends on the others."""
    if "y" not in probe.observed or not np.array_equal(probe.observed["y"], data.y):
        raise InputError("To predict, the program must observe y, unchanged, at a site named 'y'.")
    draws, rows = {site: value[None] for site, value in probe.latent.items()}, np.arange(len(data.weight))[::-2]
    among_all = log_likelihood(model, data, draws, len(data.weight))
    try:  # every other row can have the mean and the maximum of all, which copies of a row at each end have not
        independent = all(
            np.allclose(log_likelihood(model, take(data, own), draws, len(own)), among_all[:, own], equal_nan=True)
            for own in (rows, 0 * rows, 0 * rows + rows[0])
        )
    except (TypeError, ValueError):  # a site with an entry for each row no longer has the right shape
        independent = False
    if not independent:
        raise InputError(
            "In this program a row's likelihood depends on the other rows, for instance through X.mean(0) or "
            "a site with an entry for each row, so it cannot predict new ones. Make such values attributes "
            "of the model, or use CustomEstimator."
        )


def _read_program(model: Model, data: Data) -> Priors:
    """Each site's prior. It also checks the observed values, since NumPyro gives some invalid ones a finite density."""
    order = [name for name, _ in layout_of(model, data)]
    (priors, ranges, _, observed), other = (detached(_probe(model, data, at)) for at in (0.3, -0.7))
    if not observed:
        raise InputError("The program observes no data. Give a site obs=, and pass y if the program needs it.")
    for site, (support, valid) in ranges.items():
        if not valid.all() and _same(support, other.ranges[site][0]):
            value = np.broadcast_to(observed[site], valid.shape + observed[site].shape[valid.ndim :])[~valid][0]
            where = Message(" in {row}", row=Row(int(np.argwhere(~valid)[0, 0]))) if valid.ndim else ""
            template = "Site {site!r} observes {value}{where}, but its distribution takes {support}."
            raise InputError(
                template, cause="out of range", site=site, value=str(value), where=where, support=str(support)
            )
    return {site: priors[site] for site in order}


def _steady(model: Model, data: Data, priors: Priors) -> set[str]:
    """The sites whose prior depends on no other site, and can be saved."""
    graph = site_graph(model, data, to_host(_probe(model, data, 0.3)).latent | model.fixed)
    return {site for site, own in priors.items() if priors.keys().isdisjoint(graph[site].parents) and _can_save(own)}


def _check_indices(model: Model, data: Data, index: pd.Index) -> None:
    arguments = (model, data, to_host(_probe(model, data, 0.3)).latent)
    _refuse_stray(find_stray(_log_densities, arguments, len(index)), index)


def _refuse_stray(stray: Stray | None, index: pd.Index) -> None:
    if stray is not None:
        raise InputError(
            "The program reads index {value}{where} of an array whose indices are 0 to {last}. Number the groups from "
            "0, and give their plate an entry for each.",
            cause="out of range",
            value=stray.value,
            where="" if stray.row is None else Message(" for {row}", row=Row(plain(index[stray.row]))),
            last=stray.size - 1,
        )


def _log_densities(model: Model, data: Data, values: Sites) -> Sequence[Array]:
    return [site_log_prob(site) for site in run(model, data, values).values() if site["type"] == "sample"][::-1]


def _response_parameters(model: Model, values: Sites, X: jax.Array) -> list[Array]:
    return jax.tree.leaves(response_distribution(model, values, X))


def _same(first: object, second: object) -> bool:
    return all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second)))


def _can_save(prior: dist.Distribution) -> bool:
    try:
        encode(prior, {})
    except InputError:
        return False
    return True


@jax.jit
def _probe(model: Model, data: Data, at: float) -> _Probe:
    def choose(name: str, transform: object, shape: tuple[int, ...]) -> jax.Array:
        return at * (1 + jnp.arange(np.prod(shape, dtype=int)).reshape(shape) % 7 / 7)

    trace, _ = walk(model, data, choose)
    latent = {name: site for name, site in trace.items() if is_latent(site)}
    observed = {name: site for name, site in trace.items() if is_observed(site)}
    return _Probe(
        {name: site["fn"] for name, site in latent.items()},
        {name: (site["fn"].support, site["fn"].support(site["value"])) for name, site in observed.items()},
        {name: site["value"] for name, site in latent.items()},
        {name: site["value"] for name, site in observed.items()},
    )


@jax.jit
def _observed_values(model: Model, data: Data, values: Sites) -> Sites:
    sites = run(model, data, values).items()
    return {name: site["value"] for name, site in sites if is_observed(site) and not isinstance(site["fn"], dist.Unit)}


@jax.jit
def _label_scores(model: Model, draws: Sites, X: jax.Array, labels: jax.Array) -> jax.Array:
    scores = jax.vmap(lambda values: response_distribution(model, values, X).log_prob(labels[:, None]).T, out_axes=1)
    return scores(draws)
