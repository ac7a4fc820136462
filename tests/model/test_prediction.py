"""What `medlt.load` promises to a program that holds it."""

import json
import logging
import shutil
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pydicom
import pytest
import torch
from PIL import Image

import medlt
from medlt.data.images.quiet import quietly
from medlt.metrics.conformal import fit_conformal, threshold_for
from medlt.run.folder import Run
from tests.model.support import demo_files, load_scorer, probabilities, rows_tested, untrained_run, write_dicom

SHARED = ["model.json", "model.safetensors", "novelty.safetensors"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return untrained_run(tmp_path_factory.mktemp("untrained"))


@pytest.fixture(scope="module")
def model(run):
    return medlt.load(run, device="cpu")


@pytest.fixture
def arrays():
    random = np.random.default_rng(0)
    return [random.integers(0, top, (40, 48, 3), dtype=np.uint8) for top in (40, 120, 250)]


def answers(table):
    return table.drop(columns="path")


@pytest.mark.parametrize(("name", "fold"), [("demo_run", None), ("folds_run", None), ("folds_run", 2)])
def test_three_files_predict_as_the_run_does_and_hold_no_id(name, fold, request, tmp_path):
    run = Run(request.getfixturevalue(name))
    for file in SHARED:
        shutil.copy(run.path / file, tmp_path)
    files = demo_files(rows_tested(run.path, 20)["id"])
    whole, shared = (medlt.load(path, fold=fold).predict(files, sensitivity=0.7) for path in (run.path, tmp_path))
    pd.testing.assert_frame_equal(shared, whole)
    content = b"".join((tmp_path / file).read_bytes() for file in SHARED)
    split = run.read_split().head(100)
    assert not [name for name in {*split["id"], *split["group"]} if name.encode() in content]
    with pytest.raises(medlt.MedltError, match="can only predict"):
        medlt.report(tmp_path)


def test_findings_and_paths_stay_out_of_the_shared_description(tmp_path):
    run = Run(untrained_run(tmp_path))
    finding = {"kind": "split_leak", "level": "warning", "message": "A patient is on both sides.", "examples": ["P-77"]}
    values = json.loads((tmp_path / "run.json").read_bytes()) | {"findings": [finding], "dataset": "/ward/P-77.csv"}
    values["card"]["table"] = values["data_folder"] = "/ward/P-77"
    values["card"] |= {"name": "P-77", "recipe": {"split": {"hold_out": "name=P-77"}}}
    values["models"][0]["members"][0]["backbone"]["name"] = "/ward/P-77/network"
    (tmp_path / "run.json").write_text(json.dumps(values))
    run.finish(run.read_info())
    assert "P-77" in (tmp_path / "run.json").read_text() and "P-77" not in run.model_file.read_text()


def test_stored_conformal_scores_are_those_of_the_tables_with_each_group_once(folds_run):
    run = Run(folds_run)
    rows = run.read_predictions().merge(run.read_split()[["fold", "id", "group"]]).query("split == 'val'")
    rows, codes = rows.sort_values(["fold", "id"]), pd.Index(run.read_info().classes)
    for fold, own in [(None, rows), *rows.groupby("fold")]:
        expected = fit_conformal(probabilities(own), codes.get_indexer(own["label"]), own["group"], 0.6)
        stored = run.read_validation_scores(fold)["conformal_scores"]
        assert [len(scores) for scores in stored] == expected.groups.tolist()
        assert [threshold_for(np.array(scores), 0.6) for scores in stored] == expected.thresholds.tolist()


def test_a_class_with_no_validation_case_is_in_every_set_and_a_warning_says_so(arrays, tmp_path):
    run = Run(untrained_run(tmp_path))
    run.write_split(run.read_split().query("label != 'c'"))
    run.write_predictions(run.read_predictions().query("label != 'c'"))
    run.finish(run.read_info())
    table = medlt.load(tmp_path).predict(arrays, sensitivity=0.5)
    assert table["conformal_set"].str.endswith("c").all()
    assert table.attrs["warnings"][0].startswith("Every conformal set holds c:")


def test_images_in_memory_get_the_answers_of_their_files(model, arrays, tmp_path):
    files = [tmp_path / name for name in ("0.png", "1.png", "2.dcm")]
    for array, file in zip(arrays[:2], files, strict=False):
        Image.fromarray(array).save(file)
    write_dicom(files[2], arrays[2][..., 0].astype(int) * 8, WindowCenter=900, WindowWidth=1500)
    held, expected = [arrays[0], Image.open(files[1]), pydicom.dcmread(files[2])], model.predict(files)
    assert probabilities(expected).std(0).max() > 1e-3
    table = model.predict(held)
    pd.testing.assert_frame_equal(answers(table), answers(expected))
    assert table["path"].tolist() == ["<image 0>", "<image 1>", "<image 2>"]
    for row, image in enumerate(held):
        np.testing.assert_allclose(probabilities(model.predict(image))[0], probabilities(expected)[row], atol=1e-5)
    np.testing.assert_array_equal(model.embed(held), model.embed(files))
    for several in (np.stack(arrays[:2]), iter(arrays[:2]), np.array(files[:2]), np.array(files[:2], dtype=str)):
        np.testing.assert_allclose(probabilities(model.predict(several)), probabilities(expected)[:2], atol=1e-5)


def test_what_is_no_image_is_named(model, arrays):
    for wrong in (7, None, torch.zeros(3, 32, 32), b"\x89PNG", [[[1, 2], [3, 4]]]):
        with pytest.raises(medlt.MedltError, match="Expected a path, a numpy array"):
            model.predict(wrong)
    channels_first = [arrays[0], np.moveaxis(arrays[0], -1, 0)]
    assert model.predict(channels_first)["error"].str.contains("channels last").tolist() == [False, True]
    with pytest.raises(medlt.MedltError, match="channels last"):
        model.embed(channels_first)


def test_embeddings_are_the_features_that_the_classifier_reads(model, run, arrays):
    scorer = load_scorer(run)
    weight, bias = (parameter.detach().numpy() for parameter in scorer.members[0].head.parameters())
    odds = np.exp((model.embed(arrays) @ weight.T + bias) / 0.8 + scorer.model.offsets)
    np.testing.assert_allclose(odds / odds.sum(1, keepdims=True), probabilities(model.predict(arrays)), atol=1e-5)


def test_an_ensemble_embeds_with_each_fold_in_turn(folds_run, arrays):
    alone = [medlt.load(folds_run, fold=fold).embed(arrays) for fold in (1, 2, 3)]
    np.testing.assert_array_equal(medlt.load(folds_run).embed(arrays), np.hstack(alone))


def test_it_prints_nothing_and_leaves_the_process_as_it_was(run, arrays, tmp_path, capfd, monkeypatch):
    def state():
        levels = {name: getattr(logger, "level", 0) for name, logger in logging.root.manager.loggerDict.items()}
        drawn = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return drawn, list(warnings.filters), torch.get_num_threads(), {k: v for k, v in levels.items() if v}

    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "notes.txt").write_text("no image")
    Image.fromarray(arrays[0]).save(tmp_path / "in" / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)  # so that Pillow has a remark to make
    monkeypatch.setattr("ctypes.CDLL", None)  # through which the allocator would be tuned
    with warnings.catch_warnings(record=True, action="always") as given:
        before, model = state(), medlt.load(run, device="cpu")
        table = model.predict(tmp_path / "in", saliency=tmp_path / "maps")
        model.embed(arrays)
        assert state() == before
    assert capfd.readouterr() == ("", "") and not given and not table["error"].any()
    assert any("notes.txt" in warning for warning in table.attrs["warnings"])


def test_silence_holds_for_its_own_thread_alone():
    with warnings.catch_warnings(record=True, action="always") as given, quietly(), ThreadPoolExecutor(1) as pool:
        warnings.warn("ours", stacklevel=1)
        pool.submit(warnings.warn, "theirs").result()
    assert [str(warning.message) for warning in given] == ["theirs"]


def test_threads_that_are_in_the_network_at_once_get_their_own_answers(run, arrays, tmp_path):
    model, meeting = medlt.load(run, device="cpu"), threading.Barrier(3, timeout=60)
    expected = [model.predict(array, saliency=tmp_path / f"alone{n}") for n, array in enumerate(arrays)]

    def wait_for_the_others(*_):
        meeting.wait()

    model._scorer.members[0].backbone.network.register_forward_pre_hook(wait_for_the_others)
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda n: model.predict(arrays[n], saliency=tmp_path / f"together{n}"), range(3))
    for table, alone in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(table.drop(columns="saliency"), alone.drop(columns="saliency"))
        np.testing.assert_array_equal(Image.open(table["saliency"][0]), Image.open(alone["saliency"][0]))
