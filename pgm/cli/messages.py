"""What the command says on standard error: the library's errors and warnings, with flags in place of Python."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator

import pgm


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
def speaking_to_the_user(command: str) -> Iterator[None]:
    """Give each warning once, on one line; and end on a user's mistake with one message and status 2."""
    told = set()

    def in_flags(problem: object) -> str:
        from .vocabulary import in_flags  # it needs NumPy, which --help does without

        return in_flags(problem, command)

    def tell_once(message: Warning | str, category: type[Warning], *where: object) -> None:
        if str(message) not in told and not issubclass(category, FutureWarning | DeprecationWarning):
            told.add(str(message))
            tell(f"warning: {in_flags(message)}")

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
            tell(in_flags(error))
            sys.exit(2)
