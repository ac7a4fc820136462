import os

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"  # no test downloads anything


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["MEDLT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
