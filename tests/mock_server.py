"""An HTTP server on loopback whose replies a test scripts."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, **choice):
    message = {"role": "assistant", "content": content}
    usage = {"prompt_tokens": 7, "completion_tokens": 3}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"} | choice], "usage": usage}, {}


@contextmanager
def mock_server(respond):
    """`respond(request)` gives a status, a body and headers. Yields the address and the requests so far."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            requests.append(self)
            status, body, headers = respond(self)
            kind, data = (
                ("text/html", body) if isinstance(body, bytes) else ("application/json", json.dumps(body).encode())
            )
            self.send_response(status)
            for name, value in ({"Content-Type": kind, "Content-Length": len(data)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data)

        do_POST = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
