import numpy as np
import pandas as pd
import pytest

from medlt.metrics.identifying import may_name_people, singles_out

WAYS_TO_NAME = {
    "name": lambda person: f"Person {chr(0x4E00 + person)}",
    "social security number": lambda person: f"000-00-{person:04}",
    "record number": lambda person: str(4_857_773_456 + 97 * person),
    "date of birth": lambda person: str(np.datetime64("1950-01-01") + 211 * person),
}


def column(values):
    return pd.Series([str(value) for value in values], dtype=object)


@pytest.mark.parametrize("way", WAYS_TO_NAME)
@pytest.mark.parametrize(("people", "images_each"), [(40, 1), (40, 2), (40, 12), (8, 10), (600, 3)])
@pytest.mark.parametrize("has_ids", [True, False])
def test_what_names_a_person_is_recognised_however_many_images_each_has(way, people, images_each, has_ids):
    person = np.repeat(np.arange(people), images_each)
    assert singles_out(column(map(WAYS_TO_NAME[way], person)), person if has_ids else None, person % 2)


def test_surnames_are_recognised_though_most_people_share_theirs():
    surnames = ["Kim"] * 60 + ["Lee"] * 40 + ["Park"] * 30 + [f"Rare {n}" for n in range(30)]
    assert singles_out(column(surnames), np.arange(len(surnames)))


def test_a_sparse_column_and_a_running_number_are_recognised():
    assert singles_out(column(["Ana", "Bo", "Cy"] + [""] * 97), np.arange(100))
    assert singles_out(column(np.arange(80) // 2 + 1), None)


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("people", [60, 300, 5000])
def test_categories_and_measurements_are_kept(has_ids, people):
    rng = np.random.default_rng(0)
    kept = {
        "sex": rng.choice(["f", "m", ""], people),
        "site": ["ear", "lip", "nail", "palm", *rng.choice(["back", "face", "foot"], people - 4)],
        "age": rng.integers(0, 95, people),
        "weight in grams": rng.integers(2500, 4500, people),
        "pixel spacing": rng.uniform(0.1, 0.2, people),
        "nothing": [""] * people,
    }
    groups, labels = np.arange(people) if has_ids else None, rng.integers(0, 3, people)
    assert [name for name, values in kept.items() if singles_out(column(values), groups, labels)] == []


def test_thirty_hospitals_are_told_from_thirty_people_only_by_patient_ids():
    hospitals = column(f"Hospital {n % 30}" for n in range(600))
    assert not singles_out(hospitals, np.arange(600))
    assert singles_out(hospitals, None)


@pytest.mark.parametrize(
    ("heading", "values", "without_ids", "with_ids"),
    [
        ("Nom", ["Ana Silva", "Bo Chen"], True, True),
        ("prénom", ["ana", "bo"], True, True),
        ("患者姓名", ["张三", "李四"], True, True),
        ("doctor_name", ["Silva", "Chen"], True, True),
        ("wer", ["Silva", "Chen"], True, False),
        ("code", ["p1", "p2"], True, False),
        ("hospital_name", ["North", "South"], False, False),
        ("patient_sex", ["Female", "Male"], False, False),
        ("Geschlecht", ["W", "M", ""], False, False),
        ("hiv", ["negative", "declined"], False, False),
        ("weight", ["70.5", "81"], False, False),
    ],
)
def test_a_few_words_are_shown_only_where_they_cannot_be_names(heading, values, without_ids, with_ids):
    assert [may_name_people(heading, column(values * 30), has_ids) for has_ids in (False, True)] == [
        without_ids,
        with_ids,
    ]
