from datetime import date, timedelta

import pytest

from medlt.errors import MedltError
from medlt.run.provenance import HeldOut
from tests.data.layouts_on_disk import findings_of
from tests.data.splits.support import ids_in, split_of, table_of

LAST = [f"f{n}" for n in range(40, 60)]


def day(n):
    """The 40th image is the first of 2 March 2021."""
    return date(2021, 3, 2) + timedelta(3 * (n // 2 - 20))


@pytest.mark.parametrize("wish", ["Clinic name=St. Mary", "clinic_name = st mary", "CLINIC NAME==St Mary"])
def test_a_site_in_all_its_spellings_is_the_test_split(tmp_path, wish):
    sites = {"Clinic name": lambda n: ["North", "South", ["St. Mary", "st mary"][n // 50]][n // 20]}
    split, manifest = split_of(table_of(tmp_path, **sites), hold_out=wish)
    assert ids_in(split, "test") == LAST and len(split) == 60 and ids_in(split, "val")
    assert manifest.provenance.held_out == HeldOut(column="clinic_name", values=("St. Mary", "st mary"))


@pytest.mark.parametrize(
    "spellings",
    [
        ("Zürich", "Zurich", "ZUERICH"),
        ("São Paulo", "Sao Paulo", "Sa\u0303o-Paulo"),
        ("Łódź", "Lodz", "lodz."),
        ("Tromsø", "Tromso", "Tromsoe"),
        ("İzmir", "Izmir", "izmir"),
        ("Bern (Insel)", "Bern - Insel", "Bern, Insel"),
    ],
)
def test_accents_and_punctuation_do_not_hide_a_site(tmp_path, spellings):
    table = table_of(tmp_path, site=lambda n: spellings[n % 3] if n >= 40 else "Basel")
    for name in spellings:
        assert ids_in(split_of(table, hold_out=f"site={name}")[0], "test") == LAST


@pytest.mark.parametrize("cell", ["", "?", "N/A", "not recorded", "Nroth", "Nort"])
def test_an_image_whose_site_is_unclear_never_trains(tmp_path, cell):
    table = table_of(tmp_path, site=lambda n: cell if n < 2 else "North" if n >= 40 else "South")
    split, manifest = split_of(table, hold_out="site=North")
    assert ids_in(split, "test") == LAST and split.index.min() == "f02" and manifest.flow[-1].images == len(split) == 58


def test_an_image_with_no_date_never_trains(tmp_path):
    split = split_of(table_of(tmp_path, seen=lambda n: day(n) if n > 1 else ""), hold_out="seen=2021-03-02")[0]
    assert ids_in(split, "test") == LAST and len(split) == 58


@pytest.mark.parametrize(("held", "other"), [("East", "West"), ("Site A", "Site B"), ("Clinic 1", "Clinic 2")])
def test_a_small_site_with_a_similar_name_trains(tmp_path, held, other):
    table = table_of(tmp_path, site=lambda n: other if n < 2 else held if n >= 40 else "South")
    split = split_of(table, hold_out=f"site={held}")[0]
    assert ids_in(split, "test") == LAST and len(split) == 60


def test_several_sites_and_years_from_one_on(tmp_path):
    table = table_of(tmp_path, site=lambda n: "uvwxyz"[n // 10], year=lambda n: 2015 + n // 10)
    for wish in ("site=y,Z", "year>=2019", "year=2019,2020"):
        assert ids_in(split_of(table, hold_out=wish)[0], "test") == LAST


def test_several_postal_codes_are_not_taken_for_a_spreadsheets_day_numbers(tmp_path):
    table = table_of(tmp_path, site=lambda n: [30303, 44101, 55401, 30304, 30301, 30302][n // 10])
    assert ids_in(split_of(table, hold_out="site=30301,30302")[0], "test") == LAST


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%d 00:00:00",
        "%Y%m%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y 14:30",
        "%d-%b-%y",
        "%B %d, %Y",
    ],
)
def test_dates_from_a_day_on_in_any_spelling_are_not_stored(tmp_path, form):
    table = table_of(tmp_path, seen=lambda n: day(n).strftime(form))
    for wish in ("seen=2021-03-02", f"seen>={day(40).strftime(form)}"):
        split, manifest = split_of(table, hold_out=wish)
        assert ids_in(split, "test") == LAST and "seen" not in split
        assert manifest.provenance.held_out == HeldOut(column="seen", since=date(2021, 3, 2))


def test_a_spreadsheets_day_numbers_and_a_whole_month(tmp_path):
    table = table_of(tmp_path, seen=lambda n: (day(n) - date(1899, 12, 30)).days)
    assert ids_in(split_of(table, hold_out="seen=2021-03")[0], "test") == LAST


@pytest.mark.parametrize(
    ("cell", "wish", "said"),
    [
        (lambda n: f"{n // 10 + 1}/{6 - n // 10}/2021", "x=2021-04-01", "day or the month"),
        (day, "x=02/03/2021", "day or the month"),
        (lambda n: day(n) if n else "spring", "x=2021-03-02", "'spring'"),
        (day, "x=2031-01-01", "no image is dated"),
        (day, "x=2001-01-01", "every image"),
        (lambda n: "" if n < 40 else "North", "x=North", "every image with a known"),
        (day, "x=North", "expected a day"),
        (lambda n: ["North", "South"][n // 30], "site=Nort", "Did you mean 'North'"),
        (lambda n: "a", "y=a", "which the data lacks"),
        (lambda n: "a", "x", "COLUMN=VALUE"),
    ],
)
def test_an_unclear_wish_is_refused(tmp_path, cell, wish, said):
    with pytest.raises(MedltError, match=said):
        split_of(table_of(tmp_path, x=cell, site=cell), hold_out=wish)


def test_a_patient_seen_at_two_sites_never_trains(tmp_path):
    split, manifest = split_of(table_of(tmp_path, site=lambda n: "AB"[n > 40] if n else ""), hold_out="site=B")
    assert ids_in(split, "test") == LAST[1:] and not {"f40", "f00"} & set(split.index)
    assert [step.images for step in manifest.flow[-2:]] == [59, 58] and len(split) == 58
    assert {"held_out_groups", "held_out_unknown"} <= set(findings_of(manifest))


def test_held_out_patients_are_not_named(tmp_path):
    manifest = split_of(table_of(tmp_path), hold_out="patient=p11,p12")[1]
    (message,) = (notice.message for notice in manifest.notices if notice.kind == "held_out")
    assert message == "The test images are 4 that were chosen by their patient."
