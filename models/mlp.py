"""A Bayesian multilayer perceptron. With h[0] = x, layers l = 0, ..., L, and its default priors:

    weight_0 ~ Normal(0, 1 / sd of each feature)
    bias_0   ~ Normal(-mean of the features . weight_0, 1)
    weight_l ~ Normal(0, 2 / sqrt(inputs of layer l))
    bias_l   ~ Normal(0, 1)
    h[l + 1] = activation(h[l] . weight_l + bias_l)
    y        ~ Categorical(logits = h[L] . weight_L + bias_L)

Two classes have one output, the log odds of the second.
"""

from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pgm.core.arguments import Seed, check_choice, check_sizes
from pgm.core.distributions import CenteredBias
from pgm.core.errors import InputError
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites
from pgm.core.settings import MCMC, MLE, PointMethod
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, VectorLike
from pgm.core.wording import Message, setting
from pgm.inference import AdamState, Data, Perceptron, Result, fit_generic, run, sample_rows

from .discriminative.features import (
    FeatureReader,
    ReadsFeatures,
    Scales,
    design_of,
    named,
    recoding_between,
    warn_of_features,
)
from .shared.classifier import DiscriminativeClassifier
from .shared.definition import Axes, Definition, Problem
from .shared.fitted import Fit, Stated
from .shared.many_rows import Scores
from .shared.readers import Survey
from .shared.streaming import Streaming

_ACTIVATIONS = {"tanh": jnp.tanh, "relu": jax.nn.relu}
_FIRST_SCALE = 1.0  # of a first-layer unit's input, for one standard deviation of a feature
_LATER_SCALE = 2.0  # of a later unit's input, when the layer's own inputs are of size 1


class PerceptronModel(Definition):
    n_layers: int
    activation: str

    def program(self, X: Array, y: Array | None = None) -> None:
        units = X
        for layer in range(self.n_layers):
            weight = numpyro.sample(f"weight_{layer}", self.priors[f"weight_{layer}"])
            bias = numpyro.sample(f"bias_{layer}", self.priors[f"bias_{layer}"])
            units = (_ACTIVATIONS[self.activation](units) if layer else units) @ weight + bias
        logits = units * jnp.arange(2) if units.shape[1] == 1 else units
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Categorical(logits=logits), obs=y)

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        settings, scales = problem.settings, Scales.of(problem.encoding, problem.statistics.features)
        center, unit = np.where(scales.idle, 0, scales.center), scales.unit
        ignored = np.flatnonzero(scales.idle & ("weight_0" in self.pinned))

        def starts(attempt: int) -> Sites:
            values = {site: rng.normal(0, own.shape()[0] ** -0.5, own.shape()) for site, own in self.priors.items()}
            values["weight_0"] /= unit[:, None]
            values["bias_0"] -= center @ values["weight_0"]
            return values | (problem.init if attempt == 0 else {})

        network = Perceptron(self, sample_rows(problem.rows, rng), center, unit, starts, rng)
        if problem.rows.whole is None:
            notes = [f"Column {named(problem.encoding, ignored)} is constant so far, and ignored."] * bool(len(ignored))
            return self._take_batch(network, problem).saying(notes=notes)
        warn_of_features(problem.encoding, ignored)
        if settings.solver == "generic" and not isinstance(settings, MCMC):
            return fit_generic(self, self.padded(problem.data), settings, starts, rng)
        note = "Without priors a network can learn its training rows by heart, and is then far too sure of itself."
        return network.fit(settings).saying(notes=[note] * isinstance(settings, MLE))

    def axes(self, fit: Fit[Self]) -> Axes:
        classes = np.asarray(fit.encoding.classes)
        units = ["feature", *(f"unit_{layer}" for layer in range(1, self.n_layers)), "class"]
        dims: dict[str, Sequence[str]] = {}
        for layer in range(self.n_layers):
            dims[f"weight_{layer}"], dims[f"bias_{layer}"] = units[layer : layer + 2], [units[layer + 1]]
        return Axes(dims, {"feature": design_of(fit.encoding).names, "class": classes[len(classes) == 2 :]})

    def _take_batch(self, network: Perceptron, problem: Problem[Self]) -> Result:
        settings, total = problem.settings, float(problem.statistics.features.count[0, 0])
        if not isinstance(settings, PointMethod) or settings.solver != "auto":
            what = (
                setting("solver", "generic") if isinstance(settings, PointMethod) else setting("method", settings.name)
            )
            raise problem.refusal(Message("{what}, which needs every row", what=what), Message("Use {@method='map'}"))
        result = network.take_steps(self._resumed(problem), settings.name, problem.digest.n_rows, total)
        if not np.isfinite(result.diagnostics["trace"]).all():
            raise InputError("The network gives this batch no finite objective. Check its values and the priors.")
        note = "partial_fit took one pass over its batch, and does not judge convergence. Score rows held out."
        return result.saying(notes=[note])

    def _resumed(self, problem: Problem[Self]) -> AdamState | None:
        """Adam's state after the earlier batches, with weights of 0 for any new feature."""
        if (past := problem.earlier) is None:
            return None
        if past.model._architecture() != self._architecture():
            raise InputError("The layers, activation or fixed sites have changed since the last batch. Call fit.")
        state = past.result.memory
        if "weight_0" not in state.position:
            return state
        widened = recoding_between(past.encoding, past.statistics, problem.encoding, problem.statistics).widened
        parts = {name: vars(state)[name] for name in ("position", "average", "first", "second")}
        return state.replace(**{name: own | {"weight_0": widened(own["weight_0"].T).T} for name, own in parts.items()})

    def _architecture(self) -> object:
        widths = [self.priors[f"weight_{layer}"].shape()[1] for layer in range(self.n_layers)]
        return widths, self.activation, set(self.fixed)


