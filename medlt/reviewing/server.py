"""The server behind the page. It answers this computer only, and only those who hold its link."""

import errno
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from medlt.errors import MedltError
from medlt.reviewing.api import case_routes, image_routes
from medlt.reviewing.casebook import Casebook
from medlt.reviewing.neighbours import Neighbours
from medlt.reviewing.verdicts import Verdicts

_LOOPBACK = "127.0.0.1"
_PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}  # Windows guesses these wrongly
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",  # patients' images stay out of the browser's cache on disk
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",  # a whole Referer would hold the token
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(book: Casebook, verdicts: Verdicts, port: int = 0) -> Iterator[str]:
    """Yield the page's link. The server has a thread of its own, so a notebook's event loop is no obstacle."""
    token, neighbours = secrets.token_urlsafe(24), Neighbours(book)
    app = _guarded(_app(book, verdicts, neighbours), token)
    # uvicorn's access log and its trace level both print the path, which holds the token.
    config = uvicorn.Config(app, log_config=None, log_level="warning", access_log=False, ws="none", lifespan="off")
    server = uvicorn.Server(config)
    with _listening(port) as listener:
        link = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield link
        finally:
            server.should_exit = True
            thread.join()
            neighbours.stop()


def _listening(port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise MedltError(f"--port: expected a number from 1 to 65535, found {port}.")
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = "is in use, perhaps by another review" if error.errno == errno.EADDRINUSE else "cannot be opened"
        raise MedltError(f"--port {port} {cause}. Choose another, or leave out --port to take a free one.") from error


def _app(book: Casebook, verdicts: Verdicts, neighbours: Neighbours) -> FastAPI:
    # FastAPI would report requests and errors, with reviewers' names and images' paths, to the process's OpenTelemetry.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    app.include_router(case_routes(book, verdicts, neighbours), prefix="/api")
    app.include_router(image_routes(book), prefix="/api")
    files = {file.name: file for file in _PAGE.iterdir() if file.suffix in _MEDIA_TYPES}

    @app.get("/")
    @app.get("/{name}")
    def page(name: str = "index.html") -> Response:
        if name not in files:
            return Response(status_code=404)
        return Response(files[name].read_bytes(), media_type=_MEDIA_TYPES[files[name].suffix])

    @app.exception_handler(MedltError)
    def explain(_request: Request, error: MedltError) -> Response:
        return JSONResponse({"error": str(error).encode(errors="backslashreplace").decode()}, 400)

    @app.exception_handler(RequestValidationError)
    def explain_invalid(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return explain(request, MedltError(f"The {first['loc'][-1]} is not valid: {first['msg']}."))

    return app


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Check each request and take the token out of it, so that nothing which instruments `app` can record it."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *((k.encode(), v.encode()) for k, v in _HEADERS.items())]
            await send(message)

        if refusal := _refusal(Request(scope), token):
            return await PlainTextResponse(refusal, 403)(scope, receive, send_with_headers)
        path = scope["path"].removeprefix(f"/{token}")
        answer = app if path else RedirectResponse(f"/{token}/")
        return await answer({**scope, "path": path, "raw_path": path.encode()}, receive, send_with_headers)

    return guarded


def _refusal(request: Request, token: str) -> str:
    """Another site can aim a browser at this port, but not with this Host, this Origin and the token."""
    host = request.headers.get("host", "")
    if host.partition(":")[0] not in (_LOOPBACK, "localhost"):  # any port, so that SSH may forward it
        return f"This page answers at {_LOOPBACK} only."
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return "This page does not answer other sites."
    offered = request.scope["path"].removeprefix("/").partition("/")[0]
    if not secrets.compare_digest(offered.encode(errors="replace"), token.encode()):
        return "This link is incomplete or out of date. Open the whole link that 'medlt review' printed last."
    return ""
