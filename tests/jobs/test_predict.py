import shutil

import nibabel
import numpy as np
import pytest
from PIL import Image, ImageOps
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from medlt.files import read_own_csv, write_csv
from medlt.model import prediction
from medlt.model.scorer import Scorer
from medlt.run.folder import Run
from tests.model.support import demo_files, probabilities, rows_tested, untrained_run, write_dicom


@pytest.fixture(scope="module")
def predictor(demo_run):
    return medlt.load(demo_run, device="cpu")


@pytest.fixture
def folder(demo_run, tmp_path):
    (tmp_path / "in").mkdir()
    for name, file in zip("abc", demo_files(rows_tested(demo_run, 3)["id"]), strict=True):
        shutil.copy(file, tmp_path / "in" / f"{name}.png")
    return tmp_path / "in"


def test_it_repeats_the_run_across_batches_and_pieces_of_the_file(predictor, demo_run, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction, "_ROWS_PER_TABLE", 40)
    stored = rows_tested(demo_run, 150)
    table = predictor.predict(demo_files(stored["id"]), out=tmp_path / "p.csv")
    np.testing.assert_allclose(probabilities(table), probabilities(stored), atol=1e-5)
    assert table["predicted"].tolist() == stored["predicted"].tolist()
    written = read_own_csv(tmp_path / "p.csv")
    assert list(written)[:8] == ["path", "predicted", *(f"p_{code}" for code in predictor.classes), "error"]
    np.testing.assert_array_equal(probabilities(written), probabilities(table))
    assert written["note"].str.contains("synthetic").all()


def test_conformal_sets_match_a_direct_count(predictor, demo_run):
    run = Run(demo_run)
    validation = run.read_predictions().query("split == 'val'").merge(run.read_split()[["id", "group"]])
    validation = validation.sort_values("id").drop_duplicates("group")
    table = predictor.predict(demo_files(rows_tested(demo_run, 60)["id"]), sensitivity=0.75)
    for code in predictor.classes:
        scores = validation[f"p_{code}"][validation["label"] == code]
        expected = [((scores <= p).sum() + 1) / (len(scores) + 1) > 0.25 for p in table[f"p_{code}"]]
        assert [code in text.split(" | ") for text in table["conformal_set"]] == expected
    assert table["conformal_set"].nunique() > 1


def test_noise_is_flagged_and_test_images_rarely(predictor, demo_run, tmp_path):
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    assert predictor.predict(tmp_path)["unlike_training"].all()
    assert predictor.predict(demo_files(rows_tested(demo_run, 150)["id"]))["unlike_training"].mean() < 0.08


def test_unreadable_files_fill_their_cell_and_the_rest_go_on(demo_run, folder, tmp_path):
    (folder / "b.png").write_bytes((folder / "b.png").read_bytes()[:100])
    (folder / "notes.txt").write_text("no image")
    out = tmp_path / "p.csv"
    result = CliRunner().invoke(app, ["predict", str(demo_run), str(folder), "=gone.png", "--out", str(out)])
    assert result.exit_code == 0 and "2 of 4 images could not be read" in result.output and "notes.txt" in result.output
    table = read_own_csv(out)
    assert (table["error"] != "").tolist() == (table["p_CORE"] == "").tolist() == [False, True, False, True]
    np.testing.assert_allclose(probabilities(table[::2]), probabilities(rows_tested(demo_run, 3)[::2]), atol=1e-5)
    assert "\n'=gone.png," in out.read_text()


def test_flips_average_mirror_images_and_say_so(predictor, folder):
    ImageOps.mirror(Image.open(folder / "a.png")).save(folder / "b.png")
    plain, flipped = predictor.predict(folder), predictor.predict(folder / "a.png", flips=True)
    if predictor._scorer.model.members[0].flip == "all":
        for name in "ab":
            ImageOps.flip(Image.open(folder / f"{name}.png")).save(folder / f"{name}-flipped.png")
        plain = predictor.predict(folder)
    np.testing.assert_allclose(probabilities(flipped)[0], probabilities(plain)[:-1].mean(0), atol=1e-5)
    assert "not calibrated" in flipped["note"][0]


def test_folds_predict_alone_or_as_a_marked_ensemble(folds_run):
    stored = rows_tested(folds_run, 5, fold=2)
    files = demo_files(stored["id"])
    alone = [medlt.predict(folds_run, files, fold=fold, device="cpu") for fold in (1, 2, 3)]
    together = medlt.predict(folds_run, files, device="cpu")
    np.testing.assert_allclose(probabilities(alone[1]), probabilities(stored), atol=1e-5)
    np.testing.assert_allclose(probabilities(together), np.mean([probabilities(t) for t in alone], axis=0))
    assert "unvalidated" in together["note"][0] and "unvalidated" not in alone[0]["note"][0]
    with pytest.raises(medlt.MedltError, match="one of 1, 2, 3, found 4"):
        medlt.load(folds_run, fold=4)


def test_saliency_maps_keep_apart_and_have_safe_names(predictor, folder, tmp_path):
    (folder / "inner").mkdir()
    for name in ("inner/a.png", "$(x) ..png"):
        shutil.copy(folder / "a.png", folder / name)
    table = predictor.predict(folder, saliency=tmp_path / "maps")
    assert sorted(map(str, (tmp_path / "maps").iterdir())) == table["saliency"].tolist()
    assert table["saliency"].str.contains(r"synthetic-\d-[\w-]+\.png$").all()
    assert Image.open(table["saliency"][0]).size == (64, 32)


