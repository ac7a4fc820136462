import os

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"  # no test downloads anything


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["MEDLT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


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
