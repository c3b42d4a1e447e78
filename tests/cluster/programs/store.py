"""Runs in a pod: serves the files in /files, and refuses the test's S3 key, as a store does a wrong one."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

REFUSAL = b"<Error><Code>InvalidAccessKeyId</Code></Error>"


class Store(SimpleHTTPRequestHandler):
    def send_head(self):
        if "from-the-secret" not in self.headers.get("Authorization", ""):
            return super().send_head()
        self.send_response(403)
        self.send_header("Content-Length", str(len(REFUSAL)))
        self.end_headers()
        self.wfile.write(REFUSAL if self.command == "GET" else b"")
        return None


ThreadingHTTPServer(("", 8000), partial(Store, directory="/files")).serve_forever()
