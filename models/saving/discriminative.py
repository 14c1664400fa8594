"""Trees, boosting, the support vector machine and random features."""

from pgm.inference import Kernel, Tree

from ..boosting import BoostingFit
from ..random_features import FeaturesFit
from ..svm import MachineFit
from ..tree import TreeFit
from .common import Values, named, read_encoding, read_fingerprint, write_rows

_TREE = (
    "feature",
    "threshold",
    "children_right",
    "missing_go_to_left",
    "exceptions",
    "depth",
    "n_node_samples",
    "weighted_n_node_samples",
    "value",
    "impurity",
    "decrease",
)


def write_tree(fit: TreeFit) -> Values:
    return write_rows(fit.encoding, fit.fingerprint) | {"structure": {"tree": named(fit.tree, *_TREE)}}


def read_tree(values: Values) -> TreeFit:
    return TreeFit(read_encoding(values), Tree(**values["structure"]["tree"]), read_fingerprint(values))


def write_boosting(fit: BoostingFit) -> Values:
    structure = named(fit, "votes", "errors", "tree_arguments") | {"trees": [named(own, *_TREE) for own in fit.trees]}
    return write_rows(fit.encoding, fit.fingerprint) | {"structure": structure}


def read_boosting(values: Values) -> BoostingFit:
    structure = values["structure"] | {"trees": [Tree(**own) for own in values["structure"]["trees"]]}
    return BoostingFit(read_encoding(values), fingerprint=read_fingerprint(values), **structure)


def write_machine(fit: MachineFit) -> Values:
    structure = named(fit, "center", "support", "vectors", "labels", "coef", "intercept")
    structure["kernel"] = named(fit.kernel, "name", "gamma", "degree", "coef0")
    return write_rows(fit.encoding, fit.fingerprint) | {"structure": structure, "diagnostics": fit.diagnostics}


def read_machine(values: Values) -> MachineFit:
    fields = values["structure"] | {"kernel": Kernel(**values["structure"]["kernel"])}
    return MachineFit(
        read_encoding(values), diagnostics=values["diagnostics"], fingerprint=read_fingerprint(values), **fields
    )


def write_features(fit: FeaturesFit) -> Values:
    return write_rows(fit.encoding, fit.fingerprint) | {"structure": named(fit, "kind", "center", "weights", "offsets")}


def read_features(values: Values) -> FeaturesFit:
    return FeaturesFit(read_encoding(values), read_fingerprint(values), **values["structure"])
