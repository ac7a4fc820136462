"""Under a protocol: Many, Medium and Few, and what the model makes of the attributes."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import pandas as pd

from medlt.errors import listing
from medlt.metrics.banding import REST
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.metrics.long_tail import BANDS
from medlt.reporting.blocks import Block, Box, Charts, Heading, Paragraph, Table, note, stacked
from medlt.reporting.charts import MARKERS, Axis, Chart
from medlt.reporting.sections import Section
from medlt.reporting.wording import PARTS, percent


class LongTail(Section):
    name, title, position = "protocol", "The long tail", 80

    def brief(self) -> Iterator[Block]:
        rows = []
        for band in self.analysis.bands:
            members = listing((self.results.codes[i] for i in band.classes), 20) if band.of == "classes" else ""
            figures = (stacked(*percent(own)) for own in (band.accuracy, band.precision))
            rows.append([stacked(f"{band.name} {band.of}", members), f"{band.cases:,}", *figures])
        if rows:
            yield Table(["Long tail", self.units.capitalize(), "Accuracy", "Precision"], rows, look="narrow")

    def blocks(self) -> Iterator[Block]:
        results = self.results
        if not results.protocol:
            return
        text = (
            "Diseases can be rare, and so can presentations (attributes) of one disease. Under the "
            f"{results.protocol.upper()} protocol, both are ranked by their training images into Many, Medium and Few."
        )
        if results.protocol == "alt":
            text += " This protocol balances the classes in training, so their three bands differ by chance alone."
        if not results.tested:
            text += " These validation cases follow the training distribution, not the test set's."
        yield Paragraph(text)
        yield from self.brief()
        yield note(
            "Accuracy is the share of a band's cases named rightly. Precision is the mean PPV of its classes, without "
            "any that was never predicted."
        )
        split = results.split[results.split["fold"] == results.split["fold"].min()]
        yield Heading("Images in each split")
        yield _distribution("Class", results.names, _images(split, "label").reindex(results.codes, fill_value=0))
        if not (withheld := self._withheld(split)).any():
            yield _distribution("Attributes", BANDS, _images(split, "attribute_band").reindex(BANDS, fill_value=0))
        merged = {"attribute": REST, "attribute_band": "Any band"}
        yield from self._attributes(split.assign(**{name: split[name].mask(withheld, merged[name]) for name in merged}))

    def _withheld(self, split: pd.DataFrame) -> pd.Series:
        """Attributes from metadata describe people, so their counts must not give away what Table 1 hides."""
        typed = self.results.recipe.split.attributes if self.results.recipe else ()
        named = {name if name in split else re.sub(r"\W+", "_", name.lower()).strip("_") for name in typed}
        withheld = split.groupby(["label", "attribute"])["group"].transform("nunique") < (LEAST_GROUPS if named else 0)
        for own in (each for each in self.analysis.characteristics if each.column in named):
            withheld |= own.levels_of(split[own.column]).isin([REST, *chain(*own.hidden.values())])
        return withheld | (not named <= set(self.analysis.metadata_columns))

    def _attributes(self, split: pd.DataFrame) -> Iterator[Block]:
        names = dict(zip(self.results.codes, self.results.names, strict=True))
        cells = _images(split, "label", "attribute_band", "attribute")
        by_class = dict(iter(cells.sort_values(cells.columns[0], ascending=False, kind="stable").groupby("label")))
        listed = ((names[code], by_class[code].droplevel(0)) for code in names if code in by_class)
        tables = [_distribution(name, map(": ".join, own.index), own) for name, own in listed]
        yield Box(tables, "Show each class and attribute")
        if (features := self.results.run.read_feature_map()) is not None:
            attributes = split.drop_duplicates("id").set_index("id")["attribute"]
            features["attribute"] = features["id"].map(attributes).fillna("")
            yield Box(list(self._feature_maps(features, names)), page_only=True)

    def _feature_maps(self, features: pd.DataFrame, names: dict[str, str]) -> Iterator[Block]:
        yield Heading("What the model makes of the attributes")
        yield Paragraph(
            "Each mark is a training image, shaped by its attribute. If the logit rises with the cosine to the class "
            "centre, the model is least sure of unusual presentations: the signal that invariant feature learning "
            "uses. The t-SNE map puts images with like features close together."
        )
        by_class = dict(iter(features.groupby("label")))
        pairs = [Box([Heading(names[code]), _feature_charts(by_class[code])]) for code in names if code in by_class]
        yield Box(pairs, f"Show all {len(names)} diseases" if self.results.many_classes else "", look="pairs")


def _images(split: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Their number in each part of the split."""
    counts = split.groupby([*columns, "split"]).size().unstack(fill_value=0)
    return counts[[part for part in PARTS if part in counts]]


def _distribution(heading: str, names: Iterable[str], counts: pd.DataFrame) -> Table:
    rows = [[name, *(f"{count:,}" for count in row)] for name, row in zip(names, counts.to_numpy(), strict=True)]
    widths = (100 * counts / counts.max().clip(1)).round(1).to_numpy().tolist()
    return Table([heading, *(PARTS[part] for part in counts)], rows, caption=heading, look="bars", drawn=widths)


def _feature_charts(rows: pd.DataFrame) -> Charts:
    """For one class's training images: logit against cosine, and the t-SNE map, marked by attribute."""
    common = rows["attribute"].value_counts().index
    if len(common) > len(MARKERS):
        rows = rows.assign(attribute=rows["attribute"].where(rows["attribute"].isin(common[:5]), "all others"))
        common = [*common[:5], "all others"]
    cosine, logit = Axis.around("Cosine to the class centre", rows["cosine"]), Axis.around("Logit", rows["logit"])
    confidence = Chart("Logit against cosine", cosine, logit)
    tsne = Chart("t-SNE of the features", Axis.around("", rows["tsne_x"], ""), Axis.around("", rows["tsne_y"], ""))
    for marker, attribute in zip(MARKERS, common, strict=False):
        own = rows[rows["attribute"] == attribute]
        confidence.marks(own["cosine"], own["logit"], marker, "scatter")
        tsne.marks(own["tsne_x"], own["tsne_y"], marker, "scatter")
        tsne.legend.append((marker, attribute))
    return Charts([confidence, tsne])
