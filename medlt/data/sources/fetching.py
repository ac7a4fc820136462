"""Fetching one file over HTTP, from where an earlier try stopped, and unpacking one archive safely."""

import re
import shutil
import stat
import zipfile
import zlib
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PureWindowsPath
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from medlt import console
from medlt.errors import MedltError

MAX_BYTES = 20 * 2**30  # of a file, and of an archive's contents
MAX_MEMBERS = 100_000
_MEBIBYTE = 2**20
_TIMEOUT = 60  # seconds of silence
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<")  # no archive or table starts like this
_RESUME = "What has arrived is kept: run the same command again to go on."


class NotServedError(MedltError):
    """The server answered that it does not give out this file."""


class WebPageError(MedltError):
    """The server sent a page in place of the file."""


class BrokenOffError(MedltError):
    """Part of the file has arrived, and the same server can give the rest."""


def fetch(url: str, target: Path) -> None:
    """`target` appears only once the number of bytes that the server announced has arrived."""
    partial, version = (target.with_name(f"{target.name}.{ending}") for ending in ("part", "version"))
    chunk = None
    try:
        with _open(url, partial, version) as response:
            stated = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            start, total = (
                (int(stated[1]), int(stated[2])) if stated and response.status == 206 else (0, response.length)
            )
            if start and start != _size(partial):
                partial.unlink(missing_ok=True)
                raise MedltError(f"{url}: the server sent the wrong part of the file. Run the same command again.")
            _require_room(url, (total or 0) - start, target.parent)
            chunk = response.read(_MEBIBYTE)
            if not start and _MARKUP.match(chunk):  # before anything is written over what an earlier try kept
                raise WebPageError(f"{url} sent a web page")
            with partial.open("ab" if start else "wb") as file:
                version.write_text(response.headers.get("ETag") or response.headers.get("Last-Modified") or "")
                with console.progress(f"{target.name} (MiB)", -(-(total or 0) // _MEBIBYTE)) as advance:
                    advance(start // _MEBIBYTE)
                    while chunk:
                        file.write(chunk)
                        _require_room(url, 0, target.parent, held=file.tell())
                        advance(1)
                        chunk = response.read(_MEBIBYTE)
    except HTTPError as error:
        kind = NotServedError if error.code in (403, 404, 410) else MedltError
        raise kind(f"{url}: the server answered {error.code} {error.reason}.") from error
    except (OSError, HTTPException, ValueError) as error:
        cause = f"Cannot fetch {url}: {getattr(error, 'reason', error)}."
        raise (MedltError(cause) if chunk is None else BrokenOffError(f"{cause} {_RESUME}")) from error
    if total is not None and _size(partial) != total:
        raise BrokenOffError(
            f"{url}: expected {total:,} bytes, but the connection ended at {_size(partial):,}. {_RESUME}"
        )
    partial.replace(target)
    version.unlink()


def _open(url: str, partial: Path, version: Path) -> HTTPResponse:
    if _size(partial):
        headers = {"Range": f"bytes={_size(partial)}-"}
        if version.is_file() and (seen := version.read_text()):
            headers["If-Range"] = seen  # a file that has changed since comes whole
        try:
            return urlopen(Request(url, headers=headers), timeout=_TIMEOUT)
        except HTTPError as error:
            if error.code != 416:  # the part is no shorter than the file, so it cannot be trusted
                raise
    return urlopen(url, timeout=_TIMEOUT)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _require_room(source: str | Path, needed: int, folder: Path, held: int = 0) -> None:
    if held + needed > MAX_BYTES:
        raise MedltError(f"{source}: expected at most {MAX_BYTES:,} bytes, found {held + needed:,} or more.")
    if needed > (free := shutil.disk_usage(folder).free):
        raise MedltError(f"{source} needs {needed:,} bytes, and {folder} has {free:,} free. Choose another --out.")


def unpack(archive: Path, folder: Path) -> None:
    """Unpack into a new `folder`, checking each file's CRC. An archive that is damaged or unsafe is deleted."""
    folder.mkdir()
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            if len(members) > MAX_MEMBERS:
                raise zipfile.BadZipFile(f"it holds more than {MAX_MEMBERS:,} files")
            for member in members:
                name = PureWindowsPath(member.filename)  # knows both separators, and drives
                if name.anchor or ".." in name.parts or stat.S_ISLNK(member.external_attr >> 16):
                    raise zipfile.BadZipFile(f"its entry '{member.filename}' could reach outside the target folder")
            _require_room(archive.name, sum(member.file_size for member in members), folder)
            with console.progress(f"Unpacking {archive.name}", len(members)) as advance:
                for member in members:
                    opened.extract(member, folder)
                    advance(1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # RuntimeError: it wants a password
        archive.unlink()
        raise MedltError(
            f"{archive.name} is not a sound archive: {error}. It was deleted; try again, or use another --mirror."
        ) from error
