import io
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import medlt
from medlt.data.sources import fetching
from medlt.errors import MedltError
from medlt.jobs import download as downloading
from tests.data.layouts_on_disk import labels_of, load, make_isic_challenge

IMAGES, GROUPINGS = "ISIC2018_Task3_Training_Input.zip", "ISIC2018_Task3_Training_LesionGroupings.csv"


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        name, server = self.path.lstrip("/"), self.server
        if name not in server.files:
            return self.send_error(404)
        body, start = server.files[name], 0
        tag = f'"{hash(body)}"'
        if server.resumes and self.headers["If-Range"] == tag:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        server.requests.append((name, start))
        self.send_response(206 if start else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", len(body) - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        self.wfile.write(body[start : server.cuts.pop(name, None)])

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    truth = make_isic_challenge(folder, official=True)
    for part in list(folder.glob("ISIC*/")):
        shutil.make_archive(part, "zip", folder, part.name)
    return truth, {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def server(published, monkeypatch):
    """A local server, which also takes the place of the usual hosts."""
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.requests, server.cuts, server.resumes = dict(published[1]), [], {}, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloading, "_ADDRESSES", (f"{server.url}/moved/", f"{server.url}/"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("mirror", [True, False])
def test_a_download_shows_the_licence_is_ready_to_train_on_and_is_not_repeated(
    server, published, tmp_path, capsys, mirror
):
    folder = medlt.download("isic2018", out=tmp_path, mirror=server.url if mirror else None)
    manifest = load("isic2018", folder)
    assert labels_of(manifest) == published[0] and manifest.has_groups
    assert "CC BY-NC 4.0" in capsys.readouterr().out
    server.requests.clear()
    medlt.download("isic2018", out=tmp_path, mirror=server.url)
    assert server.requests == [] and not list(tmp_path.rglob("*.zip*"))


@pytest.mark.parametrize(("meanwhile", "start"), [("nothing", 1000), ("no ranges", 0), ("the file changes", 0)])
def test_a_broken_connection_is_resumed_where_that_is_sound(server, published, tmp_path, meanwhile, start):
    server.cuts[IMAGES] = 1000
    with pytest.raises(MedltError, match="run the same command again"):
        medlt.download("isic2018", out=tmp_path, mirror=server.url)
    server.resumes = meanwhile != "no ranges"
    if meanwhile == "the file changes":
        server.files[IMAGES] = b"new start" + server.files[IMAGES]
    server.requests.clear()
    assert labels_of(load("isic2018", medlt.download("isic2018", out=tmp_path, mirror=server.url))) == published[0]
    assert server.requests[0] == (IMAGES, start)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (IMAGES, b"<html>Sign in</html>", "not a sound archive"),
        (IMAGES, zipped(**{"ISIC_1.jpg": "pixels"}).replace(b"pixels", b"pixelz"), "CRC"),
        (IMAGES, zipped(**{"../../../outside.jpg": "pixels"}), "outside the target"),
        (IMAGES, zipped(**{"..\\outside.jpg": "pixels"}), "outside the target"),
        (IMAGES, zipped(readme="nothing here"), "expected it to hold"),
        (GROUPINGS, b"<html>Sign in</html>", "image,lesion_id"),
    ],
    ids=["a page", "a changed byte", "a path upwards", "a Windows path upwards", "no images", "a page for a table"],
)
def test_a_wrong_file_is_refused_and_leaves_nothing_in_the_way(server, published, tmp_path, name, content, cause):
    server.files[name] = content
    with pytest.raises(MedltError, match=cause):
        medlt.download("isic2018", out=tmp_path / "data", mirror=server.url)
    assert not list(tmp_path.rglob("*.jpg"))
    server.files[name] = published[1][name]
    assert labels_of(load("isic2018", medlt.download("isic2018", out=tmp_path / "data"))) == published[0]


def test_the_newer_bucket_is_tried_first():
    assert "//isic-archive." in downloading._ADDRESSES[0]


@pytest.mark.parametrize(
    "answer",
    [b"\xef\xbb\xbf\n<!DOCTYPE html><p>Moved", b"<?xml version='1.0'?><Error/>", b"Not here", b"", zipped(a="b")],
)
def test_whatever_the_first_address_sends_in_a_files_place_the_second_is_tried(server, published, tmp_path, answer):
    server.files |= {f"moved/{name}": answer for name in published[1]}
    manifest = load("isic2018", medlt.download("isic2018", out=tmp_path))
    assert labels_of(manifest) == published[0] and manifest.has_groups


def test_a_page_at_the_first_address_neither_loses_a_part_nor_blocks_an_absent_file(server, published, tmp_path):
    server.files |= {f"moved/{name}": b"<html>" for name in published[1]}
    del server.files[GROUPINGS]
    server.cuts[IMAGES] = 1000
    with pytest.raises(MedltError, match="run the same command again"):
        medlt.download("isic2018", out=tmp_path)
    medlt.download("isic2018", out=tmp_path)
    assert (IMAGES, 1000) in server.requests


def test_an_archive_that_lacks_labelled_images_is_reported(server, tmp_path):
    server.files[IMAGES] = zipped(**{"ISIC_0024306.jpg": "pixels"})
    with pytest.raises(MedltError, match="lacks 73 labelled images"):
        medlt.download("isic2018", out=tmp_path, mirror=server.url)


def test_only_files_that_can_be_done_without_may_be_absent(server, tmp_path, capsys):
    del server.files[GROUPINGS]
    medlt.download("isic2018", out=tmp_path / "first", mirror=server.url)
    assert "splits may leak" in capsys.readouterr().err
    del server.files[IMAGES]
    with pytest.raises(MedltError, match=r"answered 404.*--mirror"):
        medlt.download("isic2018", out=tmp_path / "second", mirror=server.url)


def test_the_size_limit_holds(server, tmp_path, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_BYTES", 100)
    with pytest.raises(MedltError, match="at most 100 bytes"):
        medlt.download("isic2018", out=tmp_path, mirror=server.url)


@pytest.mark.parametrize(
    ("dataset", "mirror", "advice"),
    [
        ("aptos2019", None, "kaggle.com"),
        ("octa500", None, "password"),
        ("isic", None, "Did you mean 'isic2018'"),
        ("isic2018", "a folder", "starts with https://"),
    ],
)
def test_what_cannot_be_downloaded_says_how_to_go_on(server, tmp_path, dataset, mirror, advice):
    with pytest.raises(MedltError, match=advice):
        medlt.download(dataset, out=tmp_path, mirror=mirror)
    assert not list(tmp_path.iterdir())
