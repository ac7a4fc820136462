"""The page in a real browser, by the jobs of those who use it."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import medlt
from medlt.data.verdicts import read_corrections
from medlt.reviewing.sources import open_casebook
from tests.curation.support import saved, textured
from tests.reviewing.support import MARKUP, served, write_audit
from tests.support import default_interrupt, train_tiny

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; import medlt.cli; medlt.cli.main()"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need Chromium on the PATH. On Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a source or a link in a new tab. No script may fail, and no request may leave the server."""
    faults = []
    with ExitStack() as stack:

        def visit(source, **options):
            is_link = isinstance(source, str)
            link = source if is_link else stack.enter_context(served(open_casebook(source, None), tmp_path))
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.set_default_timeout(60_000)
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on("request", lambda request: request.url.startswith(link) or faults.append(request.url))
            page.goto(link)
            return page

        yield visit
    assert not faults


def sign(page, name="first"):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def at_case(page, words):
    expect(page.locator("main:not([inert]) .crumbs")).to_contain_text(words)
    expect(page.locator("main:not([inert]) .choices")).to_have_attribute("aria-busy", "false")


def press(page, place, *keys):
    at_case(page, f"Case {place} of")
    for key in keys:
        page.keyboard.press(key)


def stored(tmp_path):
    return read_corrections(tmp_path / "corrections.csv")[["id", "verdict", "label"]].to_numpy().tolist()


def test_from_a_cell_of_the_matrix_to_its_cases(visit, demo_run):
    south = pd.read_csv(demo_run / "split.csv").query("site == 'south'")["id"]
    tested = pd.read_csv(demo_run / "predictions.csv").query("split == 'test'")
    cells = tested[tested["id"].isin(south)].groupby(["label", "predicted"])["id"].agg(list)
    (label, answer), ids = max(cells.items(), key=lambda cell: len(cell[1]))
    page = visit(demo_run)
    page.get_by_label("site").select_option("south")
    page.locator(f".matrix a[href*='south'][href$='is={label}&called={answer}']").click()
    expect(page.locator("h1")).to_contain_text(f"{len(ids)} cases")
    assert set(page.locator(".card small").all_inner_texts()) <= set(ids)
    page.locator(".card").first.click()
    sign(page)
    expect(page.locator(".answer")).to_contain_text("The model says")
    expect(page.locator(".nearest img")).to_have_count(6)

    page.get_by_label("Hide the model").check()
    expect(page.locator(".answer")).to_contain_text("hidden")
    assert not re.search("model (says|called)|similar", page.locator("main").inner_text())
    press(page, 1, "c")
    expect(page.get_by_role("status")).to_contain_text("The model said")
    page.locator("#title").click()
    expect(page.locator(".diseases th")).to_contain_text(["Disease", "Images"])
    expect(page.locator(".matrix")).to_have_count(0)


def test_working_through_an_audit_by_keys(visit, tmp_path):
    page = visit(write_audit(tmp_path))
    page.get_by_text("Start reviewing").first.click()
    sign(page)
    expect(page.locator(".others img")).to_have_count(1)
    expect(page.locator(".nearest b")).to_have_text(["Apple spot", MARKUP])
    press(page, 1, "Control+c", "n", *"cx3", "Enter", "3")
    press(page, 2, "x")
    press(page, 3, "z")
    at_case(page, "Case 2 of")
    assert stored(tmp_path) == [["007", "relabel", "C"]]
    assert read_corrections(tmp_path / "corrections.csv")["note"].tolist() == ["cx3"]
    press(page, 2, "c")

    press(page, 3, ".", "+")
    picture = page.locator(".stage img")
    expect(picture).to_have_attribute("src", re.compile(r"/2/0/3\?image=0$"))
    expect(picture).to_have_attribute("style", re.compile(r"scale\(1.5\)"))
    page.get_by_label("Width").fill("100")
    expect(picture).to_have_attribute("src", re.compile("low=545&high=645$"))
    page.keyboard.press("u")
    expect(page.get_by_role("alert")).to_contain_text("moved or deleted")
    press(page, 4, "x")
    page.get_by_text("Back to the overview").click()
    expect(page.locator(".pile").first).to_contain_text("4 of 4 cases reviewed")
    page.get_by_text("Start reviewing").first.click()
    expect(page.locator(".stage img")).to_have_count(2)
    press(page, 1, "c")
    expect(page.locator("h1")).to_have_text("That was the last case")
    later = [["b", "confirm", "-B"], ["volume", "unsure", ""], ["moved", "exclude", ""], ["c ~ d", "confirm", ""]]
    assert stored(tmp_path)[1:] == later


