import os
import sys

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"  # no test downloads anything
if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["MEDLT_CACHE"] = str(tmp_path_factory.mktemp("cache"))  # one for each worker


@pytest.fixture(autouse=True)
def _independent_of_order(request):
    """A test inherits no random state from the last, and leaves the shared folders as it found them."""
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)
    names = [name for name in ("class_folder", "demo_run", "folds_run", "findings_run") if name in request.fixturenames]
    folders = [request.getfixturevalue(name) for name in names]

    def files():
        return {path: path.stat().st_mtime_ns for folder in folders for path in folder.rglob("[!.]*.*")}

    before = files()
    yield
    assert files() == before, "This test changed a folder that others share. Give it a copy."


@pytest.fixture(scope="session")
def class_folder(tmp_path_factory):
    """A folder per class, of synthetic pictures."""
    from tests.support import make_class_folder

    return make_class_folder(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    from tests.support import train_tiny

    return train_tiny("demo", tmp_path_factory.mktemp("runs") / "demo")


@pytest.fixture(scope="session")
def folds_run(tmp_path_factory):
    from tests.support import train_tiny

    return train_tiny("demo", tmp_path_factory.mktemp("runs") / "folds", method="ce", folds=3)


@pytest.fixture(scope="session")
def findings_run(tmp_path_factory):
    from tests.multi_label_data import make_multi_label_data
    from tests.support import train_tiny

    folder = tmp_path_factory.mktemp("findings")
    table = make_multi_label_data(folder / "data", unknown=0.05)
    return train_tiny(table, folder / "run", {"split.val": 0.25}, method="ce")
