"""The small networks of an autoencoder, and the fields that its program reads."""

import itertools
from collections.abc import Sequence
from typing import Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.records import Array, Record

from .cells import Layout

R = TypeVar("R", bound=Record)
_LEAST_SCALE = 1e-3
_NARROW = 100  # inputs, up to which repeating them for each class costs less than XLA's sums over the classes
_QUIET = 0.1  # the last layer starts near 0, so that an encoder starts near the prior


class Network(Record):
    """Rectified layers. Each bias has shape (1, outputs), but the first may have a row for each class."""

    weights: list[Array]
    biases: list[Array]

    @classmethod
    def random(cls, sizes: Sequence[int], rng: np.random.Generator, n_classes: int = 1) -> Self:
        weights = [rng.normal(0, shape[0] ** -0.5, shape) for shape in itertools.pairwise(sizes)]
        biases = [np.zeros((1, size)) for size in sizes[1:]]
        biases[0] = rng.normal(0, sizes[0] ** -0.5, (n_classes, sizes[1]))
        weights[-1], biases[-1] = _QUIET * weights[-1], _QUIET * biases[-1]
        return in_precision(cls([*weights], [*biases]), np.float32)

    def __call__(self, inputs: Array, y: Array | None = None) -> jax.Array:
        weight, bias = self.weights[0], self.biases[0]
        is_class = jax.nn.one_hot(0 if y is None else y, len(bias), dtype=bias.dtype)
        lead = np.broadcast_shapes(inputs.shape[:-1], is_class.shape[:-1])
        if len(weight) > _NARROW:
            units = (inputs @ weight + is_class @ bias).reshape(-1, weight.shape[1])
        else:
            both = jnp.concatenate([jnp.broadcast_to(own, (*lead, own.shape[-1])) for own in (inputs, is_class)], -1)
            units = both.reshape(-1, both.shape[-1]) @ jnp.concatenate([weight, bias])
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            units = jax.nn.relu(units) @ weight + bias
        return units.reshape(*lead, -1)

    def normal(self, inputs: Array, y: Array | None = None) -> dist.Distribution:
        """Independent normals, whose means and scales are the two halves of the outputs."""
        loc, spread = jnp.split(self(inputs, y), 2, -1)
        return dist.Normal(loc, _LEAST_SCALE + jax.nn.softplus(spread), validate_args=False).to_event(1)


class Autoencoder(Record):
    """What a program and its guide are made of.

    With ``below``, these networks model its latent features, and it models the cells. It is itself an autoencoder, of
    one class and so without a classifier.
    """

    class_prob: Array
    decoder: Network
    encoder: Network
    classifier: Network | None
    layout: Layout  # of the decoder's outputs
    below: "Autoencoder | None" = None

    @classmethod
    def random(
        cls, layout: Layout, class_prob: np.ndarray, latent_size: int, hidden: Sequence[int], rng: np.random.Generator
    ) -> Self:
        """More latent dimensions than inputs would stay at their prior, so they are left out."""
        n_inputs, n_classes = layout.n_inputs, len(class_prob)
        size = min(latent_size, n_inputs)
        decoder = Network.random([size, *hidden[::-1], layout.n_outputs], rng, n_classes)
        encoder = Network.random([n_inputs, *hidden, 2 * size], rng, n_classes)
        classifier = Network.random([n_inputs, *hidden, n_classes], rng) if n_classes > 1 else None
        return cls(class_prob.astype(np.float32), decoder, encoder, classifier, layout)

    @property
    def latent_size(self) -> int:
        return len(self.decoder.weights[0])

    @property
    def cells(self) -> Layout:
        """That of the observed columns."""
        return (self.below or self).layout

    @property
    def networks(self) -> dict[str, Network]:
        named = {"decoder": self.decoder, "encoder": self.encoder, "classifier": self.classifier}
        return {name: network for name, network in named.items() if network is not None}

    def keeping(self, dimensions: np.ndarray) -> Self:
        """With these latent dimensions alone."""
        (first, *later), outputs = self.decoder.weights, np.append(dimensions, self.latent_size + dimensions)
        weights, biases = ([*own[:-1], own[-1][:, outputs]] for own in (self.encoder.weights, self.encoder.biases))
        decoder = self.decoder.replace(weights=[first[dimensions], *later])
        return self.replace(decoder=decoder, encoder=Network(weights, biases))

    def program(self, X: Array, y: Array | None = None) -> None:
        raise NotImplementedError

    def guide(self, X: Array, y: Array | None = None) -> None:
        raise NotImplementedError


def in_precision(record: R, dtype: type) -> R:
    return jax.tree.map(lambda leaf: np.asarray(leaf, dtype), record)
