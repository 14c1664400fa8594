"""Version 1 of the saved format to version 2, as data.

Version 1 wrote the fitted state as nested ``{"class": name, "arguments": fields}``. Those classes are gone, and here
their names are only text. Both versions are fixed, so this module depends on no other and has no reason to change.
"""

import re
from typing import Any

import numpy as np

Node = dict[str, Any]  # a JSON object
Arrays = dict[str, np.ndarray]

# Distributions, constraints and transforms, which keep their arguments.
_KEPT = re.compile(
    r"pgm\._?(BetaWithZeros|Centered(Bias|Intercept)|ContrastNormal|From(Contrasts|LogOdds)|InverseWishart"
    r"|Masked(Dirichlet|Simplex)|NormalGiven(Covariance|Scale|SharedScale)|RateGivenShape|RootInverseGamma"
    r"|ScaledCorrelation|SumToZero|ZeroSumRows)"
)
_OF_EVERY_MODEL: Node = {
    "priors": {"dict": []},
    "fixed": {"dict": []},
    "pinned": {"dict": []},
    "probabilities": {"tuple": []},
}
_MOMENTS = ("count", "mean", "squares")
_EMISSIONS = {
    "pgm.CategoricalEmission": ("categorical", ["probs"]),
    "pgm.DiagonalGaussian": ("gaussian", ["scale", "mean"]),
    "pgm.FullGaussian": ("correlated_gaussian", ["covariance", "mean"]),
    "pgm.PoissonEmission": ("poisson", ["rate"]),
    "pgm.SphericalGaussian": ("spherical_gaussian", ["scale", "mean"]),
}


def from_version_1(content: Node, arrays: Arrays) -> tuple[Node, Arrays]:
    """The content and arrays that version 2 would have written."""
    content, arrays = _renamed(content), dict(arrays)
    kind, state = content["state"]["class"], content["state"]["arguments"]
    values = {"estimator": content["estimator"], "arguments": content["parameters"], **_columns(state["encoding"])}
    if kind == "pgm.Waiting":
        values |= {"waiting": state["reason"], "memory": _memory(state["digest"], arrays)}
        state = state["digest"]["arguments"]
    elif kind == "pgm.Fit":
        values |= _program(state, arrays)
    else:
        values |= _without_program(kind, state)
    fingerprint = {"sampled": {"tuple": []}} | state["fingerprint"]["arguments"]
    return values | {"fingerprint": _named(**fingerprint)}, arrays


