import re
import shutil
import subprocess
from xml.etree import ElementTree

import docx
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import auc, roc_auc_score

import medlt
from medlt.console import printable
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Heading, Table, plain
from medlt.reporting.checklist import checklists
from medlt.reporting.document import Document
from medlt.reporting.formats import latex
from medlt.reporting.formats.word import to_docx
from medlt.reporting.manuscript import Manuscript, of_report
from medlt.reporting.results import read_results
from medlt.run.provenance import HeldOut, Provenance
from tests.reporting.synthetic_runs import HOSTILE, make_run

SMALL = {"NV": 60, "MEL": 40, "BCC": 20}


def document_of(run):
    return Document(Analysis(read_results(run), images=True))


def words_in(path):
    return " ".join(text.text for text in docx.Document(path).element.xpath("//w:t"))


def answers(run):
    tables = [part for part in checklists(document_of(run)).parts if isinstance(part, Table)]
    return [{row[0]: plain(row[2]) for row in table.rows if row[1:]} for table in tables]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = make_run(tmp_path_factory.mktemp("run"), SMALL, card={"synthetic": True})
    run.write_split(run.read_split().drop(columns=["age", "site"]))
    return run


def test_word_holds_the_methods_and_every_table_but_no_id_or_path(run, tmp_path):
    document = document_of(run)
    manuscript = of_report(document)
    manuscript.parts = [part for part in manuscript.parts if getattr(part, "kind", "") != "Figure"]
    (path := tmp_path / "report.docx").write_bytes(to_docx(manuscript))
    file, text = docx.Document(path), words_in(path)
    tables = [[[cell.text for cell in row.cells] for row in table.rows] for table in file.tables]
    sections = [blocks for section, blocks in document.text.items() if section.name != "summary"]
    assert len(tables) == sum(isinstance(block, Table) for blocks in sections for block in blocks)
    assert tables[0][0] == ["", "Training", "Validation", "Test"]
    test = run.read_predictions().query("split == 'test'")
    melanoma = next(row for row in tables[2] if row[0].startswith("Melanoma"))
    assert melanoma[-1].startswith(f"{roc_auc_score(test['label'] == 'MEL', test['p_MEL']):.2f}\n(")
    assert text.count("were divided") == 1 and "The data is synthetic" in text and "[Authors:" in text
    assert not re.search("secret|image-0|lesion-0|[\ufdd0\ufdd1]", text)


def test_latex_has_no_title_over_figures_that_it_leaves_out(run):
    manuscript = of_report(document_of(run))
    assert Heading("Curves", look="section") in manuscript.parts
    titles = re.findall(r"\\section\*\{(.*)\}", latex.render(document_of(run)).decode())
    assert "Curves" not in titles and {"Methods", "Operating points", "Checks and provenance"} <= set(titles)


def test_names_stay_text_in_word(tmp_path):
    manuscript = Manuscript(HOSTILE[0])
    manuscript.add("Names", [Table(["Name", "Again"], [[name, name] for name in HOSTILE] + [["spans"]])])
    (path := tmp_path / "names.docx").write_bytes(to_docx(manuscript))
    cells = docx.Document(path).tables[0].columns[1].cells
    assert [cell.text for cell in cells] == ["Again", *map(printable, HOSTILE), "spans"]
    assert "Table  1 .  Names." in " ".join(text.text for text in docx.Document(path).element.xpath("//w:t"))


def test_a_word_file_that_was_edited_is_kept(run, tmp_path, monkeypatch):
    monkeypatch.setattr("medlt.reporting.formats.files.checklists", lambda document: Manuscript("Short"))
    copy = shutil.copytree(run.path, tmp_path / "run")
    for _ in range(2):
        path = medlt.report(copy, formats="checklist").files[1]
    assert not list(path.parent.glob("*edited*"))
    edited = docx.Document(path)
    edited.add_paragraph("Approved by our ethics committee")
    edited.save(path)
    medlt.report(copy, formats="checklist")
    assert "Approved by our" in words_in(path.with_name("checklist-edited-1.docx"))
    assert "Approved by our" not in words_in(path)


