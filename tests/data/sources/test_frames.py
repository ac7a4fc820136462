from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import medlt
from medlt.data.sources.frames import as_file, with_files
from medlt.data.sources.loading import load_manifest
from medlt.recipe.data_settings import DataSettings
from medlt.run.folder import Run


@pytest.fixture
def frame(class_folder, monkeypatch):
    monkeypatch.chdir(class_folder.parent)
    paths = sorted(path.relative_to(class_folder.parent) for path in class_folder.rglob("*.png"))
    own = {"image": paths, "label": pd.Categorical(path.parent.name for path in paths)}
    return pd.DataFrame(own).assign(patient=lambda rows: (rows.index // 2).where(rows.index > 1))  # floats, with NaN


def rows_of(table, data=None, **settings):
    manifest = load_manifest(as_file(table), data, DataSettings(**with_files(settings)))
    return manifest.rows.set_index(manifest.rows["source"].map(lambda source: source.paths[0]))[["label", "group"]]


def test_a_frame_reads_as_its_file_does_however_it_names_the_images(frame, class_folder, tmp_path):
    frame.to_csv(tmp_path / "labels.csv", index=False)
    expected = rows_of(tmp_path / "labels.csv", Path.cwd())["label"].to_dict()
    assert len(expected) == len(frame) and load_manifest(as_file(frame), None, DataSettings()).root == class_folder
    for found in [
        rows_of(frame.sample(frac=1, random_state=0)),
        rows_of(frame.assign(image=frame["image"].map(Path.absolute)).set_index("image")),
        rows_of(frame.assign(image=[path.stem for path in frame["image"]]), class_folder),
        rows_of(frame[["image", "label"]], second_table=frame[["image", "patient"]]),
    ]:
        assert found["label"].to_dict() == expected
        assert found["group"].nunique() == len(frame) // 2 + 1  # the two with no patient count alone


def test_lists_are_findings_and_a_missing_label_is_no_class(frame):
    cells = [["a", "b"], np.array(["b"]), (), {"a"}, None]
    found = rows_of(frame[:20].assign(label=cells * 4))["label"]
    assert found.value_counts().to_dict() == {"a|b": 4, "b": 4, "": 4, "a": 4}


def test_scores_keep_every_digit_and_the_copy_can_be_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("MEDLT_CACHE", str(tmp_path / "cache"))
    risk = np.random.default_rng(0).random(40)
    scores = pd.DataFrame({"label": ["-ve", "+ve"] * 20, "p_-ve": 1 - risk, "p_+ve": risk})
    stored = Run(medlt.evaluate(scores, out=tmp_path / "run")).read_predictions()
    np.testing.assert_allclose(stored["p_+ve"], risk, rtol=1e-12)
    assert stored["label"].tolist() == scores["label"].tolist()
    assert medlt.cache(clear=True)["kind"].tolist() == ["DataFrame"] and medlt.cache().empty


def test_a_frame_that_cannot_be_used_is_refused(frame):
    for table, message in [
        (frame[:0], "a row for each image"),
        (frame.set_axis(["image", "label", "label"], axis=1), "each used once"),
        (frame.assign(image=list(np.zeros((len(frame), 4, 4)))), "found pixels"),
        (frame.assign(image=[path.name for path in frame["image"]]), "data='images'"),
    ]:
        with pytest.raises(medlt.MedltError, match=message):
            rows_of(table)
