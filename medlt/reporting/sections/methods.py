"""A methods paragraph, the data flow, the checks, training curves, provenance and references."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from medlt.reporting.blocks import Block, Box, Charts, Heading, Paragraph, Table, marked, note, strong
from medlt.reporting.cautions import plain_notices
from medlt.reporting.charts import Axis, Chart, Stage
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections._paragraph import OPEN_POINTS, citations, methods_paragraph
from medlt.reporting.sections.participants import Participants
from medlt.reporting.wording import DISCLAIMER

_CURVES = {
    "loss": "Training loss",
    "val_log_loss": "Validation log loss",
    "val_balanced_accuracy": "Validation balanced accuracy",
}


class Methods(Section):
    name, title, position = "methods", "Methods", 90

    def blocks(self) -> Iterator[Block]:
        yield Paragraph(methods_paragraph(self.analysis))
        yield Paragraph(" ".join(marked("mark", point) for point in OPEN_POINTS))


class Provenance(Section):
    name, title, position = "provenance", "Checks and provenance", 95

    def blocks(self) -> Iterator[Block]:
        results, steps = self.results, [[stage.title, f"{stage.images:,}"] for stage in self._stages()]
        yield Heading("From the data to these figures")
        yield Table(["Step", f"{results.row_noun.title()}s"], steps, look="narrow light")
        if results.info.notices:
            yield from (Heading("What the checks on the data found"), Box(list(self._notices()), look="bullets"))
        if charts := list(self._training_charts(results.run.read_history())):
            is_ensemble = results.recipe and results.recipe.members
            lines = "; each line is a trained member" if is_ensemble else "; each line is a fold" * (results.folds > 1)
            legend = f"The dot marks the epoch that was kept{lines}."
            yield Box([Heading("Training"), Paragraph(legend), Charts(charts)], page_only=True)
        references = Box(list(map(Paragraph, citations(results))), look="references")
        # Printed in one piece, so that the last page never holds just a few lines.
        yield Box(
            [Heading("Provenance"), *self._provenance(), Heading("References"), references, note(DISCLAIMER)],
            look="whole",
        )

    def data(self) -> Mapping[str, Iterable[Row]]:
        return {"data_flow": ({"step": stage.title, "images": stage.images} for stage in self._stages())}

    def _stages(self) -> list[Stage]:
        flow = Participants(self.analysis).flow
        return [*flow.stages, *flow.parts]

    def _notices(self) -> Iterator[Block]:
        for notice in plain_notices(self.results):
            yield Paragraph(notice.message if notice.level == "note" else f"{strong('Warning.')} {notice.message}")
            # The examples of a tell-tale column quote its values, which may be names, or be held by very few.
            examples = () if notice.kind == "telltale_metadata" else notice.examples[:5]
            if details := f"{notice.advice} {'Such as: ' if examples else ''}{'; '.join(examples)}".strip():
                yield Paragraph(details, look="note examples", private=True)

    def _training_charts(self, history: pd.DataFrame) -> Iterator[Chart]:
        """A line for each fold and member, with the kept epoch marked."""
        models = self.results.info.models
        kept_epochs = {(own.fold or 0, 1): own.epoch for own in models}
        kept_epochs |= {(own.fold or 0, n): each.epoch for own in models for n, each in enumerate(own.members, 1)}
        history = history.assign(fold=history.get("fold", 0), member=history.get("member", 1))
        for column in (name for name in _CURVES if name in history and len(history)):
            measured = history.dropna(subset=column)
            epochs = Axis.around("Epoch", history["epoch"], least_step=1)
            chart = Chart(_CURVES[column], epochs, Axis.around("", measured[column]))
            for line, rows in measured.groupby(["fold", "member"]):
                kept = rows[rows["epoch"] == kept_epochs.get(line)]
                chart.line(rows["epoch"], rows[column]).marks(kept["epoch"], kept[column], style="solid large")
            yield chart

    def _provenance(self) -> Iterator[Block]:
        results, info = self.results, self.results.info
        places = {"Run": results.run.path.resolve().name, "Dataset": info.dataset, "Data folder": info.data_folder}
        facts = {
            "Made": f"{info.created:%Y-%m-%d %H:%M %z}",
            "Method": results.method,
            "Recipe": results.recipe.name if results.recipe else None,
            "Data licence": info.data_source.licence,
            "Data fingerprint": info.data_fingerprint,
            "Device": info.device,
            "Versions": ", ".join(map(" ".join, info.versions.items())),
        }
        for own in (places, facts):
            rows = [[name, value] for name, value in own.items() if value]
            yield Table(["", ""], rows, text_columns=2, look="facts", private=own is places)
