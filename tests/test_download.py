"""Downloads from a loopback server."""

import gzip
import hashlib
import threading
import time
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bsnn_lib.datasets import download
from bsnn_lib.datasets.download import DataError, fetch

CONTENT = bytes(range(256)) * 40
SHA256 = hashlib.sha256(CONTENT).hexdigest()
FILES = {"good": gzip.compress(CONTENT), "cut": gzip.compress(CONTENT)[:-30], "wrong": gzip.compress(b"other")}


REQUESTS = Counter()


class Mirror(SimpleHTTPRequestHandler):
    """Under /FAULT-N/, the good file after N answers with that fault."""

    def do_GET(self):
        REQUESTS[folder := self.path.split("/")[1]] += 1
        fault, _, times = folder.partition("-")
        if not times or REQUESTS[folder] > int(times):
            self.path = "/good/set/digits.gz" if times else self.path
            super().do_GET()
        elif fault == "busy":
            self.send_error(503)
        elif fault == "stalled":
            time.sleep(1)
        elif fault != "silent":
            self.send_response(200)
            if fault == "dropped":
                self.send_header("Content-Length", str(len(FILES["good"])))
            self.end_headers()
            self.wfile.write(FILES["cut"])


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    for name, content in FILES.items():
        (tmp_path / name / "set").mkdir(parents=True)
        (tmp_path / name / "set" / "digits.gz").write_bytes(content)
    monkeypatch.setattr(download._download.retry, "sleep", lambda seconds: None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Mirror, directory=tmp_path)) as server:
        REQUESTS.clear()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield lambda name: f"http://127.0.0.1:{server.server_port}/{name}/set/"
        server.shutdown()


def test_a_download_moves_on_from_bad_mirrors_and_is_kept(mirror, tmp_path):
    assert (
        fetch("set", "digits.gz", SHA256, [mirror(name) for name in ("none", "cut", "wrong", "good")], None) == CONTENT
    )
    assert REQUESTS["none"] == 1
    assert [path.name for path in (tmp_path / "data" / "set").iterdir()] == ["digits.gz"]
    assert fetch("set", "digits.gz", SHA256, [], None) == CONTENT


@pytest.mark.parametrize("fault", ["busy", "dropped", "unmeasured", "silent"])
def test_a_download_is_tried_three_times(mirror, fault):
    with pytest.raises(DataError, match="could not download"):
        fetch("set", "digits.gz", SHA256, [mirror(f"{fault}-3")], None)
    assert fetch("set", "digits.gz", SHA256, [mirror(f"{fault}-2")], None) == CONTENT


def test_a_stalled_download_is_tried_again(mirror, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 0.5)
    assert fetch("set", "digits.gz", SHA256, [mirror("stalled-1")], None) == CONTENT


def test_a_failed_download_leaves_nothing_and_says_what_to_do(mirror, tmp_path):
    with pytest.raises(DataError, match=r"could not download digits\.gz.*--data-dir"):
        fetch("set", "digits.gz", SHA256, [mirror("cut"), mirror("wrong")], None)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("folder", "cause"), [("cut", "truncated"), ("wrong", "not the expected"), ("none", "No such")]
)
def test_a_bad_file_in_the_data_folder_is_refused_by_name(mirror, folder, cause):
    with pytest.raises(DataError, match=rf"digits\.gz.*{cause}"):
        fetch("set", "digits.gz", SHA256, [mirror("good")], folder)
