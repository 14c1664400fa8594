"""From the flags of ``pgm fit`` to an estimator that is ready to be fitted."""

import dataclasses
import difflib
import inspect
from collections.abc import Collection, Hashable
from pathlib import Path

import pandas as pd

import pgm
from pgm.core.arguments import check_choice, check_count
from pgm.core.errors import InputError, listing
from pgm.core.formula import parse
from pgm.core.settings import Method
from pgm.inference import RESPONSES
from pgm.io.tables import Expected, expected_by
from pgm.models import Estimator

from .beliefs import KINDS, in_terms_of, read_beliefs
from .data import Rows
from .formulas import Terms
from .structure import SEARCHES, Edge, confidence, defaults_of, learned
from .values import label_among, name_among, parse_settings
from .zoo import ZOO, Entry, entry_for

_METHODS: dict[str, type[Method]] = {"map": pgm.MAP, "mle": pgm.MLE, "mcmc": pgm.MCMC, "svi": pgm.SVI}
_OWN_FLAGS = {"method": "--method", "beliefs": "--beliefs", "random_state": "--seed", "edges": "--edge"}


@dataclasses.dataclass
class Recipe:
    """The flags that describe a model."""

    name: str
    method: str | None
    settings: list[str]
    seed: int | None
    beliefs: Path | None
    network: Path | None
    edges: list[str]
    learn_structure: bool
    terms: Terms
    confidence: Path | None

    def estimator(self) -> Estimator:
        """All that does not depend on the data, so that a mistake shows before they are read."""
        entry, given = _entry(self.name), parse_settings(self.settings)
        kind = getattr(pgm, entry.estimator)
        self._check_flags(entry, kind)
        if kind is pgm.Regression:
            given = self.terms.arguments(given)
        elif self.terms.family:
            given["family"] = self.terms.family
        for name in ["structure"] * self.learn_structure + ["confidence"] * bool(self.confidence):
            given.pop(name, None)
        reading = {"normalize": given.pop("normalize", False)} if self.network else {}
        arguments: dict[str, object] = {"random_state": self.seed and check_count("--seed", self.seed, least=0)}
        if _is_program(kind):
            method = _METHODS[self.method or _default_method(kind)]
            arguments["method"] = method(**{name: given.pop(name) for name in _defaults(method) if name in given})
            arguments["beliefs"] = read_beliefs(self.beliefs) if self.beliefs else ()
        if unknown := [name for name in given if name not in _defaults(kind)]:
            raise InputError(self._why_not(unknown[0], kind))
        if "estimator" in given:
            given["estimator"] = _weak_learner(given["estimator"])
        return kind.read(self.network, **reading, **arguments, **given) if self.network else kind(**arguments, **given)

    def nodes(self, model: Estimator) -> Expected:
        """The nodes and states that a network file gives."""
        return expected_by(model) if self.network else {}

    def complete(self, model: Estimator, rows: Rows) -> None:
        """Give the estimator its edges, and put its arguments in the data's own names and labels."""
        self.terms.put_in_order(model, rows.X)
        X, arguments = rows.X, model.get_params(deep=False)
        columns = {name: _labels(column) for name, column in X.items()}
        columns |= {node: list(states or ()) for node, states in self.nodes(model).items()}
        size = arguments.get("n_components", arguments.get("n_states"))
        classes = _labels(rows.y) if rows.y is not None else range(min(size, len(X)) if type(size) is int else 0)
        if isinstance(model, pgm.Regression):
            classes = [label for name in parse(model.formula).left_columns for label in columns[name]]
        changes: dict[str, object] = {}
        if self.beliefs:
            changes["beliefs"] = [in_terms_of(belief, columns, classes) for belief in model.beliefs]
        for name in ("families", "states"):
            if isinstance(by_column := arguments.get(name), dict):
                changes[name] = {name_among(key, columns): value for key, value in by_column.items()}
        if isinstance(by_class := arguments.get("class_weight"), dict):
            changes["class_weight"] = {label_among(key, classes): value for key, value in by_class.items()}
        model.set_params(**changes)
        if self.edges or self.learn_structure:
            edges = self._edges(model, X)
            model.set_params(edges=learned(model, rows, edges, self.settings) if self.learn_structure else edges)

    def edge_confidence(self, model: Estimator, rows: Rows) -> pd.DataFrame | None:
        if self.confidence is None:
            return None
        return confidence(model, rows, self._edges(model, rows.X) * self.learn_structure, self.settings)

    def _edges(self, model: Estimator, X: pd.DataFrame) -> list[Edge]:
        named = (getattr(model, name, None) for name in ("states", "families"))
        nodes = [*X, *(node for own in named if isinstance(own, dict) for node in own)]
        return [_edge(entry, nodes) for entry in self.edges]

    def _check_flags(self, entry: Entry, kind: type) -> None:
        for flag, given, applies in (
            ("--method", self.method, _is_program(kind)),
            ("--beliefs", self.beliefs, _is_program(kind)),
            ("--formula", self.terms.formula, kind is pgm.Regression),
            ("--family", self.terms.family, kind in (pgm.Regression, pgm.DeepGenerativeClassifier)),
            ("--order", self.terms.order, kind is pgm.Regression),
            ("--network", self.network, entry.kind == "graph"),
            ("--edge", self.edges, entry.kind == "graph"),
            ("--learn-structure", self.learn_structure, kind is pgm.BayesianNetwork),
            ("--confidence", self.confidence, kind is pgm.BayesianNetwork),
        ):
            if given and not applies:
                raise InputError(f"{flag} does not apply to {self.name}. `pgm models {self.name}` shows what does.")
        check_choice("--method", self.method or "map", _METHODS)
        if entry.kind == "graph" and bool(self.network) == bool(self.edges or self.learn_structure):
            learning = ", or --learn-structure" * (kind is pgm.BayesianNetwork)
            raise InputError(f"Give the graph in one way: --network FILE, or --edge A,B for each edge{learning}.")

    def _why_not(self, name: str, kind: type) -> str:
        if name in _OWN_FLAGS:
            return f"--set does not take {name}. Use {_OWN_FLAGS[name]}."
        methods = _methods(kind)
        if owners := [f"--method {own}" for own, method in methods.items() if name in _defaults(method)]:
            return f"--set {name} applies only with {' or '.join(owners)}."
        valid = [*_defaults(kind), *(_defaults(_METHODS[self.method or _default_method(kind)]) if methods else ())]
        return f"{self.name} has no setting {name!r}.{_suggestion(name, valid)} It has {listing(valid, 30)}."


