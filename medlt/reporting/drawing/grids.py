"""Figures with a row for each disease or subgroup: forest plots and matrices of counts."""

from itertools import groupby

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.transforms import blended_transform_factory

from medlt.reporting.charts import Forest, ForestRow, Matrix
from medlt.reporting.drawing.paper import COLOURS, LINE, filled_canvas, wrapped
from medlt.reporting.wording import decimal, inline

_LABEL_ROOM, _PLOT, _NUMBERS = 1.75, 0.78, 1.0
_LABEL_CHARACTERS = 31
_MOST_WRITTEN = 20  # classes whose counts fit into the cells


def draw_forest(forest: Forest) -> Canvas:
    """Each dot has its figures beside it."""
    lines: list[tuple[float, str, ForestRow | None]] = []
    depth = 0.0
    for heading, rows in groupby(forest.rows, lambda row: row.heading):
        for label, row in [*([(heading, None)] if heading else []), *((row.label, row) for row in rows)]:
            text = wrapped(label, _LABEL_CHARACTERS if row else 100)
            height = 0.04 + LINE * (1 + text.count("\n")) + (0 if row else 0.05)
            lines.append((depth + height / 2, text, row))
            depth += height
    plot = _PLOT + max(3 - len(forest.panels), 0) * 0.6
    width = _LABEL_ROOM + len(forest.panels) * (plot + _NUMBERS)
    canvas = Canvas((width, depth))
    for number, title in enumerate(forest.panels):
        axes = canvas.add_axes(((_LABEL_ROOM + number * (plot + _NUMBERS)) / width, 0, plot / width, 1))
        axes.set(xlim=(0, 1), ylim=(depth, 0), yticks=[])
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.set_title(wrapped(title, 28), loc="left", weight="bold")
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x", color="0.88", linewidth=0.5)
        for y, text, row in lines:
            if not number:
                at_left = blended_transform_factory(canvas.transFigure, axes.transData)
                left, weight = (0.06 / width, "normal") if row else (0, "bold")
                canvas.text(left, y, text, va="center", transform=at_left, weight=weight, zorder=5)
            if not row:
                continue
            found = row.estimates[number]
            axes.text(1 + 0.07 / plot, y, inline(decimal(found)), va="center", fontsize=7)
            if found.known:
                fill = "white" if found.groups < forest.few else COLOURS[0]
                axes.plot([found.low, found.high], [y, y], color=COLOURS[0], linewidth=0.9, clip_on=False)
                axes.plot(found.value, y, "o", color=COLOURS[0], markerfacecolor=fill, markersize=4, clip_on=False)
    return canvas


def draw_matrix(matrix: Matrix) -> Canvas:
    size = len(matrix.labels)
    side = float(np.clip(0.42 * size, 1.6, 4.8))
    canvas, axes = filled_canvas(side, side)
    shades = axes.pcolormesh(matrix.shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(ylim=(size, 0), xlabel=matrix.across, ylabel=matrix.down)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=8 if size <= _MOST_WRITTEN else 6)
    centres, names = np.arange(size) + 0.5, [wrapped(label, 26 if size <= 12 else 60) for label in matrix.labels]
    axes.set_xticks(centres, names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, names)
    for (row, column), count in np.ndenumerate(matrix.counts) if size <= _MOST_WRITTEN else ():
        colour = "white" if matrix.shares[row, column] > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, f"{count:,.0f}", ha="center", va="center", color=colour, fontsize=7)
    scale = canvas.add_axes((1 + 0.1 / side, 0, 0.1 / side, 1))
    canvas.colorbar(shades, cax=scale, format="{x:.0%}", label="Share of the row").outline.set_visible(False)
    return canvas
