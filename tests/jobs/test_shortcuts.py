"""From a planted trace to the report, the table, the review and its removal. The images are synthetic."""

import json
import shutil
import urllib.request

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from typer.testing import CliRunner

import medlt
from medlt.backbones.factory import build_backbone
from medlt.cli import app
from medlt.reviewing.sources import open_casebook
from medlt.run.contents import of_fold
from medlt.run.folder import Run
from tests.reviewing.support import served
from tests.support import train_tiny


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The sick are a little redder. A white bar is on 90% of them and 10% of the well, but on half in the test."""
    folder, random, rows = tmp_path_factory.mktemp("planted"), np.random.default_rng(0), []
    (folder / "data").mkdir()
    for number, part in enumerate(["train"] * 300 + ["val"] * 60 + ["test"] * 160):
        sick = number % 3 == 0
        has_bar = random.random() < (0.5 if part == "test" else 0.9 if sick else 0.1)
        pixels = random.normal(110 + random.normal([9 * sick, 0, 0], 4), 10, (32, 32, 3))
        pixels[4:10] = 255 if has_bar else pixels[4:10]
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "data" / f"{number}.png")
        facts = {"device": "new" if has_bar else "old", "sex": random.choice(["F", "M"])}
        facts |= {"clinic": "north" if random.random() < (0.8 if sick else 0.2) else "south"}
        rows.append({"image": f"{number}.png", "label": "sick" if sick else "well", "split": part} | facts)
    pd.DataFrame(rows).to_csv(folder / "data/labels.csv", index=False)
    return folder


def trained(planted, name, settings=None, **flags):
    settings = {"weights": str(planted / "weights.safetensors"), "probe": "start"} | (settings or {})
    return train_tiny(planted / "data/labels.csv", planted / name, settings, method="balanced-softmax", **flags)


@pytest.fixture(scope="module")
def run(planted):
    torch.manual_seed(0)
    save_file(build_backbone("test_resnet", (3, 32, 32)).network.state_dict(), planted / "weights.safetensors")
    return trained(planted, "run")


def sensitivity_without_bar(run):
    rows = Run(run).read_predictions().merge(Run(run).read_split()[["id", "device"]])
    return (rows.query("split == 'test' and label == 'sick' and device == 'old'")["predicted"] == "sick").mean()


def reported(run):
    medlt.report(run, formats=["json", "md"])
    folder = run / "report"
    rows = pd.DataFrame(json.loads((folder / "report.json").read_text())["shortcuts"])
    return rows.set_index(["attribute", "metric"]).sort_index(), (folder / "report.md").read_text("utf-8")


def test_the_report_names_what_goes_with_the_label_and_shows_in_the_features(run):
    rows, text = reported(run)
    assert rows.loc["device", "risk"].all() and "A possible shortcut" in text
    assert rows.loc["clinic", "clear"].all() and not rows.loc["clinic", "risk"].any()  # no image shows it
    assert not rows.loc["sex", "clear"].any()
    assert rows.loc[("device", "sensitivity_without"), "value"] == pytest.approx(sensitivity_without_bar(run))


def test_an_evaluation_measures_its_own_images(planted, run, tmp_path):
    table = pd.read_csv(planted / "data/labels.csv").query("split == 'test'").drop(columns="split")
    table = table[(table["label"] == "sick").eq(table["device"] == "old") | (table.index % 4 == 0)]
    table.to_csv(tmp_path / "other.csv", index=False)
    other = medlt.evaluate(run, tmp_path / "other.csv", data=planted / "data", out=tmp_path / "other")
    device = next(own for own in Run(other).read_attributes() if own.name == "device")
    assert device.link.levels == ["old" if device.link.target == Run(run).read_info().classes.index("sick") else "new"]
    assert device.is_risk and device.revealed[0] > 0.95


def test_the_table_divides_the_seen_images_by_the_trace_and_the_review_lists_them(run, tmp_path):
    result = CliRunner().invoke(app, ["shortcuts", str(run), "--out", str(out := tmp_path / "sets.csv")])
    assert result.exit_code == 0 and "The sets follow “device”" in " ".join(result.output.split())
    table, split = pd.read_csv(out, dtype={"id": str}), Run(run).read_split().query("split != 'test'")
    assert list(table) == ["id", "path", "label", "environment", "score"] and set(table["id"]) == set(split["id"])
    assert table.merge(split, on="id").groupby("environment")["device"].nunique().tolist() == [1, 1]
    with served(book := open_casebook(out, None), tmp_path) as link:
        numbers = json.load(urllib.request.urlopen(f"{link}api/list?kind=B&is=sick"))
    expected = table.query("environment == 'B' and label == 'sick'").sort_values("score")
    assert book.rows["score"][numbers].tolist() == expected["score"].tolist() and len(book.mistakes) == 24


def test_changed_images_and_a_table_of_something_else_are_refused(planted, run, tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\n")
    with pytest.raises(medlt.MedltError, match="holds something else"):
        medlt.shortcuts(run, out=tmp_path / "notes.csv")
    moved = shutil.copytree(planted / "data", tmp_path / "moved")
    Image.open(moved / "0.png").rotate(90).save(moved / "0.png")
    with pytest.raises(medlt.MedltError, match="no longer those"):
        medlt.shortcuts(run, data=moved)


def test_ifl_removes_the_trace_unasked_from_every_member(planted, run):
    removed = trained(planted, "ifl", {"members": [{"method": "probe", "epochs": 0, "ifl": False}]}, ifl=True)
    assert [own.kind for own in Run(removed).read_info().notices].count("shortcut_removed") == 1
    assert sensitivity_without_bar(removed) > max(0.6, sensitivity_without_bar(run) + 0.2)


@pytest.mark.slow
def test_a_refit_removes_the_trace_too(planted, run):
    refitted = trained(planted, "refit", {"refit": True}, ifl=True)
    rows = pd.read_csv(planted / "data/labels.csv").query("label == 'sick' and device == 'old'")
    answers = medlt.load(refitted).predict([planted / "data" / name for name in rows["image"]])
    assert (answers["predicted"] == "sick").mean() > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["folds_run", "findings_run"])
def test_a_model_without_pretrained_weights_is_searched_by_its_own_features(name, request, tmp_path):
    table = medlt.shortcuts(run := request.getfixturevalue(name), out=tmp_path / "sets.csv")
    seen = of_fold(Run(run).read_split(), 1).query("split != 'test'")
    assert sorted(table["id"]) == sorted(seen["id"]) and set(table["environment"]) == {"A", "B"}
    assert open_casebook(tmp_path / "sets.csv", None).kinds == ["A", "B"]