def test_nothing_of_the_users_is_replaced(predictor, demo_run, folder):
    (folder / "labels.csv").write_text("image,label\n")
    before = {path: path.read_bytes() for path in [*folder.iterdir(), demo_run / "predictions.csv"]}
    for options, message in [
        ({"out": folder / "a.png"}, "ends in .csv"),
        ({"out": folder / "labels.csv"}, "inside the data folder"),
        ({"out": demo_run / "predictions.csv"}, "would replace"),
        ({"saliency": folder / "maps"}, "inside the data folder"),
        ({"saliency": demo_run}, "in use"),
        ({"sensitivity": 95}, "between 0 and 1"),
    ]:
        with pytest.raises(medlt.MedltError, match=message):
            predictor.predict(folder, **options)
    assert before == {path: path.read_bytes() for path in [*folder.iterdir(), demo_run / "predictions.csv"]}
    with pytest.raises(medlt.MedltError, match="found no image"):
        predictor.predict(folder / "elsewhere")


def test_no_table_is_written_into_a_folder_of_images(predictor, folder):
    with pytest.raises(medlt.MedltError, match="inside the data folder"):
        predictor.predict(folder, out=folder / "answers.csv")
    assert not (folder / "answers.csv").exists()


def test_only_earlier_predictions_are_replaced(predictor, folder, tmp_path):
    (tmp_path / "labels.csv").write_text("image,label")
    with pytest.raises(medlt.MedltError, match="would replace"):
        predictor.predict(folder, out=tmp_path / "labels.csv")
    assert (tmp_path / "labels.csv").read_text() == "image,label"


def test_an_interruption_keeps_the_earlier_file(predictor, folder, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    (tmp_path / "p.csv").write_text("path,predicted,earlier")
    monkeypatch.setattr(Scorer, "score", interrupt)
    with pytest.raises(KeyboardInterrupt):
        predictor.predict(folder, out=tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == "path,predicted,earlier" and not list(tmp_path.glob(".partial*"))


def test_stacked_channels_pair_by_name_and_are_never_guessed(tmp_path):
    predictor = medlt.load(untrained_run(tmp_path / "run", image={"stacked": True}), device="cpu")
    layers, random = [tmp_path / name for name in "xyz"], np.random.default_rng(0)
    for index, layer in enumerate(layers):
        layer.mkdir()
        for name in "12":
            Image.fromarray(random.integers(0, 80 * (index + 1), (20, 20), dtype=np.uint8)).save(layer / f"{name}.png")
    files = [layer / "1.png" for layer in layers]
    (layers[1] / "2.png").unlink()
    paired, named = predictor.predict([layers]), predictor.predict([files, files[::-1], files[0], files[:2]])
    np.testing.assert_allclose(probabilities(paired)[0], probabilities(named)[0], atol=1e-6)
    assert not np.allclose(probabilities(named)[0], probabilities(named)[1], atol=1e-4)
    assert "no such file" in paired["error"][1]
    assert named["error"][2:].str.contains("expected 3 stacked channels").all() and "--stack" in named["error"][2]


def test_a_series_a_folder_of_slices_and_a_nifti_file_are_each_one_volume(tmp_path):
    image = {"spatial_dims": 3, "channels": 1, "volume_size": 16}
    run, scans = untrained_run(tmp_path / "run", backbone="resnet10", image=image), tmp_path / "scans"
    volume = np.random.default_rng(0).integers(0, 200, (5, 12, 12), dtype=np.uint8)
    (scans / "pictures").mkdir(parents=True)
    for index, plane in enumerate(volume):
        Image.fromarray(plane).save(scans / "pictures" / f"{index}.png")
        write_dicom(scans / "series" / f"IM{index}", plane, InstanceNumber=index + 1)
    for name in ("a.nii.gz", "b.nii"):
        nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), scans / name)
    table = medlt.predict(run, scans, device="cpu", saliency=tmp_path / "maps")
    assert table["path"].tolist() == [str(scans / name) for name in ("a.nii.gz", "b.nii", "pictures", "series")]
    assert not table["error"].any() and len(list((tmp_path / "maps").iterdir())) == 4


def test_a_class_that_looks_like_a_formula_is_marked_in_the_file_alone(folder, tmp_path):
    run = untrained_run(tmp_path / "run", classes=("-ve", "+ve"))
    table = medlt.predict(run, folder, out=tmp_path / "p.csv", device="cpu")
    assert set(table["predicted"]) <= {"-ve", "+ve"} and list(table)[2:4] == ["p_-ve", "p_+ve"]
    assert f".png,'{table['predicted'][0]}," in (tmp_path / "p.csv").read_text()
    assert read_own_csv(tmp_path / "p.csv")["predicted"].tolist() == table["predicted"].tolist()
    write_csv(tmp_path / "l.csv", table.assign(label=["-ve", "+ve", "-ve"]))
    scored = Run(medlt.evaluate(tmp_path / "l.csv", out=tmp_path / "scored")).read_predictions()
    assert scored["predicted"].tolist() == table["predicted"].tolist() and set(scored["label"]) == {"-ve", "+ve"}
