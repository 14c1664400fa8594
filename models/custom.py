"""Estimators for a user's own ``Model``."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.arguments import Seed
from pgm.core.errors import InputError
from pgm.core.precision import detached, to_host
from pgm.core.priors import Priors, unwrap
from pgm.core.records import Sites
from pgm.core.tables import Table
from pgm.core.targets import read_numbers, require_target
from pgm.inference import Data, Model, is_latent, is_observed, layout_of, log_likelihood, run, take, walk
from pgm.io.codec import encode

from .base import Encoding
from .discriminative.effects import feature_meant, state_effect
from .discriminative.standard_form import FeatureEstimator
from .logistic import DiscriminativeClassifier
from .problem import Fit, Problem, Stated
from .shared.classifier import Scores
from .shared.export import Axes
from .shared.regressor import Regressor, response_distribution


class CustomEstimator(FeatureEstimator):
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
    See :class:`Model`.
    """

    _independent_rows = False

    def __init__(
        self,
        model: Model,
        *,
        missing: str = "error",
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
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
    def _accepted_beliefs(self) -> Any:  # type: ignore[override]
        if not isinstance(self.model, Model):
            raise InputError(f"model must be an instance of a subclass of pgm.Model, not {self.model!r}.")
        return tuple(self.model.effects)

    def _response(self, encoding: Encoding, y: Any, table: Table) -> np.ndarray:
        return read_numbers("y", y, table)

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        assert encoding.design is not None
        model = detached(self.model)
        defaults, steady = _read_program(model, data)
        claims = stated.claims()
        for belief in stated.beliefs:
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
        return model.replace(**arguments)

    def _check(self, problem: Problem) -> None:
        weight, observed = problem.data.weight, _probe(problem.model, problem.data, 0.3)[3]
        if (weight != 1).any() and not any(value.shape[:1] == weight.shape for value in observed.values()):
            raise InputError("sample_weight needs an observed site with one entry a row, and the program has none.")

    def _read(self, X: Any, y: Any) -> Data:
        data = super()._read(X, y)
        _read_program(self._fitted.model, data)
        return data

    def _site_priors(self, model: Model, data: Data) -> Priors:
        return _read_program(model.replace(fixed={}), data)[0]

    def _observed(self, fit: Fit, data: Data) -> Sites:
        return to_host(_observed_values(fit.model, data, {site: value[0] for site, value in fit.result.flat().items()}))

    def _axes(self, fit: Fit) -> Axes:
        assert fit.encoding.design is not None
        dims = {site: list(names) for site, names in fit.model.dims.items()}
        known = {"feature": fit.encoding.design.names, "class": fit.encoding.classes}
        coords = {dim: labels for dim, labels in known.items() if labels is not None}
        for site in dims.keys() & fit.result.draws.keys():
            shape = fit.result.draws[site].shape[2:]
            if len(shape) != len(dims[site]) or any(
                len(coords.get(d, range(n))) != n for d, n in zip(dims[site], shape, strict=True)
            ):
                raise InputError(
                    f"The model's dims give site {site!r} the axes {dims[site]}, but it has shape {shape}."
                )
        return Axes(dict(dims), coords)


class _Predicting(CustomEstimator):
    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        return super()._learn(table, require_target(y, type(self).__name__), weight)

    def _check(self, problem: Problem) -> None:
        """Predictions are made block by block, which is wrong if a row depends on the others."""
        model, data = problem.model, problem.data
        values, observed = to_host(_probe(model, data, 0.3))[2:]
        if not np.array_equal(observed.get("y"), data.y):
            raise InputError("To predict, the program must observe y, unchanged, at a site named 'y'.")
        draws, rows = {site: value[None] for site, value in values.items()}, np.arange(len(data.weight))[::-2]
        among_all = log_likelihood(model, data, draws, len(data.weight))[:, rows]
        try:
            independent = np.allclose(
                log_likelihood(model, take(data, rows), draws, len(rows)), among_all, equal_nan=True
            )
        except (TypeError, ValueError):  # a site with an entry for each row no longer has the right shape
            independent = False
        if not independent:
            raise InputError(
                "In this program a row's likelihood depends on the other rows, for instance through X.mean(0) or "
                "a site with an entry for each row, so it cannot predict new ones. Make such values attributes "
                "of the model, or use CustomEstimator."
            )


class CustomRegressor(Regressor, _Predicting):
    """A :class:`CustomEstimator` that predicts the program's observed site "y".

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

    def _by_row(self, *arguments: Any) -> np.ndarray:
        try:
            values = super()._by_row(*arguments)
        except NotImplementedError:
            values = np.array(np.nan)
        if np.isnan(values).any():
            raise InputError(
                "The distribution of site 'y' has no mean, or invalid parameters at these rows. Without a mean, "
                "use sample_y or predict_interval."
            )
        return values


class CustomClassifier(DiscriminativeClassifier, _Predicting):
    """A :class:`CustomEstimator` for labels. The program's site "y" observes positions in ``classes_``.

    Examples
    --------
    >>> import jax, numpyro, pgm
    >>> import numpyro.distributions as dist
    >>> class Probit(pgm.Model):
    ...     def program(self, X, y=None):
    ...         slope = numpyro.sample("slope", dist.Normal(0, 1))
    ...         numpyro.sample("y", dist.Bernoulli(jax.scipy.special.ndtr(slope * X[:, 0])), obs=y)
    >>> pgm.CustomClassifier(Probit()).fit([[-1], [2]], ["no", "yes"]).predict([[3]]).tolist()
    ['yes']
    """

    def _scores_by_draw(self, fit: Fit) -> Scores:
        model, draws, labels = jax.device_put((fit.model, fit.result.flat(), np.arange(len(self.classes_))))
        cost = fit.result.n_draws * len(labels) + self.n_features_in_
        return Scores(lambda X: _label_scores(model, draws, X, labels), cost)


def _read_program(model: Model, data: Data) -> tuple[Priors, set[str]]:
    """Each site's prior, and the sites whose prior is the same at any values and can be saved.

    It also checks the observed values, since NumPyro gives some invalid ones a finite density.
    """
    order = [name for name, _ in layout_of(model, data)]
    (priors, ranges, _, observed), (other_priors, other_ranges, *_) = (
        detached(_probe(model, data, at)) for at in (0.3, -0.7)
    )
    if not observed:
        raise InputError("The program observes no data. Give a site obs=, and pass y if the program needs it.")
    for site, (support, valid) in ranges.items():
        if not valid.all() and _same(support, other_ranges[site][0]):
            where = f" in row {np.argwhere(~valid)[0, 0]}" if valid.ndim else ""
            value = np.broadcast_to(observed[site], valid.shape + observed[site].shape[valid.ndim :])[~valid][0]
            raise InputError(f"Site {site!r} observes {value}{where}, but its distribution takes {support}.")
    steady = {site for site in order if _same(priors[site], other_priors[site]) and _can_save(priors[site])}
    return {site: priors[site] for site in order}, steady


def _same(first: Any, second: Any) -> bool:
    return all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second)))


def _can_save(prior: Any) -> bool:
    try:
        encode(prior, {})
    except InputError:
        return False
    return True


@jax.jit
def _probe(model: Model, data: Data, at: float) -> Any:
    """The program at one arbitrary point: priors, observed sites' ranges, latent values, observed values."""

    def choose(name: str, transform: Any, shape: tuple[int, ...]) -> jax.Array:
        return at * (1 + jnp.arange(np.prod(shape, dtype=int)).reshape(shape) % 7 / 7)

    trace, _ = walk(model, data, choose)
    latent = {name: site for name, site in trace.items() if is_latent(site)}
    observed = {name: site for name, site in trace.items() if is_observed(site)}
    return (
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
    return jax.vmap(lambda values: response_distribution(model, values, X).log_prob(labels[:, None]).T, out_axes=1)(
        draws
    )
