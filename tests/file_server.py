"""An HTTP server on the loopback address, for the tests of downloads."""

import contextlib
import hashlib
import http.server
import io
import os
import tarfile
import threading
from unittest import mock


def md5(content):
    return hashlib.md5(content).hexdigest()


def tar_of(members):
    """Return a gzipped tar file. A member is its bytes, or as a text the target of a link."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path[1:].partition("?")[0])
        if content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:-1] if len(self.server.requests) <= self.server.cuts else content)

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving(files, cuts=0):
    """Serve bytes by name at the server's `url`. The first `cuts` answers end too early."""
    with (
        http.server.HTTPServer(("127.0.0.1", 0), _Handler) as server,
        mock.patch.dict(os.environ, no_proxy="*"),
    ):
        server.files, server.cuts, server.requests = files, cuts, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield server
        finally:
            server.shutdown()
