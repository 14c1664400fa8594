"""The values that estimators of every family share.

Each name here and in the files beside it is part of the format. If an attribute is renamed, its name in the file stays.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from pgm.core.formula import FormulaDesign
from pgm.core.schema import Schema
from pgm.inference import Declared, Information, Model, Result

from ..shared.design import Design
from ..shared.estimator import Encoding
from ..shared.fingerprint import Fingerprint
from ..shared.fitted import Fit
from ..shared.readers import Digest
from ..shared.streaming import Waiting

Values = dict[str, Any]
T = TypeVar("T")

MOMENTS = ("count", "mean", "squares")
_INFORMATION = ("sites", "axes", "matrix", "boundary")
_INPUTS = ("predictors", "covariates")
_OF_EVERY_MODEL = ("priors", "fixed", "pinned", "probabilities")


def named(thing: object, *names: str) -> Values:
    return {name: getattr(thing, name) for name in names}


def optional(thing: object, *names: str) -> Values | None:
    return None if thing is None else named(thing, *names)


def built(kind: Callable[..., T], values: Values | None) -> T | None:
    return None if values is None else kind(**values)


def write_rows(encoding: Encoding, fingerprint: Fingerprint) -> Values:
    """How the training rows were read, and their checksums."""
    return {
        "schema": named(encoding.schema, "names", "domains", "levels", "dtypes", "form"),
        "classes": encoding.classes,
        "features": optional(encoding.design, "names", "sources", "codes", "fill", "binary"),
        "families": encoding.families,
        **{name: design.to_values() for name in _INPUTS if (design := getattr(encoding, name))},
        "fingerprint": named(fingerprint, "n_rows", "weighted", "outer", "whole", "sampled", "weighed"),
        **({"lags": encoding.lags} if encoding.lags else {}),
    }


def read_encoding(values: Values) -> Encoding:
    parts = (values.get("structure") or {}).get("parts", ())
    declared = tuple(Declared.of(part["family"]) for part in parts if not isinstance(part["family"], str))
    inputs: Values = {name: FormulaDesign.from_values(values[name]) for name in _INPUTS if name in values}
    inputs |= {"lags": values.get("lags", 0)}
    design = built(Design, values["features"])
    return Encoding(Schema(**values["schema"]), values["classes"], design, values["families"], declared, **inputs)


def read_fingerprint(values: Values) -> Fingerprint:
    return Fingerprint(**values["fingerprint"])


def write_fit(fit: Fit, structure: Values, statistics: Values | None, memory: Values | None) -> Values:
    return {
        **write_rows(fit.encoding, fit.fingerprint),
        "structure": structure,
        **named(fit.model, *_OF_EVERY_MODEL),
        "beliefs": fit.beliefs,
        **named(fit.result, "draws", "sample_stats", "diagnostics"),
        "statistics": statistics,
        "memory": memory,
        **({"information": named(own, *_INFORMATION)} if (own := fit.result.information) else {}),
    }


def read_fit(values: Values, model: Model, statistics: object, memory: object) -> Fit:
    """``model`` gains its priors and fixed values here."""
    model = model.replace(**{name: values[name] for name in _OF_EVERY_MODEL})
    result = Result(values["draws"], values["diagnostics"], values["sample_stats"], memory)
    result = result.replace(information=built(Information, values.get("information")))
    return Fit(read_encoding(values), model, statistics, result, read_fingerprint(values), values["beliefs"])


def write_digest(digest: Digest, write_statistics: Callable[..., Values]) -> Values:
    """The memory of a stream whose rows reduce to statistics."""
    expected = None if digest.expected is None else write_statistics(digest.expected)
    return named(digest, "incomplete", "pending") | {
        "statistics": write_statistics(digest.statistics),
        "expected": expected,
    }


def read_digest(values: Values, read_statistics: Callable[[Values], object]) -> Digest:
    memory = values["memory"]
    statistics, expected = (memory[name] and read_statistics(memory[name]) for name in ("statistics", "expected"))
    return Digest(
        read_encoding(values), statistics, read_fingerprint(values), memory["incomplete"], expected, memory["pending"]
    )


def write_waiting(state: Waiting, write_statistics: Callable[..., Values]) -> Values:
    memory = write_digest(state.digest, write_statistics)
    return write_rows(state.encoding, state.digest.fingerprint) | {"waiting": state.reason, "memory": memory}


def read_waiting(values: Values, read_statistics: Callable[[Values], object]) -> Waiting:
    digest = read_digest(values, read_statistics)
    return Waiting(digest.encoding, digest, values["waiting"])
