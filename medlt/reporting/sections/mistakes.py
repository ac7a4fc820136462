"""Pictures of the most confident mistakes."""

from collections.abc import Iterator

from medlt.reporting.blocks import Block, Box, Heading, Paragraph, Pictures, marked, note, strong
from medlt.reporting.privacy import picture_noun
from medlt.reporting.sections import Section
from medlt.reporting.wording import of_100
from medlt.run.schema import Mistake


class Mistakes(Section):
    name, title, position = "errors", "Mistakes", 60

    def blocks(self) -> Iterator[Block]:
        if not self.analysis.images:
            yield Paragraph("Pictures and ids were left out of this report on request.")
        elif mistakes := self.results.mistakes:
            yield Box(list(self._gallery(mistakes)), private=True)
        else:
            yield Paragraph("No pictures of mistakes are stored with this run.")

    def _gallery(self, mistakes: list[Mistake]) -> Iterator[Block]:
        yield Paragraph(
            "The single images that the model got wrong with most confidence. Look for wrong labels, poor images and "
            "shortcuts such as rulers or ink. Beside an image, its saliency map is brightest in the areas that moved "
            "the answer: a hint, not an explanation."
        )
        noun, command = picture_noun(self.results), marked("code", "medlt report --no-images")
        yield note(f"This section shows {noun}s and ids. For a report without them, run {command}.")
        names = dict(zip(self.results.codes, self.results.names, strict=True))
        for code, name in names.items():
            if own := sorted((each for each in mistakes if each.label == code), key=lambda each: -each.probability):
                yield Heading(f"Labelled {name}")
                yield Box([_pictures(each, names.get(each.predicted, each.predicted)) for each in own], look="mistakes")


def _pictures(mistake: Mistake, called: str) -> Pictures:
    files = {f"Image {mistake.id}": mistake.image} | (
        {"Its saliency map": mistake.saliency} if mistake.saliency else {}
    )
    return Pictures(files, f"Called {strong(called)}, with probability {of_100(mistake.probability)}%\n{mistake.id}")