def _renamed(node: Any) -> Any:
    """With the new names of the objects that remain objects, wherever they stand."""
    if isinstance(node, list):
        return [_renamed(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _renamed(item) for key, item in node.items()}
    if node.keys() != {"class", "arguments"}:
        return node
    if node["class"] == "pgm.Lattice":
        node["class"] = "pgm.grid"
    elif match := _KEPT.fullmatch(node["class"]):
        node["class"] = "pgm." + re.sub(r"\B([A-Z])", r"_\1", match[1]).lower()
    elif (fields := node["arguments"]).keys() >= _OF_EVERY_MODEL.keys():  # these are left out while they are empty
        node["arguments"] = {name: item for name, item in fields.items() if (name, item) not in _OF_EVERY_MODEL.items()}
    return node


def _named(**items: object) -> Node:
    return {"named": items}


def _plain(record: Node | None, **changes: object) -> Node | None:
    """A record's fields by name."""
    return record and {"named": record["arguments"] | changes}


def _picked(record: Node, *names: str, **others: object) -> Node:
    return {"named": {name: record["arguments"][name] for name in names} | others}


def _take(node: Node, arrays: Arrays) -> np.ndarray:
    """A file refers to each array once."""
    return arrays.pop(node["array"])


def _put(array: np.ndarray, arrays: Arrays, like: Node, role: str = "") -> Node:
    """Under a key made from that of an array that was taken."""
    arrays[key := like["array"] + role] = array
    return {"array": key}


def _columns(encoding: Node) -> Node:
    fields = encoding["arguments"]
    return {
        "schema": _plain(fields["schema"]),
        "classes": fields["classes"],
        "features": _plain(fields["design"]),
        "families": fields["families"],
    }


def _without_program(kind: str, state: Node) -> Node:
    if kind == "pgm.TreeFit":
        return {"structure": _named(tree=_plain(state["tree"]))}
    if kind == "pgm.BoostingFit":
        figures = {name: state[name] for name in ("votes", "errors", "tree_arguments")}
        return {"structure": _named(trees=[_plain(tree) for tree in state["trees"]], **figures)}
    figures = {name: state[name] for name in ("center", "support", "vectors", "labels", "coef", "intercept")}
    return {"structure": _named(kernel=_plain(state["kernel"]), **figures), "diagnostics": state["diagnostics"]}


def _program(state: Node, arrays: Arrays) -> Node:
    model, result = state["model"], state["result"]["arguments"]
    width = len(state["encoding"]["arguments"]["schema"]["arguments"]["names"]["tuple"])
    values = {name: model["arguments"].get(name, empty) for name, empty in _OF_EVERY_MODEL.items()} | {
        "beliefs": state["beliefs"],
        "draws": result["draws"],
        "sample_stats": result["sample_stats"],
        "diagnostics": result["diagnostics"],
        "statistics": _statistics(state["statistics"], arrays),
        "memory": _memory(result.get("memory"), arrays),
    }
    if model["class"] == "pgm.NaiveBayesModel":
        size = arrays[state["statistics"]["arguments"]["classes"]["arguments"]["counts"]["array"]].size - 1
        return values | {"structure": _naive_bayes(model["arguments"], size, width, arrays)}
    if model["class"] == "pgm.NetworkModel":
        values["predictive"] = result.get("predictive")
    return values | {"structure": _structure(model, width, arrays)}


def _structure(model: Node, width: int, arrays: Arrays) -> Node:
    fields = {name: value for name, value in model["arguments"].items() if name not in _OF_EVERY_MODEL}
    match model["class"]:
        case "pgm.DiscriminantModel" | "pgm.MixtureModel" | "pgm.MarkovModel":
            return _latent(fields, width, arrays)
        case "pgm.NetworkModel":
            return _picked(model, "sites", "sizes", "scopes", max_table_size=fields["limit"])
        case "pgm.FieldModel":
            likelihood = "pseudo" if fields["pseudo"] else "exact"
            return _picked(
                model, "sizes", "scopes", grid=fields["shape"], max_table_size=fields["limit"], likelihood=likelihood
            )
        case "pgm.LinearModel" | "pgm.LogisticModel" | "pgm.PoissonModel" | "pgm.PerceptronModel":
            return _named(**fields)
    return _named(model={"class": model["class"], "arguments": fields})


def _naive_bayes(model: Node, size: int, width: int, arrays: Arrays) -> Node:
    constants, parts = np.full(width, np.nan), []
    for part in model["parts"]["tuple"]:
        fields = part["arguments"]
        ignored = np.array(fields["ignored"]["tuple"], int)
        constants[arrays[fields["columns"]["array"]].ravel()[ignored]] = _take(fields["constants"], arrays)
        family = fields["family"]["class"].removeprefix("pgm.").lower()
        options = _named() if family == "lognormal" else _plain(fields["family"])
        ignored_node = _put(ignored, arrays, fields["constants"])
        parts.append(_picked(part, "columns", "sites", family=family, options=options, ignored=ignored_node))
    constants_node = _put(constants, arrays, {"array": "constants"})
    return _named(
        size=size, assignment={"tuple": ["class_prob"]}, stationary=False, constants=constants_node, parts=parts
    )


def _latent(model: Node, width: int, arrays: Arrays) -> Node:
    emission, used = model["emission"], model["columns"]
    family, sites = _EMISSIONS[emission["class"]]
    options = {name: value for name, value in emission["arguments"].items() if name != "variance"}
    columns = np.arange(width)
    part = _named(
        family=family,
        options=_named(ddof=0) if family == "gaussian" else _named(**options),
        ignored=_put(np.setdiff1d(columns, _take(used, arrays)), arrays, used, "_ignored"),
        columns=_put(columns, arrays, used),
        sites={"tuple": sites},
    )
    facts = {name: model[name] for name in ("size", "stationary", "constants")}
    return _named(**facts, assignment=model["tables"], parts=[part])


def _statistics(record: Node | None, arrays: Arrays) -> Node | None:
    if record is None:
        return None
    fields = record["arguments"]
    match record["class"]:
        case "pgm.ClassStatistics":
            by_class = fields["classes"]["arguments"]["counts"]
            counts = _put(_take(by_class, arrays)[0], arrays, by_class)
            parts = [_plain(part) for part in fields["parts"]["tuple"]]
            return _named(counts=counts, parts=parts, scatter=None, gaps=_plain(fields.get("gaps")))
        case "pgm.LatentStatistics":
            return _picked(
                record, "counts", parts=[_plain(fields["moments"])], scatter=_plain(fields["scatter"]), gaps=None
            )
        case "pgm.ExpectedScatter":
            return _named(scatters=[_picked(own, *_MOMENTS, open=columns) for columns, own in fields["blocks"]["dict"]])
        case "pgm.RegressionStatistics":
            return _named(features=_plain(fields["features"]), response=_plain(fields["response"]))
        case "pgm.Moments":
            return _named(features=_plain(record), response=None)
    return _picked(record, "scopes", "counts", "observed")


def _totals(fields: Node, arrays: Arrays) -> Node:
    """A mixture's sums of deviations from a centre, as weights, means and squares about those."""
    center, count, first, second = (_take(fields[name], arrays) for name in ("center", "count", "first", "second"))
    if not center.shape == first.shape == second.shape[:2] or count.shape not in (center.shape, (len(center), 1)):
        raise ValueError("its sums differ in shape")
    shift = first / np.where(count > 0, count, 1)
    if second.ndim == 3:
        squares = (second + second.mT) / 2 - first[..., None] * shift[:, None]
    else:
        squares = (second - first * shift).clip(min=0)
    mean, squares = _put(center + shift, arrays, fields["center"]), _put(squares, arrays, fields["second"])
    return _named(
        counts=fields["sizes"], parts=[_named(count=_put(count, arrays, fields["count"]), mean=mean, squares=squares)]
    )


def _memory(record: Node | None, arrays: Arrays) -> Node | None:
    if record is None or "array" in record:
        return record and _named(factor=record)
    fields = record["arguments"]
    match record["class"]:
        case "pgm.Digest":  # its columns and fingerprint are those of the fit
            inside = {name: _statistics(fields[name], arrays) for name in ("statistics", "expected")}
            return _picked(record, "incomplete", "pending", **inside)
        case "pgm.Stepwise":
            totals = {name: _totals(fields[name]["arguments"], arrays) for name in ("recent", "whole")}
            return _plain(record, **totals, lag=fields.get("lag", 0.0))
        case "pgm.Summary":
            order = fields.get("order")
            guesses = {name: fields.get(name) for name in ("guessed", "guessed_hessian", "compounded")}
            return _plain(
                record, **guesses, order=order and _plain(order, response=_plain(order["arguments"]["response"]))
            )
    return _picked(record, "position", "average", "first", "second", "count", "age")
