"""Running the command in this process."""

import contextlib
import io
import os
import shlex
from typing import NamedTuple
from unittest import mock

import pandas as pd

from pgm.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), keep_default_na=False)


def attempt(line):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with mock.patch.dict(os.environ), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(shlex.split(line))
        except SystemExit as stopped:
            return Done(stopped.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
    raise AssertionError("The command did not exit.")


def run(line):
    done = attempt(line)
    assert done.status == 0, done.err
    return done


def refusal(line):
    """The one message of a command that fails, and leaves the folder as it was."""
    before = {entry.name: entry.stat().st_mtime_ns for entry in os.scandir()}
    done = attempt(line)
    assert done.status == 2, done
    assert {entry.name: entry.stat().st_mtime_ns for entry in os.scandir()} == before
    (message,) = [line for line in done.err.splitlines() if not line.startswith("pgm: warning: ")]
    assert message.startswith("pgm: ")
    return message
