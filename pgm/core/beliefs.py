"""What an expert knows, in the expert's own units. Each model turns these statements into priors."""

import dataclasses
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from scipy.special import ndtri

from .arguments import check_number, invalid, position, tails
from .errors import InputError, listing
from .records import Record

# A class, component or state; for a network, a state of each parent; or None for all.
Given: TypeAlias = Hashable | Mapping[Hashable, Hashable]
B = TypeVar("B", bound="Belief")


class Belief(Record):
    """A statement that becomes part of a prior."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(repr(self))


class Range(Belief):
    """Something lies between two values with a stated probability."""

    column: Hashable
    low: float
    high: float
    given: Given = None
    prob: float = 0.9

    def __post_init__(self) -> None:
        if check_number("low", self.low) >= check_number("high", self.high):
            raise _refusal(self, "low must be below high.", "low")
        tails(self.prob)


class Between(Range):
    """A share ``prob`` of individuals have a value of ``column`` between ``low`` and ``high``.

    Parameters
    ----------
    column : hashable
        The column's name, or its position in an array.
    low, high : float
        The range, in the column's units.
    given : optional
        The class, component or state that the statement is about. ``None`` means each of them.
    prob : float
        The share of individuals inside the range.
    strength : float
        The number of imagined observations behind the statement.

    Examples
    --------
    >>> import pgm
    >>> pgm.Between("flipper_length_mm", 205, 230, given="Gentoo").strength
    10
    """

    strength: float = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("strength", self.strength, above=0)


class Proportions(Belief):
    """How the levels of a categorical or binary column are shared out.

    Parameters
    ----------
    column : hashable
        The column or node.
    proportions : dict
        Every level to its probability. They sum to 1, and a 0 rules the level out.
    given, strength
        As for :class:`Between`. The prior is Dirichlet(``strength`` times the proportions).

    Examples
    --------
    >>> import pgm
    >>> pgm.Proportions("sex", {"female": 0.5, "male": 0.5}, strength=50).given is None
    True
    """

    column: Hashable
    proportions: Mapping[Hashable, float]
    given: Given = None
    strength: float = 10

    def __post_init__(self) -> None:
        _check_shares(self)


class Prevalence(Belief):
    """How common each class or component is.

    Parameters
    ----------
    proportions : dict
        Every label to its probability. They sum to 1.
    strength : float
        The number of imagined observations behind the statement.

    Examples
    --------
    >>> import pgm
    >>> pgm.Prevalence({"ill": 0.02, "well": 0.98}, strength=200).strength
    200
    """

    proportions: Mapping[Hashable, float]
    strength: float = 10

    def __post_init__(self) -> None:
        _check_shares(self)


class Duration(Belief):
    """A hidden state lasts ``steps`` on average, once it is entered.

    Parameters
    ----------
    state : int or None
        The state's number. ``None`` means each state.
    steps : float
        Above 1. The state is then kept from one step to the next with probability ``1 - 1 / steps``.
    strength : float
        The number of imagined steps spent in the state.

    Examples
    --------
    >>> import pgm
    >>> pgm.Duration(0, steps=20, strength=100).steps
    20
    """

    state: int | None
    steps: float
    strength: float = 10

    def __post_init__(self) -> None:
        check_number("steps", self.steps, above=1)
        check_number("strength", self.strength, above=0)


class Effect(Range):
    """The effect of ``per`` units of a column, or of ``level`` against the reference level."""

    per: float = 1
    _: dataclasses.KW_ONLY
    level: Hashable = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if check_number("per", self.per) == 0:
            raise _refusal(self, "per cannot be 0.", "per")

    def ends(self) -> tuple[float, float]:
        """The range on the scale of the linear predictor.

        Returns
        -------
        low, high : float
        """
        return self.low, self.high

    def normal(self) -> tuple[float, float]:
        """The normal prior of the coefficient, for one unit of the column.

        Returns
        -------
        mean, standard_deviation : float
        """
        low, high = self.ends()
        return (low + high) / 2 / self.per, (high - low) / 2 / ndtri(tails(self.prob)[1]) / abs(self.per)


class Ratio(Effect):
    """An effect that multiplies."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("low", self.low, above=0)

    def ends(self) -> tuple[float, float]:
        return math.log(self.low), math.log(self.high)


class OddsRatio(Ratio):
    """With probability ``prob``, ``per`` more units multiply the odds by between ``low`` and ``high``.

    Parameters
    ----------
    column : hashable
        The column's name, or its position in an array.
    low, high : float
        The range of the odds ratio, above 0.
    given : optional
        The class whose odds are meant: either of two, against the other; or of more, any against ``classes_[0]``.
        ``None`` means every class but ``classes_[0]``.
    prob : float
        The prior probability of the range.
    per : float
        The change in the column, in its own units.
    level : optional
        For a text column, the level that is compared with the reference level.

    Examples
    --------
    >>> import pgm
    >>> pgm.OddsRatio("age", 1.1, 1.6, per=10).per
    10
    """


