import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import medlt
from medlt.files import read_own_csv
from medlt.reviewing.sources import open_casebook
from tests.curation.support import saved, textured
from tests.data.images.made_images import noise, write_nifti

SETTINGS = {"backbone": "test_resnet", "pretrained": False, "image.size": 64}
TINTS = {"red": (60, 0, 0), "green": (0, 60, 0), "=blue": (0, 0, 60)}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Synthetic pictures, with one fault of each kind."""
    folder = tmp_path_factory.mktemp("audit")
    truth = ["red"] * 16 + ["green"] * 10 + ["=blue"] * 6
    pictures = {f"{n:03}": (textured(n, TINTS[label]), label, f"p{n}") for n, label in enumerate(truth)}
    pictures["wrong"] = textured(100, TINTS["green"]), "red", "p100"
    pictures["mirrored"] = pictures["003"][0].transpose(Image.Transpose.FLIP_LEFT_RIGHT), "red", "p101"
    pictures["copy"] = pictures["020"][0], "green", "p102"
    pictures["known"] = pictures["005"][0].rotate(180), "red", "p5"
    pictures["stray"] = Image.fromarray(255 * (noise(96, 96, 3) > 200).astype(np.uint8)), "other", "p103"
    for name, (picture, *_) in pictures.items():
        saved(picture, folder / "data" / f"{name}.png")
    rows = [(name, *facts) for name, (_, *facts) in pictures.items()] + [("gone", "red", "p104")]
    pd.DataFrame(rows, columns=["image", "label", "patient"]).to_csv(folder / "data/labels.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("medlt.curation.flags.LEAST_PAIRS", 16)
        patch.setattr("medlt.console.warn", (warnings := []).append)
        table = medlt.audit(folder / "data/labels.csv", top=3, out=folder / "audit.csv", settings=SETTINGS)
    return folder, table, " ".join(warnings)


def test_each_fault_tops_its_kind(audited):
    _, table, _ = audited
    assert list(table) == ["id", "path", "label", "kind", "score", "suggested", "related"]
    kinds = dict(list(table.groupby("kind")))
    assert kinds["label"].iloc[0][["id", "label", "suggested"]].tolist() == ["wrong", "red", "green"]
    twins = kinds["twin"][kinds["twin"]["score"] > 0.6]
    assert sorted(zip(twins["id"], twins["related"], strict=True)) == [("003", "mirrored"), ("020", "copy")]
    assert kinds["off_topic"]["id"].iloc[0] == "stray"
    assert all(len(rows) <= 3 and rows["score"].is_monotonic_decreasing for rows in kinds.values())


def test_it_says_what_it_could_not_judge(audited):
    assert "1 of the 38 labelled images is missing" in audited[2]
    assert "judge the labels of other" in audited[2]


def test_the_file_holds_the_table_and_opens_for_review(audited):
    folder, table, _ = audited
    assert read_own_csv(folder / "audit.csv").astype({"score": float}).to_dict("list") == table.to_dict("list")
    book = open_casebook(folder / "audit.csv", None)
    assert book.brief(0)["answer"] == "green"
    assert {book.brief(book.numbers[name])["label"] for name in book.nearest["wrong"][:3]} == {"green"}


def test_refusals_come_before_the_work(audited, tmp_path):
    folder, _, _ = audited
    labels = shutil.copy(folder / "data/labels.csv", tmp_path)
    refused = {"inside the data": folder / "data/a.csv", "holds something else": labels, "ends in .csv": "a.xlsx"}
    for message, out in refused.items():
        with pytest.raises(medlt.MedltError, match=message):
            medlt.audit(folder / "data/labels.csv", out=out, settings=SETTINGS)
    with pytest.raises(medlt.MedltError, match="at least 1"):
        medlt.audit(folder / "data/labels.csv", top=0, settings=SETTINGS)


@pytest.mark.slow
def test_volumes(tmp_path):
    for number in range(6):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        write_nifti(folder / f"{number}.nii", noise(16, 16, 16, seed=number % 5))
    table = medlt.audit(tmp_path, top=1, settings={"pretrained": False, "image.volume_size": 16})
    assert table[table["kind"] == "twin"][["label", "related"]].to_numpy().tolist() == [["a", "b/5"]]
