import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import medlt
from medlt.run.folder import Run
from tests.model.support import assert_alarms_match_the_report, demo_files, noisy_copies, probabilities, rows_tested
from tests.support import train_tiny


def label_table(folder, rows, **columns):
    folder.mkdir()
    names = [f"new-{index:02}.png" for index in range(len(rows))]
    for name, file in zip(names, demo_files(rows["id"]), strict=True):
        shutil.copy(file, folder / name)
    pd.DataFrame({"image": names, "label": rows["label"].tolist()} | columns).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


def notices(run):
    return {notice.kind: notice for notice in Run(run).read_info().notices}


def test_validation_stays_frozen_and_classes_match_by_name(demo_run, tmp_path):
    source = Run(demo_run)
    rows = rows_tested(demo_run, 30).query("label != 'CORE'")
    names = {disease.code: disease.name.upper() for disease in source.read_info().card.classes}
    table = label_table(tmp_path / "data", rows, label=rows["label"].map(names).tolist())
    run = Run.open(medlt.evaluate(demo_run, table, out=tmp_path / "run", device="cpu"))

    predictions, info = run.read_predictions(), run.read_info()
    frozen = source.read_predictions().query("split == 'val'").reset_index(drop=True)
    pd.testing.assert_frame_equal(predictions[: len(frozen)], frozen)
    np.testing.assert_allclose(probabilities(predictions[len(frozen) :]), probabilities(rows), atol=1e-5)
    assert predictions["label"][len(frozen) :].tolist() == rows["label"].tolist()
    assert (info.kind, info.models, info.card.synthetic) == ("evaluation", source.read_info().models, True)
    assert "CORE" in notices(run.path)["absent_classes"].message and "seen" not in notices(run.path)
    assert run.read_mistakes() and all(mistake.id.startswith("new-") for mistake in run.read_mistakes())
    tested = source.read_predictions().query("split == 'test'").reset_index(drop=True)
    pd.testing.assert_frame_equal(run.read_internal()[tested.columns], tested)
    medlt.report(run.path)
    assert run.report_file("html").exists()


def test_images_and_patients_from_training_are_left_out_and_counted(demo_run, tmp_path):
    split = Run(demo_run).read_split()
    trained = split.query("split == 'train'").drop_duplicates("group")
    rows = pd.concat([trained[:1], split.query("split == 'test'")[:6], trained[3:4]])
    table = label_table(tmp_path / "data", rows, patient=["p", "p", trained["group"].iloc[1].upper(), *"qrstu"])
    Image.open(table.parent / "new-00.png").convert("RGB").save(table.parent / "new-00.png", "BMP")
    Image.open(table.parent / "new-07.png").resize((150, 150)).save(table.parent / "new-07.png")
    (table.parent / "new-03.png").rename(table.parent / f"{trained['id'].iloc[2]}.png")
    table.write_text(table.read_text().replace("new-03", trained["id"].iloc[2]))

    run = Run(medlt.evaluate(demo_run, table, out=tmp_path / "run", device="cpu"))
    assert rows_tested(run.path, 99)["id"].tolist() == ["new-04", "new-05", "new-06"]
    assert notices(run.path)["seen"].message.startswith("5 of the 8 images") and run.read_info().flow[-1].images == 3
    separate = medlt.evaluate(demo_run, table, out=tmp_path / "separate", settings={"data.separate_ids": True})
    assert notices(separate)["seen"].examples == ("new-00", "new-01", "new-07")


def test_a_cards_data_settings_apply_in_any_spelling_and_from_the_first_release(demo_run, tmp_path):
    rows = rows_tested(demo_run, 12)
    table = label_table(tmp_path / "data", rows, label=["PLAIN"] * len(rows), truth=rows["label"].tolist())
    card = table.with_name("card.yaml")
    block = "recipe: {data.label_column: truth, data: {unlabelled: skip}}"
    card.write_text(f"table: t.csv\nclasses: [{', '.join(Run(demo_run).read_info().classes)}]\n{block}")
    run = medlt.evaluate(demo_run, card, out=tmp_path / "run", device="cpu")
    assert rows_tested(run, 99)["label"].tolist() == rows["label"].tolist() != ["PLAIN"] * len(rows)


def test_on_its_own_data_a_model_is_scored_on_its_test_split_alone(demo_run, tmp_path):
    run = medlt.evaluate(demo_run, "demo", out=tmp_path / "run")
    assert rows_tested(run, 10_000)["id"].tolist() == rows_tested(demo_run, 10_000)["id"].tolist()


def test_images_that_trained_some_folds_need_a_fold_which_becomes_a_plain_run(folds_run, tmp_path):
    rows = rows_tested(folds_run, 8, fold=2)
    table = label_table(tmp_path / "data", rows, split=["train"] * 3 + ["test"] * 5)
    with pytest.raises(medlt.MedltError, match=r"No image is left.*--fold"):
        medlt.evaluate(folds_run, table, out=tmp_path / "run")
    run = Run(medlt.evaluate(folds_run, table, out=tmp_path / "run", fold=2, device="cpu"))
    assert "fold" not in run.read_predictions() and "fold" not in run.read_split()
    np.testing.assert_allclose(probabilities(rows_tested(run.path, 99)), probabilities(rows[3:]), atol=1e-5)
    assert "5 test images of 8" in notices(run.path)["given_split"].message
    again = medlt.predict(run.path, demo_files(rows["id"]), device="cpu")
    np.testing.assert_allclose(probabilities(again), probabilities(rows), atol=1e-5)
    whole = medlt.evaluate(folds_run, table, out=tmp_path / "all", fold=2, settings={"data.use_given_split": False})
    assert len(rows_tested(whole, 99)) == 8


