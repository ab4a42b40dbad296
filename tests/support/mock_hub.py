"""A Hugging Face hub on the loopback interface, which misbehaves on request."""

import contextlib
import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PAGE_SIZE = 3  # small, so that most listings take several pages


@dataclass
class Request:
    path: str
    token: str | None
    offset: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.asked = Request(unquote(urlsplit(self.path).path), self.headers.get("Authorization"), offset)
        with contextlib.suppress(ConnectionError):
            self.server.hub.serve(self)

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None, cut=None):
        """With `cut`, sends only that many bytes of the body and then closes the connection."""
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:cut])
        self.close_connection = cut is not None

    def reply_with_file(self, content, cut=None):
        start = self.asked.offset
        headers = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"} if start else {}
        self.reply(206 if start else 200, content[start:], headers, cut)


class MockHub:
    """Serves `files`, a dict of path to bytes, as the repository org/model."""

    def __init__(self, tls=None):
        self.files = {}
        self.overrides = {}  # path: fields of its entry in the listing
        self.requests = []
        self.faults = []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.hub = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def fault(self, fragment, action, times=1):
        """The next requests whose path holds `fragment` are answered by action(handler)."""
        self.faults += [(fragment, action)] * times

    @property
    def downloads(self):
        """(path, offset) of each request for a file."""
        return [(r.path.split("/", 5)[5], r.offset) for r in self.requests if "/resolve/" in r.path]

    def serve(self, handler):
        path = handler.asked.path
        self.requests.append(handler.asked)
        if fault := next((fault for fault in self.faults if fault[0] in path), None):
            self.faults.remove(fault)
            return fault[1](handler)
        entries = [self.describe(name) for name in self.files]
        commit = hashlib.sha1(json.dumps(entries).encode()).hexdigest()
        name = path.removeprefix(f"/org/model/resolve/{commit}/")
        if path in ("/api/models/org/model/revision/main", "/api/models/org/model/revision/v2"):
            return handler.reply(200, json.dumps({"sha": commit}).encode())
        if path == f"/api/models/org/model/tree/{commit}":
            start = int(parse_qs(urlsplit(handler.path).query).get("cursor", [0])[0])
            end = start + PAGE_SIZE
            link = {"Link": f'<{self.url}{path}?cursor={end}>; rel="next"'} if end < len(entries) else {}
            return handler.reply(200, json.dumps(entries[start:end]).encode(), link)
        return handler.reply_with_file(self.files[name]) if name in self.files else handler.reply(404)

    def describe(self, name):
        content = self.files[name]
        blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
        entry = {"type": "file", "path": name, "size": len(content), "oid": blob}
        if name.endswith((".gguf", ".safetensors")):
            entry |= {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(content).hexdigest()}}
        return entry | self.overrides.get(name, {})
