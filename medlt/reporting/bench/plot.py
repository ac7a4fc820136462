"""The plot of `medlt bench`: balanced accuracy by seed, and its difference from the baseline."""

import io
from textwrap import fill

from matplotlib.figure import Figure

from medlt.console import printable
from medlt.reporting.bench.summary import BASELINE, GridSummary

_STYLES = {  # the legend, the shift from the row's centre, the marker and the colour
    "method_predicted": ("The method's own decision", -0.17, "s", "#b45309"),
    "balanced": ("The balanced rule", 0.17, "o", "#1d4e89"),
}


def to_png(summary: GridSummary) -> bytes:
    figure = Figure((10, 2.4 + 0.36 * len(summary.methods)), dpi=150, layout="constrained")
    levels, changes = figure.subplots(1, 2, sharey=True)
    for decision, (label, shift, marker, colour) in _STYLES.items():
        style = {
            "marker": marker,
            "color": colour,
            "linestyle": "",
            "markerfacecolor": "white" if shift < 0 else colour,
        }
        for row, figures in enumerate(summary.methods.values()):
            own, y = figures[decision, "", "balanced_accuracy"], row + shift
            levels.plot([100 * value for value in own.values], [y] * summary.seeds, ".", color=colour, alpha=0.4)
            levels.plot(100 * own.mean, y, label=None if row else label, **style)
            changes.plot([100 * own.difference.low, 100 * own.difference.high], [y, y], color=colour)
            changes.plot(100 * own.difference.value, y, **style)
    changes.axvline(0, color="0.3", linewidth=1, zorder=1)
    for axes in (levels, changes):
        for row in range(0, len(summary.methods), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        axes.spines[["top", "right"]].set_visible(False)
    levels.set_yticks(range(len(summary.methods)), list(summary.methods))
    levels.set(
        ylim=(len(summary.methods) - 0.5, -0.5), xlabel="Balanced accuracy (%): the mean, and a faint dot per seed"
    )
    changes.set_xlabel(f"Difference from {BASELINE} under the same decision (points)")
    levels.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize="small")
    synthetic = "Synthetic data. " if summary.baseline.info.card.synthetic else ""
    figure.suptitle(fill(synthetic + printable(summary.caption), 125), fontsize="medium", parse_math=False)
    figure.supxlabel(fill(printable(summary.interval_note), 150), fontsize="small", parse_math=False)
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
