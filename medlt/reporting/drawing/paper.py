"""What all drawings share. Lengths are in inches, and whatever reaches past the canvas is kept."""

from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from medlt.console import printable

INK, GREY = "#111111", "#777777"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#111111")  # Okabe and Ito's
LINE = 0.135  # of text


def filled_canvas(width: float, height: float) -> tuple[Canvas, Axes]:
    canvas = Canvas((width, height))
    return canvas, canvas.add_axes((0, 0, 1, 1))


def wrapped(text: str, width: int) -> str:
    return fill(printable(text), width, break_on_hyphens=False)
