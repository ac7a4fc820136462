import pytest

from medlt.data.sources.demo import TABLE, demo_folder
from medlt.errors import MedltError
from tests.data.layouts_on_disk import files_of, load


def test_the_demo_is_long_tailed_grouped_and_marked_synthetic():
    manifest = load("demo")
    assert manifest.rows["label"].value_counts()[manifest.card.codes].tolist() == [500, 250, 130, 75, 45]
    assert manifest.rows["group"].duplicated().any() and manifest.rows.groupby("group")["label"].nunique().max() == 1
    assert manifest.card.synthetic and all(path.is_file() and "synthetic" in path.name for path in files_of(manifest))


def test_what_a_cache_cleaner_leaves_is_made_again_byte_for_byte(tmp_path, monkeypatch):
    first = demo_folder()
    (tmp_path / first.name / "images").mkdir(parents=True)
    monkeypatch.setenv("MEDLT_CACHE", str(tmp_path))
    second = demo_folder()
    assert second.parent == tmp_path
    for name in (TABLE, "images/synthetic-1000.png"):
        assert (second / name).read_bytes() == (first / name).read_bytes()


def test_the_demo_never_stands_in_for_the_users_data(tmp_path):
    with pytest.raises(MedltError, match="takes no --data"):
        load("demo", tmp_path)
