import pytest

from medlt.errors import MedltError
from tests.data.layouts_on_disk import (
    APTOS_COUNTS,
    edit,
    files_of,
    findings_of,
    labels_of,
    load,
    make_aptos_kaggle,
    make_aptos_resized,
)


@pytest.mark.parametrize("make", [make_aptos_kaggle, make_aptos_resized])
def test_ids_stay_text_and_grades_keep_their_order(tmp_path, make):
    truth = make(tmp_path / "unpacked")
    manifest = load("aptos2019", tmp_path)
    assert labels_of(manifest) == truth
    assert [path.stem for path in files_of(manifest) if path.is_file()] == sorted(truth)
    assert manifest.card.ordinal and manifest.card.codes == list(APTOS_COUNTS)


def test_the_sample_submission_is_never_labels_even_when_renamed(tmp_path):
    truth = make_aptos_kaggle(tmp_path)
    (tmp_path / "sample_submission.csv").rename(tmp_path / "sample.csv")
    manifest = load("aptos2019", tmp_path)
    assert labels_of(manifest) == truth and "not_labels" in findings_of(manifest)


def test_a_spreadsheets_lost_zero_is_restored_and_its_rounding_is_refused(tmp_path):
    truth = make_aptos_kaggle(tmp_path)
    edit(tmp_path / "train.csv", "012345678901,0", "12345678901,0.0")
    assert labels_of(load("aptos2019", tmp_path)) == truth
    edit(tmp_path / "train.csv", "123456e78901", "1.23E+78906")
    with pytest.raises(MedltError, match=r"line 4.*spreadsheet has turned into a number"):
        load("aptos2019", tmp_path)


def test_an_unknown_grade_is_refused(tmp_path):
    make_aptos_resized(tmp_path)
    edit(tmp_path / "train.csv", "000c1434d8d7,0", "000c1434d8d7,5")
    with pytest.raises(MedltError, match="line 2: unknown label '5'"):
        load("aptos2019", tmp_path)


def test_a_models_predictions_beside_the_labels_are_not_labels(tmp_path):
    truth = make_aptos_kaggle(tmp_path)
    unlabelled = sorted(path.stem for path in (tmp_path / "test_images").iterdir())
    guesses = "".join(f"{name},{number % 5}\n" for number, name in enumerate(unlabelled))
    (tmp_path / "test_predictions.csv").write_text("id_code,diagnosis\n" + guesses)
    manifest = load("aptos2019", tmp_path)
    assert labels_of(manifest) == truth and "test_predictions" in findings_of(manifest)["not_labels"].examples[0]


def test_an_absent_grade_leaves_a_gap_in_the_scale(tmp_path):
    make_aptos_resized(tmp_path)
    lines = (tmp_path / "train.csv").read_text().splitlines()
    (tmp_path / "train.csv").write_text("\n".join(line for line in lines if not line.endswith(",2")))
    assert load("aptos2019", tmp_path).card.grades == [0, 1, 3, 4]


def test_a_copy_cut_in_three_keeps_its_split(tmp_path):
    make_aptos_resized(tmp_path)
    header, *lines = (tmp_path / "train.csv").read_text().splitlines()
    assert set(load("aptos2019", tmp_path).rows["given_split"]) == {""}
    (tmp_path / "train.csv").unlink()
    expected = {}
    for start, (name, part) in enumerate({"train_1": "train", "valid": "val", "test": "test"}.items()):
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *lines[start::3]]))
        expected |= {line.split(",")[0]: part for line in lines[start::3]}
    assert load("aptos2019", tmp_path).rows.set_index("id")["given_split"].to_dict() == expected
