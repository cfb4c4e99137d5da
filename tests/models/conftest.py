"""Small checkpoints, and a Hugging Face Hub of our own on the loopback interface."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

COMMIT = "c0ffee" + "0" * 34


@pytest.fixture
def files():
    """A chat model in two shards, by file name."""
    shards = {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
    return {
        "config.json": b'{"model_type": "llama", "architectures": ["LlamaForCausalLM"]}',
        "generation_config.json": b'{"temperature": 0.6}',
        "tokenizer.json": b"{}",
        "tokenizer_config.json": b'{"chat_template": "{{ messages }}"}',
        "model.safetensors.index.json": json.dumps({"weight_map": shards}).encode(),
        shards["a"]: save({"a": np.ones((2, 3), np.float32)}),
        shards["b"]: save({"b": np.ones(500, np.float16)}),
    }


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos = {}  # repo id -> file name -> bytes
        self.refusals = {}  # a part of a path -> (status, the Hub's error code)
        self.paths = []
        self.fetched = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.paths.append(path)
        for part, (status, code) in self.server.refusals.items():
            if part in path:
                return self.answer(b"{}", status, {"X-Error-Code": code})
        owner, name, *rest = path.removeprefix("/api/models").strip("/").split("/")
        files = self.server.repos.get(f"{owner}/{name}")
        if files is None:  # the Hub does not tell a missing repo from a private one
            return self.answer(b"{}", 401, {"X-Error-Code": "RepoNotFound"})
        if not rest or rest[0] == "revision":
            return self.answer(json.dumps({"id": f"{owner}/{name}", "sha": COMMIT}).encode())
        if rest[0] == "tree":
            tree = [
                {"type": "file", "path": file, "size": len(data), "oid": digest(data)}
                for file, data in files.items()
                if "/" not in file or "recursive=true" in self.path.lower()
            ]
            return self.answer(json.dumps(tree).encode())
        file = "/".join(rest[2:])
        if self.command == "GET":
            self.server.fetched.append(file)
        return self.answer(files[file], 200, {"X-Repo-Commit": COMMIT, "ETag": digest(files[file])})

    do_HEAD = do_GET

    def answer(self, body, status=200, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def digest(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(monkeypatch, tmp_path, files):
    """Serves `files` as acme/chat, to a client with an empty cache and no token."""
    server = Hub()
    server.repos["acme/chat"] = files
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
