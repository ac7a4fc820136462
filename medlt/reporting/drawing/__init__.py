"""Figures as files for a journal: at print size, in 8-point type that stays text, and readable without colour."""

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
from matplotlib.figure import Figure as Canvas
from matplotlib.font_manager import fontManager
from matplotlib.transforms import Bbox

from medlt import console
from medlt.reporting.charts import Chart, Figure, Flow, Forest, Matrix, Panels
from medlt.reporting.drawing.curves import draw_chart, draw_panels
from medlt.reporting.drawing.flow import draw_flow
from medlt.reporting.drawing.grids import draw_forest, draw_matrix

_DRAWERS: dict[type, Callable[[Any], Canvas]] = {
    Chart: draw_chart,
    Panels: draw_panels,
    Forest: draw_forest,
    Matrix: draw_matrix,
    Flow: draw_flow,
}
_FONTS = ("Arial", "Liberation Sans", "DejaVu Sans", "Noto Sans CJK JP", "Microsoft YaHei", "Arial Unicode MS")
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.frameon": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "medlt",
}
_UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_DOTS_PER_INCH = 300


def draw(figure: Figure, extensions: Iterable[str], stamp: str = "") -> dict[str, bytes]:
    """The figure as each kind of file. `stamp` is a caveat that is drawn above it."""
    fonts = [name for name in _FONTS if name in fontManager.get_font_names()]
    with matplotlib.rc_context(), warnings.catch_warnings(record=True) as caught:
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | {"font.family": fonts})
        warnings.simplefilter("always")
        canvas, files = _DRAWERS[type(figure)](figure), {}
        extent = canvas.get_tightbbox()
        if stamp:
            corner = (extent.x0, extent.y1 + 0.06) / canvas.get_size_inches()
            canvas.text(corner[0], corner[1], stamp, weight="bold")
            extent = Bbox.from_extents(extent.x0, extent.y0, extent.x1, extent.y1 + 0.16)
        for extension in extensions:
            file, padded, metadata = io.BytesIO(), extent.padded(0.04), _UNDATED.get(extension)
            canvas.savefig(file, format=extension, dpi=_DOTS_PER_INCH, bbox_inches=padded, metadata=metadata)
            files[extension] = file.getvalue()
    if any("Glyph" in str(each.message) for each in caught):
        console.warn("The figures' font lacks some letters of your names, which show as boxes. SVG files keep them.")
    return files
