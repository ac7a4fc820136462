"""A human reader's answers, which the report sets beside the model's. They are never metadata."""

import pandas as pd

from medlt.data.sources.columns import named_column
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import card_spellings, match_labels, means_no_label, spelling_key
from medlt.data.sources.multi_label import joined_cells
from medlt.errors import MedltError
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.run.provenance import NO_ANSWER


def reader_answers(draft: Draft, card: Card, settings: DataSettings) -> pd.Series:
    """A label cell for each row. The column is taken out of the metadata."""
    heading = named_column(str(card.reader), list(draft.other_columns), "the card's reader", draft.origin)
    written = draft.rows["id"].map(draft.other_columns[heading]).astype(object)
    known = card_spellings(card)
    cells = written.where(written.map(lambda text: spelling_key(text) in known or not means_no_label(text)))
    if card.task == "multi-label":
        cells = joined_cells(cells.dropna(), card, settings)
    try:
        answers = match_labels(cells.dropna(), card, draft.origin / f"column '{heading}'")
    except MedltError as error:
        raise MedltError(f"{error}Leave the cell empty where the reader gave no answer.") from None
    if answers.empty:
        raise MedltError(f"{draft.origin}: expected the reader's answers under '{heading}', found none.")
    draft.rows = draft.rows.drop(columns=[name for name, column in draft.reading.kept.items() if column == heading])
    draft.note("reader", f"The column '{heading}' holds a reader's answers for {len(answers):,} images.")
    return answers.reindex(written.index, fill_value=NO_ANSWER)
