"""Peers in R. conda-forge's r-lme4, r-glmmtmb and r-bnlearn give an Rscript to put on the PATH."""

import io
import shutil
import subprocess
import sys

import pandas as pd


def lacks_r(benchmark):
    if is_absent := not shutil.which("Rscript"):
        print(f"{benchmark} is skipped: there is no Rscript.", file=sys.stderr)
    return is_absent


def in_r(script, frame):
    """The script has the frame as ``rows``, and leaves a data frame in ``found``."""
    whole = f"""rows <- read.csv(file("stdin"), stringsAsFactors = TRUE, na.strings = "")
    {script}
    write.csv(found, row.names = FALSE)"""
    run = subprocess.run(["Rscript", "-e", whole], input=frame.to_csv(index=False), text=True, capture_output=True)
    assert run.returncode == 0, run.stderr
    return pd.read_csv(io.StringIO(run.stdout))
