"""A mock of a Confluent schema registry. `schemas` maps a path to its response."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def schema_registry():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["Authorization"]))
            known = server.schemas.get(self.path)
            missing = 404, {"error_code": 40403, "message": "Schema not found"}
            status, body = server.fault or ((200, known) if known else missing)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.schemas = {}
        server.requests, server.fault = [], None
        settings = {
            "url": f"http://127.0.0.1:{server.server_port}/",
            "username": "a",
            "password": "b",
        }
        server.settings = settings
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
