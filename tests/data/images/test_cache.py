import multiprocessing
import os
import signal
import sys
from types import SimpleNamespace

import monai
import numpy as np
import pytest
import torch

from medlt.data.images import cache
from medlt.errors import MedltError
from medlt.recipe.image_settings import ImageSettings
from tests.data.images.made_images import noise, noise_pictures, read, source, write_picture

forking = pytest.mark.skipif(sys.platform != "linux", reason="forks, to spare each process the import of torch")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MEDLT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def paths(tmp_path):
    return noise_pictures(tmp_path / "data", range(12))


@pytest.fixture
def decoded(monkeypatch, tmp_path):
    """Returns the paths that any process has decoded since the last call."""
    log, original = tmp_path / "decoded.txt", cache.read_with_hashes

    def logged(source, settings):
        with log.open("a") as file:
            file.write(source.paths[0] + "\n")
        return original(source, settings)

    def since_last_call():
        lines = log.read_text().splitlines()
        log.write_text("")
        return sorted(lines)

    log.touch()
    monkeypatch.setattr(cache, "read_with_hashes", logged)
    return since_last_call


def build(paths, **settings):
    images = cache.ImageCache(paths[0].parent, [source(path) for path in paths])
    images.read_headers()
    return images.decode(ImageSettings(**{"size": 16, "channels": 3, "spatial_dims": 2} | settings))[0]


def assert_correct(paths):
    assert np.array_equal(build(paths)[:], [read(path) for path in paths])


def test_a_batch_is_one_plain_tensor(paths):
    images = build(paths)
    batch = images[np.array([7, 0, 7])]
    assert isinstance(images, monai.data.Dataset) and type(batch) is torch.Tensor and batch.dtype == torch.uint8
    assert np.array_equal(batch, [read(paths[index]) for index in (7, 0, 7)])
    assert (len(images), images.shape, images.nbytes) == (12, (12, 3, 16, 16), 12 * 3 * 16 * 16)


def test_only_new_and_changed_images_are_decoded(paths, decoded):
    build(paths[:10])
    decoded()
    assert_correct(paths[9::-1])
    assert decoded() == []
    write_picture(paths[3], noise(16, 16, 3, seed=99))
    assert_correct(paths)
    assert decoded() == sorted(map(str, [paths[3], *paths[10:]]))


def test_a_change_that_keeps_size_and_modification_time_is_seen(tmp_path):
    path = write_picture(tmp_path / "data" / "a.bmp", noise(16, 16, 3))
    before = path.stat()
    build([path])
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # a file system's clock may tick slowly
        write_picture(path, noise(16, 16, 3, seed=1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_correct([path])


def test_a_changed_slice_changes_its_volume(tmp_path):
    volume = tmp_path / "data" / "volume"
    slices = noise_pictures(volume, range(4))
    build([volume], spatial_dims=3, volume_size=16)
    write_picture(slices[2], np.zeros((16, 16, 3), np.uint8))
    assert np.array_equal(build([volume], spatial_dims=3, volume_size=16)[0], read(volume))


def test_other_settings_get_other_pixels(paths):
    build(paths)
    assert np.array_equal(build(paths, size=20, channels=1)[3], read(paths[3], size=20, channels=1))


def test_superseded_pixels_do_not_pile_up_and_a_running_reader_keeps_its_own(paths, folder):
    reader = build(paths)
    before = reader[:].clone()
    for turn in range(1, 6):
        noise_pictures(paths[0].parent, range(100 * turn, 100 * turn + 2 * turn))
        assert_correct(paths)
    assert sum(path.stat().st_size for path in folder.rglob("*.pixels")) <= 1.5 * reader.nbytes
    assert torch.equal(reader[:], before)


def test_caches_unused_for_a_month_are_removed(paths, folder, tmp_path):
    build(noise_pictures(tmp_path / "other", range(2)))
    build(paths, size=20)
    for journal in folder.rglob("*.jsonl"):
        os.utime(journal, (0, 0))
    build(paths, size=24)
    build(paths)
    assert sorted(path.stat().st_size for path in folder.rglob("*.pixels")) == [36 * 16**2, 36 * 24**2]


@pytest.mark.parametrize("pattern", ["*.pixels", "index.jsonl", "headers.jsonl"])
@pytest.mark.parametrize("kept", [None, 0, 0.55, 0.999])
def test_a_cache_file_cut_short_or_deleted_is_made_good(paths, folder, pattern, kept):
    build(paths)
    (path,) = folder.rglob(pattern)
    path.unlink() if kept is None else os.truncate(path, int(path.stat().st_size * kept))
    assert_correct(paths[::-1])
    assert_correct(paths)


def test_damaged_pixels_are_noticed_and_only_they_are_decoded_again(paths, folder, decoded, capsys):
    build(paths)
    decoded()
    with next(folder.rglob("*.pixels")).open("r+b") as file:
        file.seek(5 * 768 - 10)
        file.write(bytes(20))
    assert_correct(paths)
    assert "2 cached images were damaged" in capsys.readouterr().err
    assert_correct(paths)
    assert decoded() == sorted(map(str, paths[4:6]))


@pytest.mark.parametrize(
    ("name", "old", "new"), [("index.jsonl", b", 3, ", b", 4, "), ("headers.jsonl", b"[16, 16]", b"[4, 4, 4]")]
)
def test_a_journal_that_is_changed_but_still_parses_is_made_good(paths, folder, name, old, new):
    build(paths)
    (journal,) = folder.rglob(name)
    assert old in journal.read_bytes()
    journal.write_bytes(journal.read_bytes().replace(old, new))
    assert_correct(paths)


def test_a_deleted_images_pixels_are_erased_at_the_next_use(paths, folder):
    pixels = build(paths)[0].numpy().tobytes()
    paths[0].unlink()
    assert_correct(paths[1:])
    assert [pixels in path.read_bytes() for path in folder.rglob("*.pixels")] == [False]


@forking
def test_builders_at_once_decode_each_image_once(paths, decoded):
    builders = [multiprocessing.get_context("fork").Process(target=build, args=[paths]) for _ in range(3)]
    for builder in builders:
        builder.start()
    for builder in builders:
        builder.join()
    assert [builder.exitcode for builder in builders] == [0, 0, 0]
    assert_correct(paths)
    assert decoded() == sorted(map(str, paths))


@forking
def test_a_builder_killed_between_pixels_and_journal_leaves_its_finished_work(paths, decoded, monkeypatch):
    monkeypatch.setattr(cache, "_IMAGES_PER_WRITE", 4)

    def killed_halfway():
        add = cache.Journal.add

        def add_or_die(journal, entries):
            if journal.path.name == "index.jsonl" and len(journal.entries) > 4:
                os.kill(os.getpid(), signal.SIGKILL)
            add(journal, entries)

        cache.Journal.add = add_or_die
        build(paths)

    builder = multiprocessing.get_context("fork").Process(target=killed_halfway)
    builder.start()
    builder.join()
    assert builder.exitcode == -signal.SIGKILL
    decoded()
    assert_correct(paths[::-1])
    assert decoded() == sorted(map(str, paths[4:]))


def test_a_full_or_unusable_disk_names_the_variable(paths, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=100))
    with pytest.raises(MedltError, match="MEDLT_CACHE to a larger disk"):
        build(paths)
    monkeypatch.setenv("MEDLT_CACHE", str(paths[0]))
    with pytest.raises(MedltError, match="Cannot write the image cache"):
        build(paths)
