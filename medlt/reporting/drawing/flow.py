"""The flow diagram: a column of stages, those left out to its right, and the parts of the split beneath."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle

from medlt.reporting.charts import Flow, Stage
from medlt.reporting.drawing.paper import INK, LINE, filled_canvas, wrapped
from medlt.reporting.wording import counted

_WIDTH, _BOX, _GAP, _PADDING = 6.7, 2.1, 0.3, 0.07
_CHARACTERS = 38


def draw_flow(flow: Flow) -> Canvas:
    canvas, axes = filled_canvas(_WIDTH, 1)
    middle, y = _WIDTH / 2, 0.0
    for number, stage in enumerate(flow.stages):
        top = y + _GAP if number else y
        if stage.left_out:
            lines = _lines(f"{stage.left_out:,} left out", [stage.reason] if stage.reason else [])
            top = _box(axes, _WIDTH - _BOX / 2, y + _PADDING, lines, fill="0.94") + _PADDING
            _arrow(axes, (middle, (y + top) / 2), (_WIDTH - _BOX, (y + top) / 2))
        if number:
            _arrow(axes, (middle, y), (middle, top))
        y = _box(axes, middle, top, _described(stage))
    bottom, step = y, (_WIDTH - _BOX) / 2
    places = [middle + step * (number - (len(flow.parts) - 1) / 2) for number in range(len(flow.parts))]
    if places:
        fork, described = y + _GAP / 2, [_described(part) for part in flow.parts]
        axes.plot([middle, middle, places[0], places[-1]], [y, fork, fork, fork], color=INK, linewidth=0.7)
        for x, lines in zip(places, described, strict=True):
            _arrow(axes, (x, fork), (x, fork + _GAP))
            bottom = _box(axes, x, fork + _GAP, lines, max(map(len, described)))
    canvas.set_figheight(bottom)
    axes.set(xlim=(0, _WIDTH), ylim=(bottom, 0))
    axes.set_axis_off()
    return canvas


def _described(stage: Stage) -> list[tuple[str, bool]]:
    return _lines(stage.title, [counted(stage.images, stage.noun), *stage.details])


def _lines(title: str, details: Sequence[str]) -> list[tuple[str, bool]]:
    """Each with whether it is bold."""
    texts = [(wrapped(title, _CHARACTERS - 4), True), *((wrapped(text, _CHARACTERS), False) for text in details)]
    return [(line, bold) for text, bold in texts for line in text.split("\n")]


def _box(axes: Axes, x: float, top: float, lines: list[tuple[str, bool]], room: int = 0, fill: str = "white") -> float:
    """Returns where its lower edge is."""
    height = LINE * max(len(lines), room) + 2 * _PADDING
    axes.add_patch(Rectangle((x - _BOX / 2, top), _BOX, height, fc=fill, ec=INK, linewidth=0.7, clip_on=False))
    for number, (line, bold) in enumerate(lines):
        y = top + _PADDING + LINE * (number + 0.8)
        axes.text(x, y, line, ha="center", weight="bold" if bold else "normal")
    return top + height


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    look = {"arrowstyle": "-|>", "color": INK, "linewidth": 0.7, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=look)
