"""A Bayesian multilayer perceptron. With h[0] = x, and layers l = 0, ..., L:

    weight_0 ~ Normal(0, 1 / sd of each feature)
    bias_0   ~ Normal(-mean of the features . weight_0, 1)
    weight_l ~ Normal(0, 2 / sqrt(inputs of layer l))
    bias_l   ~ Normal(0, 1)
    h[l + 1] = activation(h[l] . weight_l + bias_l)
    y        ~ Categorical(logits = h[L] . weight_L + bias_L)

Two classes have one output, the log odds of the second.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pgm.core.arguments import Seed, check_choice, check_count, generator
from pgm.core.distributions import CenteredBias
from pgm.core.errors import InputError
from pgm.core.precision import in_float64
from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.settings import MCMC, MLE
from pgm.core.tables import Table
from pgm.core.targets import read_rows, require_target, warn_if_leaked
from pgm.inference import AdamState, Data, Model, Result, Starts, first_state, fit_generic, fit_perceptron, take_steps

from .base import Encoding
from .discriminative.features import Batch, feature_moments, is_yes_or_no, named, standardization, warn_of_features
from .logistic import DiscriminativeClassifier
from .problem import Fit, Problem, Stated
from .shared.classifier import Scores
from .shared.export import Axes
from .streams.batches import TakesBatches

_ACTIVATIONS = {"tanh": jnp.tanh, "relu": jax.nn.relu}
_FIRST_SCALE = 1.0  # of a first-layer unit's input, for one standard deviation of a feature
_LATER_SCALE = 2.0  # of a later unit's input, when the layer's own inputs are of size 1


class PerceptronModel(Model):
    n_layers: int
    activation: str

    def program(self, X: Any, y: Any = None) -> None:
        names = [f"{kind}_{layer}" for layer in range(self.n_layers) for kind in ("weight", "bias")]
        sites = {name: numpyro.sample(name, self.priors[name]) for name in names}
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Categorical(logits=self.logits(sites, X)), obs=y)

    def logits(self, sites: Sites, X: Any) -> jax.Array:
        """Shape (rows, classes)."""
        units = X @ sites["weight_0"] + sites["bias_0"]
        for layer in range(1, self.n_layers):
            units = _ACTIVATIONS[self.activation](units) @ sites[f"weight_{layer}"] + sites[f"bias_{layer}"]
        return units * jnp.arange(2) if units.shape[1] == 1 else units


class MLPClassifier(DiscriminativeClassifier, TakesBatches):
    """A neural network with priors on its weights, on numbers and text. The columns need no scaling.

    "map" and "mle" run Adam on minibatches, "svi" fits independent normals the same way, and "mcmc" runs NUTS,
    which suits small networks and data. Weights are not identified, so convergence is judged on predictions,
    and a posterior's mean weights in ``params_`` are not themselves a fitted network.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
    activation : {"relu", "tanh"}
    missing, random_state
        As for :class:`LogisticRegression`.
    method : {"map", "mle", "mcmc", "svi"} or a settings object
        For a point estimate, an iteration is one pass over the rows (at least 32 steps), and ``tol`` bounds the
        root mean square change of the predicted probabilities over three iterations.
    beliefs : ()
        No belief applies to a network.
    priors, fixed : dict, optional
        "weight_0", "bias_0", "weight_1" and so on, to a NumPyro distribution or a known value.

    Examples
    --------
    >>> import pgm
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 10
    >>> pgm.MLPClassifier(8, random_state=0).fit(X, y).predict(X[:4]).tolist()
    [0, 1, 1, 0]
    """

    _every_level = True

    def __init__(
        self,
        hidden_layer_sizes: Any = (32,),
        *,
        activation: str = "relu",
        missing: str = "error",
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.missing = missing
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    @in_float64
    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Take one pass of Adam over a batch, from the weights and optimiser state of earlier calls or of ``fit``.

        It takes "map" and "mle", and does not judge convergence.

        Parameters
        ----------
        X, y, classes, sample_weight
            As for :meth:`LogisticRegression.partial_fit`.
        """
        settings, earlier = self._point_settings(), self._earlier_fit()
        warn_if_leaked(X, y)
        table, y, weight = read_rows(X, y, sample_weight)
        known = None if earlier is None else (earlier.encoding, earlier.statistics)
        batch = self._read_batch(known, table, require_target(y, type(self).__name__), weight, classes)
        problem = self._posed(batch.encoding, batch.data, batch.moments, settings)
        center, spread, ignored = _standardization(batch.encoding, batch.moments)
        if earlier is None:
            rng = generator(self.random_state)
            state = first_state(problem.model, batch.data, center, spread, self._starts(problem, rng), rng)
        else:
            state = self._resumed(earlier, problem, batch)
        seen = len(weight) + (0 if earlier is None else earlier.fingerprint.n_rows), batch.moments.count[0, 0]
        result, state = take_steps(state, problem.model, batch.data, center, spread, settings.name, seen)
        if not np.isfinite(result.diagnostics["trace"]).all():
            raise InputError("The network gives this batch no finite objective. Check its values and the priors.")
        notes = ["partial_fit took one pass over its batch, and does not judge convergence. Score rows held out."]
        if "weight_0" in problem.model.pinned:
            notes.append(f"Column {named(batch.encoding, np.flatnonzero(ignored))} is constant so far, and ignored.")
        self._keep_batch(problem, batch.data, result.saying(notes=notes).keeping(state), earlier)
        return self

    @property
    def coefs_(self) -> list[np.ndarray]:
        """A point estimate's weights for each layer, of shape (inputs, outputs)."""
        return self._layers("weight")

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """A point estimate's biases for each layer."""
        return self._layers("bias")

    def _layers(self, kind: str) -> list[np.ndarray]:
        if self._fitted.is_posterior:
            raise AttributeError("A posterior has no single set of weights. Use draws_.")
        return [self.params_[f"{kind}_{layer}"] for layer in range(self._fitted.model.n_layers)]

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        encoding, data, _ = super()._learn(table, y, weight)
        return encoding, data, feature_moments(encoding, data)

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        assert encoding.classes is not None
        check_choice("activation", self.activation, tuple(_ACTIVATIONS))
        hidden = self.hidden_layer_sizes
        hidden = hidden if isinstance(hidden, list | tuple | np.ndarray) else [hidden]
        outputs = [check_count("Each of hidden_layer_sizes", size) for size in hidden]
        outputs.append(1 if len(encoding.classes) == 2 else len(encoding.classes))
        center, spread, ignored = _standardization(encoding, statistics)
        if "weight_0" in stated.priors or "weight_0" in stated.fixed:
            ignored[:] = False
        defaults: Priors = {}
        for layer, shape in enumerate(zip([len(center), *outputs], outputs, strict=False)):
            zeros, ones = np.zeros(shape), np.ones(shape[1])
            scale = _LATER_SCALE / shape[0] ** 0.5 if layer else _FIRST_SCALE / spread[:, None]
            defaults[f"weight_{layer}"] = dist.Normal(zeros, zeros + scale)
            defaults[f"bias_{layer}"] = dist.Normal(0 * ones, ones) if layer else CenteredBias(ones, center, "weight_0")
        pinned = np.where(ignored[:, None], np.zeros(outputs[0]), np.nan)
        return PerceptronModel(
            len(outputs),
            self.activation,
            pinned={"weight_0": pinned} if ignored.any() else {},
            **stated.settle(defaults),
        )

    def _check(self, problem: Problem) -> None:
        if "weight_0" in problem.model.pinned:
            warn_of_features(problem.encoding, np.flatnonzero(problem.model.pinned["weight_0"][:, 0] == 0))

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        model, settings = problem.model, problem.settings
        center, spread, _ = _standardization(problem.encoding, problem.statistics)
        starts = self._starts(problem, rng)
        if settings.solver == "generic" and not isinstance(settings, MCMC):
            return fit_generic(model, self._padded(model, problem.data), settings, starts, rng)
        result, state = fit_perceptron(model, problem.data, center, spread, settings, starts, rng)
        note = "Without priors a network can learn its training rows by heart, and is then far too sure of itself."
        return result.saying(notes=[note] if isinstance(settings, MLE) else []).keeping(state)

    def _starts(self, problem: Problem, rng: np.random.Generator) -> Starts:
        center, spread, _ = _standardization(problem.encoding, problem.statistics)

        def starts(attempt: int) -> Sites:
            values = {}
            for site, prior in problem.model.priors.items():
                values[site] = rng.normal(0, prior.shape()[0] ** -0.5, prior.shape())
            values["weight_0"] /= spread[:, None]
            values["bias_0"] -= center @ values["weight_0"]
            return values | (problem.init if attempt == 0 else {})

        return starts

    def _resumed(self, earlier: Fit, problem: Problem, batch: Batch) -> AdamState:
        """Adam's state, with weights of 0 for any new feature."""
        state, recoding = earlier.result.memory, batch.recoding
        assert recoding is not None
        if _architecture(earlier.model) != _architecture(problem.model):
            raise InputError("The layers, activation or fixed sites have changed since the last batch. Call fit.")
        if "weight_0" not in state.position:
            return state
        parts = {name: vars(state)[name] for name in ("position", "average", "first", "second")}
        return state.replace(
            **{name: own | {"weight_0": recoding.widened(own["weight_0"].T).T} for name, own in parts.items()}
        )

    def _axes(self, fit: Fit) -> Axes:
        assert fit.encoding.design is not None and fit.encoding.classes is not None
        classes = fit.encoding.classes
        units = ["feature", *(f"unit_{layer}" for layer in range(1, fit.model.n_layers)), "class"]
        dims: dict[str, Any] = {}
        for layer in range(fit.model.n_layers):
            dims[f"weight_{layer}"], dims[f"bias_{layer}"] = units[layer : layer + 2], [units[layer + 1]]
        return Axes(dims, {"feature": fit.encoding.design.names, "class": classes[len(classes) == 2 :]})

    def _scores_by_draw(self, fit: Fit) -> Scores:
        model, draws = jax.device_put((fit.model, fit.result.flat()))
        widest = max(max(value.shape[1:]) for value in draws.values())
        return Scores(lambda X: _logits(model, draws, X), fit.result.n_draws * len(self.classes_) + widest)


def _architecture(model: Any) -> Any:
    widths = [model.priors[f"weight_{layer}"].shape()[1] for layer in range(model.n_layers)]
    return widths, model.activation, set(model.fixed)


def _standardization(encoding: Encoding, moments: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's centre and unit, and whether it is a number that never varied."""
    assert encoding.design is not None
    center, spread, constant = standardization(moments)
    ignored = constant & (encoding.design.codes < 0)
    return np.where(ignored, 0, center), np.where(is_yes_or_no(encoding), 1, spread), ignored


@jax.jit
def _logits(model: PerceptronModel, draws: Sites, X: jax.Array) -> jax.Array:
    return jax.lax.map(lambda sites: model.logits(sites, X), draws).swapaxes(0, 1)
