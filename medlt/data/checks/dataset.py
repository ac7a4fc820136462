"""Notices about a manifest: what was taken, and tell-tale metadata."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from medlt.data.checks.traits import OF_THE_PIXELS
from medlt.data.manifest import Manifest
from medlt.errors import listing
from medlt.metrics.attributes import levels_of, strongest_link
from medlt.run.notices import Notice

_ASSOCIATION_NOTE, _ASSOCIATION_WARNING = 0.3, 0.5  # Cramér's V
_SIGNIFICANCE = 0.001
_EXPECTED_IF_ABSENT = 5


def what_was_taken(manifest: Manifest) -> Iterator[Notice]:
    reading = manifest.reading
    roles = {"image": reading.image, "label": reading.label, "group": reading.group, "split": reading.split}
    if reading.label:
        taken = "; ".join(f"{words} as the {role}" for role, words in roles.items() if words)
        message = f"Taken: {taken}{'' if reading.group else '; nothing as the group'}."
        message += f" Joined by image: {reading.second_table.name}." if reading.second_table else ""
        message += f" The task is {manifest.card.task}."
        yield Notice(kind="columns", level="note", message=message)
    if reading.kept or reading.left_out:
        message, advice = f"Columns kept as metadata: {listing(map(repr, reading.kept.values()), 20) or 'none'}.", ""
        if reading.left_out:
            message += f" Left out, as they could single people out: {listing(map(repr, reading.left_out), 20)}."
            advice = "The setting data.metadata_columns keeps the columns that it names." if reading.columns else ""
        yield Notice(kind="metadata_columns", level="note", message=message, advice=advice)


def synthetic_data(manifest: Manifest) -> Iterator[Notice]:
    if manifest.card.synthetic:
        yield Notice(
            kind="synthetic",
            level="warning",
            message="These images are synthetic. The results say nothing about real patients.",
            advice="Use them to try medlt, then train on real images.",
        )


def telltale_metadata(manifest: Manifest, traits: pd.DataFrame) -> Iterator[Notice]:
    """Columns that predict the label, or one rare class. `traits` adds properties of the images, aligned with the rows.

    Every image counts, and those of one group share a weight of 1, since they are not independent.
    """
    rows = manifest.rows
    cases = pd.concat(
        [manifest.task.class_rows(rows), rows[rows["label"] == ""].assign(label="image without findings")]
    )
    weights = 1 / cases.groupby("group")["id"].transform("size").to_numpy(float)
    truths, groups = manifest.task.truths(rows["label"]), pd.factorize(rows["group"])[0]
    columns = {f"The column '{name}'": rows[name] for name in manifest.metadata}
    columns |= {f"The {name}": values for name, values in traits.items()}
    for subject, values in columns.items():
        link = strongest_link(levels := levels_of(values, groups), truths, groups)
        counts = (
            pd.Series(weights).groupby([levels[cases.index], cases["label"].to_numpy()]).sum().unstack(fill_value=0)
        )
        strength = association(counts.to_numpy())
        if link and (link.is_strong or strength >= _ASSOCIATION_NOTE):
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / weights.sum()
            absent = (counts == 0) & (expected >= _EXPECTED_IF_ABSENT)
            code = manifest.card.codes[link.target]
            yield Notice(
                kind="telltale_metadata",
                level="warning" if strength >= _ASSOCIATION_WARNING and values.name not in OF_THE_PIXELS else "note",
                message=f"{subject} gives the label away{' in part' if strength < 0.9 else ''} "
                f"(Cramér's V {strength:.2f}): some of its values cover {link.share:.0%} of {code}, and "
                f"{link.other_share:.0%} of the rest. If it shows in the images, a model can learn it in place of the "
                "disease.",
                advice="Compare results within each of its values, and validate on data from elsewhere.",
                examples=(
                    f"{code} is commoner where it is {listing(link.levels)}",
                    *(
                        f"no {listing(row.index[row])} where it is {value}"
                        for value, row in absent.iterrows()
                        if row.any()
                    ),
                ),
            )


def association(counts: np.ndarray) -> float:
    """Cramér's V of a contingency table, or 0 where chance could explain it."""
    if min(counts.shape) < 2:
        return 0.0
    test = chi2_contingency(counts, correction=False)
    excess = test.statistic - test.dof  # less what chance alone adds in a table of this size
    return float(np.sqrt(excess / (counts.sum() * (min(counts.shape) - 1)))) if test.pvalue < _SIGNIFICANCE else 0.0
