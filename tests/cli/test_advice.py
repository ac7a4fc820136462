"""Every command or option that a message about data suggests is run as it is printed."""

import json
import re
import shlex

import pytest
from typer.testing import CliRunner

from medlt.cli import app
from tests.data import layouts_on_disk as disk

OPTIONS = re.compile(r"(?: ?--(?:set|task) (?:'[^\n]*?'(?=\s|$)|\S+))+")


def rows(*columns, count=24):
    return [[f"f{n}.png", *(column(n) for column in columns)] for n in range(count)]


def two(n):
    return "ab"[n // 12]


def parts_of_an_archive(folder, names=("batch 1", "batch 2"), header="image,label"):
    listed = rows(lambda n: "xyz"[n % 3])
    for n, row in enumerate(listed):
        disk.save_picture(folder / names[n // 12] / row[0])
    disk.write_table(folder / "all tables" / "labels.csv", [[header], *listed])
    return folder


def patients_in_names(folder):
    for n in range(24):
        disk.save_picture(folder / two(n) / f"{two(n).upper()}-{100 + n // 2}-{n % 2}.png")
    return folder


def patients_in_folders(folder):
    for n in range(24):
        disk.save_picture(folder / two(n) / "uvwxyz"[n // 4] / f"{n}.png")
    return folder


def lesions_beside(folder):
    disk.write_table(folder / "more details.csv", [["image,Lesion ID"], *rows(lambda n: f"l{n // 2}")])
    return disk.make_table(folder, "image,label", rows(two))


def patients_beside_folders(folder):
    truth = disk.make_class_folders(folder, {"a": 12, "b": 12})
    disk.write_table(folder / "meta" / "p.csv", [["path,patient"], *([name, n // 2] for n, name in enumerate(truth))])
    return folder


def parts_with_an_unusual_label(folder):
    disk.make_idrid(folder)
    for table in folder.rglob("*.csv"):
        disk.edit(table, "Retinopathy grade", "Stage #1")
    return folder


def two_sheets(folder):
    listed = [["image", "label"], *rows(two)]
    disk.make_table(folder, "image,label", listed[1:]).unlink()
    return disk.write_workbook(folder / "t.xlsx", **{"2020-01-01": listed, "no": listed})


def encoded(encoding):
    def make(folder):
        path = disk.make_table(folder, "image,label", rows(lambda n: two(n) + "é"))
        path.write_bytes(path.read_text(encoding="utf-8").encode(encoding))
        return path

    return make


def table(header, *columns, more=()):
    return lambda folder: disk.make_table(folder, header, [*rows(*columns), *more])


# What each suggestion gives, in the order printed: the images, classes and groups.
CASES = {
    "archive parts": (parts_of_an_archive, [(24, 3, 24), (24, 2, 24)]),
    "contradicted folders": (lambda folder: parts_of_an_archive(folder, "AB"), [(24, 3, 24), (24, 2, 24)]),
    "patients in names": (patients_in_names, [(24, 2, 12)]),
    "patients in folders": (patients_in_folders, [(24, 2, 6), (6, 2, 6)]),
    "a second table": (lesions_beside, [(24, 2, 12)]),
    "a table beside folders": (patients_beside_folders, [(24, 2, 12)]),
    "parts": (parts_with_an_unusual_label, [(30, 5, 30), (30, 3, 30)]),
    "sheets": (two_sheets, [(24, 2, 24)]),
    "cp1252": (encoded("cp1252"), [(24, 2, 24)]),
    "utf-16": (encoded("utf-16"), [(24, 2, 24)]),
    "names": (table("image,label,Pt Name", two, lambda n: f"Person {n // 2}"), [(24, 2, 12)]),
    "joined": (table("image,label", lambda n: ["a", "b", "a and b"][n % 3]), [(24, 2, 24), (24, 3, 24)]),
    "findings": (table("path,yes,scar", lambda n: int(n % 3 == 0), lambda n: int(n % 3 == 1)), [(24, 2, 24)] * 3),
    "a slip in a finding": (
        table("path,a,b,c", lambda n: n % 2, lambda n: n // 2 % 2, lambda n: n // 4 % 2 if n else 7),
        [(24, 2, 24)],
    ),
    "an empty cell": (
        table("image,label", lambda n: ["a", "b", "a|b", "No Finding", ""][n % 5]),
        [(24, 2, 24)],
    ),
    "a word for none": (table("image,label", lambda n: ["a", "b", "a|b", "ok"][n % 4]), [(24, 2, 24)]),
    "uncertain": (table("path,a,b", lambda n: n % 3 - 1, lambda n: n % 2), [(24, 2, 24)]),
    "two labels": (table("image,dx,class", two, lambda n: n % 3), [(24, 2, 24), (24, 3, 24)]),
    "two rows": (table("image,label", two, more=[["f0.png", "b"]]), [(23, 2, 23), (24, 2, 24)]),
    "readers": (
        table("image,reader,label", lambda n: 1, two, more=[["f0.png", 2, "b"], ["f0.png", 3, "b"]]),
        [(23, 2, 23), (24, 2, 24)],
    ),
    "unusual headings": (table("Aufnahme,Befund", two), [(24, 2, 24)]),
    "two kinds of marks": (
        table(
            "path,a,b,c,d", lambda n: n % 2, lambda n: n // 2 % 2, lambda n: "YN"[n % 3 > 0], lambda n: "YN"[n % 5 > 0]
        ),
        [(24, 2, 24), (24, 2, 24), (24, 4, 24)],
    ),
    "no split": (table("image,label,set", two, lambda n: n % 3), [(24, 2, 24)]),
    "only tested": (
        table("image,label,split", two, lambda n: "train", more=[["g.png", '"c, d"', "test"]]),
        [(24, 2, 24)],
    ),
    "a slip": (table("image,label", two, more=[["g.png", "a."]]), [(24, 2, 24), (25, 3, 25), (24, 2, 24)]),
}


def inspected(*arguments):
    outcome = CliRunner().invoke(app, ["inspect", *map(str, arguments), "--json", "--set", "image.size=28"])
    if outcome.exit_code:
        return None, str(outcome.exception) + outcome.output
    result = json.loads(outcome.stdout)
    return result, "\n".join(f"{f['message']} {f['advice']}" for f in result["problems"] + result["notes"])


@pytest.mark.parametrize("case", CASES)
def test_each_suggestion_works_as_printed(tmp_path, case):
    make, expected = CASES[case]
    dataset = make(tmp_path / "my data")
    _, said = inspected(dataset)
    commands = [shlex.split(found) for found in dict.fromkeys(re.findall(r"medlt inspect (.+)", said))]
    commands += [[dataset, *shlex.split(found)] for found in dict.fromkeys(OPTIONS.findall(said))]
    results = [inspected(*command)[0] for command in commands]
    assert all(results), said
    assert [(r["usable_images"], len(r["classes"]), r["groups"]) for r in results] == expected, said


def test_a_table_with_unusual_headings_beside_class_folders_is_reached_in_two_steps(tmp_path):
    _, said = inspected(parts_of_an_archive(tmp_path, "AB", "Bild,Befund"))
    command = shlex.split(re.search(r"medlt inspect (.+)", said)[1])
    result, _ = inspected(*command, *shlex.split(OPTIONS.search(inspected(*command)[1])[0]))
    assert (result["usable_images"], len(result["classes"])) == (24, 3)


def test_without_its_lesion_table_isic2018_names_the_files_and_no_option(tmp_path):
    disk.make_isic_challenge(tmp_path, groupings=False)
    _, said = inspected("isic2018", "--data", tmp_path)
    assert "LesionGroupings.csv" in said and "HAM10000_metadata.csv" in said and "--set" not in said


def test_the_pattern_advice_shows_an_id_and_a_pattern_may_start_with_a_bracket(tmp_path):
    result, _ = inspected(patients_in_names(tmp_path))
    assert result["problems"][0]["examples"][0] == "a/A-100-0 would belong to 100"
    for pattern in ("[0-9]+", "'[0-9]+'", "[0-9][0-9][0-9]"):
        assert inspected(tmp_path, "--set", f"data.group_pattern={pattern}")[0]["groups"] == 12
