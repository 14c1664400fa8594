"""The tables and the figure of docs/calibration.md."""

import io
import re

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from pgm.workflow.plots import BLUE, GREY, INK, ORANGE, house_style

from .bands import cumulative_counts
from .faults import FAULTS
from .study import LOG_LIKELIHOOD, N_DRAWS
from .verdicts import CASE_ERROR

_ACROSS = 6


def rewrite(page, verdicts):
    """Replace what stands between the page's markers, and the figure beside it."""
    text = page.read_text()
    for marker, own in (("cases", False), ("faults", True)):
        rows = [_row(verdict) for verdict in verdicts if (verdict.name in FAULTS) == own]
        before, _, after = re.split(f"<!-- /?{marker} -->", text)
        text = f"{before}<!-- {marker} -->\n{_table(rows)}\n<!-- /{marker} -->{after}"
    with house_style():
        _figure(verdicts).savefig(picture := io.BytesIO(), dpi=100)
    Image.open(picture).quantize(128).save(page.with_suffix(".png"), optimize=True)  # a palette keeps the file small
    page.write_text(text)


def _row(verdict):
    found = verdict.outcome
    return {
        "Case": f"`{verdict.name}`",
        "With": verdict.case.about,
        "Solver": verdict.solvers,
        "Replicates": len(found.ranks),
        "Redrawn": found.n_redrawn,
        "Quantities": len(found.quantities),
        "Lag 1": f"{found.autocorrelation:.2f}",
        "p": f"{found.p_value():.2g}",
        "Verdict": verdict.word + (f", by `{found.worst}`" if found.p_value() <= CASE_ERROR else ""),
    }


def _table(rows):
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _figure(verdicts):
    n_rows = -(-len(verdicts) // _ACROSS)
    figure = Figure((11, 1.3 * n_rows + 0.8), layout="constrained")
    for i, verdict in enumerate(verdicts):
        axes = figure.add_subplot(n_rows, _ACROSS, i + 1)
        _panel(axes, verdict)
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"] if i + _ACROSS >= len(verdicts) else [""] * 3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper left", ncols=3)
    figure.supxlabel("rank of the truth among the draws, as a fraction", fontsize=9)
    figure.supylabel("ECDF of the ranks, less the uniform one", fontsize=9)
    return figure


def _panel(axes, verdict):
    found = verdict.outcome
    x = np.pad(found.null.expected, 1, constant_values=(0, 1))

    def excess(counts):
        return np.pad(counts / len(found.ranks) - found.null.expected, 1)

    axes.fill_between(x, *map(excess, found.band(CASE_ERROR)), color=GREY, alpha=0.3, lw=0, label="simultaneous band")
    curves = dict(zip(found.quantities, map(excess, cumulative_counts(found.ranks, N_DRAWS)), strict=True))
    log_likelihood = curves.pop(LOG_LIKELIHOOD)
    axes.plot(x, np.transpose(list(curves.values())), color=BLUE, lw=0.6, alpha=0.6)[0].set_label("parameters")
    axes.plot(x, log_likelihood, color=ORANGE, lw=1.3, label=LOG_LIKELIHOOD)
    axes.set_title(verdict.name, color=INK, fontsize=9, pad=2, weight="bold" if verdict.name in FAULTS else "normal")
    axes.locator_params(axis="y", nbins=3)
    axes.tick_params(labelsize=7.5, length=2)
    axes.margins(x=0)
