"""A folder of figures, each as PDF, SVG and PNG, with its points as CSV."""

from medlt.files import csv_text
from medlt.reporting.blocks import plain
from medlt.reporting.cautions import warning_lines
from medlt.reporting.document import Document
from medlt.reporting.manuscript import stamp_for

NAMES, POSITION = ("figures",), 7


def render(document: Document) -> dict[str, bytes]:
    from medlt.reporting.drawing import draw

    files: dict[str, bytes] = {}
    stamp = stamp_for(document.results)
    for figure in document.figures:
        points = figure.points().assign(note=stamp) if stamp else figure.points()
        own = draw(figure, ["pdf", "svg", "png"], stamp) | {"csv": csv_text(points).encode()}
        files |= {f"figures/{figure.name}.{extension}": content for extension, content in own.items()}
    captions = [*warning_lines(document.results), *(f"{each.name}: {each.caption}" for each in document.figures)]
    return files | {"figures/captions.txt": ("\n\n".join(map(plain, captions)) + "\n").encode()}
