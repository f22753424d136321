"""A hub on loopback that wants a token, and that can go down."""

import hashlib
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import peft
import pytest

from cpfe_ray.errors import JobError
from cpfe_ray.model.transformers import checkpoint
from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.load import load_tokenizer
from testkit.started import Started
from testkit.support import numbers
from tests.model.support import TEXTS, one_at_a_time, plain

TOKEN, COMMIT, MODEL = "hf_0123456789abcdef", "c0ffee" * 6 + "0123", "team/gated"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, body, headers = self.server, b"", {"X-Repo-Commit": COMMIT}
        server.requests += 1
        file = server.folder / self.path.rpartition("/")[2]
        if server.down_for:
            status, server.down_for = 503, server.down_for - 1
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, headers = 401, {"X-Error-Code": "GatedRepo"}
        elif "/resolve/" in self.path and file.is_file():
            status, body = 200, file.read_bytes()
            headers["ETag"] = hashlib.sha256(body).hexdigest()
        else:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tiny_model, monkeypatch, tmp_path):
    def new_machine(name):
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / name))
        load_tokenizer.cache_clear()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(folder=tiny_model(), down_for=0, requests=0, new_machine=new_machine)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        files = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", address)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        monkeypatch.setattr(checkpoint, "_RETRY_SECONDS", 0.6)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        new_machine("driver")
        yield server
        server.shutdown()


@pytest.fixture
def audit(cli, text_files, server):
    return lambda *more: cli(*text_files, f"model={MODEL}", "cluster=in_process", *more)


def test_in_an_outage_the_local_copy_serves_at_once_and_the_report_says_so(audit, server):
    online = audit().report
    server.new_machine("driver")
    server.down_for, server.requests = 10**6, 0
    outcome = audit("cache=another")
    assert numbers(outcome.report) == numbers(online)
    assert "this machine's copy was audited" in outcome.text
    assert server.requests <= 3  # for the card, the tokenizer and the weights


def test_in_an_outage_an_adapters_local_copy_serves_too(server, tmp_path):
    lora = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    peft.get_peft_model(plain(server.folder)[0], lora).save_pretrained(tmp_path / "adapter")
    server.folder = tmp_path / "adapter"
    online = Started(read_card(MODEL)).score(TEXTS).logits
    server.new_machine("driver")
    server.down_for = 10**6
    assert Started(read_card(MODEL)).score(TEXTS).logits == pytest.approx(online)


def test_without_a_copy_an_outage_is_retried_and_then_breaks_the_job(audit, server):
    server.down_for = 10**6
    outcome = audit()
    assert (outcome.code, "Traceback" in outcome.text) == (1, False)
    assert "the model hub cannot be reached (HTTP 503)" in outcome.text
    server.down_for = 1
    assert audit().code == 0


def test_the_drivers_token_reaches_a_worker_and_no_report(audit, server, monkeypatch, tmp_path):
    outcome, card = audit(), read_card(MODEL)
    stored = b"".join(f.read_bytes() for f in outcome.output.rglob("*.*") if f.is_file())
    assert TOKEN not in outcome.text + stored.decode("latin-1") + repr(card)
    monkeypatch.delenv("HF_TOKEN")
    server.new_machine("worker")
    logits = Started(pickle.loads(pickle.dumps(card))).score(TEXTS).logits
    assert logits == pytest.approx(one_at_a_time(server.folder, TEXTS), abs=1e-4)
    server.new_machine("stranger")
    refused = audit()
    assert (refused.code, "set HF_TOKEN" in refused.text) == (2, True)


def test_in_an_outage_a_workers_partial_copy_is_not_made_whole_with_defaults(server, tmp_path):
    card = read_card(MODEL)
    for file in tmp_path.glob("driver/*/snapshots/*/tokenizer*"):
        file.unlink()
    server.down_for = 10**6
    with pytest.raises(JobError, match="no whole copy"):
        load_tokenizer(card)
