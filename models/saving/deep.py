"""The deep generative classifier."""

from pgm.inference import Autoencoder, Layout, Network

from ..autoencoder.fitting import DeepFit
from ..autoencoder.reading import Scaling
from ..deep import DeepModel
from .common import Values, built, named, optional, read_encoding, read_fingerprint, write_rows

_NETWORKS = ("decoder", "encoder", "classifier")


def write(fit: DeepFit) -> Values:
    scaling = named(fit.scaling, "order", "center", "unit", "constants")
    structure = {"scaling": scaling, "autoencoder": _write_model(fit.model), **named(fit, "latent_size", "counts")}
    return write_rows(fit.encoding, fit.fingerprint) | {"structure": structure, "diagnostics": fit.diagnostics}


def read(values: Values) -> DeepFit:
    own = values["structure"]
    parts = Scaling(**own["scaling"]), _read_model(own["autoencoder"]), own["latent_size"], own["counts"]
    return DeepFit(read_encoding(values), *parts, read_fingerprint(values), values["diagnostics"])


def _write_model(model: Autoencoder) -> Values:
    return {
        "class_prob": model.class_prob,
        **{name: optional(getattr(model, name), "weights", "biases") for name in _NETWORKS},
        "layout": named(model.layout, "n_numbers", "n_shares", "n_levels", "trials", "scales"),
        "below": model.below and _write_model(model.below),
    }


def _read_model(values: Values) -> DeepModel:
    parts: Values = {name: built(Network, values[name]) for name in _NETWORKS}
    below = values["below"] and _read_model(values["below"])
    return DeepModel(values["class_prob"], **parts, layout=Layout(**values["layout"]), below=below)
