"""A small server on loopback that speaks OpenAI's chat API, and can be slow, busy, away or refusing."""

import base64
import io
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
from PIL import Image

from .stores import serving
from .videos import number_in


def numbers_shown(request):
    """Of the tests' frames in a request."""
    urls = [part["image_url"]["url"] for part in request["messages"][0]["content"] if part["type"] == "image_url"]
    return [number_in(np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))) for url in urls]


@contextmanager
def chat_server(seconds=0):
    """It answers with the numbers in the frames, unless `fault(numbers)` gives a status, or a choice of its own."""
    server = SimpleNamespace(
        requests=[], keys=set(), fault=lambda numbers: None, open=0, most_open=0, lists_models=True
    )
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200 if server.lists_models else 500, {"object": "list", "data": []})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                server.requests.append(request)
                server.keys.add(self.headers["Authorization"])
                server.open += 1
                server.most_open = max(server.most_open, server.open)
            time.sleep(seconds)
            with lock:
                server.open -= 1
            numbers = numbers_shown(request)
            fault = server.fault(numbers)
            if fault == "away":
                return
            if isinstance(fault, int):
                self.reply(fault, {"error": {"message": f"not with {self.headers['Authorization'][7:]}"}})
                return
            text, reason = fault or (f" frames {numbers}\n", "stop")
            self.reply(200, {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": reason}]})

        def reply(self, status, body):
            data = json.dumps(body).encode()
            self.send_response(status)
            for header in (("Content-Type", "application/json"), ("Content-Length", len(data)), ("Retry-After-Ms", 1)):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with serving(Handler) as port:
        server.url = f"http://127.0.0.1:{port}/v1"
        yield server
