"""The console's HTTP server. Every path begins with the run's token."""

import hmac
import json
import re
import socket
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from rl_robot.config.errors import UserError
from rl_robot.workflows.console.desk import Desk

MAX_BODY_BYTES = 4096
MAX_CONNECTIONS = 32
IDLE_S = 10.0
PAGE = Path(__file__).with_name("page")
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
"""Any port, since a tunnel may have another. Any other name may be a rebound one."""
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingTCPServer):
    """Serves in the background from construction until `close`."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, desk: Desk, token: str, port: int) -> None:
        self.desk, self.token = desk, token
        self.files = {path.name: path for path in PAGE.iterdir() if path.suffix in TYPES}
        self.trusted: dict[Any, bool] = {}
        """The open connections, oldest first, and whether each has shown the token."""
        self.lock = threading.Lock()
        try:
            super().__init__(("127.0.0.1", port), Handler)
        except OSError as error:
            raise UserError(
                f"the console cannot listen on port {port} ({error.strerror}): "
                "choose another console.port, or 0 for a free one"
            ) from None
        self.port: int = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        with self.lock:
            for connection in list(self.trusted):
                self._drop(connection)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """When full, the oldest stranger makes room, so that nothing can lock out a stop."""
        with self.lock:
            if len(self.trusted) >= MAX_CONNECTIONS:
                self._drop(min(self.trusted, key=self.trusted.__getitem__))
            self.trusted[request] = False
        return True

    def shutdown_request(self, request: Any) -> None:
        with self.lock:
            self.trusted.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a page may go at any moment
            super().handle_error(request, client_address)

    def _drop(self, connection: socket.socket) -> None:
        del self.trusted[connection]
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version, timeout, disable_nagle_algorithm = "HTTP/1.1", IDLE_S, True

    def do_GET(self) -> None:
        desk = self.server.desk
        if (name := self._admit()) is None:
            return
        if name == "state":
            self._json(desk.state())
        elif name == "curve":
            self._json({"rows": desk.curve.rows()})
        elif name == "picture":
            self._send(desk.picture(), "image/jpeg")
        elif path := self.server.files.get(name or "index.html"):
            self._send(path.read_bytes(), f"{TYPES[path.suffix]}; charset=utf-8")
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such page")

    def do_POST(self) -> None:
        desk, length = self.server.desk, self.headers.get("Content-Length", "0")
        if (name := self._admit()) is None:
            return
        if not (act := {"stop": desk.stop, "decide": desk.decide, "drive": desk.drive}.get(name)):
            return self._refuse(HTTPStatus.NOT_FOUND, "there is no such action")
        if not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > MAX_BODY_BYTES:
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the request is too large")
        try:
            message = json.loads(self.rfile.read(int(length)) or "{}")
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            return self._refuse(HTTPStatus.BAD_REQUEST, "the request is not a JSON object")
        try:
            ok, text = act(message)
        except UserError as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        self._json({"ok": ok, "message": text})

    def log_message(self, format: str, *args: Any) -> None:
        """Requests hold the token, and come many times a second."""

    def _admit(self) -> str | None:
        """What the path names after the token, unless the request has been refused."""
        host = self.headers.get("Host", "")
        token, slash, name = self.path.partition("?")[0].removeprefix("/").partition("/")
        if not LOOPBACK.fullmatch(host):
            self._refuse(HTTPStatus.FORBIDDEN, "the console answers as 127.0.0.1 or localhost only")
        elif self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            self._refuse(HTTPStatus.FORBIDDEN, "the console takes no requests from other pages")
        elif not (hmac.compare_digest(token.encode(), self.server.token.encode()) and slash):
            self._refuse(
                HTTPStatus.FORBIDDEN, "wrong token: use the whole URL that the run printed"
            )
        else:
            with self.server.lock:
                if self.request in self.server.trusted:
                    self.server.trusted[self.request] = True
            return name
        return None

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._json({"ok": False, "message": message}, status)

    def _json(self, value: object, status: HTTPStatus = HTTPStatus.OK) -> None:
        self._send(json.dumps(value).encode(), "application/json", status)

    def _send(self, body: bytes, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        for key, value in {**HEADERS, "Content-Type": kind, "Content-Length": len(body)}.items():
            self.send_header(key, str(value))
        if status is not HTTPStatus.OK:  # its body may be unread
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)
