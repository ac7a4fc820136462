import pytest
import yaml

from medlt.errors import MedltError
from medlt.run.provenance import READER
from tests.data.splits.support import split_of, table_of


def card_for(table, **values):
    (card := table.with_name("card.yaml")).write_text(yaml.safe_dump({"table": table.name} | values))
    return card


def test_a_readers_answers_are_stored_as_codes_and_are_no_metadata(tmp_path):
    table = table_of(tmp_path, **{"Reader diagnosis": lambda n: ["A", "Bad", "", "n/a"][n % 4], "sex": lambda n: "F"})
    split, manifest = split_of(card_for(table, classes=["a", {"code": "b", "name": "bad"}], reader="reader_diagnosis"))
    assert split[READER].tolist() == ["a", "b", "?", "?"] * 15 and manifest.card.metadata == ("sex",)
    with pytest.raises(MedltError, match="unknown label 'Bad'"):
        split_of(card_for(table, classes=["a", "b"], reader="Reader diagnosis"))


def test_a_reader_who_found_nothing_differs_from_one_who_did_not_look(tmp_path):
    table = table_of(tmp_path, label=lambda n: ["a", "b", "a|b"][n % 3], read=lambda n: ["b;a", "normal", ""][n % 3])
    assert split_of(card_for(table, classes=["a", "b"], reader="read"))[0][READER].tolist() == ["a|b", "", "?"] * 20


def test_plain_names_follow_a_column_to_its_stored_name(tmp_path):
    table = table_of(tmp_path, **{"Dx Type": lambda n: ["HISTO", "fu"][n % 2]})
    plain = {"Dx Type": {"name": "Confirmed by", "values": {"histo": "biopsy"}}}
    card = split_of(card_for(table, classes=["a", "b"], plain_names=plain))[1].card
    assert (card.plain_name("dx_type"), card.plain_value("dx_type", "HISTO")) == ("Confirmed by", "biopsy")
    assert (card.plain_name("age"), card.plain_value("dx_type", "fu")) == ("age", "fu")


def test_a_reader_is_not_scored_without_the_answers_that_name_an_absent_class(tmp_path):
    table = table_of(tmp_path, read=lambda n: "abc"[n % 3])
    split, manifest = split_of(card_for(table, classes=["a", "b", "c"], reader="read"))
    assert READER not in split and "For 20 images" in next(
        n.message for n in manifest.notices if n.kind == "reader_classes"
    )
