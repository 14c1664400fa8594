"""What the command says on standard error: the library's errors and warnings, with flags in place of Python."""

import contextlib
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import pgm

_ARGUMENTS = "missing|likelihood|stationary|normalize|solver|kernel|families|covariance_type|fit_intercept|emission"
_LIMITS = "max_table_size|max_iter|n_init|num_samples|num_warmup|num_chains|num_steps"
# Each must change a message that tests/cli/test_messages.py provokes, so none can stop matching unnoticed.
_REWORDINGS = (
    (r"\bin row (\d+)", r"on line \1"),
    (r"\bmethod='(\w+)'", r"--method \1"),
    (r"NaiveBayes\(families='(\w+)'\)", r"naive-bayes with --set families=\1"),
    (r"such as NaiveBayes", "such as naive-bayes"),
    (rf"\b(?<!--set )({_ARGUMENTS})='?(\w+)'?", r"--set \1=\2"),
    (rf"\b([Rr]aise|[Ll]ower) ({_LIMITS})( and ({_LIMITS}))?\b", r"\g<0> (--set \2=N)"),
    (r"(Carlo error are unreliable\. Raise|evidence, or raise) num_samples \(--set num_samples=N\)", r"\1 --samples"),
    (r"fixed=\{'(\w+)': \.\.\.\}", r"--set fixed.\1=VALUE"),
    (r"\bapproximate=True", "--approximate"),
    (r"^num_samples applies only", "--samples applies only"),
    (r"^random_state must", "--seed must"),
    (r"^(predict|query)_interval needs", "--interval needs"),
    (r"^n must", "--rows must"),
    (r"^prob must", "--interval must"),
    (r"Pass exposure=\.", "Pass --exposure COLUMN."),
    (r"^y (has|is|holds|mixes)", r"The target \1"),
    (r": y holds", ": the target holds"),
    (r"^X (has|lacks|is)", r"The table \1"),
    (r"\b(of|but) X\b", r"\1 the table"),
    (r"^sample_weight is", "The weight is"),
    (r"(a missing \w+) \(NaN\)", r"\1"),
    (r"is NaN on line", "is missing on line"),
    (r"(is missing on line \d+), but must be a finite number\.", r"\1. Fill it in, or remove such rows."),
    (r"missing with NaN", "missing with NA"),
    (r"but must hold numbers\.$", "but this model takes only numbers there. Leave the column out with --drop."),
    (r"bin it, for instance with pandas\.cut, or list its states in states", "bin it, or leave it out with --drop"),
    (r"list them in states\.", "list them with --set states.NODE=a,b."),
    (r"Declare them with a pandas category", "Name it in --categorical"),
    (r"Use pgm\.MarkovRandomField\.read", "Fit it as a markov-random-field"),
    (r" Use pgm\.learning_curves for any estimator;.*", ""),
    (r" score_samples is minus infinity for such rows\.", ""),
    (r"Define or import it before pgm\.load", "Only the Python program that defines it can open this model"),
    (r" If that happened, read the file with keep_default_na.*", ""),
)


def as_flag(option: str, value: Any) -> str:
    """A keyword of ``read_table``, as it is typed in a shell."""
    return f"--{option.replace('_', '-')}{'=' if str(value).startswith('-') else ' '}{shlex.quote(str(value))}"


def in_flags(message: str) -> str:
    for python, command in _REWORDINGS:
        message = _reworded(message, python, command)
    return message


def _reworded(message: str, python: str, command: str) -> str:
    """Names and labels in quotation marks are the user's, and stay as they are."""
    return re.sub(
        rf"{python}|(?P<quoted>(?<!\w)'[^'\n]*')", lambda found: found["quoted"] or found.expand(command), message
    )


def printable(text: str) -> str:
    """Labels come from files, and must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def show(text: str) -> None:
    """Print on standard output. If its reader has left, as ``head`` does, the files are still wanted."""
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def tell(message: str) -> None:
    print(f"pgm: {printable(message)}", file=sys.stderr)


@contextlib.contextmanager
def speaking_to_the_user() -> Iterator[None]:
    """Give each warning once, on one line; and end on a user's mistake with one message and status 2."""
    told = set()

    def tell_once(message: Any, category: type[Warning], *where: Any) -> None:
        if str(message) not in told and not issubclass(category, FutureWarning | DeprecationWarning):
            told.add(str(message))
            tell(f"warning: {in_flags(str(message))}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = tell_once  # type: ignore[assignment]
        try:
            yield
        except KeyboardInterrupt:
            sys.exit(130)
        except OSError as error:
            tell(f"{error.filename}: {error.strerror}." if error.filename else str(error))
            sys.exit(2)
        except MemoryError:
            tell("There is not enough memory. Use fewer rows, columns or draws.")
            sys.exit(2)
        except ValueError as error:
            if not isinstance(error, pgm.InputError):
                raise
            tell(in_flags(str(error)))
            sys.exit(2)
