"""What to tell a reader about two discovered sets of images, and which of them to show."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from medlt.backbones.feed import Feed
from medlt.errors import listing
from medlt.methods.environments import Environments
from medlt.model.mistakes import picture_mistakes
from medlt.model.scorer import Scorer
from medlt.run.attributes import links_of
from medlt.run.schema import Mistake, RunInfo

_CLASSES_SHOWN, _IMAGES_SHOWN = 4, 6
_FOLLOWS = 0.5  # the gap in shares from which the sets are said to follow an attribute


def describe(found: Environments, rows: pd.DataFrame, predictions: pd.DataFrame, info: RunInfo) -> str:
    """`rows` are those of a split, with any attributes, in the order of `found`."""
    name, in_a = info.card.classes[found.target].name, found.has_trace
    sick = info.task.truths(rows["label"])[:, found.target] == 1
    verdict = "No clear trace was found, so the strongest division may be only how the disease looks."
    sentences = [
        "Something other than the disease divides the images in two." if found.is_clear else verdict,
        f"Set A holds {in_a[sick].mean():.0%} of the {name} images, and {in_a[~sick].mean():.0%} of the others.",
    ]
    links = {column: link for column, link, _ in links_of(rows, in_a[:, None]) if link.is_clear}
    if (column := max(links, key=lambda own: links[own].gap, default=None)) and (link := links[column]).gap >= _FOLLOWS:
        sentences.append(
            f"The sets follow “{info.card.plain_name(column)}”, which is {listing(link.levels, 4)} in {link.share:.0%} "
            f"of set A and {link.other_share:.0%} of set B."
        )
    answers = predictions[predictions["split"] == "val"].set_index("id")["predicted"]
    called = rows["id"].isin(answers.index[info.task.truths(answers)[:, found.target] == 1]).to_numpy()

    def by_set(among: np.ndarray) -> str:
        sides = (among & side & rows["id"].isin(answers.index).to_numpy() for side in (in_a, ~in_a))
        return "{} in set A and {} in set B".format(*(f"{called[own].sum():,} of {own.sum():,}" for own in sides))

    sentences.append(f"On validation images, the model finds {by_set(sick)}, and wrongly flags {by_set(~sick)}.")
    return " ".join(sentences)


def maps_of_examples(table: pd.DataFrame, target: int, scorer: Scorer, feeds: Sequence[Feed]) -> list[Mistake]:
    """The evidence for `target` in each set's clearest images, of that class and the commonest others."""
    table = table.assign(position=table.index).sort_values("score", key=abs, ascending=False, kind="stable")
    by_class, code = scorer.task.class_rows(table.drop_duplicates(["group", "environment"])), scorer.task.codes[target]
    codes = list(dict.fromkeys([code, *by_class["label"].value_counts().index]))[:_CLASSES_SHOWN]
    chosen = by_class[by_class["label"].isin(codes)].groupby(["label", "environment"]).head(_IMAGES_SHOWN)
    chosen = chosen.drop_duplicates("id").assign(predicted=code, at_fault=target, probability=0.0)
    return [own.model_copy(update={"image": b""}) for own in picture_mistakes(chosen, scorer, feeds)]
