"""Turning the parts of a grouped model into those with predictors or tied sites."""

from collections.abc import Sequence

import numpy as np

from pgm.core.arguments import invalid
from pgm.core.errors import InputError, listing
from pgm.core.schema import Schema
from pgm.inference import Correlated, Data, Multinomial, Part, regressed


def tied_sites(tied: object) -> tuple[str, ...]:
    """The argument ``tied``."""
    names = [tied] if isinstance(tied, str) else () if tied is None else tied
    if not isinstance(names, list | tuple | set | np.ndarray) or not all(isinstance(name, str) for name in names):
        raise invalid("tied", "a list of site names, such as ['scale']", tied)
    return tuple(map(str, names))


def with_regression(part: Part, size: int, tied: Sequence[str], data: Data | None, schema: Schema) -> Part:
    """The part as it is, unless it has predictors or a tied site. ``data`` are all the rows."""
    base, n_predictors = part.family, len(part.terms)
    if not n_predictors and not set(tied).intersection(part.sites):
        return part
    if isinstance(base, Multinomial) or (n_predictors and base.link is None):
        raise InputError(
            "Column {column!r} has the family {family!r}, which takes no {argument}. Give it another family.",
            cause="invalid argument",
            column=schema.names[part.columns[0]],
            family=base.name,
            argument="predictors" if n_predictors else "tied",
        )
    sites = part.own({site: site for site in part.sites})
    if n_predictors:
        sites |= {name: _renamed(sites[str(base.location)], str(base.location), name) for name in ("coef", "intercept")}
    common = {name for name, site in sites.items() if site in tied}.union(base.shared)
    base = Correlated() if isinstance(base, Correlated) else base
    family = regressed(base, size, np.zeros((len(part.modelled), n_predictors)), tuple(sorted(common)))
    part = part.replace(family=family, sites=tuple(sites[name] for name in family.parameters))
    assert data is not None
    return part.replace(family=family.scaled(part.wide(data.X), data.weight).replace(coef_site=sites.get("coef", "")))


def check_tied(tied: Sequence[str], parts: Sequence[Part]) -> None:
    sites = [site for part in parts for site in part.sites]
    for site in tied:
        if site not in sites:
            raise InputError(
                "{argument} names {site!r}, which is no site of the columns. Those are {sites}.",
                cause="unknown name",
                argument="tied",
                site=site,
                sites=listing(sites, 30),
            )


def _renamed(site: str, location: str, name: str) -> str:
    """A categorical column's site begins with its parameter, and any other ends with it."""
    return name + site.removeprefix(location) if site.startswith(location) else site.removesuffix(location) + name
