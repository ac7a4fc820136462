"""How a run's split and labels came about, where that is more than a random split of the source table."""

from datetime import date

from medlt.settings import Settings

# The columns of `split.csv` that are not metadata. The last two are there only where they apply.
READER = "reader_label"  # a human reader's answer as a label cell, or NO_ANSWER
SOURCE_LABEL = "source_label"  # the label before corrections, where these changed a test label
SPLIT_COLUMNS = ("id", "label", "group", "split", "fold", READER, SOURCE_LABEL)
NO_ANSWER = "?"


class HeldOut(Settings):
    """The test images are those with one of `values` in the metadata `column`, or with a date from `since` on."""

    column: str
    values: tuple[str, ...] = ()
    since: date | None = None


class Corrected(Settings):
    """What a table of corrections changed, in images."""

    relabelled: int = 0  # for training or validation
    excluded: int = 0
    added: int = 0
    twins_joined: int = 0  # pairs
    test_relabelled: int = 0
    test_left_alone: int = 0  # test images with a new label or an exclusion that was not applied to them


class Provenance(Settings):
    given_test: bool = False  # the test split came with the data
    held_out: HeldOut | None = None
    split_from: str | None = None  # the name of the run whose split was kept
    corrected: Corrected | None = None
