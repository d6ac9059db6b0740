"""Redis over TLS, and an S3 store that is strict or refuses. Each is started here, on loopback."""

import base64
import hashlib
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchmarks.servers import Process, free_port
from l3.service.errors import StoreRefused, Unavailable
from l3.service.jobs.broker import Broker
from l3.service.runner.attempt import Deferred, Failed, outcome_of
from l3.service.storage.bucket import Bucket


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """It signs itself, and is for the address 127.0.0.1 alone. Its key lies beside it."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("tls")
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert"
    options += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", "req", *options.split()], cwd=folder, check=True, capture_output=True
    )
    return folder / "cert"


@pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed")
def test_rediss_checks_the_certificate_and_its_host_name(certificate):
    port, trusted = free_port(), f"ssl_ca_certs={certificate}"
    options = "--bind 127.0.0.1 --port 0 --tls-cert-file cert --tls-key-file key"
    command = ["redis-server", *options.split(), "--tls-auth-clients", "no", "--tls-port", port]
    expected = {
        f"127.0.0.1:{port}/0": False,
        f"127.0.0.1:{port}/0?ssl_cert_reqs=REQUIRED": False,
        f"127.0.0.1:{port}/0?{trusted}": True,
        f"localhost:{port}/0?{trusted}": False,
        f"localhost:{port}/0?{trusted}&ssl_check_hostname=false": True,
        f"localhost:{port}/0?ssl_cert_reqs=none": True,
    }
    with Process([*command, "--save", ""], certificate.with_name("log"), "Ready to accept"):
        found = {url: Broker(f"rediss://{url}", worker_here=False).reachable() for url in expected}
    assert found == expected


@contextmanager
def store(answer, certificate=None):
    """A bucket whose server gives each request the status and body that `answer` returns."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            status, body = answer(
                self.headers, self.rfile.read(int(self.headers["Content-Length"]))
            )
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body.encode())

        do_PUT = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_name("key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        try:
            yield Bucket("bucket", "", endpoint, "us-east-1", ("dummy", "dummy"))
        finally:
            server.shutdown()


def test_a_deletion_has_one_md5_and_no_other_checksum_each_time_it_is_sent():
    sent = []

    def answer(headers, body):
        md5 = base64.b64encode(hashlib.md5(body).digest()).decode()
        sent.append(headers.get_all("Content-MD5") == [md5] and "checksum" not in str(headers))
        return 503 if len(sent) == 1 else 200, "<DeleteResult/>"

    with store(answer) as bucket:
        bucket.delete(["a", "é\r&"])
    assert sent == [True, True]


@pytest.mark.parametrize("size", [1, 9 * 2**20], ids=["whole", "in parts"])
@pytest.mark.parametrize(
    ("status", "code", "outcome"),
    [
        (403, "AccessDenied", Failed),
        (404, "NoSuchBucket", Failed),
        (403, "QuotaExceeded", Deferred),
        (503, "SlowDown", Deferred),
    ],
)
def test_an_upload_is_tried_again_only_if_that_may_help(tmp_path, size, status, code, outcome):
    (tmp_path / "file").write_bytes(bytes(size))
    refusal = status, f"<Error><Code>{code}</Code></Error>"
    with store(lambda *_: refusal) as bucket, pytest.raises(Unavailable, match=code) as raised:
        bucket.put("file", tmp_path / "file")
    assert isinstance(outcome_of(raised.value), outcome)
    assert "127.0.0.1" not in str(raised.value)


def test_a_stores_certificate_is_checked(certificate):
    with store(None, certificate) as bucket, pytest.raises(StoreRefused, match="not trusted"):
        bucket.delete(["a"])
