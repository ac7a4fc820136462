"""Whether a column tells people apart, judged by its values, so that its name and language do not matter."""

import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medlt.metrics.banding import as_numbers, words_in

LEAST_GROUPS = 5  # what fewer share is never shown
_MANY_VALUES, _TOO_MANY_VALUES = 20, 50  # for a category, such as a body site or a hospital
_LEAST_SERIAL_NUMBER = 10_000
_OLDEST_AGE = 130
_IDENTIFYING_WORDS = {"id", "uid", "mrn", "accession", "path", "filename", "dob", "birth", "birthdate", "surname"}
_IDENTIFYING_NAME = re.compile(r"(patient|subject|lesion|case|first|last|full|file)?(id|name|number|no)?")
_NAME = re.compile(
    r"names?|(pre|pré|vor|nach|voor|achter|cog)?(nom|nome|nombre|naam|namn|navn|name)|apellidos?|nimi|имя"
)
_NAME_IN_CJK = re.compile("姓名|氏名|名前|이름|성명")
_PEOPLE = "patient paciente paziente person subject doctor physician surgeon radiologist operator grader annotator"
_CHARACTERISTICS = (
    "sex gender race ethnicity skin fitzpatrick smoker smoking status stage grade type site localization localisation "
    "location anatomy body organ side laterality eye view position projection modality sequence stain contrast quality "
    "device scanner camera manufacturer vendor model machine clinic hospital centre center institution department "
    "region country source dataset cohort arm"
)


def singles_out(values: pd.Series, groups: ArrayLike | None, labels: ArrayLike | None = None) -> bool:
    """True for names, record numbers, dates and free text; false for categories and measurements.

    `values` is text, empty where unknown. Give every row of the dataset, once. `groups` is None without patient ids:
    one person may then be behind any number of rows, so the test is stricter, and `labels` helps it.
    """
    stated = (values != "").to_numpy()
    values = values[stated]
    owners = np.flatnonzero(stated) if groups is None else np.asarray(groups)[stated]
    holders = pd.Series(owners).groupby(values.to_numpy()).nunique()
    numbers = as_numbers(values)
    if numbers is not None and not _are_serial(numbers.dropna()):
        return False  # a measurement is only ever shown in bands
    if len(holders) <= 2:
        return bool(holders.max() == 1)
    rare = holders < LEAST_GROUPS
    if holders[rare].sum() > holders.sum() / 2 or len(holders) > _TOO_MANY_VALUES:
        return True
    if groups is not None:
        return len(holders) > _MANY_VALUES and bool(rare.mean() > 0.5)
    if len(holders) > _MANY_VALUES or (values.str.count(r"\d") >= len(str(_LEAST_SERIAL_NUMBER))).mean() > 0.5:
        return True
    return labels is not None and _each_has_one_label(values, pd.Series(np.asarray(labels)[stated]))


def named_like_an_id(column: str) -> bool:
    """A second guard for reports, where a short number such as `hospital_no` could pass for a measurement."""
    words = words_in(column)
    is_usual = bool(_IDENTIFYING_WORDS & set(words) or (words and _IDENTIFYING_NAME.fullmatch("".join(words))))
    return is_usual or words[-1:] in (["no"], ["nr"], ["number"])


def may_name_people(column: str, values: pd.Series, has_patient_ids: bool) -> bool:
    """Whether a column of a few words could hold names, which `singles_out` cannot tell from categories.

    Patient ids show that many patients share a value. Without them, the heading or the values must rule names out.
    """
    words = {*words_in(column), *re.findall(r"[^\W_]+", column.lower())}
    distinct = values.drop_duplicates()
    if as_numbers(distinct) is not None or distinct.str.fullmatch("[A-Za-z]?").all():  # such as F and M
        return False
    if not words.isdisjoint(_CHARACTERISTICS.split()):
        return False
    if any(map(_NAME.fullmatch, words)) or _NAME_IN_CJK.search(column) or words <= set(_PEOPLE.split()):
        return True
    return not has_patient_ids and not distinct.str.fullmatch("[a-z]*|Yes|No|True|False|TRUE|FALSE").all()


def _are_serial(numbers: pd.Series) -> bool:
    """Long whole numbers, or a count from person to person that skips nobody and cannot be an age."""
    if (numbers % 1 != 0).any():
        return False
    rows = numbers.value_counts()
    counts_up = len(rows) > _MANY_VALUES and len(rows) == numbers.max() - numbers.min() + 1
    is_no_age = numbers.max() > _OLDEST_AGE or (numbers.min() <= 1 and rows.median() < LEAST_GROUPS)
    return bool(numbers.median() >= _LEAST_SERIAL_NUMBER or (counts_up and is_no_age and rows.max() <= _MANY_VALUES))


def _each_has_one_label(values: pd.Series, labels: pd.Series) -> bool:
    """As the images of one person have, in a column with clearly more values than there are labels."""
    by_value = labels.groupby(values.to_numpy()).nunique()
    return bool((by_value == 1).all()) and len(by_value) >= 2 * labels.nunique() > 2
