# ruff: noqa: F401
from .elimination_order import MAX_TABLE_SIZE, TooLargeError
from .em import run_em
from .factor_graph import GAP, FactorGraph, factor_graph, join_tables, lattice_graph
from .graph_rows import CodedRows, GraphRows, codes_of
from .monte_carlo_queries import Sampler
from .network_learning import Evidence, distinct_rows, draw_tables, em_step, expectation, sample_tables, table_rows
from .queries import TableSets, logs_of, shares_of
from .structure_search import FamilyScore, Rules, chow_liu, mutual_information, search_with_gaps, tabu_search