def test_the_checklists_have_every_item_and_leave_to_the_authors_what_only_they_know(run):
    tripod, claim = answers(run)
    assert len(tripod) == 52 and {int(re.sub("[a-z]", "", item)) for item in tripod} == set(range(1, 28))
    assert list(claim) == [str(number) for number in range(1, 45)]
    assert {tripod[item] for item in ("5b", "17", "18a")} == {claim["11"]} == {"[Authors to answer.]"}
    counts = run.read_split()["split"].value_counts()
    assert f"{counts['train']} training, {counts['val']} validation and {counts['test']} test" in claim["19"]
    assert "not been tested at another clinic" in claim["33"] and "synthetic" in tripod["5a"]
    numbered = {f"{own.kind} {own.number}": own for own in of_report(document_of(run)).numbered}
    assert numbered[re.search(r"Figure \d+", tripod["20a"])[0]].source == "flow"
    assert "Characteristics" in numbered["Table 1"].caption and claim["36"].startswith("See Tables 1, 2.")


def test_the_checklists_claim_only_what_the_run_did(tmp_path):
    held_out = Provenance(held_out=HeldOut(column="site", values=("face",)))
    run = make_run(tmp_path / "held", SMALL, provenance=held_out)
    run.write_split(
        run.read_split().assign(site=lambda rows: rows["split"].eq("test").map({True: "face", False: "back"}))
    )
    _, claim = answers(run)
    assert "site is “face”" in claim["33"]
    tripod, claim = answers(make_run(tmp_path / "table", SMALL, kind="table"))
    assert "from the model's development" in tripod["12c"] and "another tool" in tripod["12g"]
    assert {claim[item] for item in ("19", "20", "24", "27", "33")} == {"[Authors to answer.]"}
    _, claim = answers(make_run(tmp_path / "tuning", SMALL, parts=("val",), has_groups=False))
    assert "validation images" in claim["37"] and "identifiers were not available" in claim["20"]


@pytest.mark.slow
def test_each_figure_comes_in_three_kinds_with_its_points(run, tmp_path):
    folder = medlt.report(shutil.copytree(run.path, tmp_path / "run"), formats="figures").files[1].parent
    names = {path.stem for path in folder.glob("*.csv")}
    assert names >= {
        "roc",
        "precision_recall",
        "calibration",
        "decision_curves",
        "subgroups",
        "confusion_matrix",
        "flow",
    }
    for name in names:
        assert b"/Type3" not in (folder / f"{name}.pdf").read_bytes()
        assert "Synthetic data." in "".join(ElementTree.parse(folder / f"{name}.svg").getroot().itertext())
        with Image.open(folder / f"{name}.png") as picture:
            assert round(picture.info["dpi"][0]) == 300 and picture.width / 300 * 25.4 <= 190
        assert f"\n{name}: " in (folder / "captions.txt").read_text("utf-8")
    points, test = pd.read_csv(folder / "roc.csv"), run.read_predictions().query("split == 'test'")
    curve = points[points["series"].str.startswith("Melanoma", na=False) & (points["drawn_as"] == "line")]
    assert auc(curve["x"], curve["y"]) == pytest.approx(roc_auc_score(test["label"] == "MEL", test["p_MEL"]))


@pytest.mark.slow
def test_word_has_every_figure_and_latex_compiles_alone_and_in_a_paper(tmp_path):
    names = [*HOSTILE, "_β-thalassaemia ≥ 2", "Kaposi’s Ödem"]
    run = make_run(tmp_path, dict.fromkeys(names, 20), folds=3, card={"licence": "许可"})
    run.write_split(run.read_split().drop(columns=["age", "site"]))
    medlt.report(run.path, formats=["docx", "tex"])
    assert len(docx.Document(run.report_file("docx")).inline_shapes) == len(document_of(run).figures)
    packages = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (run.report_folder / "paper.tex").write_text(packages + r"\begin{document}\input{report}After.\end{document}")
    for name in ("report", "paper"):
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", name]
        done = subprocess.run(command, cwd=run.report_folder, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
        assert (int(re.search(r"\((\d+) pages?", done.stdout)[1]) > 2) == (name == "report")
