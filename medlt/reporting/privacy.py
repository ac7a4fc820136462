"""What a report must not say: who the patients are, and where their files lie."""

import re
from dataclasses import replace
from pathlib import PureWindowsPath

import pandas as pd

from medlt.metrics.identifying import may_name_people, named_like_an_id, singles_out
from medlt.reporting.results import Results
from medlt.reporting.wording import counted

_PARTS_OF_A_PATIENT = ("lesion", "study", "case")
SOME_IDS_MISSING = ("no_groups", "some_groups_missing", "test_groups_missing")  # kinds of notice
_WITHHELD = "[withheld]"
_IN_A_PATH = r"""[^\s'"“”(),;]"""
_PATHS = (
    rf"(?<![\w.:/])(?:~|\.\.?|[A-Za-z]:|\\)?[/\\]{_IN_A_PATH}*\w",
    rf"{_IN_A_PATH}+\.(?i:[ct]sv|txt|xlsx?|jsonl?|ya?ml|png|jpe?g|tiff?|bmp|webp|dcm|nii|gz|np[yz]|zip)\b",
)


def identifying_columns(results: Results) -> list[str]:
    """Judged anew for each report, since a run may have stored any column on request."""
    info, rows = results.info, results.split.drop_duplicates(["id", "group"])
    if info.kind == "evaluation":  # its validation rows come from another dataset
        rows = results.split[results.split["split"] == "test"]
    groups_are_people = (
        info.has_groups
        and info.card.group_noun not in _PARTS_OF_A_PATIENT
        and not any(notice.kind in SOME_IDS_MISSING for notice in info.notices)
    )
    return [
        name
        for name in results.metadata_columns
        if named_like_an_id(name)
        or singles_out(rows[name], rows["group"])
        or (not groups_are_people and singles_out(rows[name], None, rows["label"]))
        or may_name_people(name, rows[name], groups_are_people or info.card.plain_name(name) != name)
    ]


def shareable(results: Results) -> Results:
    """Without ids, names, file names and paths in the run's own sentences, which were written for its owner."""
    info, recipe = results.info, results.recipe
    said = " ".join(notice.message for notice in info.notices)
    places = sorted((place for place in _places(results) if place in said), key=len, reverse=True)
    names = sorted((name for name in _names(results) if name in said), key=len, reverse=True)
    patterns = [rf"{re.escape(place)}(?:{_IN_A_PATH}*\w)?" for place in places]
    patterns += [rf"(?<!\w){re.escape(name)}(?!\w)(?:\.\w+)*" for name in names]
    private = re.compile("|".join([*patterns, *_PATHS]))
    notices = [notice.model_copy(update={"message": private.sub(_WITHHELD, notice.message)}) for notice in info.notices]
    if recipe:
        named = {key: PureWindowsPath(getattr(recipe, key)).name for key in ("name", "method")}
        recipe = recipe.model_copy(update=named)
    return replace(results, info=info.model_copy(update={"notices": notices}), recipe=recipe)


def _places(results: Results) -> set[str]:
    """The paths that the run records. A pattern would miss those that are relative or hold spaces."""
    settings = pd.json_normalize(results.recipe.model_dump(mode="json")).iloc[0] if results.recipe else ()
    texts = map(str, [results.info.dataset, results.info.data_folder, results.run.path, *settings])
    return {text for text in texts if re.search(r"\w[/\\]\w", text)}


def _names(results: Results) -> set[str]:
    """Ids and identifying values, but for those that cannot be told from a count or a class."""
    hidden, held_out = identifying_columns(results), results.info.provenance.held_out
    names = set(results.split[["id", "group", *hidden]].to_numpy().ravel())
    if held_out and (held_out.column in hidden or held_out.column not in results.metadata_columns):
        names |= set(held_out.values)
    return {
        name for name in names - {*results.codes, *results.names} if not re.fullmatch(r"\d{0,4}|[A-Za-z]{,2}", name)
    }


def page_contents(*runs: Results) -> str:
    """What the page holds with --images, and what to do about it."""
    pictures = sum(len(results.mistakes) for results in runs)
    return (
        f"holds {counted(pictures, 'picture')}, with ids, file names and folder paths. A picture can show "
        "burned-in text, such as a name. For a page without them, omit --images."
    )
