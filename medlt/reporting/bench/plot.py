"""The plot of `medlt bench`: the leading figure by seed, and each compared figure's difference from the baseline."""

import io
from textwrap import fill

from matplotlib.figure import Figure

from medlt.console import printable
from medlt.reporting.bench.summary import BASELINE, GridSummary
from medlt.reporting.wording import LABELS, PERCENTAGES

_STYLES = {  # by decision: the legend, the shift from the row's centre, the marker and the colour
    "method_predicted": ("The method's own decision", -0.17, "s", "#b45309"),
    "balanced": ("The balanced rule", 0.17, "o", "#1d4e89"),
    "predicted": ("", 0, "D", "0.2"),
    "": ("", 0, "D", "0.2"),
}


def to_png(summary: GridSummary) -> bytes:
    metrics = list(dict.fromkeys(metric for *_, metric in summary.columns.compared.values()))
    figure = Figure((11, 2.4 + 0.36 * len(summary.methods)), dpi=150, layout="constrained")
    levels, *panels = figure.subplots(1, 1 + len(metrics), sharey=True)
    for key in summary.columns.compared.values():
        decision, _, metric = key
        label, shift, marker, colour = _STYLES[decision]
        style = {"marker": marker, "color": colour, "linestyle": "", "mfc": "white" if shift < 0 else colour}
        changes, scale = panels[metrics.index(metric)], 100 if metric in PERCENTAGES else 1
        changes.set_xlabel(f"{LABELS[metric]}:\ndifference from {BASELINE}{' (points)' if scale > 1 else ''}")
        for row, figures in enumerate(summary.methods.values()):
            own, y = figures[key], row + shift
            changes.plot([scale * own.difference.low, scale * own.difference.high], [y, y], color=colour)
            changes.plot(scale * own.difference.value, y, **style)
            if metric == metrics[0]:
                levels.plot([scale * value for value in own.values], [y] * summary.seeds, ".", color=colour, alpha=0.4)
                levels.plot(scale * own.mean, y, label=None if row else label, **style)
                levels.set_xlabel(f"{LABELS[metric]}{' (%)' if scale > 1 else ''}:\nthe mean, and a faint dot per seed")
    for changes in panels:
        changes.axvline(0, color="0.3", linewidth=1, zorder=1)
    for axes in (levels, *panels):
        for row in range(0, len(summary.methods), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params("x", nbins=5)
    levels.set_yticks(range(len(summary.methods)), list(summary.methods))
    levels.set_ylim(len(summary.methods) - 0.5, -0.5)
    if levels.get_legend_handles_labels()[0]:
        levels.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize="small")
    synthetic = "Synthetic data. " if summary.baseline.info.card.synthetic else ""
    figure.suptitle(fill(synthetic + printable(summary.caption), 125), fontsize="medium", parse_math=False)
    figure.supxlabel(fill(printable(summary.interval_note), 150), fontsize="small", parse_math=False)
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
