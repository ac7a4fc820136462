import pytest

from medlt.errors import MedltError
from medlt.recipe.card import Card


def card(**values):
    return Card.parse({"name": "study", "classes": ["a", "b", "c"]} | values, "card.yaml")


def test_a_class_may_be_a_bare_code_and_numbers_become_text():
    classes = card(classes=[0, "mild", {"code": 2, "name": "Severe", "aliases": [3]}]).classes
    assert [(each.code, each.name, each.aliases) for each in classes] == [
        ("0", "0", ()),
        ("mild", "mild", ()),
        ("2", "Severe", ("3",)),
    ]


def test_leaving_a_grade_out_keeps_the_distance_between_the_others():
    assert card().grades is None
    assert card(ordinal=True).keeping({"a", "c"}).grades == [0, 2]


def test_a_question_stays_only_while_it_divides_the_classes():
    asked = card(questions=[{"code": "refer", "name": "Refer", "positive": ["b", "c"]}])
    assert asked.keeping({"a", "b"}).questions[0].positive == ("b",)
    assert asked.keeping({"b", "c"}).questions == asked.keeping({"a"}).questions == ()


def test_a_column_or_value_without_a_plain_name_keeps_its_own():
    named = card(plain_names={"age": "Age in years", "src": {"name": "Referred by", "values": {"gp": "family doctor"}}})
    assert [named.plain_name(column) for column in ("age", "src", "sex")] == ["Age in years", "Referred by", "sex"]
    assert [named.plain_value("src", value) for value in ("gp", "ed")] == ["family doctor", "ed"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"ordinal": True, "task": "multi-label"}, "both ordinal and multi-label"),
        ({"ordinal": True, "classes": [{"code": "a", "grade": 2}, "b"]}, r"grades to rise, found \[2, 1\]"),
        ({"classes": ["a", {"code": "b", "aliases": ["a"]}]}, "'a' twice"),
        ({"task": "multi-label", "classes": ["a|b", "c"]}, r"found 'a\|b'"),
        ({"questions": [{"code": "q", "name": "Q", "positive": ["d"]}]}, "to name classes among"),
    ],
)
def test_a_card_that_contradicts_itself_is_refused(values, cause):
    with pytest.raises(MedltError, match=cause):
        card(**values)
