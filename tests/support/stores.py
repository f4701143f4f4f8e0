"""A real S3 server on loopback, and a proxy that makes it unreliable."""

import http.client
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .jobs import ROOT, started, wait_until

KEY, SECRET = "vidray-test", "a-secret-that-must-not-leak"


@dataclass
class S3:
    port: int
    checks_credentials: bool

    def options(self, port=None):
        return {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{port or self.port}"}

    def variables(self, port=None):
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL")
        return {**os.environ, **dict(zip(names, self.options(port).values(), strict=True))}

    @property
    def fs(self):
        import s3fs

        return s3fs.S3FileSystem(use_listings_cache=False, **self.options())


def free_ports(count):
    """Below the range that the system hands out, so that no other process takes one meanwhile."""
    ports = set()
    while len(ports) < count:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := random.SystemRandom().randrange(20_000, 32_000)))
            ports.add(port)
    return list(ports)


@contextmanager
def s3_server(folder):
    weed = shutil.which("weed", path=f"{ROOT}/.seaweedfs/bin{os.pathsep}{os.environ['PATH']}")
    assert weed or not os.environ.get("VIDRAY_REQUIRE_SEAWEEDFS"), "SeaweedFS is not installed"
    ports = free_ports(8)
    server = S3(ports[0], checks_credentials=bool(weed))
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", server.port]
    if weed:
        names = [f"{part}.port{grpc}" for part in ("s3", "master", "volume", "filer") for grpc in ("", ".grpc")]
        command = [weed, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-master.telemetry=false"]
        command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256", "-volume.max=0", "-volume.preStopSeconds=0"]
        command += ["-master.peers=none"]  # else it waits for an election
        command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]

    def is_ready():
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", server.port)).close()
            server.fs.makedirs("bucket", exist_ok=True)
            server.fs.pipe_file("bucket/ready", b"yes")
            return True

    with started(
        command, env=server.variables(), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as p:
        wait_until(is_ready, p)
        yield server


@contextmanager
def serving(handler):
    class Server(ThreadingHTTPServer):
        request_queue_size = 256  # with the usual 5, one of many connections at once waits a second

    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def answering(answer):
    """`answer` takes a request's path, and gives the status, the body and any headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, *headers = answer(self.path)
            self.send_response(status)
            for header in (("Content-Length", len(body)), *headers):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body * (self.command != "HEAD"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with serving(Handler) as port:
        yield f"http://127.0.0.1:{port}"


@contextmanager
def unreliable(port):
    """Answers 503 to a tenth of the requests, and cuts a twentieth after the store has acted on them."""
    with _relaying(port, random.Random(0).random) as (proxy_port, harm, _):
        yield proxy_port, harm


@contextmanager
def counting(port):
    """Gives the proxy's port, and the size of each body that it has fetched."""
    with _relaying(port, lambda: 0.5) as (proxy_port, _, fetched):
        yield proxy_port, fetched


@contextmanager
def switchable(port):
    """Gives the proxy's port, and an event. While that is set, it answers 503 to every request."""
    is_away = threading.Event()
    with _relaying(port, lambda: 0 if is_away.is_set() else 0.5) as (proxy_port, _, _):
        yield proxy_port, is_away


@contextmanager
def _relaying(port, draw):
    harm, fetched = [], []

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body, luck = self.rfile.read(int(self.headers.get("Content-Length", 0))), draw()
            if luck < 0.1:
                harm.append("503")
                data = b"<Error><Code>ServiceUnavailable</Code></Error>"
                status, headers = 503, [("Content-Length", len(data))]
            else:
                store = http.client.HTTPConnection("127.0.0.1", port)
                store.request(self.command, self.path, body, dict(self.headers))
                reply = store.getresponse()
                status, data = reply.status, reply.read()
                headers = [
                    (k, v) for k, v in reply.getheaders() if k.lower() not in ("transfer-encoding", "connection")
                ]
                headers += [("Content-Length", len(data))] * (not reply.getheader("Content-Length"))
                store.close()
                fetched.append(len(data))
            head = f"HTTP/1.1 {status} X\r\n" + "".join(f"{name}: {value}\r\n" for name, value in headers) + "\r\n"
            message = head.encode() + data * (self.command != "HEAD")
            if luck > 0.95:
                harm.append("cut")
                message, self.close_connection = message[: (len(head) + len(data) // 2) * bool(data)], True
            with suppress(OSError):
                self.wfile.write(message)

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    with serving(Proxy) as proxy_port:
        yield proxy_port, harm, fetched
