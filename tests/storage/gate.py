"""A proxy on loopback in front of a server, to count its requests and to refuse some."""

import gzip
import http.client
import json
import math
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from multiprocessing.managers import BaseManager
from urllib.parse import unquote

_OF_ONE_HOP = {"connection", "content-length", "expect", "transfer-encoding"}


@contextmanager
def gate_to(port):
    """In a process of its own, as pyarrow holds the GIL during some requests."""
    with _Manager(ctx=get_context("spawn")) as manager:
        yield manager.Gate(port)


class Gate(ThreadingHTTPServer):
    """It knows a request as "METHOD /path?query"."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind, self._requests = port, []
        self.refuse(None)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def endpoint(self):
        return f"127.0.0.1:{self.server_port}"

    def refuse(self, pattern, status=403, times=math.inf, after=""):
        """Requests that match `pattern`, once one has matched `after`."""
        self._pattern, self._status, self._times, self._after = pattern, status, times, after

    def taken(self):
        """The requests since this was last asked."""
        requests, self._requests = self._requests, []
        return requests

    def fault(self, request):
        self._requests.append(request)
        if self._after:
            self._after = "" if re.match(self._after, request) else self._after
        elif self._pattern and self._times and re.match(self._pattern, request):
            self._times -= 1
            return self._status
        return None

    def handle_error(self, *_):
        """A client may hang up once it has read enough."""

    def answer(self, method, path, headers, body):
        connection = http.client.HTTPConnection("127.0.0.1", self.behind, timeout=60)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()
        finally:
            connection.close()


class _Manager(BaseManager):
    pass


_Manager.register("Gate", Gate)


def refusal(status, path):
    """In the words of whichever store was asked."""
    if "/storage/v1/" in path:
        return status, {}, json.dumps({"error": {"code": status, "message": "No"}}).encode()
    code = {403: "AccessDenied", 503: "SlowDown"}.get(status, "Failed")
    body = f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode()
    return status, {"Content-Type": "application/xml", "x-ms-error-code": code}, body


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def relay(self):
        body, request = self._body(), f"{self.command} {unquote(self.path)}"
        if status := self.server.fault(request):
            status, headers, data = refusal(status, self.path)
            if self.command == "HEAD":  # whose answer has no body
                headers.pop("Content-Type", None)
        else:
            sent = {k: v for k, v in self.headers.items() if k.lower() not in _OF_ONE_HOP}
            status, headers, data = self.server.answer(self.command, self.path, sent, body)
        # Real GCS refuses a range that starts at the end, where its emulator sends nothing.
        if status == 206 and not data:
            status, headers, data = refusal(416, self.path)
        # It also unpacks an object that is stored with Content-Encoding: gzip, and ignores ranges.
        if "encoded" in request and "alt=media" in request and status < 300:
            data = self.server.answer(self.command, self.path, {}, b"")[2]
            status, headers, data = 200, {}, gzip.decompress(data)
        lengths = (value for key, value in headers.items() if key.lower() == "content-length")
        self.send_response_only(status)
        self.send_header("Content-Length", next(lengths, len(data)))
        for key, value in headers.items():
            if key.lower() not in _OF_ONE_HOP:
                self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = relay

    def handle_expect_100(self):
        """Azure's client aborts if a 100 and an error arrive together, as for an empty body."""
        return self.headers.get("Content-Length") == "0" or super().handle_expect_100()

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            body += self.rfile.read(size + 2)[:-2]
        while self.rfile.readline().strip():
            continue
        return body

    def log_message(self, *_):
        pass
