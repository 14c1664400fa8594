"""A fitted tree in the user's terms, as text and as a drawing. Nothing here recurses, as trees can be deep."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm.core.arguments import check_count
from pgm.core.dates import TIME_KINDS, spelled_days
from pgm.core.errors import InputError
from pgm.inference import LEAF, Tree
from pgm.io.drawing import one_line

from ..shared.estimator import Encoding

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BOXES = 255
_BOX_INCHES = (1.45, 1.15)
_LINE = 22  # characters across a box


class TreeView:
    """The nodes down to a depth."""

    def __init__(self, tree: Tree, encoding: Encoding, max_depth: int | None) -> None:
        deepest = tree.depth.max() if max_depth is None else check_count("max_depth", max_depth, 0)
        self.tree, self.schema, self.classes = tree, encoding.schema, encoding.classes
        self.nodes = np.flatnonzero(tree.depth <= deepest).tolist()
        self.is_end = (tree.feature == LEAF) | (tree.depth == deepest)
        self.winners = tree.winners

    def condition(self, node: int, left: bool, brief: bool = False) -> str:
        """What sends a row to one side of a node."""
        j, threshold = int(self.tree.feature[node]), self.tree.threshold[node]
        name = self.schema.names[j]
        name = f"column {name}" if isinstance(name, int) else one_line(name)
        takes_gaps = self.tree.missing_go_to_left[node] == left
        if j in self.schema.levels:
            levels = ", ".join(one_line(self.schema.levels[j][code]) for code in self.tree.levels_apart(node))
            test = f"{'not in' if takes_gaps else 'in'} {{{levels}}}"
        elif threshold == np.inf:
            return f"{name} is {'missing' if takes_gaps else 'not missing'}"
        elif (kind := self.schema.dtypes.get(j, "")) == "bool":
            test = f"is {not left}"
        elif kind in TIME_KINDS:
            test = f"{'<=' if left else '>'} {spelled_days(threshold, kind)}"
        else:
            test = f"{'<=' if left else '>'} {threshold:.{6 if brief and abs(threshold) < 1e4 else 15}g}"
        return f"{name} {test}{', or missing' * bool(takes_gaps)}"

    def outcome(self, node: int) -> str:
        value, count = self.tree.value[node], self.tree.n_node_samples[node]
        rows = f"{count:,} row{'s' * int(count != 1)}"
        if self.classes is None:
            # Enough digits to tell the leaves apart, however far the responses lie from zero.
            spread = self.tree.impurity[0] ** 0.5
            digits = 4 + int(np.log10(np.clip(abs(value[0]) / (spread or 1), 1, 1e11)))
            text = f"{value[0]:.{digits}g} (mean of {rows})"
        else:
            text = f"{one_line(self.classes[self.winners[node]])} ({value.max():.0%} of {rows})"
        return text if self.tree.feature[node] == LEAF or not self.is_end[node] else f"{text}, splits further"

    def text(self) -> str:
        parents = {int(self.tree.children_right[node]): node for node in self.nodes}
        lines = []
        for node in self.nodes:
            depth = int(self.tree.depth[node])
            if node:
                rule = self.condition(parents.get(node, node - 1), left=node not in parents)
                lines.append(f"{'|   ' * (depth - 1)}|--- {rule}")
            if self.is_end[node]:
                lines.append(f"{'|   ' * depth}|--- {self.outcome(node)}")
        return "\n".join(lines)

    def inches(self) -> tuple[float, float]:
        """The width and height that the drawing needs."""
        n_ends, depth = self.is_end[self.nodes].sum(), self.tree.depth[self.nodes].max()
        return _BOX_INCHES[0] * max(n_ends, 2), _BOX_INCHES[1] * (depth + 1)

    def draw(self, axes: "Axes | None") -> "Axes":
        if len(self.nodes) > _MOST_BOXES:
            raise InputError(
                "The drawing would have {count:,} boxes, and {most} is the most that stay readable. Lower {argument}, "
                "or use export_text.",
                cause="too large to draw",
                argument="max_depth",
                count=len(self.nodes),
                most=_MOST_BOXES,
            )
        if axes is None:
            import matplotlib.pyplot as plt

            axes = plt.subplots(figsize=self.inches(), layout="constrained")[1]
        ends = [node for node in self.nodes if self.is_end[node]]
        x: dict[int, float] = {node: i for i, node in enumerate(ends)}
        depth, room = self.tree.depth, np.array(axes.get_position().size) * axes.figure.figure.get_size_inches()
        style: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "usetex": False}
        style |= {"fontsize": 8 * min(1, 1.2 * (room / self.inches()).min())}
        for node in reversed(self.nodes):
            lines = [self.outcome(node)]
            if not self.is_end[node]:
                children = {"yes": node + 1, "no": int(self.tree.children_right[node])}
                x[node] = sum(x[child] for child in children.values()) / 2
                lines.insert(0, f"{self.condition(node, left=True, brief=True)}?")
                for answer, child in children.items():
                    axes.plot([x[node], x[child]], [depth[node], depth[child]], color="0.6", lw=0.8)
                    patch = {"fc": "white", "ec": "none", "pad": 1}
                    axes.text((x[node] + x[child]) / 2, depth[node] + 0.5, answer, color="0.35", bbox=patch, **style)
            label = "\n".join(textwrap.fill(line, _LINE, max_lines=3, placeholder=" …") for line in lines)
            box = {"boxstyle": "round,pad=0.35", "fc": self._shade(node), "ec": "0.45", "lw": 0.6}
            axes.text(x[node], depth[node], label, bbox=box, **style)
        axes.set(xlim=(-0.5, len(ends) - 0.5), ylim=(depth[self.nodes].max() + 0.5, -0.5))
        axes.set_axis_off()
        return axes

    def _shade(self, node: int) -> np.ndarray:
        """The class's colour, deeper as the node is purer; or blue, deeper as the mean is higher."""
        from matplotlib import colormaps

        value = self.tree.value[node]
        if self.classes is None:
            shown = self.tree.value[self.nodes]
            strength = (value[0] - shown.min()) / (np.ptp(shown) or 1)
        else:
            strength = (value.max() * len(value) - 1) / (len(value) - 1)
        return 1 - 0.45 * np.clip(strength, 0, 1) * (1 - np.array(colormaps["tab10"](self.winners[node] % 10)[:3]))
