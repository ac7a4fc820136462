"""medlt as a library: the manual's examples, DataFrames, classes as methods, and `embed`."""

import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import medlt
from medlt.backbones.factory import build_backbone
from medlt.methods.registry import TASKS, find_method, method_name, methods_for
from medlt.run.folder import Run
from tests.manual import run_examples
from tests.support import TINY, train_tiny


@pytest.fixture
def cases(class_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    rows = []
    for number, file in enumerate(sorted(class_folder.rglob("*.png")), 1):
        shutil.copy(file, path := f"images/{number:04}.png")
        rows.append({"path": path, "label": file.parent.name, "patient": f"{(number + 1) // 2:03}"})
    return pd.DataFrame(rows)


def test_the_manuals_examples_run(cases, tmp_path, monkeypatch):
    cases.to_csv("labels.csv", index=False)
    notebook = run_examples("python.md", tmp_path, monkeypatch)
    assert len(Run(notebook["run"]).read_split()) == len(notebook["known"]) < len(cases)
    assert Run(notebook["smoothed"]).read_recipe().method == "notebook:Smoothed"
    assert notebook["vectors"].index.tolist() == notebook["tuned"].index.tolist() == cases["path"].tolist()
    np.testing.assert_array_equal(notebook["tuned"], notebook["model"].embed("images"))
    page = html.unescape(
        re.fullmatch(r'<iframe sandbox [^<]*srcdoc="([^"]*)"></iframe>', notebook["report"]._repr_html_())[1]
    )
    assert page.replace('<base href="about:srcdoc">', "") == (notebook["run"] / "report/report.html").read_text("utf-8")


def test_a_local_class_trains_on_a_frame_with_a_frame_of_corrections(cases):
    batches = []

    class Counting(medlt.Method):
        def loss(self, features, batch):
            batches.append(len(features))
            return torch.nn.functional.cross_entropy(self.classifier(features), batch.labels)

    verdicts = pd.DataFrame({"id": [f"{number:04}" for number in range(1, 11)], "verdict": "exclude"})
    run = Run(train_tiny(cases, "run", method=Counting, corrections=verdicts))
    assert batches and run.read_recipe().method.endswith(".Counting")
    assert not run.read_split().query("split != 'test'")["id"].isin(verdicts["id"]).any()
    assert medlt.inspect(cases, settings=TINY)["classes"] == cases["label"].value_counts().to_dict()
    with pytest.raises(medlt.MedltError, match="has been changed"):  # it may hold other variables now
        train_tiny(cases, "run", method=Counting, corrections=verdicts, resume=True)


def test_a_class_stands_for_itself_and_for_no_namesake():
    for task in TASKS:
        assert all(method_name(kind) == name for name, kind in methods_for(task).items())
    first, second = (type("Twin", (medlt.Method,), {}) for _ in range(2))
    assert all(find_method(method_name(kind)) is kind for kind in (first, second, first))
    with pytest.raises(medlt.MedltError, match="two with one name"):
        medlt.bench("demo", methods=[first, second], settings=TINY, device="cpu")
    with pytest.raises(medlt.MedltError, match="subclass of medlt"):
        medlt.train("demo", method=dict)


def test_embeddings_are_the_backbones_own(cases, tmp_path):
    from safetensors.torch import save_file

    network = build_backbone("test_resnet", (3, 32, 32)).eval()
    save_file({name: own.contiguous() for name, own in network.network.state_dict().items()}, "weights.safetensors")
    options = {"backbone": "test_resnet", "settings": {"weights": "weights.safetensors", "image.size": 32}}
    table, state = pd.DataFrame({"image": ["0090", "0003"]}), torch.get_rng_state()
    vectors = medlt.embed(table, data="images", device="cpu", **options)
    pixels = np.stack([Image.open(f"images/{name}.png") for name in table["image"]])
    with torch.no_grad():
        np.testing.assert_allclose(vectors, network(torch.tensor(pixels).permute(0, 3, 1, 2) / 255), atol=1e-5)
    assert vectors.index.tolist() == ["0090", "0003"] and torch.equal(state, torch.get_rng_state())
    with pytest.raises(medlt.MedltError, match="no such file"):
        medlt.embed(["images/0001.png", "gone.png"], device="cpu", **options)
    with pytest.raises(medlt.MedltError, match="frozen"):
        medlt.embed("images", run=tmp_path, **options)
