"""What networks and fields share: tables of rows, files, drawings, and the hooks of a program's estimator."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from pgm.core.arguments import Seed, check_count, tails
from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.row_wise import row_wise
from pgm.core.schema import Schema
from pgm.core.tables import Table
from pgm.inference import (
    GAP,
    CodedRows,
    Data,
    Result,
    TableSets,
    TooLargeError,
    codes_of,
    distinct_rows,
    pad_data,
    shares_of,
)
from pgm.io.drawing import Card, Drawing, draw_graph
from pgm.io.networks import Network, write_network
from pgm.io.paths import PathLike, replacing

from ..base import Encoding
from ..problem import Fit, Problem
from ..shared.export import Axes
from ..shared.fingerprint import Fingerprint
from .node_states import (
    decode_table,
    encode_table,
    flat_index,
    has_known_states,
    node_at,
    state_index,
    with_gaps_filled,
)
from .queries import Assignment, GraphQueries

MOST_DRAWN = 500  # nodes
_IMPUTING_DRAWS = 256


class GraphicalModel(GraphQueries):
    """A subclass provides ``_stated_values``, ``_factors``, ``_edges`` and ``_site_axes``."""

    _likelihood_name = "joint"
    _if_too_large = "Raise max_table_size, or remove edges."

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.sparse = True
        return tags

    @property
    def _fitted(self) -> Fit:
        """Before any fit, the model that the arguments state, if they state it in full."""
        if self.__sklearn_is_fitted__():
            return self._state
        schema, model, values = self._stated_values()
        result = Result.point("fixed", values).saying(method="map")
        return Fit(Encoding(schema), model, None, result, Fingerprint())

    def _restore(self, state: Any) -> None:
        """One that saw no rows was only stated, and goes on following its arguments."""
        if not isinstance(state, Fit) or state.fingerprint.n_rows:
            super()._restore(state)

    @property
    def nodes_(self) -> list[Any]:
        """The nodes, in the order of the columns that :meth:`sample` gives."""
        return list(self._fitted.encoding.schema.names)

    @property
    def states_(self) -> dict[Any, list[Any]]:
        """Each node to its states, in the order of its table."""
        schema = self._fitted.encoding.schema
        return {node: list(schema.levels[j]) for j, node in enumerate(schema.names)}

    @row_wise
    def predict_proba(self, X: Any, target: Hashable) -> pd.DataFrame:
        """The distribution of ``target`` given each row, with the index of ``X`` and a column for each state.

        Rows may have gaps, nodes without a column are unobserved, and the target's own column is not used.
        """
        fit, table = self._fitted, Table(X)
        j, codes = self._evidence_for(fit, table, target)
        probs = _possible(shares_of(self._predictive(fit).log_joint(codes, (j,))), table)
        return pd.DataFrame(probs.T, index=table.index, columns=state_index(fit.encoding.schema, [j]))

    @row_wise
    def predict(self, X: Any, target: Hashable) -> np.ndarray:
        """The most probable state of ``target`` in each row."""
        probs = self.predict_proba(X, target)
        return probs.columns.to_numpy()[probs.to_numpy().argmax(1)]

    @row_wise
    def predict_interval(self, X: Any, target: Hashable, prob: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Equal-tailed intervals ``(low, high)`` for :meth:`predict_proba`, each of shape (rows, states)."""
        fit, table, levels = self._posterior("predict_interval"), Table(X), tails(prob)
        j, codes = self._evidence_for(fit, table, target)

        def ends(logs: np.ndarray) -> np.ndarray:
            probs = shares_of(logs)
            found, partly = np.quantile(probs, levels, axis=-1), np.isnan(probs).any(-1) & ~np.isnan(probs).all(-1)
            if partly.any():  # a draw of a very small probability can be 0
                found[:, partly] = np.nanquantile(probs[partly], levels, axis=-1)
            return found

        low, high = self._sets(fit.model, fit.result.flat()).each_row(ends, codes, (j,))
        return _possible(low, table).T, high.T

    @in_float64
    def predict_draws(self, X: Any, target: Hashable) -> Any:
        """The probabilities of ``target`` under each draw: an xarray of (chain, draw, row, state)."""
        import xarray

        fit, table = self._posterior("predict_draws"), Table(X)
        j, codes = self._evidence_for(fit, table, target)
        states = fit.encoding.schema.levels[j]
        check_fits(3 * len(states) * len(table) * fit.result.n_draws, "These draws", "Use predict_interval.")
        probs = shares_of(self._sets(fit.model, fit.result.flat()).by_set(codes, (j,)))
        _possible(np.fmax.reduce(probs, -1), table)
        coords = {"row": flat_index(table.index), "state": flat_index(states)}
        return xarray.DataArray(probs.T.reshape(*fit.result.shape, -1, len(states)), coords, ("chain", "draw", *coords))

    @row_wise
    def score_samples(self, X: Any) -> np.ndarray:
        """The log probability of what each row observes, averaged over the posterior if there is one."""
        fit = self._fitted
        sets, codes = self._predictive(fit), encode_table(fit.encoding.schema, Table(X))
        return (sets if len(sets.logs) > 1 else sets.normalized()).log_joint(codes)

    def score(self, X: Any, y: None = None) -> float:
        """The mean of :meth:`score_samples`."""
        return float(self.score_samples(X).mean())

    @in_float64
    def impute(self, X: Any, *, draws: int | None = None, random_state: Seed = None) -> Any:
        """``X`` with each gap set to its most probable state given the rest of its row.

        Where those states are impossible together, the row gets its most probable explanation instead. With
        ``draws=m`` the result is a list of ``m`` tables filled at random, for multiple imputation. To infer a
        hidden node, give it an empty column.
        """
        fit, table, rng = self._fitted, Table(X), self._rng(random_state)
        schema, sets = fit.encoding.schema, self._predictive(fit)
        codes = encode_table(schema, table)
        if draws is None:
            log_mass, probs = sets.marginals(codes)
            _possible(np.where(log_mass > -np.inf, 0, np.nan)[None], table)
            best = probs.argmax(1)
            for row in np.flatnonzero(sets.log_joint(best) == -np.inf):
                best[:, row] = sets.most_probable(codes[:, [row]])[1]
            return with_gaps_filled(schema, table, codes, best)
        count, chosen = check_count("draws", draws), rng.permutation(fit.result.n_draws)[:_IMPUTING_DRAWS]
        sets = self._sets(fit.model, {site: value[chosen] for site, value in fit.result.flat().items()})
        sets = sets.normalized() if len(chosen) > 1 else sets
        # Each row picks a draw by how well it explains the row. Sharing the noise makes the rows of one table
        # pick alike, so that the tables differ by the uncertainty of the parameters too.
        noise = rng.gumbel(size=(count, len(chosen)))

        def pick(logs: np.ndarray) -> np.ndarray:
            return np.where(logs.max(-1) > -np.inf, [(logs + own).argmax(-1) for own in noise], np.nan)

        picks = _possible(sets.each_row(pick, codes), table).astype(int)
        return [with_gaps_filled(schema, table, codes, sets.draw(codes, own, rng)) for own in picks]

    @in_float64
    def profile(self, given: Assignment = None) -> pd.DataFrame:
        """A row ``node[state]`` for each state, whose ``mean`` is its probability given the evidence ``given``."""
        shares = {f"{node}[{state}]": p for node, own in self.marginals(given).items() for state, p in own.items()}
        return pd.DataFrame({"mean": shares, "low": np.nan, "high": np.nan})

    def markov_blanket(self, node: Hashable) -> list[Any]:
        """The nodes that, once observed, make all others irrelevant to this one."""
        schema, scopes = self._skeleton()
        j = node_at(schema, node)
        return [schema.names[i] for i in sorted({i for scope in scopes if j in scope for i in scope} - {j})]

    @in_float64
    def write(self, path: PathLike, *, numbered: bool = False) -> None:
        """Write the tables in the format of the suffix: .bif, .xml, .net, .xdsl or .uai, and .gz after any.

        A posterior is written as its mean; ``save`` keeps all of it. A name that the format cannot hold is
        refused. With ``numbered=True``, nodes and states are written as their positions, as UAI needs.
        """
        fit = self._fitted
        schema, graph = fit.encoding.schema, fit.model.graph
        names = range(len(schema.names)) if numbered else schema.names
        states = {names[j]: tuple(range(len(own))) if numbered else own for j, own in schema.levels.items()}
        scopes = [tuple(names[j] for j in scope) for scope in graph.scopes]
        write_network(path, Network(states, list(zip(scopes, self._factors(fit), strict=True)), graph.directed))

    @in_float64
    def draw(
        self, evidence: Assignment = None, do: Assignment = None, *, path: PathLike | None = None, **sampling: Any
    ) -> Drawing:
        """The graph with each node's marginal, as SVG text that a notebook shows as a picture.

        It is also written to ``path``, if given. Other keywords are those of :meth:`marginals`.
        """
        fit = self._fitted
        schema, question = fit.encoding.schema, self._question(fit, evidence, do)
        if len(schema.names) > MOST_DRAWN:
            raise InputError(f"A drawing holds at most {MOST_DRAWN} nodes, and this graph has {len(schema.names):,}.")
        roles = dict.fromkeys(question.observed, "observed") | dict.fromkeys(question.cut, "set")
        cards = [
            Card(node, list(own.items()), roles.get(j, ""))
            for j, (node, own) in enumerate(self.marginals(evidence, do, **sampling).items())
        ]
        edges = [edge for edge in self._edges(fit) if edge[1] not in question.cut]
        drawing = draw_graph(cards, edges, fit.model.graph.directed)
        if path is not None:
            with replacing(path) as file:
                file.write(drawing.encode())
        return drawing

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        try:
            return {"text/plain": repr(self), "image/svg+xml": str(self.draw())}
        except (InputError, NotFittedError):
            return super()._repr_mimebundle_(**options)

    _repr_html_ = None  # scikit-learn's table of arguments would be shown in place of the drawing

    # What a subclass provides.

    def _stated_values(self) -> tuple[Schema, Any, Sites]:
        """The schema, the model and its sites' values, from the arguments alone; or ``NotFittedError``."""
        raise NotImplementedError

    def _factors(self, fit: Fit) -> list[np.ndarray]:
        raise NotImplementedError

    def _edges(self, fit: Fit) -> list[tuple[int, int]]:
        raise NotImplementedError

    def _site_axes(self, fit: Fit) -> dict[str, tuple[int, ...]]:
        """Site name to the nodes whose states label its axes."""
        raise NotImplementedError

    def _skeleton(self) -> tuple[Schema, Any]:
        fit = self._fitted
        return fit.encoding.schema, fit.model.graph.scopes

    # The hooks of a program's estimator.

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        if y is not None:
            raise InputError(f"{type(self).__name__} takes no y. Put every node in X as a column.")
        return _as_data(encode_table(encoding.schema, table), weight)

    def _program_data(self, model: Any, data: Data) -> Data:
        return data._replace(X=CodedRows.of(data.X))

    def _padded(self, model: Any, data: Data) -> Data:
        """A row costs a whole elimination here, so small data are padded less than elsewhere."""
        n_rows, width = data.X.shape
        if n_rows > 1024:
            return super()._padded(model, data)
        return self._program_data(model, pad_data(data, max(1 << (n_rows - 1).bit_length(), 64 * (width <= 256))))

    def _distinct(self, data: Data) -> Data:
        return _as_data(*distinct_rows(codes_of(data.X), data.weight))

    def _result(self, problem: Problem, rng: np.random.Generator) -> Result:
        with TooLargeError.advising(self._if_too_large):
            return super()._result(problem, rng)

    def _axes(self, fit: Fit) -> Axes:
        schema, names = fit.encoding.schema, _variable_names(fit.encoding.schema)
        dims: dict[str, Any] = {site: [f"{names[j]}_state" for j in own] for site, own in self._site_axes(fit).items()}
        coords = {f"{name}_state": schema.levels[j] for j, name in enumerate(names)}
        levels = {name: schema.levels[j] for j, name in enumerate(names)}
        return Axes(dims | {name: ["row"] for name in names}, coords, levels)

    def _log_likelihood(self, fit: Fit, data: Data, draws: Sites) -> np.ndarray:
        return self._sets(fit.model, draws).normalized().by_set(codes_of(data.X)).T

    def _observed(self, fit: Fit, data: Data) -> Sites:
        columns = zip(_variable_names(fit.encoding.schema), data.X.T, strict=True)
        return {name: column for name, column in columns if not np.isnan(column).all()}

    def _replicate(self, fit: Fit | Problem, data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        codes = _simulated(self._sets(fit.model, draws), len(data.weight), rng)
        return dict(zip(_variable_names(fit.encoding.schema), codes, strict=True))

    def _sample_prior(self, problem: Problem, n: int, rng: np.random.Generator) -> pd.DataFrame:
        size = sum(np.prod(prior.shape()) for prior in problem.model.priors.values())
        draws = self._draw_prior(problem, problem.data, int(np.clip(2e7 // size, 1, n)), rng)
        sets = self._sets(problem.model, draws)
        return decode_table(problem.encoding.schema, sets.draw(sets.blank(), np.arange(n) % len(sets.logs), rng))

    def _has_known_states(self, table: Table) -> np.ndarray:
        return has_known_states(self._fitted.encoding.schema, table)

    def _evidence_for(self, fit: Fit, table: Table, target: Hashable) -> tuple[int, np.ndarray]:
        j = node_at(fit.encoding.schema, target)
        return j, encode_table(fit.encoding.schema, table, skip=j)


def conditional_frame(schema: Schema, scope: tuple[int, ...], table: np.ndarray) -> pd.DataFrame:
    """A row for each state of the scope's other nodes, and a column for each state of its last."""
    index = state_index(schema, scope[:-1]) if len(scope) > 1 else None
    return pd.DataFrame(table.reshape(-1, table.shape[-1]), index=index, columns=state_index(schema, scope[-1:]))


def _as_data(codes: np.ndarray, weight: np.ndarray) -> Data:
    """The reverse of ``codes_of``."""
    return Data(np.where(codes == GAP, np.nan, codes).T, None, weight)


def _simulated(sets: TableSets, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Shape (nodes, sets, rows)."""
    n_sets = len(sets.logs)
    if sets.graph.directed:
        codes = sets.descend(sets.blank(n_sets * n_rows), np.arange(n_sets).repeat(n_rows), rng)
        return codes.reshape(len(codes), n_sets, n_rows)
    each = (sets._replace(logs=logs[None]).draw(sets.blank(), np.zeros(n_rows, int), rng) for logs in sets.logs)
    return np.stack(list(each), 1)


def _variable_names(schema: Schema) -> list[str]:
    return [f"{node}_" if node in ("chain", "draw", "row") else str(node) for node in schema.names]


def _possible(found: np.ndarray, table: Table) -> np.ndarray:
    """An array with the rows on its last axis, unless NaN marks one as impossible."""
    if (impossible := np.isnan(found[0])).any():
        others = f", as does that of {impossible.sum() - 1:,} more" if impossible.sum() > 1 else ""
        raise InputError(
            f"The evidence in {table.row_name(int(impossible.argmax()))} has probability 0 under the model{others}. "
            "score_samples is minus infinity for such rows."
        )
    return found
