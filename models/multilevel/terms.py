"""The names by which users speak of single parameters: ``Days``, ``sigma:x``, ``sd(1|Subject)``."""

import itertools
from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np

from pgm.core.arguments import position
from pgm.core.beliefs import Effect
from pgm.core.by_term import Term
from pgm.core.errors import InputError, listing
from pgm.core.formula import FormulaDesign, GroupDesign
from pgm.inference import GroupTerm

from .reader import FormulaEncoding

T = TypeVar("T")


def sd_names(group: GroupDesign) -> list[str]:
    return [f"sd({term}|{group.name})" for term in group.terms]


def pairs(group: GroupDesign) -> list[str]:
    """In the order of a correlation matrix's upper triangle."""
    return [f"{first},{second}" for first, second in itertools.combinations(group.terms, 2)]


def correlation_names(group: GroupDesign) -> list[str]:
    return [f"corr({pair}|{group.name})" for pair in pairs(group)] if group.correlated else []


def named_terms(encoding: FormulaEncoding, terms: tuple[GroupTerm, ...]) -> dict[Hashable, Term]:
    """A name without its brackets, such as ``Sex`` or ``bs(x, 5)``, stands for all its columns."""
    found: dict[Hashable, Term] = {}
    stems: dict[str, Term] = {}
    for linear in encoding.layout.linear:
        design = encoding.designs[linear.parameter]
        for j, (name, bare) in enumerate(zip(design.names, design.stems, strict=True)):
            found[linear.named(name)], stem = Term(linear.coef_site, (j,)), linear.named(bare)
            stems[stem] = Term(linear.coef_site, (*stems.get(stem, ((), ()))[1], j))
    for term, group in zip(terms, encoding.formula.groups, strict=True):
        found |= {name: Term(term.sd_site, (j,)) for j, name in enumerate(sd_names(group))}
        found |= {name: Term(term.cholesky_site, (j,)) for j, name in enumerate(correlation_names(group))}
    return found | {stem: term for stem, term in stems.items() if stem not in found}


def respelled(statements: Mapping[str, T], names: Mapping[Hashable, Hashable]) -> dict[str, T]:
    """Each statement under the name that ``names`` has for it, whatever its spaces."""
    bare = {"".join(str(name).split()): own for name, own in names.items()}
    found: dict[str, T] = {}
    for name, value in statements.items():
        own = str(names.get(name, bare.get("".join(str(name).split()), name)))
        if own in found:
            raise InputError("{name!r} is stated twice, in two spellings. Keep one.", cause="stated twice", name=own)
        found[own] = value
    return found


def term_meant(design: FormulaDesign, belief: Effect) -> int:
    """The coefficient of a number, or of a level against the reference."""
    columns = {str(name): levels for name, levels in design.predictors.items()}
    valid = [name for name in design.names if name not in columns and not name.endswith("]")]
    valid += [name for name in columns if any(own.partition("[")[0] == name for own in design.names)]
    column = valid[position(str(belief.column), valid, "term")]
    facts = {"cause": "invalid belief", "belief": belief, "column": belief.column}
    if not (levels := columns.get(column)):
        if belief.level is not None:
            raise InputError("{belief}: {column!r} holds numbers, so it takes per= and no level=.", **facts)
        return position(column, design.names, "term")
    reference, *others = levels
    if f"{column}[{reference}]" in design.names:
        template = "{belief}: without an intercept, no level of {column!r} is a reference. Use {@priors} by term."
        raise InputError(template, **facts)
    if belief.level == reference or belief.per != 1 or (belief.level is None and len(others) != 1):
        raise InputError(
            "{belief}: column {column!r} holds categories. In place of per, give a level= to compare with the "
            "reference {reference!r}: one of {others}.",
            reference=reference,
            others=listing(others),
            **facts,
        )
    level = others[0 if belief.level is None else position(belief.level, others, "level")]
    is_truth = isinstance(level, bool | np.bool_) and column in design.names
    return position(column if is_truth else f"{column}[{level}]", design.names, "term")
