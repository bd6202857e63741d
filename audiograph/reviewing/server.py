"""Serving on the loopback address, to the one browser that was given the link."""

import errno
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flask import Flask, Response, abort, request
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from audiograph.runtime.errors import InputError

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 2**16
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # the token is in the address
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class QuietHandler(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: object) -> None:
        """Every line would hold the token."""


@contextmanager
def listening(port: int) -> Iterator[socket.socket]:
    """Port 0 is any free one."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise InputError(f"port={port} {cause}; choose another, or leave port out to get a free one") from None
    with listener:
        yield listener


def guard(app: Flask, port: int, token: str) -> None:
    """The token leads every path. A cookie would also be sent to the other servers on this machine."""
    hosts = {f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES

    @app.before_request
    def admit() -> None:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if host not in hosts or origin not in (None, f"http://{host}"):
            abort(403, "only the review's own page on this machine may ask")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "open the whole link that audiograph review printed; it is new each time")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response


def serve(build: Callable[[str], Flask], listener: socket.socket) -> tuple[BaseWSGIServer, str]:
    """A server that is ready to run, and its link. `build` makes the application under a path prefix."""
    token, port = secrets.token_hex(16), listener.getsockname()[1]
    guard(app := build(f"/{token}"), port, token)
    server = make_server(LOOPBACK, port, app, threaded=True, request_handler=QuietHandler, fd=listener.fileno())
    return server, f"http://{LOOPBACK}:{port}/{token}/"