def manual(name: str) -> str:
    """What ``pgm models MODEL`` prints."""
    entry = _entry(name)
    kind = getattr(pgm, entry.estimator)
    lines = [f"{name} (pgm.{entry.estimator}): {entry.purpose}", f"  --set {_shown(_defaults(kind))}"]
    if kind is pgm.Regression:
        lines[1] = f"  --set {_shown({k: v for k, v in _defaults(kind).items() if k not in ('formula', 'family')})}"
        lines.insert(1, f"  --formula 'y ~ x + (x | group)', with --family {', '.join(RESPONSES)}")
    if kind is pgm.BayesianNetwork:
        flags = "--learn-structure", "--confidence FILE.csv"
        lines += [f"  {flag}, with --set {_shown(defaults_of(own))}" for flag, own in zip(flags, SEARCHES, strict=True)]
    if _is_program(kind):
        lines += [f"  --method {own}, with --set {_shown(_defaults(method))}" for own, method in _methods(kind).items()]
        if beliefs := [f"[[{own}]]" for own, belief in KINDS.items() if belief in kind._accepted_beliefs]:
            lines.append(f"  --beliefs with {', '.join(beliefs)}")
    return "\n".join(lines)


def _entry(name: str) -> Entry:
    if (entry := entry_for(name)) is None:
        raise InputError(f"There is no model {name!r}.{_suggestion(name, ZOO)} The models are {', '.join(ZOO)}.")
    return entry


def _suggestion(name: str, valid: Collection[str]) -> str:
    return "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, valid, 1))


def _is_program(kind: type) -> bool:
    return "method" in inspect.signature(kind).parameters


def _default_method(kind: type) -> str:
    return inspect.signature(kind).parameters["method"].default


def _methods(kind: type) -> dict[str, type[Method]]:
    return {"svi": pgm.SVI} if kind is pgm.DeepGenerativeClassifier else _METHODS if _is_program(kind) else {}


def _defaults(kind: type) -> dict[str, object]:
    """The arguments that ``--set`` takes."""
    return {name: own.default for name, own in inspect.signature(kind).parameters.items() if name not in _OWN_FLAGS}


def _shown(defaults: dict[str, object]) -> str:
    return "  ".join(f"{name}={value}" for name, value in defaults.items())


def _labels(column: pd.Series) -> list[Hashable]:
    return column.dropna().unique().tolist()


def _weak_learner(arguments: object) -> Estimator:
    valid = _defaults(pgm.DecisionTreeClassifier)
    if not isinstance(arguments, dict) or arguments.keys() - valid.keys():
        raise InputError(f"Describe the trees with --set estimator.NAME=VALUE, for the names {listing(valid)}.")
    return pgm.DecisionTreeClassifier(max_depth=1).set_params(**arguments)


def _edge(entry: str, nodes: list[Hashable]) -> Edge:
    """A name may itself hold the comma or arrow."""
    for mark in (",", "->"):
        parts = entry.split(mark)
        for i in range(1, len(parts)):
            parent, child = (name_among(mark.join(side), nodes) for side in (parts[:i], parts[i:]))
            if parent in nodes and child in nodes:
                return parent, child
    raise InputError(
        f"--edge takes two columns as PARENT,CHILD, not {entry!r}. The columns are {listing(nodes, 40)}. For a "
        "hidden node, list its states with --set states.NODE=a,b."
    )
