"""A loopback HTTP server that acts as a receiver and records each request."""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.servers import wait_until


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes
    arrival_time: float  # Unix time.
    status: int | None = None  # None until the response is sent.

    @property
    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:  # The sender was killed.
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        post = Post(self.path, headers, body, time.time())
        self.server.collector.posts.append(post)
        response = self.server.collector.get_response(post)
        post.status, headers, *body = response if isinstance(response, tuple) else (response, {})
        content = b"".join(body)
        self.send_response(post.status)
        for name, value in {"Content-Length": str(len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, collector):
        super().__init__(("127.0.0.1", collector.port), _Handler)
        self.collector = collector
        self.connections = set()

    def process_request(self, request, client_address):
        self.connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        self.connections.discard(request)
        super().shutdown_request(request)

    def handle_error(self, *_):
        """Ignore disconnects: tests kill senders in the middle of requests."""


class Collector:
    """Runs on threads. `get_response(post)` returns a status, or (status, headers[, body])."""

    def __init__(self, tls=None):
        self.posts = []
        self.get_response = lambda post: 200
        self.port = 0
        self._tls = tls
        self._server = None

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/hook"

    @property
    def events(self):
        """The bodies that were accepted, in order of arrival and with any repeats."""
        return [post.json for post in list(self.posts) if 200 <= (post.status or 0) < 300]

    def wait_for_events(self, count, seconds=120):
        wait_until(lambda: len(self.events) >= count, f"{count} events at the webhook", seconds)
        return self.events

    def start(self):
        """A restart binds the same port."""
        self._server = _Server(self)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()
            for connection in list(server.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@pytest.fixture
def webhook():
    with Collector() as collector:
        yield collector
