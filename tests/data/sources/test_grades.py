import pytest

from medlt.errors import MedltError
from tests.data.layouts_on_disk import findings_of, load, make_class_folders, save_picture, write_table


def table_of(folder, heading, labels):
    for number in range(len(labels)):
        save_picture(folder / f"{number}.png")
    return write_table(folder / "labels.csv", [["image", heading], *([f"{n}.png", x] for n, x in enumerate(labels))])


@pytest.mark.parametrize(
    ("heading", "labels", "grades"),
    [
        ("grade", ["10", "9", "8.0", "11"], [8, 9, 10, 11]),
        ("KL Grade", [4, 0, 1], [0, 1, 4]),
        ("tumourStage", [-2, 0, -1], [-2, -1, 0]),
        ("score", [50, 0, 25], [0, 1, 2]),
        ("label", [0, 1, 2], None),
        ("grade", [0, 1], None),
        ("grade", ["a", "b", "c"], None),
    ],
)
def test_whole_numbers_under_a_heading_like_grade_are_grades(tmp_path, heading, labels, grades):
    table = table_of(tmp_path, heading, labels)
    manifest = load(table, label_column=heading)
    assert manifest.card.grades == grades and ("grades" in findings_of(manifest)) == bool(grades)
    assert not grades or manifest.card.codes == sorted(manifest.card.codes, key=int)
    assert not load(table, label_column=heading, ordinal=False).card.ordinal


@pytest.mark.parametrize("odd", ["9", "-1", "99"])
def test_a_code_for_an_ungradable_image_is_not_put_on_the_scale(tmp_path, odd):
    table = table_of(tmp_path, "grade", [0, 1, 2, odd])
    manifest = load(table)
    assert not manifest.card.ordinal and "data.skip_labels=" in findings_of(manifest)["grades"].advice
    assert load(table, skip_labels=[odd]).card.grades == [0, 1, 2]


@pytest.mark.parametrize(
    "order",
    [
        ["KL2", "KL9", "KL10"],
        ["0", "0.5", "1", "2"],
        ["Stage I", "Stage II", "Stage IV", "Stage V"],
        ["No_DR", "Mild", "Moderate", "Severe", "Proliferate_DR"],
    ],
)
def test_on_request_the_order_is_read_from_the_names(tmp_path, order):
    make_class_folders(tmp_path, dict.fromkeys(order, 1))
    assert load(tmp_path, ordinal=True).card.codes == order


@pytest.mark.parametrize(("codes", "grades"), [(["0", "2", "4"], [0, 2, 4]), (["10", "20", "30"], [0, 1, 2])])
def test_absent_grades_leave_gaps_even_where_no_two_are_neighbours(tmp_path, codes, grades):
    assert load(table_of(tmp_path, "grade", codes)).card.grades == grades


def test_names_that_give_no_order_are_refused_until_they_are_listed(tmp_path):
    table = table_of(tmp_path, "label", ["mild", "very mild", "none"])
    with pytest.raises(MedltError, match=r"data\.grades="):
        load(table, ordinal=True)
    with pytest.raises(MedltError, match="does not name very mild"):
        load(table, grades="none,mild")
    card = load(table, grades="None,very mild,slight,mild").card
    assert card.codes == ["none", "very mild", "mild"] and card.grades == [0, 1, 3]
