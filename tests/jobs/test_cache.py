import numpy as np
import pytest
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from tests.data.images.made_images import noise_pictures
from tests.data.images.test_cache import build

OURS = [
    f"features/{'a' * 32}.bin",
    f"features/{'b' * 32}/view",
    "contact-sheets/0123456789ab.png",
    "synthetic-demo-1/a.png",
]
THEIRS = ["images/holiday/a.png", "features/notes.bin", "contact-sheets/mine.png", "notes.txt"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MEDLT_CACHE", str(tmp_path / "cache"))
    for name in OURS + THEIRS:
        (tmp_path / "cache" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "cache" / name).write_bytes(bytes(100))
    return tmp_path / "cache"


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file() and path.stat().st_size}


def test_it_lists_sizes_and_data_and_clears_only_its_own(folder, tmp_path):
    build(noise_pictures(tmp_path / "[red]data", range(5)))
    before, listed = files_in(folder), medlt.cache()
    sizes = listed.groupby("kind")["bytes"].sum()
    assert sizes[["features", "contact sheets", "demo"]].tolist() == [200, 100, 100] and sizes["images"] > 5 * 768
    assert listed["data"][0] == str(tmp_path / "[red]data") and files_in(folder) == before
    assert "[red]data" in CliRunner().invoke(app, ["cache"]).output
    assert "Removed" in CliRunner().invoke(app, ["cache", "--clear"]).output
    assert files_in(folder) == set(THEIRS) and len(list((tmp_path / "[red]data").iterdir())) == 5
    assert "is empty" in CliRunner().invoke(app, ["cache"]).output


def test_what_a_running_job_needs_is_left_until_it_ends(folder, tmp_path):
    build(noise_pictures(tmp_path / "ended", range(2)))
    running = build(noise_pictures(tmp_path / "running", range(3))).subset(np.arange(2))
    cleared = medlt.cache(clear=True)
    removed = cleared[cleared["state"] == "removed"]
    assert removed[["kind", "data"]].to_numpy().tolist() == [
        ["images", str(tmp_path / "ended")],
        ["contact sheets", ""],
    ]
    assert len(list(folder.rglob("*.pixels"))) == 1 and (folder / OURS[0]).exists()
    del running
    assert set(medlt.cache(clear=True)["state"]) == {"removed"} and files_in(folder) == set(THEIRS)


def test_a_link_is_not_followed_and_a_missing_cache_is_not_made(folder, tmp_path, monkeypatch):
    (picture,) = noise_pictures(tmp_path / "elsewhere", [0])
    (folder / "images" / ("c" * 16)).symlink_to(picture.parent)
    medlt.cache(clear=True)
    assert picture.exists()
    monkeypatch.setenv("MEDLT_CACHE", str(tmp_path / "none"))
    assert medlt.cache(clear=True).empty and not (tmp_path / "none").exists()
