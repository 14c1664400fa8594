"""What the models of networks and fields share: rows of coded states, and a factor graph that answers for them."""

from typing import ClassVar, Self

import numpy as np

from pgm.core.errors import InputError
from pgm.core.records import Array, Sites
from pgm.core.schema import Schema
from pgm.core.sources import Rows
from pgm.core.wording import Message
from pgm.inference import GAP, CodedRows, Data, FactorGraph, Scopes, TableSets, codes_of, distinct_rows, pad_data

from ..shared.definition import Axes, Definition
from ..shared.estimator import Encoding
from ..shared.fitted import Fit, Posed
from ..shared.readers import Reader
from .node_states import encode_nodes

IF_TOO_LARGE = Message("Raise {@max_table_size}, or remove edges.")


class NodeReader(Reader):
    """A column for each node, with its state's position, its value or NaN."""

    def encode(self, encoding: Encoding, rows: Rows) -> Data:
        if rows.y is not None:
            template = "{owner} takes no y. Put every node in {@X} as a column."
            raise InputError(template, cause="idle argument", argument="y", owner=self.owner)
        return Data(encode_nodes(encoding.schema, rows.table), None, rows.weight)


class OfNodes(Definition):
    """A joint distribution with a node for each column."""

    likelihood_name: ClassVar[str] = "joint"

    def observed(self, fit: Fit[Self], data: Data) -> Sites:
        columns = zip(variable_names(fit.encoding.schema), data.X.T, strict=True)
        return {name: column for name, column in columns if not np.isnan(column).all()}


class GraphDefinition(OfNodes):
    """Node ``v`` has ``sizes[v]`` states, and factor ``i`` is over ``scopes[i]``. ``limit`` is ``max_table_size``."""

    sizes: tuple[int, ...]
    scopes: Scopes
    limit: int

    # What a subclass provides, beside its program.

    @property
    def graph(self) -> FactorGraph:
        raise NotImplementedError

    @property
    def site_scopes(self) -> dict[str, tuple[int, ...]]:
        """Site name to the nodes whose states label its axes."""
        raise NotImplementedError

    def logs(self, values: Sites, leading: int = 0) -> Array:
        """The graph's log values, from sites with some leading axes."""
        raise NotImplementedError

    def factors(self, fit: Fit[Self]) -> list[np.ndarray]:
        """One table for each factor, which stands for the fit in a file."""
        raise NotImplementedError

    # What follows from those.

    def sets(self, draws: Sites) -> TableSets:
        """A set of tables for each draw."""
        return TableSets(self.graph, np.asarray(self.logs(draws, leading=1)), self.limit)

    def predictive(self, fit: Fit[Self]) -> TableSets:
        """The mixture that is the fit's predictive distribution. One set is not normalised, as few answers need it."""
        sets = self.sets(fit.result.flat())
        return sets.normalized() if len(sets.logs) > 1 else sets

    def inputs(self, data: Data) -> Data:
        return data._replace(X=CodedRows.of(data.X))

    def padded(self, data: Data) -> Data:
        """A row costs a whole elimination here, so equal rows are joined, and few are padded less than elsewhere."""
        codes, weight = distinct_rows(codes_of(data.X), data.weight)
        data = Data(np.where(codes == GAP, np.nan, codes).T, None, weight)
        n_rows, width = data.X.shape
        if n_rows > 1024:
            return super().padded(data)
        return self.inputs(pad_data(data, max(1 << (n_rows - 1).bit_length(), 64 * (width <= 256))))

    def axes(self, fit: Fit[Self]) -> Axes:
        schema, names = fit.encoding.schema, variable_names(fit.encoding.schema)
        dims = {site: [f"{names[j]}_state" for j in scope] for site, scope in self.site_scopes.items()}
        coords = {f"{name}_state": schema.levels[j] for j, name in enumerate(names)}
        levels = {name: schema.levels[j] for j, name in enumerate(names)}
        return Axes({**dims, **dict.fromkeys(names, ("row",))}, {**coords}, {**levels})

    def pointwise(self, posed: Posed[Self], data: Data, draws: Sites) -> np.ndarray:
        return self.sets(draws).normalized().by_set(codes_of(data.X)).T

    def replicate(self, posed: Posed[Self], data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        codes = self.sets(draws).simulate(len(data.weight), rng)
        return dict(zip(variable_names(posed.encoding.schema), codes, strict=True))


def variable_names(schema: Schema) -> list[str]:
    return [f"{node}_" if node in ("chain", "draw", "row") else str(node) for node in schema.names]
