import json
import re
import subprocess
import sys
from pathlib import Path
from pydoc import locate

import numpy as np
import pytest
import torch
from monai import bundle as monai_bundle
from onnxruntime import InferenceSession
from PIL import Image

import medlt
from medlt.files import read_own_csv
from medlt.run.contents import MODEL_FILES
from tests.model.support import load_scorer, noisy_copies, probabilities, untrained_run, write_dicom

WITHOUT_MEDLT_OR_PICKLES = """
import pickle, runpy, sys, monai, torch
sys.modules["medlt"] = pickle.load = pickle.loads = torch.load = torch.jit.load = None
runpy.run_module("monai.bundle", run_name="__main__")
"""


@pytest.mark.slow
def test_monai_runs_the_bundle_with_windows_crops_and_odd_class_names(tmp_path):
    classes = ("$print(1)", "@##x", "%y")
    run = untrained_run(tmp_path / "run", classes=classes, method="ldam", image={"crop": "fundus"})
    bundle, images = medlt.export(run, format="bundle", out=tmp_path / "bundle"), tmp_path / "images"
    pixels = np.pad(np.random.default_rng(0).integers(60, 256, (40, 50, 3), dtype=np.uint8), [(9, 9), (30, 4), (0, 0)])
    write_dicom(images / "a.dcm", pixels[..., 0].astype(int) * 8, WindowCenter=900, WindowWidth=1500)
    Image.fromarray(pixels).save(images / "b.jpg")
    (images / "c.png").write_bytes(b"damaged")
    options = ["--config_file", bundle / "configs/inference.json", "--dataset_dir", images, "--output_dir", "out"]
    subprocess.run([sys.executable, "-c", WITHOUT_MEDLT_OR_PICKLES, "run", *options], check=True, cwd=tmp_path)
    found, expected = read_own_csv(tmp_path / "out/predictions.csv"), medlt.predict(run, images, device="cpu")
    np.testing.assert_allclose(probabilities(found[:2]), probabilities(expected[:2]), atol=1e-4)
    for column in ("path", "predicted", "error"):
        assert found[column].tolist() == expected[column].tolist()
    assert InferenceSession(bundle / "models/model.onnx").get_inputs()[0].shape == ["batch", 32, 32, 3]


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """Of two runs, the second from its shared files alone."""
    folder = tmp_path_factory.mktemp("bundles")
    runs = [untrained_run(folder / "a", classes=("-ve", "+ve")), untrained_run(folder / "b")]
    for name in ("run.json", "split.csv", "predictions.csv"):
        (runs[1] / name).unlink()
    return {run: medlt.export(run, format="bundle", out=run.with_suffix(".bundle")) for run in runs}


@pytest.mark.slow
def test_each_bundle_in_one_process_uses_its_own_model_from_any_folder(bundles, tmp_path, monkeypatch):
    (first, one), (second, other) = bundles.items()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 50, 3), dtype=np.uint8)).save(tmp_path / "a.png")
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    config = "configs/inference.json"
    turns = [(first, one, config), (second, other, config), (first, other, one / config), (second, one, other / config)]
    for number, (run, working_folder, file) in enumerate(turns):
        monkeypatch.chdir(working_folder)
        monai_bundle.run(
            config_file=str(file), dataset_dir=str(tmp_path / "a.png"), output_dir=str(tmp_path / str(number))
        )
        found, expected = read_own_csv(tmp_path / f"{number}/predictions.csv"), medlt.predict(run, tmp_path / "a.png")
        assert list(found) == [name for name in expected if name not in ("conformal_set", "unlike_training")]
        assert found["predicted"][0] == expected["predicted"][0]
        np.testing.assert_allclose(probabilities(found), probabilities(expected), atol=1e-4)


@pytest.mark.slow
def test_a_bundle_has_what_monais_specification_requires_and_medlts_code(bundles):
    run, bundle = next(iter(bundles.items()))
    metadata = json.loads((bundle / "configs/metadata.json").read_bytes())
    required = "schema version monai_version pytorch_version numpy_version task description authors copyright"
    assert all(isinstance(metadata[key], str) for key in required.split())
    assert metadata["schema"].endswith("/meta_schema_20240725.json")
    image = metadata["network_data_format"]["inputs"]["image"]
    assert (
        list(image["channel_def"].values()) == ["red", "green", "blue"]
        and "last for models/model.onnx" in image["axes"]
    )
    assert "Apache License" in (bundle / "LICENSE").read_text()
    load_scorer(run).load_state_dict(torch.load(bundle / "models/model.pt", weights_only=True))

    imported = set()
    for copy in bundle.glob("bundle_*/medlt/**/[!_]*.py"):
        original = Path(medlt.__file__).parent.joinpath(*copy.relative_to(bundle).parts[2:])
        assert re.sub(r"from bundle_\w+\.", "from ", copy.read_text("utf-8")) == original.read_text("utf-8")
        assert not re.search(r"(?m)^ *(from|import) medlt", copy.read_text("utf-8"))
        imported |= set(re.findall(r"(?m)^(?:from|import) (\w+)", original.read_text("utf-8")))
    packages = {{"PIL": "pillow", "yaml": "pyyaml"}.get(name, name) for name in imported - sys.stdlib_module_names}
    assert (
        {"medlt", "pydicom"} <= packages <= {"medlt", "monai", "numpy", "torch", *metadata["required_packages_version"]}
    )


@pytest.mark.slow
def test_a_bundle_refuses_a_model_that_is_not_its_own(bundles, monkeypatch):
    bundle = next(iter(bundles.values()))
    config = json.loads((bundle / "configs/inference.json").read_bytes())
    monkeypatch.syspath_prepend(bundle)
    with pytest.raises(ValueError, match="is damaged, or is not the model"):
        locate(config["network"]["_target_"])(digest="0" * 64)


@pytest.mark.slow
def test_nothing_that_is_shared_names_a_table_or_a_folder(demo_run, tmp_path):
    table = noisy_copies(demo_run, tmp_path / "secret-clinic", 60)
    run = medlt.calibrate(demo_run, table.rename(table.with_name("secret-cohort.csv")), out=tmp_path / "secret-run")
    bundle = medlt.export(run, format="bundle", out=tmp_path / "secret-bundle")
    files = [*(run / name for name in MODEL_FILES), *bundle.glob("[cdm]*/*.*")]
    local = (b"secret-", str(Path(medlt.__file__).parent).encode())
    assert len(files) == 8 and not [file for file in files if any(text in file.read_bytes() for text in local)]
