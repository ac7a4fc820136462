from openpyxl import load_workbook

import medlt
from medlt.reporting.blocks import Paragraph, Table, stacked
from medlt.reporting.document import section_kinds
from medlt.reporting.sections import Section
from tests.reporting.synthetic_runs import make_run


def test_a_new_section_reaches_every_format_and_what_is_private_only_the_page(tmp_path, capsys, monkeypatch):
    def blocks(self):
        yield Table(["Kind", "Share"], [["Invented row", stacked("7%", "5 to 9")]])
        yield Paragraph("An id", private=True)

    members = {"name": "new", "title": "New", "position": 55, "task": None, "blocks": blocks}
    # No subclass, since that would stay a section for every later test.
    inherited = {name: getattr(Section, name) for name in ("__init__", "data", "figures", "paper_title")}
    new = type("New", (), inherited | {"brief": blocks} | members)
    monkeypatch.setattr("medlt.reporting.document.section_kinds", lambda: [*section_kinds(), new])
    run = make_run(tmp_path, {"NV": 20, "MEL": 20})
    medlt.report(tmp_path, formats=["html", "xlsx", "json", "md", "tex"], images=True)
    shown = {name: run.report_file(name).read_text("utf-8") for name in ("html", "json", "md", "tex")}
    shown["xlsx"] = str(list(load_workbook(run.report_file("xlsx"))["sections"].values))
    assert all("Invented row" in text and "5 to 9" in text for text in [*shown.values(), capsys.readouterr().out])
    assert [name for name, text in shown.items() if "An id" in text] == ["html"]
