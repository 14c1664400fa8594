"""The format of the UAI inference competitions. Variables and states are the integers from 0."""

import math
import re

import numpy as np

from pgm.core.errors import InputError, warn
from pgm.core.graphs import faulty_row
from pgm.core.wording import Message

from .content import MOST_CELLS, Builder, Network, fail, number, spelled, whole
from .tokens import Tokens

_TOKEN = re.compile(r"(?P<skip>\s+|#[^\n]*)|(?P<word>[^\s#]+)")
_MOST_STATES = MOST_CELLS // 16  # of all variables together; a few bytes can claim any number
_COMMENTED_SCOPE = re.compile(r"^[0-9]+(?: [0-9]+)+ +# .", re.MULTILINE)
_NOTED_ORDER = re.compile(r"^[0-9]+ # \{([0-9]+(?:, [0-9]+)*)\}", re.MULTILINE)
_Scope = tuple[tuple[int, ...], tuple[int, ...]]  # a table's variables, and its shape


def read(source: str, normalize: bool) -> Network[int]:
    tokens, builder = Tokens(source, _TOKEN), Builder[int](normalize)

    def count(what: str) -> int:
        token = tokens.take(what)
        return whole(token.text, token.line, what)

    directed = tokens.accept("bayes")
    if not directed and not tokens.accept("markov"):
        tokens.refuse("'MARKOV' or 'BAYES'")
    n_states = 0
    for variable in range(count("the number of variables")):
        line, size = tokens.line, count("a number of states")
        if (n_states := n_states + size) > _MOST_STATES:
            fail(line, f"the variables have more than the limit of {_MOST_STATES:,} states in all.")
        builder.declare(variable, range(size), line)
    scopes = []
    for _ in range(count("the number of factors")):
        line = tokens.line
        scope = tuple(count("a variable") for _ in range(count("the size of a scope")))
        if directed and not scope:
            fail(line, "a table of a Bayesian network has no variable.")
        scopes.append((scope, builder.reserve(scope, line)))
    if directed:
        _warn_of_agrum(source, [scope for scope, _ in scopes])
    elif "# nbr Factors" in source:
        scopes = _as_agrum_meant(source, scopes)
    factors = []
    for i, (scope, shape) in enumerate(scopes):
        line, size = tokens.line, count("the size of a table")
        if size != math.prod(shape):
            fail(line, f"factor {i} over {scope} needs {math.prod(shape)} entries, but declares {size}.")
        words = (tokens.take("a number") for _ in range(size))
        table = np.reshape([number(word.text, word.line) for word in words], shape)
        if directed:
            if faulty_row(table) and not faulty_row(table.reshape(shape[-1], -1).T):
                fail(line, f"the states of node {scope[-1]} vary slowest, as pgmpy writes them. Save it as BIF.")
            builder.define(scope, table, line)
        elif not (np.isfinite(table) & (table >= 0)).all():
            fail(line, f"factor {i} over {scope} has a negative or infinite entry.")
        factors.append((scope, table))
    if not tokens.done:
        tokens.refuse("the end of the file after the last table")
    return builder.finish() if directed or not builder.states else Network(builder.states, factors, directed=False)


def _warn_of_agrum(source: str, scopes: list[tuple[int, ...]]) -> None:
    """Its files do not name it. All that hints at it is a comment after each scope."""
    if any(len(scope) > 2 for scope in scopes) and len(_COMMENTED_SCOPE.findall(source)) >= len(scopes):
        template = (
            "This UAI file looks like one of pyAgrum's, in which a node's first parent varies fastest. It is read as "
            "the format has it, with the last fastest. If pyAgrum wrote it, the tables are wrong: save it as BIF."
        )
        warn(Message(template, "parent order"))


def _as_agrum_meant(source: str, scopes: list[_Scope]) -> list[_Scope]:
    """It lists a field's scopes in any order, and notes each table's own, fastest first, in a comment."""
    noted = [tuple(map(int, own.split(",")))[::-1] for own in _NOTED_ORDER.findall(source)]
    if [sorted(order) for order in noted] != [sorted(scope) for scope, _ in scopes]:
        fail(1, "pyAgrum wrote this field, and the comments that give the order of each table's variables are lost.")
    pairs = zip(noted, scopes, strict=True)
    return [(order, tuple(shape[scope.index(variable)] for variable in order)) for order, (scope, shape) in pairs]


def write(network: Network) -> str:
    for names in (tuple(network.states), *network.states.values()):
        if names != tuple(range(len(names))):
            remedy = "Pass numbered=True to write nodes and states as their positions in nodes_ and states_."
            raise InputError("UAI holds no names. {remedy}", cause="format", argument="numbered", remedy=remedy)
    sizes = " ".join(str(len(states)) for states in network.states.values())
    lines = ["BAYES" if network.directed else "MARKOV", str(len(network.states)), sizes, str(len(network.factors))]
    lines += [" ".join(str(int(n)) for n in (len(scope), *scope)) for scope, _ in network.factors]
    lines += [f"\n{table.size}\n{spelled(table)}" for _, table in network.factors]
    return "\n".join(lines) + "\n"
