"""What a report must hide, and what it must own up to holding."""

from pathlib import Path

from medlt.metrics.identifying import named_like_an_id, singles_out
from medlt.reporting.results import Results
from medlt.reporting.wording import counted

_PARTS_OF_A_PATIENT = ("lesion", "study", "case")
_SOME_IDS_MISSING = ("no_groups", "some_groups_missing", "test_groups_missing")  # kinds of notice


def identifying_columns(results: Results, columns: list[str]) -> list[str]:
    """Judged anew for each report, since an older run may have stored any column."""
    info, rows = results.info, results.split.drop_duplicates(["id", "group"])
    if info.kind == "evaluation":  # its validation rows come from another dataset
        rows = results.split[results.split["split"] == "test"]
    groups_are_people = (
        info.has_groups
        and info.card.group_noun not in _PARTS_OF_A_PATIENT
        and not any(notice.kind in _SOME_IDS_MISSING for notice in info.notices)
    )
    return [
        name
        for name in columns
        if named_like_an_id(name)
        or singles_out(rows[name], rows["group"])
        or (not groups_are_people and singles_out(rows[name], None, rows["label"]))
    ]


def picture_noun(results: Results) -> str:
    """An evaluation is marked synthetic when only the model's training data was."""
    return "synthetic image" if results.info.card.synthetic and results.info.kind == "training" else "patient image"


def page_contents(results: Results) -> str:
    """What the page holds unless --no-images is given, to follow "holds"."""
    if not results.mistakes:
        return "no pictures, but it may name files, folders and patient ids."
    noun = picture_noun(results)
    held = f"{counted(len(results.mistakes), noun)}, with ids, file names and folder paths."
    if noun != "patient image":
        return held
    if len(results.cases.metadata.columns):
        held += " Their captions give each patient's details."
    if results.info.pictures_screened:
        return f"{held} DICOM images marked as having burned-in text were left out, but others can still show a name."
    return f"{held} The pictures were not checked for burned-in text, such as a name."


def older_page_contents(page: Path) -> str:
    """What a page that was written earlier, by any version, holds that --no-images leaves out."""
    source = page.read_bytes() if page.is_file() else b""
    return "pictures, ids and paths" if b"<img " in source else "ids or paths" if b"<dt>Run</dt>" in source else ""
