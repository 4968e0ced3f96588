"""Revisions, private models and conversions, against a stand-in for the hub on loopback."""

import hashlib
import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from tests.helpers import command

pytestmark = pytest.mark.slow
FIRST, SECOND, CONVERTED, FORGED = (digit * 40 for digit in "1234")
TITLE, DATE = "Adding `safetensors` variant of this model", "2024-01-01T00:00:00.000Z"
ROUTE = re.compile(r"(?:/api/models)?/team/(\w+)(?:/(\w+))?(?:/([^/]+))?(?:/(.+))?")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        repo, kind, revision, file = ROUTE.fullmatch(urlsplit(self.path).path).groups()
        commit = hub.refs.get(revision := unquote(revision or "main"), revision)
        if repo == "private" or (repo == "gated" and kind == "resolve"):
            return self.send(b"", 401, {"X-Error-Code": "GatedRepo"} if repo == "gated" else {})
        if commit not in hub.commits:
            return self.send(b"", 404, {"X-Error-Code": "RevisionNotFound"})
        files = hub.commits[commit]
        ids = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
        if kind == "resolve":
            return self.send(files[file], 200, {"X-Repo-Commit": commit, "ETag": ids[file]})
        request = {"title": TITLE, "createdAt": DATE, "status": "open", "isPullRequest": True}
        request["repo"] = {"name": f"team/{repo}", "type": "model"}
        requests = [request | {"num": n, "author": {"name": by}} for n, by in hub.requests]
        entry = {"authors": [], "date": DATE, "title": "", "message": ""}
        answers = {
            "tree": [
                {"type": "file", "path": n, "size": len(files[n]), "oid": ids[n]} for n in ids
            ],
            "discussions": {"count": len(requests), "start": 0, "discussions": requests},
            "commits": [entry | {"id": id} for id in (commit, FIRST)],
        }
        about = {"id": f"team/{repo}", "sha": commit, "private": False}
        return self.send(json.dumps(answers.get(kind, about)).encode(), 200, {})

    do_HEAD = do_GET

    def send(self, body, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(small_model):
    files = {path.name: path.read_bytes() for path in small_model.iterdir()}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.commits = {FIRST: files, SECOND: dict(files)}
        server.refs, server.requests = {"main": FIRST, "v2": SECOND}, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def factsum(hub, tmp_path):
    """Runs a command that knows only this hub, and gives its status and all that it printed."""
    (tmp_path / "terms.txt").write_text("aspirin\n")
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }

    def run(*words, **variables):
        options = {"env": environment | variables, "cwd": tmp_path, "text": True}
        done = subprocess.run(command(*words), capture_output=True, **options)
        return done.returncode, done.stdout + done.stderr

    return run


def test_a_run_records_its_commit_and_resumes_after_main_moves(
    hub, factsum, prepared, small_config, tmp_path
):
    (tmp_path / "small.json").write_text(json.dumps(small_config | {"steps": 1}))

    def train(model, *flags, run="run"):
        words = "--data", prepared, "--workdir", run, "--config=small.json"
        return factsum("train", *words, f"--config.model={model}", *flags)

    def commit(run="run"):
        return json.loads((tmp_path / run / "run.json").read_text())["commit"]

    assert (train("team/model")[0], commit()) == (0, FIRST)
    hub.refs["main"] = SECOND
    assert (train("team/model")[0], commit()) == (0, FIRST)
    assert train(f"team/model@{FIRST}")[0] == 0
    assert "a different run" in train("team/model@v2")[1]

    assert factsum("fetch", "--config.model=team/model@v2", "--ner=terms.txt", "--out=kit")[0] == 0
    assert (train("team/model@v2", "--offline=kit", run="other")[0], commit("other")) == (0, SECOND)


@pytest.mark.parametrize(
    ("model", "message"),
    [("team/private", "HF_TOKEN"), ("team/gated", "HF_TOKEN"), ("team/model@v9", "no revision")],
)
def test_a_model_that_the_hub_refuses_is_given_its_cure(factsum, model, message):
    status, said = factsum("fetch", f"--config.model={model}", "--out=kit")
    assert (status, message in said) == (2, True), said


def test_pickled_weights_give_way_to_the_hubs_own_conversion(hub, factsum, tmp_path):
    weights = hub.commits[FIRST].pop("model.safetensors")
    hub.commits[FIRST]["pytorch_model.bin"] = b"a pickle"
    hub.commits |= {CONVERTED: {"model.safetensors": weights}, FORGED: {"model.safetensors": b"?"}}
    hub.refs |= {"refs/pr/1": FORGED, "refs/pr/2": CONVERTED}

    def fetch(out, **variables):
        words = "fetch", "--config.model=team/model", "--ner=terms.txt", f"--out={out}"
        return factsum(*words, XDG_CACHE_HOME=str(tmp_path / "cache"), **variables)

    hub.requests = [(1, "a-stranger")]
    assert "never read" in fetch("none")[1]
    hub.requests += [(2, "SFconvertbot")]
    for out, variables in ("kit", {}), ("from-the-cache", {"HF_HUB_OFFLINE": "1"}):
        status, said = fetch(out, **variables)
        assert status == 0, said
        assert next((tmp_path / out).rglob("model.safetensors")).read_bytes() == weights
    assert not list(tmp_path.rglob("*.bin"))
