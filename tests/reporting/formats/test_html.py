"""The HTML report, in a real browser."""

import json
import os
import re
import shutil
import subprocess
from html import escape, unescape

import pytest

import medlt
from medlt.console import printable
from medlt.run.notices import Notice
from tests.reporting.synthetic_runs import HOSTILE, make_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or "chromium"
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
MEASURE = """<script>onload = () => { document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scripts: page.scripts.length,
    names: [...page.querySelectorAll("#summary tbody th")].map(cell => cell.firstChild.textContent.trim()),
    pictures: [...page.images].map(picture => picture.naturalWidth),
    dead_links: [...page.links].filter(link => !page.querySelector(link.getAttribute("href"))).length,
  }))) }</script>"""


def browse(folder, page, *arguments):
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *FLAGS, *as_root, f"--user-data-dir={folder / 'profile'}", *arguments, page.as_uri()]
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8", timeout=300).stdout


@pytest.fixture(scope="module")
def hostile_page(tmp_path_factory):
    questions = [{"code": "q", "name": HOSTILE[0], "positive": HOSTILE[:2]}]
    card = {"title": HOSTILE[0], "questions": questions}
    run = make_run(tmp_path_factory.mktemp("run"), dict.fromkeys(HOSTILE, 30), protocol="glt", skill=1, card=card)
    return medlt.report(run.path, images=True).files[1]


def test_the_page_fetches_nothing_and_holds_no_undefined_number(hostile_page):
    source = hostile_page.read_text("utf-8")
    assert {target[:5] for target in re.findall(r'src="([^"]*)"', source)} == {"data:"}
    assert not re.search(r"<script|<link|url\(|@import|https?:", source)
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r'src="[^"]*"', "", source))


def test_the_first_page_speaks_in_natural_frequencies(tmp_path):
    run = make_run(tmp_path, {"NV": 500, "MEL": 500, "DF": 15}, most_images=1)
    rows = run.read_predictions()
    rows["predicted"] = rows["label"]
    rows.loc[rows.query("split == 'test' and label == 'MEL'").index[:29], "predicted"] = ["NV"] * 20 + ["DF"] * 9
    run.write_predictions(rows)
    summary = medlt.report(tmp_path).files[1].read_text("utf-8").split("<section")[1]
    text = " ".join(re.sub("<[^>]*>", " ", summary).split())
    assert "finds 71 of 100 plausibly 61 to 80 misses 29 most often called Melanocytic nevus (20)" in text
    assert "4 lesions Too few to judge finds 4 of 4 100%, plausibly 40 to 100%" in text


@pytest.mark.parametrize(
    ("protocol", "parts", "balanced", "shifted"),
    [("glt", ("val", "test"), True, True), ("glt", ("val",), False, False), ("alt", ("val", "test"), True, False)],
)
def test_a_protocol_is_said_to_balance_only_what_it_balances(tmp_path, protocol, parts, balanced, shifted):
    make_run(tmp_path, {"NV": 40, "MEL": 40}, protocol=protocol, parts=parts)
    page = medlt.report(tmp_path).files[1].read_text("utf-8")
    assert ("equally common" in page, "miscalibrated" in page) == (balanced, shifted)


def test_the_first_page_names_a_subgroup_gap_only_where_there_is_one(tmp_path):
    def summary():
        source = medlt.report(tmp_path).files[1].read_text("utf-8").split("<section")[1]
        return " ".join(re.sub("<[^>]*>", "", source).split())

    run = make_run(tmp_path, {"NV": 400, "MEL": 400})
    assert "case mix" not in summary()
    rows = run.read_predictions()
    women = rows["id"].isin(run.read_split().query("sex == 'female'")["id"])
    rows.loc[women & (rows["label"] == "MEL"), "predicted"] = "NV"
    run.write_predictions(rows)
    assert re.search(r"in “male”, but (0 of \d+|(\d+) of \2) \(.*\) in “female” \(sex\)", summary())


@pytest.mark.slow
def test_it_fits_a_phone_and_a_desktop_and_names_stay_text(hostile_page, tmp_path):
    source = escape(hostile_page.read_text("utf-8"))
    frames = "".join(f'<iframe width="{width}" srcdoc="{source}"></iframe>' for width in (360, 800, 1280))
    (tmp_path / "frames.html").write_text(f'<meta charset="utf-8">{MEASURE}{frames}', "utf-8")
    dom = browse(tmp_path, tmp_path / "frames.html", "--dump-dom")
    phone, tablet, desktop = json.loads(unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    for seen in (phone, tablet, desktop):
        assert (seen["overflow"], seen["scripts"], seen["dead_links"]) == (0, 0, 0)
        assert seen["names"] == [printable(name) for name in HOSTILE]
        assert set(seen["pictures"]) == {8}


@pytest.mark.slow
@pytest.mark.parametrize("diseases", [8, 70])
def test_a_crowded_summary_prints_on_one_page(tmp_path, diseases):
    groups = {f"Disease number {number} with a long name": 700 // diseases for number in range(diseases)}
    questions = [{"code": f"q{size}", "name": "Referable", "positive": list(groups)[:size]} for size in (3, 4)]
    warning = Notice(kind="conflicting_labels", level="warning", message="Some images carry two labels. " * 6)
    card = {"synthetic": True, "questions": questions}
    run = make_run(tmp_path / "run", groups, card=card, has_groups=False, notices=[warning])
    run.write_mistakes([])
    page = medlt.report(run.path, prevalence=dict.fromkeys(list(groups)[:3], 0.02), images=True).files[1]
    browse(tmp_path, page, f"--print-to-pdf={tmp_path / 'report.pdf'}")
    command = ["pdftotext", "-l", "2", tmp_path / "report.pdf", "-"]
    first, second, _ = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout.split("\f")
    assert "How well is each disease caught?" in first and "not a medical device" in first
    assert "Figures per disease" in second


@pytest.mark.parametrize("kind", ["test_groups_missing", "some_groups_missing", "imbalance"])
def test_the_methods_paragraph_rules_out_a_leak_only_where_all_groups_are_known(tmp_path, kind):
    run = make_run(tmp_path, notices=[Notice(kind=kind, level="warning", message="Unnamed.")])
    medlt.report(run.path)
    page = run.report_file("html").read_text()
    assert ("No lesion had images in more than one part" in page) == (kind == "imbalance")
    assert ("No known lesion had images in more than one part. Unnamed." in page) == (kind != "imbalance")
