"""Web servers and stores that do what their standards allow, and not what is usual."""

import http.client
import json
import re
from http.server import BaseHTTPRequestHandler

import pytest
from support.jobs import write_without_ray
from support.stores import answering, serving
from support.videos import encode

import vidray
from vidray.storage import location


def file_server(data, most_bytes=None, states_size=True, other_answers=lambda path: None):
    """A handler that serves the data at every path, and the list of how many bytes it sent each time."""
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            other = other_answers(self.path)
            body = data[int(asked[1]) : int(asked[2]) + 1][:most_bytes] if asked else other or data
            self.send_response(206 if asked else 200)
            if asked:
                size = len(data) if states_size else "*"
                self.send_header("Content-Range", f"bytes {asked[1]}-{int(asked[1]) + len(body) - 1}/{size}")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            if self.command != "HEAD":
                sent.append(self.wfile.write(body))

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    return Handler, sent


def frames_read(uri, **options):
    return sum(clip.num_real_frames for clip in vidray.read_video(uri, size=8, device="cpu", **options))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("states_size", [True, False])
def test_a_reply_may_be_shorter_than_the_range(states_size, tmp_path):
    data = encode(tmp_path / "a.mp4", frames=250, muxer_options={"movflags": "faststart"}).read_bytes()
    with serving(file_server(data, 10_000, states_size)[0]) as port:
        assert frames_read(f"http://127.0.0.1:{port}/a.mp4") == 250


def test_proxy_variables_are_followed(folder, monkeypatch):
    data, asked = (folder / "cat/0.mp4").read_bytes(), []
    with answering(lambda _: (200, data)) as web, answering(lambda path: asked.append(path) or (200, data)) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert frames_read(f"{web}/a.mp4") == 10
        assert asked == [f"{web}/a.mp4"]
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert frames_read(f"{web}/b.mp4") == 10
        assert len(asked) == 1


def test_the_hubs_file_system_fetches_no_byte_twice(tmp_path):
    data = encode(tmp_path / "a.avi", "rawvideo", frames=250).read_bytes()
    listing = json.dumps([{"type": "file", "path": "a.avi", "size": len(data), "oid": "1" * 40}]).encode()

    def describe(path):
        if path.startswith("/api/"):
            return listing if "/tree/" in path or "/paths-info/" in path else b'{"id": "some/videos"}'

    handler, sent = file_server(data, other_answers=describe)
    with serving(handler) as port:
        options = {"hf": {"endpoint": f"http://127.0.0.1:{port}", "token": False}}
        assert frames_read("hf://datasets/some/videos/a.avi", storage_option=options) == 250
    assert len(data) > 10e6
    assert sum(sent) < 1.01 * len(data)


def test_a_store_without_conditional_writes_can_be_the_output(s3, folder, monkeypatch):
    refusals = []

    class OldStore(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if "If-None-Match" in self.headers:
                refusals.append(self.path)
                status, data, headers = 501, b"<Error><Code>NotImplemented</Code></Error>", {}
            else:
                store = http.client.HTTPConnection("127.0.0.1", s3.port)
                store.request(self.command, self.path, body, dict(self.headers))
                reply = store.getresponse()
                status, data, headers = reply.status, reply.read(), dict(reply.getheaders())
                headers.pop("Transfer-Encoding", None)
                store.close()
            self.send_response_only(status)
            for header in ({"Content-Length": len(data)} | headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    monkeypatch.setattr(location, "_SETTLING_SECONDS", 0)
    with serving(OldStore) as port:
        dataset = write_without_ray(folder / "cat", "s3://bucket/old-store", size=8, storage_option=s3.options(port))
        assert len(dataset) == 5
        assert len(refusals) == 1
        lease = dataset._reader.location / "_job/lease/1.json"
        assert not lease.create(b"another job's")
