"""``load``, and which functions turn each estimator's fitted state into values and back."""

from typing import Any

from pgm.core.errors import InputError
from pgm.core.precision import in_float64
from pgm.io.archive import read_archive
from pgm.io.codec import decode, find_class
from pgm.io.migration import from_version_1
from pgm.io.paths import PathLike

from ..discriminant import DiscriminantModel
from ..hmm import MarkovModel
from ..mixture import MixtureModel
from ..naive_bayes import NaiveBayesModel
from ..shared.estimator import CONVERTERS, Estimator, converters
from . import deep, discriminative, generative, graphs, multilevel, regressions

CONVERTERS |= {
    "pgm.GaussianNB": (generative.write, generative.reader(NaiveBayesModel, compact=False)),
    "pgm.NaiveBayes": (generative.write, generative.reader(NaiveBayesModel, compact=False)),
    "pgm.GaussianDiscriminant": (generative.write, generative.reader(DiscriminantModel)),
    "pgm.GaussianMixture": (generative.write, generative.reader(MixtureModel)),
    "pgm.Mixture": (generative.write, generative.reader(MixtureModel)),
    "pgm.HiddenMarkovModel": (generative.write, generative.reader(MarkovModel)),
    "pgm.DeepGenerativeClassifier": (deep.write, deep.read),
    # Regressions
    "pgm.LinearRegression": (regressions.write, regressions.read_linear),
    "pgm.LogisticRegression": (regressions.write, regressions.read_logistic),
    "pgm.PoissonRegression": (regressions.write, regressions.read_poisson),
    "pgm.Regression": (multilevel.write, multilevel.read),
    "pgm.MLPClassifier": (regressions.write_perceptron, regressions.read_perceptron),
    "pgm.CustomEstimator": (regressions.write_custom, regressions.read_custom),
    "pgm.CustomClassifier": (regressions.write_custom, regressions.read_custom),
    "pgm.CustomRegressor": (regressions.write_custom, regressions.read_custom),
    # Graphs
    "pgm.BayesianNetwork": (graphs.write_network, graphs.read_network),
    "pgm.MarkovRandomField": (graphs.write_field, graphs.read_field),
    # Without a program
    "pgm.RandomFeatures": (discriminative.write_features, discriminative.read_features),
    "pgm.DecisionTreeClassifier": (discriminative.write_tree, discriminative.read_tree),
    "pgm.DecisionTreeRegressor": (discriminative.write_tree, discriminative.read_tree),
    "pgm.AdaBoostClassifier": (discriminative.write_boosting, discriminative.read_boosting),
    "pgm.SupportVectorClassifier": (discriminative.write_machine, discriminative.read_machine),
}


@in_float64
def load(path: PathLike) -> Any:
    """Open an estimator written by its ``save`` method, in this release or an earlier one. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The saved file.

    Returns
    -------
    estimator
        Of the class that was saved, fitted as it was.

    Examples
    --------
    >>> import pathlib, tempfile, pgm
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "model.npz"
    >>> pgm.GaussianNB().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]).save(path)
    >>> pgm.load(path).predict([[5.5]]).tolist()
    ['b']
    """
    version, content, arrays = read_archive(path)
    try:
        if version == 1:
            content, arrays = from_version_1(content, arrays)
        kind, values = find_class(content["estimator"], Estimator), decode({"named": content}, arrays)
        _, read = converters(kind)
        estimator = kind(**values["arguments"])
        estimator._restore(read(values))
    except InputError:
        raise
    except Exception as error:  # any constructor may reject a damaged value in its own way
        raise InputError(f"{path} is not a valid saved pgm model ({error!r}).") from error
    return estimator
