"""``Regression``. A formula is kept as text, and read again by the parser, which runs nothing."""

from pgm.core.formula import FormulaDesign
from pgm.inference import Uncertainty

from ..multilevel.reader import ByPosition, FormulaEncoding, family_of, formula_encoding
from ..regression import MultilevelModel
from ..shared.fitted import Fit
from .common import Values, built, named, optional, read_fit, write_fit

_UNCERTAINTY = ("log_likelihood", "n_parameters", "sites", "covariance", "effect_variances")
_OF_MODEL = ("bases", "reml", "spoken", "ignored")


def write(fit: Fit[MultilevelModel]) -> Values:
    encoding = formula_encoding(fit.encoding)
    known = {
        name: own if isinstance(own, str) else named(own, "values", "checksum") for name, own in encoding.known.items()
    }
    structure = {
        **named(encoding, "family", "missing"),
        "link": fit.model.family.link,
        "formulas": {name: design.to_values() for name, design in encoding.designs.items()},
        "known": known,
        **named(fit.model, *_OF_MODEL),
    }
    return write_fit(fit, structure, optional(None if fit.is_posterior else fit.statistics, *_UNCERTAINTY), None)


def read(values: Values) -> Fit[MultilevelModel]:
    structure = values["structure"]
    model = MultilevelModel(family_of(structure["family"], structure["link"]))
    fit = read_fit(values, model, built(Uncertainty, values["statistics"]), None)
    encoding = FormulaEncoding(
        fit.encoding.schema,
        fit.encoding.classes,
        family=structure["family"],
        missing=structure["missing"],
        designs={name: FormulaDesign.from_values(own) for name, own in structure["formulas"].items()},
        known={name: own if isinstance(own, str) else ByPosition(**own) for name, own in structure["known"].items()},
    )
    model = fit.model.replace(layout=encoding.layout, **{name: structure[name] for name in _OF_MODEL})
    return fit.replace(encoding=encoding, model=model)
