"""tindra.hub, against a small hub of the test's own on this machine."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest

FETCH_AND_RUN = """
import sys, tindra
for name in sys.argv[1:]:
    try:
        print(tindra.InferenceSession(tindra.hub.fetch(*name.split())).run(None, {"x": 1})[0].sum())
    except tindra.Error as error:
        print(type(error).__name__, " ".join(str(error).split()))
"""


@pytest.fixture
def repos(make_model, tmp_path):
    model = onnx.load(make_model("(float x) => (float[300] y) { y = Add(x, w) }", w=np.ones(300, np.float32)))
    whole = model.SerializeToString()
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, location="weights.bin")
    split, weights = (tmp_path / "split.onnx").read_bytes(), (tmp_path / "weights.bin").read_bytes()
    return {
        "test/split": {"README.md": b"", "onnx/model.onnx": split, "onnx/weights.bin": weights},
        "test/several": {"a.onnx": whole, "b.onnx": whole},
        "test/none": {"model.safetensors": b""},
        "test/escaping": {"model.onnx": split.replace(b"weights.bin", b"../outs.bin")},
    }


@pytest.fixture
def fetch(repos, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            repo, _, name = path.removeprefix("/api/models").lstrip("/").partition("/resolve/main/")
            files = repos.get(repo.removesuffix("/tree/main"))
            listing = [{"type": "file", "path": each, "size": 1, "oid": "0"} for each in files or ()]
            body = None if files is None else files.get(name) if name else json.dumps(listing).encode()
            self.send_response(404 if body is None else 200)
            if body is None:
                self.send_header("X-Error-Code", "RepoNotFound" if files is None else "EntryNotFound")
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body or b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    def run(*names, offline=False):
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_OFFLINE": str(int(offline)),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | settings
        command = [sys.executable, "-c", FETCH_AND_RUN, *names]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield run
        server.shutdown()


def test_fetches_external_data_and_then_works_offline(fetch):
    assert fetch("test/split", "test/several b.onnx") == ["600.0", "600.0"]
    *cached, by_name, by_repo = fetch(
        "test/split", "test/several b.onnx", "test/several a.onnx", "test/none", offline=True
    )
    assert cached == ["600.0", "600.0"]
    assert "offline or unreachable, and a.onnx of test/several is not in the cache" in by_name
    assert "offline or unreachable" in by_repo


def test_says_what_is_wrong(fetch):
    expected = {
        "test/several": "has several models. Give one as filename: a.onnx, b.onnx",
        "test/several c.onnx": "has no file 'c.onnx'",
        "test/none": "has no ONNX model",
        "test/misspelt": "may be misspelt or private",
        "test/escaping": "outside its folder",
        "a/b/c model.onnx": "is not the name of a repo",
    }
    for message, line in zip(expected.values(), fetch(*expected), strict=True):
        assert message in line
