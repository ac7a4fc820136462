"""Pictures of the most confident mistakes."""

from collections.abc import Iterator
from math import inf

from medlt.reporting.blocks import Block, Box, Paragraph, Picture, marked, note, strong
from medlt.reporting.sections import Section
from medlt.reporting.wording import of_100
from medlt.run.schema import Mistake


class Mistakes(Section):
    name, title, position = "errors", "Mistakes", 60

    def blocks(self) -> Iterator[Block]:
        if self.analysis.images and self.results.mistakes:
            yield Box(list(self._gallery(self.results.mistakes)), private=True)
        elif self.results.mistakes:
            review, images = marked("code", "medlt review"), marked("code", "medlt report --images")
            yield Paragraph(
                f"This report holds no pictures. To see the mistakes, run {review}, or add them with {images}.",
                page_only=True,
            )

    def _gallery(self, mistakes: list[Mistake]) -> Iterator[Block]:
        weights = " Each case shows the images that counted most, with their weights. The heaviest is framed."
        yield Paragraph(
            f"The {'cases' if self.results.info.pooling else 'single images'} that the model got wrong with most "
            "confidence. Look for wrong labels, poor images and shortcuts such as rulers or ink."
            + weights
            * bool(self.results.info.pooling)
        )
        places = {each.code: place for place, each in enumerate(self.analysis.featured) if not each.is_question}
        mistakes = sorted(mistakes, key=lambda own: (places.get(own.label, inf), own.label, -own.probability))
        yield Box([Picture(own.image, f"Image {own.id}", self._caption(own)) for own in mistakes], look="mistakes")
        if maps := [Picture(own.saliency, "Saliency map", self._caption(own)) for own in mistakes if own.saliency]:
            hint = note("A map is brightest in the areas that moved the answer: a hint, not an explanation.")
            yield Box([hint, Box(maps, look="mistakes")], "Show their saliency maps")

    def _caption(self, mistake: Mistake) -> str:
        names = dict(zip(self.results.codes, self.results.names, strict=True))
        label, called = (strong(names.get(code, code)) for code in (mistake.label, mistake.predicted))
        what = f"{label}, called {called}" if mistake.label and mistake.predicted else ""
        what = what or (f"{label}, missed" if mistake.label else f"False alarm for {called}")
        return f"{what} (probability {of_100(mistake.probability)}%)\n{mistake.id}"
