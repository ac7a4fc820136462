"""What a recipe names can change under it: a user's code, a corrections file, a file of weights."""

import sys

import pytest

import medlt
from medlt.run.folder import Run
from tests.support import TINY, train_tiny

METHOD = "import medlt\nfrom lab_helper import weight\n\nclass Own(medlt.Method):\n    summary = 'one'\n"


@pytest.mark.parametrize("edited", ["lab_own.py", "lab_helper.py"])
def test_a_grid_never_returns_the_figures_of_a_method_that_has_since_been_edited(
    edited, class_folder, tmp_path, monkeypatch
):
    (tmp_path / "lab_own.py").write_text(METHOD)
    (tmp_path / "lab_helper.py").write_text("def weight():\n    return 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("lab_own", "lab_helper"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    options = {"methods": "lab_own:Own", "seeds": 1, "settings": TINY | {"epochs": 1}, "out": tmp_path / "grid"}
    medlt.bench(class_folder, **options)
    medlt.bench(class_folder, **options)
    with (tmp_path / edited).open("a") as file:
        file.write("POWER = 2\n")
    with pytest.raises(medlt.MedltError, match=r"(?s)lab_own:Own has been changed.*Delete that run"):
        medlt.bench(class_folder, **options)


def test_a_run_keeps_its_corrections_so_that_its_recipe_repeats_it(class_folder, tmp_path):
    (file := tmp_path / "verdicts.csv").write_text(
        "id,verdict,label\ncommon/common-1,exclude,\ncommon/common-2,exclude,\n"
    )
    run = train_tiny(class_folder, tmp_path / "run", {"epochs": 1}, corrections=file)
    assert train_tiny(class_folder, run, {"epochs": 1}, corrections=file, resume=True) == run
    file.write_text(file.read_text() + "".join(f"common/common-{n},exclude,\n" for n in range(3, 9)))
    again = medlt.train(class_folder, recipe=run / "recipe.yaml", out=tmp_path / "again")
    assert Run(again).read_split().equals(Run(run).read_split()) and len(Run(run).read_split()) < 104
    with pytest.raises(medlt.MedltError, match=r"verdicts\.csv has been changed"):
        train_tiny(class_folder, run, {"epochs": 1}, corrections=file, resume=True)


def test_a_job_script_resumes_though_its_recipe_file_has_gone(class_folder, tmp_path):
    (file := tmp_path / "mine.yaml").write_text("method: ce")
    run = train_tiny(class_folder, tmp_path / "run", {"epochs": 1}, recipe=file)
    file.unlink()
    assert train_tiny(class_folder, run, {"epochs": 1}, recipe=file, resume=True) == run
