import json

import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession
from PIL import Image

import medlt
from medlt.exporters.onnx_model import resize_like_pillow
from medlt.jobs import export as exporting
from tests.model.support import demo_files, probabilities, rows_tested, untrained_run
from tests.support import slow


def test_the_graph_resizes_exactly_as_pillow_does():
    random = np.random.default_rng(0)
    for width, size in [(32, 32), (1, 16), *random.integers(2, 700, (60, 2)).tolist()]:
        pixels = random.integers(0, 256, (20, width), dtype=np.uint8)
        expected = Image.fromarray(pixels).resize((size, 20), Image.Resampling.BILINEAR)
        np.testing.assert_array_equal(resize_like_pillow(torch.tensor(pixels).double(), size), expected)


@pytest.mark.parametrize(("backbone", "method"), [("test_resnet", "ride"), *slow(("test_vit", "tde"))])
def test_onnx_matches_predict_on_pictures_of_any_size(backbone, method, demo_run, tmp_path):
    run = untrained_run(tmp_path / "run", backbone=backbone, method=method)
    session = InferenceSession(medlt.export(run, out=tmp_path / "m.onnx"))
    pictures = [Image.open(file) for file in demo_files(rows_tested(demo_run, 5)["id"])]
    for size, count in [((151, 97), 5), ((20, 32), 1)]:
        files = [tmp_path / f"{index}.png" for index in range(count)]
        for picture, file in zip(pictures, files, strict=False):
            picture.resize(size).save(file)
        found, predicted = session.run(
            ["probabilities", "predicted"], {"image": np.stack([Image.open(file) for file in files])}
        )
        expected = medlt.predict(run, files, device="cpu")
        np.testing.assert_allclose(found, probabilities(expected), atol=1e-4)
        assert count == 1 or found.std(0).max() > 1e-3
        facts = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
        assert [facts["classes"][index] for index in predicted] == expected["predicted"].tolist()
    assert facts["calibration"]["temperature"] == 0.8 and facts["decision_rule"] == "balanced"
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()


def test_refusals(demo_run, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "find_spec", lambda name: None)
    for options, message in [
        ({"out": tmp_path / "m.onnx", "format": "onx"}, "Did you mean 'onnx'"),
        ({"out": demo_run / "model.safetensors"}, "ends in .onnx"),
        ({"out": demo_run, "format": "bundle"}, "in use"),
        ({"out": tmp_path / "m.onnx"}, "'onnx' extra"),
    ]:
        with pytest.raises(medlt.MedltError, match=message):
            medlt.export(demo_run, **options)
