"""A model's file, with what the command noted in it: which column had which role, and how the table was read."""

import dataclasses
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import pgm
from pgm.core.errors import InputError, listing
from pgm.io.archive import add_notes, read_notes
from pgm.io.networks import read_network
from pgm.io.paths import replacing
from pgm.io.tables import Options
from pgm.models import Estimator, GraphicalModel, needs_target

from .values import parse_settings

_REMEMBERED = ("gaps", "not_gaps", "numeric")
_CHOICES = ("spellings", "decimal")


class Roles(NamedTuple):
    """The names of the columns that are not features."""

    target: str | None = None
    sequence: str | None = None
    exposure: str | None = None
    weight: str | None = None

    def named(self) -> dict[str, str]:
        return {role: name for role, name in self._asdict().items() if name is not None}

    def check(self, model: Estimator) -> None:
        """Refuse a role that the model has no use for."""
        is_sequence = isinstance(model, pgm.HiddenMarkovModel)
        applies = {
            "target": needs_target(model) or isinstance(model, GraphicalModel),
            "sequence": is_sequence,
            "exposure": isinstance(model, pgm.PoissonRegression),
            "weight": not is_sequence,
        }
        for role in self.named():
            if not applies[role]:
                raise InputError(
                    f"--{role} does not apply to {type(model).__name__}. To leave a column out, use --drop."
                )


@dataclasses.dataclass(frozen=True)
class Saved:
    path: Path
    model: Estimator
    roles: Roles
    reading: dict[str, Any]

    @property
    def is_posterior(self) -> bool:
        return getattr(self.model._fitted, "is_posterior", False)

    def with_roles(self, roles: Roles) -> Self:
        roles.check(self.model)
        return dataclasses.replace(self, roles=self.roles._replace(**roles.named()))


def save_model(model: Estimator, roles: Roles, options: Options, marks: Iterable[str], path: Path) -> None:
    """``marks`` are the decimal marks that the table was read with."""
    reading = {option: getattr(options, option) for option in (*_REMEMBERED, *_CHOICES)} | {"marks": sorted(marks)}
    with tempfile.TemporaryDirectory() as folder:
        model.save(draft := Path(folder) / "model.npz")
        add_notes(draft, {"roles": roles.named(), "reading": reading})
        with draft.open("rb") as source, replacing(path) as file:
            shutil.copyfileobj(source, file)


def open_model(path: Path, settings: Iterable[str] | None = None) -> Saved:
    """A saved model, or the network or field of a network file."""
    given = parse_settings(settings or ())
    with path.open("rb") as file:
        is_saved = file.read(2) == b"PK" or path.suffix.lower() == ".npz"
    if is_saved:
        model, (roles, reading) = pgm.load(path), _noted(path)
        if isinstance(model, pgm.PoissonRegression) and isinstance(column := model._column(None), str):
            roles = roles._replace(exposure=column)
        saved = Saved(path, model, roles, reading)
    else:
        normalize = given.pop("normalize", False)
        kind = pgm.BayesianNetwork if _is_directed(path, normalize) else pgm.MarkovRandomField
        saved = Saved(path, kind.read(path, normalize=normalize), Roles(), {})
    if unknown := given.keys() - ({"max_table_size"} & saved.model.get_params(deep=False).keys()):
        raise InputError(f"--set {listing(sorted(unknown))} does not apply to {path} here. Give it to pgm fit.")
    saved.model.set_params(**given)
    return saved


def _is_directed(path: Path, normalize: bool) -> bool:
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"):
        raise InputError(f"{path} is a table, but a model is needed here. The model comes first, and then the data.")
    return read_network(path, normalize).directed


def _noted(path: Path) -> tuple[Roles, dict[str, Any]]:
    """A model that was saved from Python has no notes."""
    notes = read_notes(path)
    try:
        roles, reading = notes.get("roles", {}), notes.get("reading", {})
        remembered: dict[str, Any] = {option: list(map(str, reading.get(option, ()))) for option in _REMEMBERED}
        remembered["marks"] = {".", ","} & {*reading.get("marks", ()), reading.get("decimal")}
        named = {role: str(roles[role]) for role in Roles._fields if role in roles}
        return Roles(**named), remembered | {option: reading.get(option) for option in _CHOICES}
    except (AttributeError, TypeError) as error:
        raise InputError(f"{path} is damaged: its notes on the columns cannot be read.") from error