class MLPClassifier(DiscriminativeClassifier, ReadsFeatures, Streaming[PerceptronModel]):
    """A neural network with priors on its weights, on numbers and text. The columns need no scaling.

    "map" and "mle" run Adam on minibatches, "svi" fits independent normals the same way, and "mcmc" runs NUTS,
    which suits small networks and data. Weights are not identified, so convergence is judged on predictions,
    and a posterior's mean weights in ``params_`` are not themselves a fitted network.

    Under "map" or "mle", ``partial_fit`` takes one pass of Adam over its batch, from the weights and optimiser state of
    earlier calls or of ``fit``. It does not judge convergence.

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

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (32,),
        *,
        activation: str = "relu",
        missing: str = "error",
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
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

    def _reader(self, classes: VectorLike | None = None) -> FeatureReader:
        return FeatureReader(type(self).__name__, self.missing, "class", classes, every_level=True)

    def _model(self, survey: Survey, stated: Stated) -> PerceptronModel:
        encoding = survey.digest.encoding
        assert encoding.classes is not None
        check_choice("activation", self.activation, tuple(_ACTIVATIONS))
        outputs = check_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        outputs.append(1 if len(encoding.classes) == 2 else len(encoding.classes))
        scales = Scales.of(encoding, survey.digest.statistics.features)
        ignored = scales.idle & ("weight_0" not in (*stated.priors, *stated.fixed))
        center = np.where(scales.idle, 0, scales.center)
        defaults: Priors = {}
        for layer, shape in enumerate(zip([len(center), *outputs], outputs, strict=False)):
            zeros, ones = np.zeros(shape), np.ones(shape[1])
            scale = _LATER_SCALE / shape[0] ** 0.5 if layer else _FIRST_SCALE / scales.unit[:, None]
            defaults[f"weight_{layer}"] = dist.Normal(zeros, zeros + scale)
            defaults[f"bias_{layer}"] = dist.Normal(0 * ones, ones) if layer else CenteredBias(ones, center, "weight_0")
        pinned: Sites = {"weight_0": np.where(ignored[:, None], np.zeros(outputs[0]), np.nan)} if ignored.any() else {}
        return PerceptronModel(len(outputs), self.activation, pinned=pinned, **stated.settle(defaults))

    def _scores_by_draw(self, fit: Fit[PerceptronModel]) -> Scores:
        model, draws = jax.device_put((fit.model, fit.result.flat()))
        widest = max(max(value.shape[1:]) for value in draws.values())
        return Scores(lambda X: _logits(model, draws, X), fit.result.n_draws * len(self.classes_) + widest)


@jax.jit
def _logits(model: PerceptronModel, draws: Sites, X: jax.Array) -> jax.Array:
    return jax.lax.map(
        lambda sites: run(model, Data(X, jnp.zeros(len(X), int)), sites)["y"]["fn"].logits, draws
    ).swapaxes(0, 1)
