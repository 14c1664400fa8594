"""The format of the UAI inference competitions. Variables and states are the integers from 0."""

import math
import re

import numpy as np

from pgm.core.errors import InputError

from .content import MOST_CELLS, Builder, Network, fail, number, spelled, whole
from .tokens import Tokens

_TOKEN = re.compile(r"(?P<skip>\s+|#[^\n]*)|(?P<word>[^\s#]+)")
_MOST_STATES = MOST_CELLS // 16  # of all variables together; a few bytes can claim any number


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
    factors = []
    for i, (scope, shape) in enumerate(scopes):
        line, size = tokens.line, count("the size of a table")
        if size != math.prod(shape):
            fail(line, f"factor {i} over {scope} needs {math.prod(shape)} entries, but declares {size}.")
        words = (tokens.take("a number") for _ in range(size))
        table = np.reshape([number(word.text, word.line) for word in words], shape)
        if directed:
            builder.define(scope, table, line)
        elif not (np.isfinite(table) & (table >= 0)).all():
            fail(line, f"factor {i} over {scope} has a negative or infinite entry.")
        factors.append((scope, table))
    if not tokens.done:
        tokens.refuse("the end of the file after the last table")
    return builder.finish() if directed or not builder.states else Network(builder.states, factors, directed=False)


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