def test_two_reviewers_tick_findings_on_tablets_and_disagree(visit, tmp_path):
    table, tablet = (
        write_audit(tmp_path, multi_label=True),
        {"viewport": {"width": 768, "height": 1024}, "has_touch": True},
    )
    pages = {name: visit(table, **tablet) for name in ("first", "second")}
    for name, page in pages.items():
        page.get_by_text("Start reviewing").first.tap()
        sign(page, name)
        at_case(page, "Case 1 of")
    for page, finding in zip(pages.values(), ("Apple spot", "Cherry spot"), strict=True):
        assert page.evaluate("document.documentElement.scrollWidth") == 768
        page.locator("[aria-pressed]", has_text=finding).tap()
        page.get_by_text("Save these findings").tap()
        at_case(page, "Case 2 of")
    assert stored(tmp_path) == [["007", "relabel", "C?"], ["007", "relabel", "A|C"]]
    page.locator("#title").tap()
    page.get_by_text("Reviewers disagree: 1").first.tap()
    page.locator(".card").tap()
    expect(page.locator(".history li")).to_contain_text(["by first", "by you"])


def test_two_blind_readers_and_a_third_who_settles_a_whole_lesion(visit, tmp_path):
    table, laptop = write_audit(tmp_path, groups="pqrpst"), {"viewport": {"width": 1366, "height": 650}}
    for name, key in (("first", "3"), ("second", "1")):
        page = visit(table, **laptop)
        page.get_by_label("and the label").check()
        page.get_by_text("Enter your name", exact=True).click()
        sign(page, name)
        expect(page.locator(".pile").first).to_contain_text("0 of 4 cases reviewed by you")
        page.get_by_text("See all").first.click()
        expect(page.locator(".card")).to_have_text([re.compile(f"Case {place}$") for place in range(1, 5)])
        page.locator(".card:has(img[src*='images/0/'])").click()
        at_case(page, "Case")
        assert not re.search("007|first|Labelled|is right", page.locator("main").inner_text())
        assert "Apple" not in page.locator(".others").inner_text()
        page.keyboard.press(key)
        expect(page.get_by_role("status")).to_contain_text("The label was Apple spot")

    page = visit(table, **laptop)
    page.get_by_text("Reviewers disagree: 1").first.click()
    page.locator(".card").click()
    sign(page, "third")
    expect(page.locator(".standing")).to_contain_text("Your verdict settles it")
    press(page, 1, "3")
    page.get_by_text("Add a note to that case").click()
    expect(page.locator(".standing")).to_have_text("Changed to Cherry spot by you, which settles it.")
    expect(page.locator(".standing")).to_be_in_viewport(ratio=1)
    press(page, 1, "n", *"why")
    page.locator(".others a").click()
    expect(page.locator(".standing")).to_contain_text("which settles it")
    page.get_by_text("Back to case").click()
    expect(page.get_by_label("Note")).to_have_value("why")
    last = read_corrections(tmp_path / "corrections.csv")[["id", "label", "settles", "note"]][-3:]
    assert last.to_numpy().tolist() == [["007", "C", "yes", ""], ["d", "C", "yes", ""], ["007", "", "", "why"]]


def test_found_images_are_labelled_and_trained_on(visit, tmp_path, demo_run):
    for seed in range(3):
        saved(textured(seed), tmp_path / "archive" / f"{seed}.png")
    found = medlt.find(demo_run, tmp_path / "archive", class_="CORE", out=tmp_path / "found.csv")["path"]
    page = visit(tmp_path / "found.csv")
    page.get_by_text("Start reviewing").click()
    sign(page)
    press(page, 1, "5")
    press(page, 2, "x")
    at_case(page, "Case 3 of")
    page.get_by_label("Another disease").fill("Plain spott (synthetic)")
    page.keyboard.press("Enter")
    page.get_by_text("as a new disease").click()
    expect(page.get_by_role("status")).to_contain_text("Did you mean 'Plain spot (synthetic)'")
    assert stored(tmp_path) == [[found[0], "relabel", "CORE"], [found[1], "exclude", ""]]
    settings = {"data.corrections": str(tmp_path / "corrections.csv"), "epochs": 0}
    book = open_casebook(train_tiny("demo", tmp_path / "again", settings, method="probe"), None)
    added = book.numbers[found[0]]
    assert (book.paths(added), book.row(added)["label"], added in book.training) == ([found[0]], "CORE", True)
    assert found[1] not in book.numbers


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_command_needs_no_torch_and_a_stop_loses_nothing(visit, tmp_path, demo_run, stop):
    source = demo_run if stop == signal.SIGKILL else write_audit(tmp_path)
    arguments = ["review", source, "--no-browser", "--corrections", tmp_path / "corrections.csv"]
    with subprocess.Popen(
        [sys.executable, "-c", WITHOUT_TORCH, *arguments],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=default_interrupt,
    ) as process:
        try:
            page = visit(process.stdout.readline().split()[-1])
            page.get_by_text("Start reviewing").first.click()
            sign(page)
            press(page, 1, "x")
            at_case(page, "Case 2 of")
        finally:
            process.send_signal(stop)
        assert ("1 exclude" in process.stdout.read()) == (stop == signal.SIGINT)
    press(page, 2, "x")
    expect(page.get_by_role("status")).to_contain_text("Not saved. The review has been stopped")
    assert [verdict for _, verdict, _ in stored(tmp_path)] == ["exclude"]
