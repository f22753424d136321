"""Audit a model behind HTTP: python examples/http_model.py

cpfe_ray calls `predict_proba` with many texts at once. Batching and retries are the client's job.
From the command, with MODEL_URL set: model=examples.http_model:Client
"""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files

import urllib3

import cpfe_ray


class Client:
    classes_ = ("negative", "positive")

    def __init__(self) -> None:
        self._url = os.environ["MODEL_URL"]
        # Scores are cached only if there is a `revision`: set it to the served model's version.
        retries = urllib3.Retry(5, backoff_factor=0.2, status_forcelist=[503], allowed_methods=None)
        self._http = urllib3.PoolManager(retries=retries, timeout=60)

    def predict_proba(self, texts: list[str]) -> list[list[float]]:
        probs = []
        for start in range(0, len(texts), 32):
            probs += self._http.request("POST", self._url, json=texts[start : start + 32]).json()
        return probs


class Service(BaseHTTPRequestHandler):
    """A stand-in for your service, which counts negations and is busy at every third request."""

    requests = 0

    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        Service.requests += 1
        self.send_response(503 if Service.requests % 3 == 0 else 200)
        self.end_headers()
        negations = [sum(map(text.lower().split().count, ("no", "not", "never"))) for text in texts]
        positive = [0.6 / (1 + count) for count in negations]
        self.wfile.write(json.dumps([[1 - p, p] for p in positive]).encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ["MODEL_URL"] = f"http://127.0.0.1:{server.server_port}"
        texts = files("cpfe_ray") / "demo" / "texts"
        platforms = {name: texts / f"{name}.csv" for name in ("films", "chat")}
        print(cpfe_ray.audit(platforms, reference="films", model=Client(), output="reports"))
