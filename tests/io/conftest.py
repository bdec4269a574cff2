"""Servers on loopback, which no setting of this machine can lead a test away from."""

import logging
import os
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def offline(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("AWS_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(scope="session")
def _moto():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


class Bucket:
    def __init__(self, endpoint):
        import s3fs

        self.options = {"endpoint_url": endpoint, "key": "dummy-id", "secret": "dummy-secret"}
        self.system, self.name = s3fs.S3FileSystem(**self.options), uuid.uuid4().hex
        self.system.mkdir(self.name)
        self.url = f"s3://{self.name}"

    def put(self, objects):
        for key, data in objects.items():
            self.system.call_s3("put_object", Bucket=self.name, Key=key, Body=data)

    def contents(self):
        self.system.invalidate_cache()
        names = self.system.find(self.name)
        return {name.partition("/")[2]: self.system.cat_file(name) for name in names}


@pytest.fixture
def bucket(offline, _moto):
    return Bucket(_moto)


@pytest.fixture
def ftp(offline, tmp_path):
    """The URL, with a password, of a server of the folder `tmp_path / "served"`."""
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    class Handler(FTPHandler):
        authorizer, auth_failed_timeout = DummyAuthorizer(), 0.001

    (tmp_path / "served").mkdir()
    Handler.authorizer.add_user("ann", "hunter2", str(tmp_path / "served"), perm="elradfmw")
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    server, stop = FTPServer(("127.0.0.1", 0), Handler, IOLoop()), threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.02, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve)
    thread.start()
    yield f"ftp://ann:hunter2@127.0.0.1:{server.address[1]}"
    stop.set()
    thread.join()


@pytest.fixture
def web(offline):
    """Starts a server whose `answer(request)` gives (status, headers, body), and gives its URL."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = answer(self)
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *args):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