def test_mistakes_leave_no_run(demo_run, tmp_path):
    table = label_table(tmp_path / "data", rows_tested(demo_run, 2), label=["PLAIN", "WART"])
    card = tmp_path / "data" / "card.yaml"
    card.write_text("table: t.csv\nclasses: [{code: PLAIN, name: RING}, WART]")
    for arguments, options, message in [
        ([table], {}, "unknown label 'WART'"),
        ([card], {}, "ambiguous"),
        ([], {}, "Expected a dataset"),
        ([table], {"settings": {"image.size": 64}}, "frozen"),
        ([table], {"out": table.parent / "run"}, "inside the data folder"),
        ([table], {"out": demo_run}, "already holds a run"),
    ]:
        with pytest.raises(medlt.MedltError, match=message):
            medlt.evaluate(demo_run, *arguments, **{"out": tmp_path / "run"} | options)
    assert not (tmp_path / "run").exists()


def test_a_match_through_an_alias_is_shown(demo_run, tmp_path):
    rows = rows_tested(demo_run, 1000).query("label == 'PLAIN' or label == 'CORE'").groupby("label").head(3)
    table = label_table(tmp_path / "data", rows, label=rows["label"].replace({"CORE": "other"}).tolist())
    card = table.with_name("card.yaml")
    card.write_text("table: t.csv\nclasses: [{code: PLAIN}, {code: other, aliases: [CORE]}]\n")
    message = notices(medlt.evaluate(demo_run, card, out=tmp_path / "run", device="cpu"))["matched_labels"].message
    assert "'other' as" in message and "PLAIN" not in message


def test_a_cross_validated_run_is_scored_whole_with_the_thresholds_that_it_predicts_with(folds_run, tmp_path):
    table = noisy_copies(folds_run, tmp_path / "data", 30)
    run = Run(medlt.evaluate(folds_run, table, out=tmp_path / "run", device="cpu"))
    expected, found = (medlt.predict(path, table.parent, sensitivity=0.8) for path in (folds_run, run.path))
    pd.testing.assert_frame_equal(found, expected)
    stored = rows_tested(run.path, 99)
    np.testing.assert_allclose(probabilities(stored), probabilities(expected), atol=1e-5)
    assert stored["predicted"].tolist() == expected["predicted"].tolist()
    assert run.read_internal()["id"].tolist() == rows_tested(folds_run, 10_000)["id"].tolist()
    assert_alarms_match_the_report(run, expected, 0.8)
    with pytest.raises(medlt.MedltError, match="Leave out --fold"):
        medlt.load(run.path, fold=2)


def test_a_run_keeps_the_settings_of_its_own_data_and_takes_no_corrections(demo_run, tmp_path):
    rows = rows_tested(demo_run, 8)
    table = label_table(tmp_path / "data", rows, final=rows["label"].tolist())
    run = medlt.evaluate(demo_run, table, out=tmp_path / "run", settings={"data.label_column": "final"})
    assert Run(run).read_recipe().data.label_column == "final"
    with pytest.raises(medlt.MedltError, match="applies only in training"):
        medlt.evaluate(demo_run, table, out=tmp_path / "other", settings={"data.corrections": "c.csv"})
    with pytest.raises(medlt.MedltError, match="Name the run that trained"):
        medlt.find(run, tmp_path / "data", class_="CORE")


def test_what_the_starting_run_learned_from_is_no_external_validation(class_folder, tmp_path):
    first = train_tiny(class_folder, tmp_path / "first")
    for name in ("common", "rare"):
        (folder := tmp_path / "second-data" / name).mkdir(parents=True)
        for number, file in enumerate(sorted((class_folder / name).iterdir())[:12]):
            Image.open(file).rotate(90).save(folder / f"turned-{name}-{number}.png")
    second = train_tiny(tmp_path / "second-data", tmp_path / "second", {"pretrained": True}, init=first)
    shutil.copytree(class_folder, tmp_path / "again", ignore=shutil.ignore_patterns("middling"))
    run = medlt.evaluate(second, tmp_path / "again", out=tmp_path / "run")
    unseen = Run(first).read_split().query("split == 'test' and label != 'middling'")
    assert set(rows_tested(run, 999)["id"]) <= set(unseen["id"]) and "seen" in notices(run)


def test_a_held_out_site_is_not_passed_off_as_the_models_own_source(class_folder, tmp_path):
    shutil.copytree(class_folder, data := tmp_path / "data")
    files = sorted(data.glob("*/*.png"))
    table = pd.DataFrame({"image": [file.name for file in files], "label": [file.parent.name for file in files]})
    table.assign(clinic=np.resize(["North", "South", "South"], len(files))).to_csv(data / "t.csv", index=False)
    source = train_tiny(data / "t.csv", tmp_path / "source", hold_out="clinic=North")
    assert Run(medlt.evaluate(source, class_folder, out=tmp_path / "run")).read_internal() is None
