"""How a Bayesian network is fitted: its counts, its checks, and the steps of EM in a stream."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pgm.core.errors import InputError, collecting_warnings, listing
from pgm.core.records import Sites
from pgm.core.settings import MAP, Method
from pgm.core.tables import Table
from pgm.inference import (
    Data,
    Evidence,
    FactorGraph,
    Result,
    TooLargeError,
    codes_of,
    expectation,
    fit_generic,
    join_tables,
    merge_all,
    needs_inference,
    times_log,
)

from ..base import Encoding
from ..problem import Problem
from ..streams.digest import Digest, Expect, Expectation
from ..streams.digest_solver import has_rows
from ..streams.joining import Places
from ..streams.streaming import Streaming
from .estimator import GraphicalModel
from .network_solvers import DirichletTables, concentration_of
from .network_statistics import TableCounts, graph_of, with_named_states
from .network_tables import Statement
from .network_zeros import check_counts, check_zeros
from .node_states import States, free_columns, node_schema


class NetworkFitting(Streaming, GraphicalModel):
    """A subclass builds the model."""

    edges: Any
    states: Any
    tables: Any

    def _statement(self) -> Statement:
        return Statement.read(self.edges, self.states, self.tables)

    def _whole_encoding(self, table: Table, y: Any) -> Encoding:
        return self._nodes_in(table, None)

    def _chunk_encoding(self, table: Table, y: Any, past: Digest | None) -> Encoding:
        schema = past and past.encoding.schema
        return self._nodes_in(table, {node: schema.levels[j] for j, node in enumerate(schema.names)} if schema else {})

    def _nodes_in(self, table: Table, known: States | None) -> Encoding:
        statement = self._statement()
        others = known or (() if statement.tables else free_columns(table, list(statement.parents)))
        return Encoding(node_schema([*statement.parents, *others], statement.states, table, known))

    def _graph(self, encoding: Encoding) -> FactorGraph:
        return graph_of(encoding.schema, self._statement().scopes(encoding.schema))

    def _collect(self, encoding: Encoding, data: Data) -> TableCounts:
        return TableCounts.of(self._graph(encoding), data)

    def _is_incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        incomplete = np.isnan(data.X).any(1)
        if incomplete.any():
            incomplete[incomplete] = needs_inference(self._graph(encoding), codes_of(data.X[incomplete]))
        return incomplete

    def _widened(self, statistics: Any, old: Encoding, new: Encoding) -> TableCounts:
        if statistics.scopes != self._statement().scopes(old.schema):
            raise InputError("The edges have changed since the earlier rows were counted. Call fit to start again.")
        return statistics.widened(old.schema, self._graph(new), Places.of(old, new))

    def _announced(self, digest: Digest, classes: Any) -> Encoding:
        if classes is not None:
            raise InputError("A BayesianNetwork takes no classes. List the states of its nodes in states.")
        return Encoding(with_named_states(digest.encoding.schema, self._statement(), self._stated(MAP()).beliefs))

    def _check_batch(self, digest: Digest, table: Table, y: Any, weight: np.ndarray) -> None:
        if all(digest.encoding.schema.levels.values()) and (self.tables or self.beliefs or self.priors or self.fixed):
            with collecting_warnings():
                check_zeros(self._digest_problem(digest), self._encode(digest.encoding, table, y, weight).X, table)

    def _merged(self, earlier: Digest, later: Digest) -> Digest:
        for digest in (earlier, later) if earlier.expected is not None and later.expected is not None else ():
            with collecting_warnings():
                tables = DirichletTables(self._digest_problem(digest))
            if tables.is_symmetric(tables.tables(tables.prior)):
                raise InputError(
                    "Each network has named the states of its hidden nodes in its own way, so their counts cannot be "
                    "added. Tell the states apart with tables or beliefs, or use partial_fit."
                )
        return super()._merged(earlier, later)

    def _problem(self, table: Table, y: Any, weight: np.ndarray, settings: Method) -> Problem:
        problem = super()._problem(table, y, weight, settings)
        all_kept = len(problem.data.weight) == len(table)  # forgetting may have erased some
        check_zeros(problem, (problem.data if all_kept else self._encode(problem.encoding, table, y, weight)).X, table)
        return problem

    def _result(self, problem: Problem, rng: np.random.Generator) -> Result:
        if not has_rows(problem):
            check_counts(problem)
        return super()._result(problem, rng)

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        tables = DirichletTables(problem)
        result = tables.solve(rng) if problem.may_use_fast_path else None
        if result is None and not has_rows(problem):
            result = super()._solve(problem, rng)
        elif result is None:
            data = self._padded(problem.model, self._distinct(problem.data))
            starts = tables.starts(10**9, rng)
            result = fit_generic(problem.model, data, problem.settings, lambda _: tables.sites(next(starts)), rng)
        if not len(tables.hidden):
            return result
        note = f"No row observes {listing(problem.encoding.schema.names[j] for j in tables.hidden)}."
        if tables.is_symmetric(tables.tables(tables.prior)):
            note += " The priors do not tell a hidden node's states apart, so their names are arbitrary."
        return result.saying(notes=[note])

    def _start(self, problem: Problem) -> Sites:
        return self._smoothed(DirichletTables(problem), by_prior=True)

    def _estimate(self, problem: Problem) -> Sites | None:
        return self._smoothed(DirichletTables(problem), by_prior=False)

    def _smoothed(self, tables: DirichletTables, by_prior: bool) -> Sites:
        return tables.sites(
            tables.tables(tables.evidence.counts + (tables.prior if by_prior else tables.pseudo_counts))
        )

    def _can_complete(self, problem: Problem) -> bool:
        model: Any = problem.model
        return all(concentration_of(model, site) is not None for site in model.sites)

    def _expect(self, problem: Problem, data: Data, once: bool) -> Expect:
        model: Any = problem.model
        with TooLargeError.advising(self._if_too_large):
            expect = expectation(
                Evidence.of(model.graph, codes_of(data.X), data.weight), model.limit, 1 if once else 50
            )

        def by_site(values: Sites) -> Expectation:
            log_likelihood, counts = expect(join_tables([values[site] for site in model.sites]))
            return Expectation(log_likelihood, TableCounts(model.scopes, counts, np.zeros(len(model.sites))))

        return by_site

    def _completed(self, problem: Problem, expected: Any, values: Sites | None) -> TableCounts:
        return merge_all(problem.statistics, expected)

    def _log_prior(self, problem: Problem, values: Sites) -> float:
        tables = DirichletTables(problem)
        return float(times_log(tables.pseudo_counts, tables.flat(values)).sum())

    def _em_starts(self, problem: Problem, expected: Any, rng: np.random.Generator) -> Iterable[Sites]:
        settings: Any = problem.settings
        tables = DirichletTables(problem._replace(statistics=self._completed(problem, expected, None)))
        return map(tables.sites, tables.starts(settings.n_init, rng))
