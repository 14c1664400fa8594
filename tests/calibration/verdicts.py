"""When a case passes. The error rate is shared among all cases, so a verdict does not depend on which others run."""

from typing import NamedTuple

from .cases import CASES
from .faults import FAULTS
from .study import Case, Outcome

FAMILY_ERROR = 0.01  # the most chance that any quantity of any case fails, if every sampler is right
CASE_ERROR = FAMILY_ERROR / len(CASES)
EVERYTHING = CASES | FAULTS


class Verdict(NamedTuple):
    name: str
    case: Case
    outcome: Outcome

    @property
    def word(self):
        if set(self.outcome.solvers) != {self.case.solver}:
            return "WRONG SOLVER"
        left_band = self.outcome.p_value() <= CASE_ERROR
        if self.name in FAULTS:
            return "caught" if left_band else "MISSED"
        return "FAILED" if left_band else "passed"

    @property
    def is_good(self):
        return self.word in ("passed", "caught")

    @property
    def solvers(self):
        counts = self.outcome.solvers
        return ", ".join(f"{solver} ({n})" if len(counts) > 1 else solver for solver, n in counts.most_common())

    def __str__(self):
        found = self.outcome
        return (
            f"{self.name:24} {self.word:7} p = {found.p_value():<8.2g} worst: {found.worst:24} {self.solvers}, "
            f"{len(found.ranks)} replicates, {found.n_redrawn} redrawn, autocorrelation {found.autocorrelation:.2f}"
        )
