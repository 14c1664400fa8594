"""The semi-supervised deep generative models of Kingma, Rezende, Mohamed and Welling (2014).

    y ~ Categorical(class_prob)
    z ~ Normal(0, I)
    x ~ family(decoder(y, z))                 M2

    features ~ Normal(decoder(y, z))          M1 + M2
    x ~ family(decoder_below(features))

The guide runs the other way: q(features | x) q(y | features) q(z | features, y). M1 is M2 with a single class.
"""

from collections.abc import Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

from pgm.core.arguments import Seed, check_choice, check_count, check_number, check_sizes, generator
from pgm.core.beliefs import Claims, Prevalence, check_beliefs, pseudo_counts
from pgm.core.errors import ConvergenceWarning, InputError, listing, plain, warn
from pgm.core.precision import in_float64
from pgm.core.priors import resolve, unwrap
from pgm.core.records import Array
from pgm.core.settings import SVI, settings_for
from pgm.core.sources import Rows
from pgm.core.targets import check_classes, learn_classes, require_target, warn_if_leaked
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, TableLike, VectorLike
from pgm.core.wording import sentences
from pgm.inference import Autoencoder, Cells

from .autoencoder.estimator import Autoencoding, labels_of
from .autoencoder.fitting import Architecture, DeepFit, Training
from .autoencoder.reading import OWNER, TrainingTable, learn_cells
from .shared.estimator import Encoding
from .shared.fitted import class_sites
from .shared.joining import declared_classes, read_classes


class DeepModel(Autoencoder):
    def program(self, X: Array | None, y: Array | None = None) -> None:
        with numpyro.plate("row", jnp.shape(jnp.asarray(y))[-1] if X is None else X.shape[-2]):
            y = numpyro.sample("y", dist.Categorical(self.class_prob, validate_args=False), obs=y)
            origin = jnp.zeros_like(self.class_prob, shape=self.latent_size)
            z = numpyro.sample("z", dist.Normal(origin, origin + 1, validate_args=False).to_event(1))
            outputs = self.decoder(z, y)
            if self.below is not None:
                features = numpyro.sample("features", Cells(self.layout, outputs))
                outputs = self.below.decoder(features)
            numpyro.sample("x", Cells(self.cells, outputs), obs=X)

    def guide(self, X: Array, y: Array | None = None) -> None:
        with numpyro.plate("row", X.shape[-2]):
            inputs = self.cells.inputs(X)
            if self.below is not None:
                inputs = numpyro.sample("features", self.below.encoder.normal(inputs))
            if self.classifier is not None:
                y = numpyro.sample("y", dist.Categorical(logits=self.classifier(inputs), validate_args=False), obs=y)
            numpyro.sample("z", self.encoder.normal(inputs, y))


