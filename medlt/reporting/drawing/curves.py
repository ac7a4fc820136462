"""Charts of lines and marks, with the legend beneath so that it hides no curve."""

from collections.abc import Iterable
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from medlt.reporting.charts import Chart, Panels, Series
from medlt.reporting.drawing.paper import COLOURS, GREY, INK, LINE, filled_canvas, wrapped

_SIDE, _PANEL_SIDE, _PANELS_ACROSS = 2.75, 1.7, 3
_PANEL_CHARACTERS = 32
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1)), (0, (8, 1.2, 1, 1.2, 1, 1.2)))
_MARKERS = {"circle": "o", "square": "s", "triangle": "^", "diamond": "D", "cross": "x", "plus": "+"}
_GUIDES = {"reference": (0, (4, 3)), "dotted": (0, (1, 2))}


def draw_chart(chart: Chart) -> Canvas:
    canvas, axes = filled_canvas(_SIDE, _SIDE)
    _plot(axes, chart, _SIDE, 52)
    return canvas


def draw_panels(panels: Panels) -> Canvas:
    across, down = min(len(panels.charts), _PANELS_ACROSS), ceil(len(panels.charts) / _PANELS_ACROSS)
    legend = max(_lines({series.label for series in chart.series}) for chart in panels.charts)
    title = max(_lines([chart.title]) for chart in panels.charts)
    step, drop = _PANEL_SIDE + 0.58, _PANEL_SIDE + 0.72 + 1.15 * LINE * (legend + title)
    canvas = Canvas((across * step, down * drop))
    for number, chart in enumerate(panels.charts):
        row, column = divmod(number, across)
        width, height = _PANEL_SIDE / step / across, _PANEL_SIDE / drop / down
        axes = canvas.add_axes((column / across, 1 - row / down - height, width, height))
        axes.set_title(wrapped(chart.title, _PANEL_CHARACTERS), weight="bold")
        _plot(axes, chart, _PANEL_SIDE, _PANEL_CHARACTERS)
    return canvas


def _lines(texts: Iterable[str]) -> int:
    return sum(len(wrapped(text, _PANEL_CHARACTERS).splitlines()) for text in texts)


def _plot(axes: Axes, chart: Chart, side: float, legend_width: int) -> None:
    labels = list(dict.fromkeys(own.label for own in chart.series if own.label and own.style not in _GUIDES))
    keys: dict[str, Any] = {}
    own_guides = any(own.label in labels and own.style in _GUIDES for own in chart.series)
    for series in chart.series:
        (line,) = axes.plot(series.x, series.y, **_look(series, labels, own_guides))
        if series.label in labels and series.style not in ("whisker", *_GUIDES):
            keys.setdefault(series.label, line)
    for name, axis, own in (("x", axes.xaxis, chart.x), ("y", axes.yaxis, chart.y)):
        spare = 0.015 * (own.ticks[-1] - own.ticks[0])
        axis.set_ticks(own.ticks, [own.style.format(tick).replace("-", "−") for tick in own.ticks])
        axes.set(**{f"{name}lim": (own.ticks[0] - spare, own.ticks[-1] + spare), f"{name}label": own.label})
    if keys:
        texts = [wrapped(label, legend_width) for label in keys]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (-0.4 / side, -0.38 / side)}
        legend = axes.legend(list(keys.values()), [" "] * len(keys), handlelength=3, labelspacing=0.3, **place)
        for entry, text in zip(legend.get_texts(), texts, strict=True):  # or a name such as _x would be left out
            entry.set_text(text)


def _look(series: Series, labels: list[str], own_guides: bool) -> dict[str, Any]:
    """Labels differ by dash or, where dashes mark each label's own guide or there are no lines, by marker."""
    number = labels.index(series.label) if series.label in labels else 0
    is_guide, own_marker = series.style in _GUIDES, list(_MARKERS.values())[number % len(_MARKERS)]
    colour = COLOURS[number % len(COLOURS)] if series.label in labels else GREY if is_guide else INK
    if is_guide:
        return {"color": colour, "linestyle": _GUIDES[series.style], "linewidth": 0.7, "zorder": 1}
    if series.style == "whisker":
        return {"color": colour, "linewidth": 0.6, "alpha": 0.5}
    if not series.marker and own_guides:
        return {"color": colour, "linewidth": 1.1, "marker": own_marker, "markersize": 3, "markevery": 0.15}
    if not series.marker:
        return {"color": colour, "linestyle": _DASHES[number % len(_DASHES)], "linewidth": 1.1}
    is_large = "large" in series.style
    return {
        "color": colour,
        "linestyle": "",
        "marker": _MARKERS[series.marker] if is_large else own_marker,
        "markersize": 4.5 if is_large else 3.5,
        "markeredgewidth": 0.9,
        "markerfacecolor": "white" if "hollow" in series.style else colour,
        "zorder": 3,
    }
