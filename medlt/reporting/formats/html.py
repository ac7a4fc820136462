"""The page: one file, with no scripts and nothing to fetch. Charts are SVG, which stays sharp in print."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from medlt.reporting.blocks import Block, Table, styled
from medlt.reporting.charts import MARKERS, Chart
from medlt.reporting.document import Document
from medlt.reporting.results import Results

_PAGE = "formats/page.html"
_MOST_ROWS = 100  # a longer table starts folded
_FOLDED = Markup('<details class="long"><summary>Show the table of {:,} rows</summary>{}</details>')
_AREA = _LEFT, _RIGHT, _TOP, _BOTTOM = 42, 210, 8, 168  # for plotting, in a picture of 224 by 204


def render(document: Document) -> bytes:
    return page(document.results, document.contents)


def page(results: Results, contents: Mapping[Any, list[Block]]) -> bytes:
    """`contents` is by section, of which only the `name` and `title` are used."""

    def draw(blocks: Iterable[Block]) -> Markup:
        return Markup("\n").join(map(draw_one, blocks))

    def draw_one(block: Block) -> Markup:
        drawn = (macros.get(block.look) or macros[type(block).__name__])(block)
        rows = len(block.rows) if isinstance(block, Table) else 0
        return _FOLDED.format(rows, drawn) if rows > _MOST_ROWS else drawn

    environment = Environment(loader=PackageLoader("medlt.reporting", ""), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"rich": _rich, "base64": lambda content: b64encode(content).decode()}
    environment.globals |= {"draw": draw, "zip": zip, "paths": _paths, "area": _AREA, "markers": MARKERS}
    templates = environment.list_templates(filter_func=lambda name: name.endswith(".html") and name != _PAGE)
    macros = {name: own for each in templates for name, own in vars(environment.get_template(each).module).items()}
    return environment.get_template(_PAGE).render(results=results, contents=contents).encode()


def framed(page: bytes) -> str:
    """The page within another, such as a notebook, with neither's styles reaching the other."""
    own = page.decode().replace("<head>", '<head><base href="about:srcdoc">', 1)  # so that its links stay in the frame
    return f'<iframe sandbox title="Report" style="width:100%;height:48rem;border:0" srcdoc="{escape(own)}"></iframe>'


def _rich(text: str) -> Markup:
    return Markup(styled(text, lambda raw: escape(raw).replace("\n", "<br>"), _tags))


def _tags(look: str) -> tuple[str, str]:
    if look in ("b", "small", "code", "mark"):
        return f"<{look}>", f"</{look}>"
    return (f'<a href="{look}">', "</a>") if look.startswith("#") else (f'<span class="{look}">', "</span>")


def _paths(chart: Chart) -> Iterator[tuple[str, str]]:
    """The CSS class and SVG path of each series."""
    for x, y, marker, style, _ in chart.series:
        points = np.column_stack([chart.x.place(x, _LEFT, _RIGHT), chart.y.place(y, _BOTTOM, _TOP)])
        places = [f"{across:.1f} {down:.1f}" for across, down in points[np.isfinite(points).all(axis=1)].tolist()]
        if places and marker:
            yield f"mark {marker} {style}", "".join(f"M{place}{MARKERS[marker]}" for place in places)
        elif places:
            yield style, "M" + "L".join(places)