class RateRatio(Ratio):
    """With probability ``prob``, ``per`` more units multiply the expected count by between ``low`` and ``high``.

    Parameters
    ----------
    low, high : float
        The range of the rate ratio, above 0.
    column, prob, per, level
        As for :class:`OddsRatio`.
    given : None
        A regression has no classes.

    Examples
    --------
    >>> import pgm
    >>> pgm.RateRatio("ward", 0.5, 0.9, level="screened").level
    'screened'
    """


class Slope(Effect):
    """With probability ``prob``, ``per`` more units add between ``low`` and ``high`` to the expected response.

    Parameters
    ----------
    low, high : float
        The range of the effect, in the response's units.
    column, prob, per, level
        As for :class:`OddsRatio`.
    given : None
        A regression has no classes.

    Examples
    --------
    >>> import pgm
    >>> pgm.Slope("mother_iq", 3, 9, per=10).prob
    0.9
    """


def check_beliefs(beliefs: object, accepted: tuple[type[B], ...], owner: str) -> tuple[B, ...]:
    """An estimator's ``beliefs`` argument as a tuple of statements that apply to it."""
    if beliefs is None or isinstance(beliefs, Belief):
        beliefs = () if beliefs is None else (beliefs,)
    if not isinstance(beliefs, list | tuple):
        raise invalid("beliefs", "a list of statements such as pgm.Between(...)", beliefs)
    for belief in beliefs:
        if not isinstance(belief, accepted):
            takes = ", ".join(kind.__name__ for kind in accepted) or "no beliefs"
            raise InputError(
                "The belief {belief!r} does not apply to {owner}, which takes {takes}.",
                cause="foreign belief",
                argument="beliefs",
                belief=belief,
                owner=owner,
                takes=takes,
            )
    return tuple(beliefs)


def groups_meant(
    belief: Range | Proportions, labels: Sequence[Hashable] | np.ndarray, what: str = "class"
) -> list[int]:
    """The positions of the classes, components or states that a statement is about."""
    return list(range(len(labels))) if belief.given is None else [position(belief.given, labels, what)]


def pseudo_counts(belief: Proportions | Prevalence, levels: Sequence[Hashable] | np.ndarray) -> np.ndarray:
    """The Dirichlet concentration that a statement stands for, in the order of ``levels``."""
    shares = np.full(len(levels), np.nan)
    what = "class" if isinstance(belief, Prevalence) else f"level of column {belief.column!r}:"
    for level, share in belief.proportions.items():
        shares[position(level, levels, what)] = share
    if left_out := [level for level, share in zip(levels, shares, strict=True) if np.isnan(share)]:
        raise InputError(
            "{belief} leaves out {left_out}. List all of {levels}.",
            cause="level left out",
            argument="beliefs",
            column=getattr(belief, "column", None),
            belief=belief,
            left_out=listing(left_out),
            levels=listing(levels, 30),
        )
    return belief.strength * shares / shares.sum()


class Claims:
    """Who has spoken about which parameter, so that a second statement about one is refused."""

    def __init__(self, priors: Mapping[str, object], fixed: Mapping[str, object]) -> None:
        self._sites: dict[Hashable, str] = {site: f"priors[{site!r}]" for site in priors}
        self._sites |= {site: f"fixed[{site!r}]" for site in fixed}
        self._cells: dict[tuple[Hashable, Hashable], Belief] = {}

    def add(self, belief: Belief, site: Hashable, cell: Hashable = None) -> None:
        if earlier := self._sites.get(site) or self._cells.get((site, cell)):
            raise InputError(
                "{earlier} and {belief} are two statements about the same parameter. Keep one.",
                cause="stated twice",
                argument="beliefs",
                earlier=earlier,
                belief=belief,
            )
        self._cells[site, cell] = belief


def _refusal(belief: Belief, fault: str, argument: str) -> InputError:
    return InputError("{belief}: {fault}", cause="invalid argument", argument=argument, belief=str(belief), fault=fault)


def _check_shares(belief: Proportions | Prevalence) -> None:
    check_number("strength", belief.strength, above=0)
    if not isinstance(belief.proportions, Mapping):
        raise _refusal(belief, "give a dict of each level to its probability.", "proportions")
    shares = [check_number(f"The probability of {k!r}", p) for k, p in belief.proportions.items()]
    if abs(sum(shares) - 1) > 1e-6 or min(shares) < 0:
        fault = f"probabilities must be at least 0 and sum to 1; these sum to {sum(shares):g}."
        raise _refusal(belief, fault, "proportions")
    object.__setattr__(belief, "proportions", dict(belief.proportions))
