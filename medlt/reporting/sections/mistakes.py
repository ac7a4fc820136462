"""Pictures of the most confident mistakes."""

from collections.abc import Iterator
from functools import cached_property
from math import inf

from medlt.metrics.banding import as_numbers
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.reporting.blocks import Block, Box, Paragraph, Picture, marked, note, strong
from medlt.reporting.sections import Section
from medlt.reporting.wording import of_100
from medlt.run.schema import Mistake

_MOST_DETAILS = 5


class Mistakes(Section):
    name, title, position = "errors", "Mistakes", 60

    def blocks(self) -> Iterator[Block]:
        if self.analysis.images and self.results.mistakes:
            yield Box(list(self._gallery(self.results.mistakes)), private=True)
        elif self.results.mistakes:
            review, images = marked("code", "medlt review"), marked("code", "medlt report --images")
            yield Paragraph(
                f"This report holds no pictures. To see the mistakes, run {review}, or add them with {images}.",
                look="page",
            )

    def _gallery(self, mistakes: list[Mistake]) -> Iterator[Block]:
        yield Paragraph(
            "The single images that the model got wrong with most confidence. Look for wrong labels, poor images and "
            "shortcuts such as rulers or ink."
        )
        places = {each.code: place for place, each in enumerate(self.analysis.featured) if not each.is_question}
        mistakes = sorted(mistakes, key=lambda own: (places.get(own.label, inf), own.label, -own.probability))
        yield Box([Picture(own.image, f"Image {own.id}", self._caption(own)) for own in mistakes], look="mistakes")
        if maps := [Picture(own.saliency, "Saliency map", self._caption(own)) for own in mistakes if own.saliency]:
            hint = note("A map is brightest in the areas that moved the answer: a hint, not an explanation.")
            yield Box([hint, Box(maps, look="mistakes")], "Show their saliency maps")

    @cached_property
    def _details(self) -> dict[str, str]:
        """By image: its measurements, and the categories that it shares with enough others."""
        card, split = self.results.info.card, self.results.split
        split = split.drop_duplicates("id", keep="last").set_index("id")  # an evaluation lists its own rows last
        details: dict[str, list[str]] = {own.id: [] for own in self.results.mistakes}
        for column in self.analysis.metadata_columns[:_MOST_DETAILS]:
            values = split[column]
            if as_numbers(values) is None:
                values = values.where(split["group"].groupby(values).transform("nunique") >= LEAST_GROUPS, "")
            for image, own in details.items():
                if value := values.get(image):
                    own.append(f"{card.plain_name(column)}: {card.plain_value(column, value)}")
        return {image: " · ".join(own) for image, own in details.items()}

    def _caption(self, mistake: Mistake) -> str:
        names = dict(zip(self.results.codes, self.results.names, strict=True))
        label, called = (strong(names.get(code, code)) for code in (mistake.label, mistake.predicted))
        what = f"{label}, called {called}" if mistake.label and mistake.predicted else ""
        what = what or (f"{label}, missed" if mistake.label else f"False alarm for {called}")
        lines = [f"{what} (probability {of_100(mistake.probability)}%)", self._details.get(mistake.id), mistake.id]
        return "\n".join(filter(None, lines))