class DeepGenerativeClassifier(Autoencoding):
    """A neural model of whole rows and their classes, which learns from few labels among many rows.

    A missing label is an unlabelled row. The columns need no scaling, and may hold text and gaps.

    Parameters
    ----------
    latent_size : int
        The most dimensions of z, and of the features.
    hidden_layer_sizes : int or sequence of int
        Of every network; those of the first stage have them twice over. ``()`` makes them linear.
    family : {"bernoulli", "gaussian"}, optional
        That of the numeric columns. By default Bernoulli if all their values lie from 0 to 1.
    stacked : bool
        Whether features are first learnt without the labels (M1 + M2), or not (M2).
    label_weight : float, optional
        The paper's alpha: how many rows the mean log probability of the labels counts as. By default five times all.
    method : "svi" or pgm.SVI
        ``num_steps`` are those of each stage. If it is not given, they grow with the root of the rows.
    beliefs : Prevalence, optional
    priors, fixed : dict, optional
        "class_prob" to a Dirichlet distribution, or to known values.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import numpy as np, pgm
    >>> X = np.random.default_rng(0).normal(size=(100, 3)) + np.repeat([[0], [5]], 50, axis=0)
    >>> y = ["low", *[None] * 98, "high"]
    >>> model = pgm.DeepGenerativeClassifier(hidden_layer_sizes=32, random_state=0).fit(X, y)
    >>> model.predict([[0, 0, 0], [5, 5, 5]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        latent_size: int = 50,
        hidden_layer_sizes: int | Sequence[int] = (500,),
        family: str | None = None,
        stacked: bool = True,
        label_weight: float | None = None,
        method: MethodLike = "svi",
        beliefs: BeliefsLike = (),
        priors: PriorsLike | VectorLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.latent_size = latent_size
        self.hidden_layer_sizes = hidden_layer_sizes
        self.family = family
        self.stacked = stacked
        self.label_weight = label_weight
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    _accepted_beliefs = (Prevalence,)

    @in_float64
    def fit(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Self:
        """Train the networks from a random start.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array of shape (rows,)
            ``None`` or NaN where the label is not known. Every class needs at least one.
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row, and 0 an absent one.

        Returns
        -------
        self
        """
        warn_if_leaked(X, y)
        return self._train(Rows.of(X, y, sample_weight), None, None)

    @in_float64
    def partial_fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        classes: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
    ) -> Self:
        """Go on training with more rows. Rows that the model itself draws stand in for the earlier ones.

        The first call is a :meth:`fit`, and settles the columns' scales, the levels, the classes and the features.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`. A later batch needs no label.
        classes : array, optional
            Every label.

        Returns
        -------
        self
        """
        warn_if_leaked(X, y)
        earlier = self._fitted if self.__sklearn_is_fitted__() else None
        return self._train((self._rows if earlier else Rows.of)(X, y, sample_weight), classes, earlier)

    def _train(self, rows: Rows, classes: VectorLike | None, earlier: DeepFit | None) -> Self:
        settings, shape, rng = self._settings(), self._architecture(), generator(self.random_state)
        alpha = None if self.label_weight is None else check_number("label_weight", self.label_weight, above=0)
        if earlier is None:
            labels = self._labelled_classes(require_target(rows.y, OWNER), classes)
            schema, scaling, cells = learn_cells(rows.table, rows.weight, self.family)
            encoding = Encoding(schema, labels)
        else:
            encoding, scaling, cells, labels = earlier.encoding, earlier.scaling, earlier.model.cells, self.classes_
            _check_continues(earlier, shape, classes)
        table = TrainingTable(encoding, scaling, rows.table, labels_of(rows, labels), rows.weight)
        class_prob = self._class_prob(labels, (table.counts + (earlier.counts if earlier else 0))[:-1])
        training = Training(table, class_prob, alpha, settings, rng, earlier)
        model, figures = training.run(DeepModel, cells, shape), training.figures
        if earlier is not None:
            figures["notes"].append("partial_fit does not judge convergence. Score rows that you held out.")
        elif idle := [encoding.schema.names[j] for j in np.setdiff1d(range(len(scaling.constants)), scaling.order)]:
            figures["notes"].append(f"Column {listing(idle)} is constant or empty in the training data, and ignored.")
        if figures["problems"]:
            warn(sentences([f"{OWNER} did not converge.", *figures["problems"]]), ConvergenceWarning)
        seen = earlier.fingerprint.merge(table.fingerprint) if earlier else table.fingerprint
        self._state = DeepFit(encoding, scaling, model, shape.latent_size, training.counts, seen, figures)
        return self

    def _settings(self) -> SVI:
        if not isinstance(settings := settings_for(self.method), SVI) or settings.solver != "auto":
            raise InputError(
                "{owner} takes only {@method='svi'} with its own solver. Each row has latent values of its own, which "
                "a guide must infer: their joint mode means nothing, and no chain could visit them with the networks.",
                cause="invalid argument",
                argument="method",
                owner=OWNER,
            )
        return settings

    def _architecture(self) -> Architecture:
        check_choice("family", self.family, (None, "bernoulli", "gaussian"))
        check_choice("stacked", self.stacked, (True, False))
        hidden = check_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        return Architecture(check_count("latent_size", self.latent_size), hidden, bool(self.stacked))

    def _labelled_classes(self, y: pd.Series, declared: VectorLike | None) -> np.ndarray:
        """A class that is named anywhere must have a labelled row, for nothing else says which rows are its."""
        if y.isna().all():
            template = "{@y} has no labelled row: every label is missing (NaN). Label at least one row of each class."
            raise InputError(template, cause="too few classes", argument="y")
        classes = learn_classes(y, least=1)
        named = [*y.cat.categories] if isinstance(y.dtype, pd.CategoricalDtype) else []
        named += [label for belief in self._beliefs() for label in belief.proportions]
        if declared is not None:
            named += [*declared_classes(classes, declared)]
        if lacking := dict.fromkeys(own for own in map(plain, named) if own not in set(map(plain, classes))):
            raise InputError(
                "The class {lacking} has no labelled row; those of {classes} have. Label one, or drop the class from "
                "the categories, the beliefs and classes.",
                cause="empty class",
                argument="y",
                lacking=listing(lacking),
                classes=listing(classes),
            )
        return check_classes(classes)

    def _beliefs(self) -> tuple[Prevalence, ...]:
        return check_beliefs(self.beliefs, self._accepted_beliefs, OWNER)

    def _class_prob(self, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """From the labels and the prior. Learnt from unlabelled rows as well, one class could swallow another."""
        default = dist.Dirichlet(np.ones(len(classes)))
        priors, known = resolve({"class_prob": default}, *class_sites(self.priors, self.fixed))
        if not isinstance(prior := unwrap(priors.get("class_prob", default)), dist.Dirichlet):
            raise InputError(f"priors['class_prob'] of a {OWNER} must be a Dirichlet distribution.")
        claims, imagined = Claims(priors, known), np.asarray(prior.concentration)
        for belief in self._beliefs():
            claims.add(belief, "class_prob")
            imagined = pseudo_counts(belief, classes)
        if (ruled_out := np.asarray(known.get("class_prob", imagined)) == 0).any():
            template = "The class {labels} is given probability 0, but {@y} has it."
            raise InputError(template, cause="structural zero", labels=listing(classes[ruled_out]))
        return np.asarray(known.get("class_prob", (counts + imagined) / (counts + imagined).sum()))


def _check_continues(earlier: DeepFit, shape: Architecture, classes: VectorLike | None) -> None:
    model, known = earlier.model, np.asarray(earlier.encoding.classes)
    if shape != (earlier.latent_size, [own.shape[1] for own in model.encoder.weights[:-1]], model.below is not None):
        raise InputError("The layers, latent_size or stacked have changed since the last batch. Call fit.")
    if classes is not None and read_classes(classes).tolist() != known.tolist():
        raise InputError(f"classes differs from those of the first batch, {listing(known)}. Call fit.")
