"""With no key, a request that a proxy passes on is refused."""

import grp
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest
from harness import detail_of, eventually, l3_json, serving

from benchmarks.servers import free_port
from l3_api import proxies

NGINX = """
daemon off; {workers} user nobody {group}; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {url}; proxy_http_version 1.1; }} }}
}}
"""
ASK = (
    "import sys, http.client as c; h = c.HTTPConnection(sys.argv[1]); h.request('GET', '/v1/jobs')"
)


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    with serving({"L3_HOME": str(tmp_path_factory.mktemp("keyless"))}, "--no-worker") as server:
        yield server


@pytest.mark.parametrize(
    "name", ["Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP"]
)
def test_a_proxys_header_is_refused(keyless, name):
    response = keyless.http.get("/v1/jobs", headers={name: "127.0.0.1"})
    assert "l3 keys create" in detail_of(response, 403)
    assert keyless.http.get("/healthz", headers={name: "127.0.0.1"}).status_code == 200


@pytest.mark.parametrize(("version", "status"), [(b"1.0", b"403"), (b"1.1", b"200")])
def test_the_http_version_of_an_older_nginx_is_refused(keyless, version, status):
    with socket.create_connection(("127.0.0.1", httpx.URL(keyless.url).port)) as connection:
        connection.sendall(b"GET /v1/jobs HTTP/%s\r\nHost: localhost\r\n\r\n" % version)
        assert connection.recv(12).split()[1] == status


@pytest.mark.parametrize(("program", "status"), [("haproxy", "403"), ("notebook", "200")])
def test_a_proxy_that_adds_nothing_is_known_by_its_process(keyless, tmp_path, program, status):
    (tmp_path / program).symlink_to(sys.executable)
    script, address = f"{ASK}; print(h.getresponse().status)", keyless.url.removeprefix("http://")
    command = [tmp_path / program, "-c", script, address]
    assert subprocess.check_output(command, text=True).strip() == status


def test_a_service_account_is_told_from_a_user():
    assert proxies._is_service_account(65534) == (os.geteuid() != 65534)
    assert not proxies._is_service_account(os.geteuid())


@pytest.mark.parametrize("reset", [False, True])
def test_a_caller_that_has_hung_up_is_not_taken_for_a_local_one(reset):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        caller = socket.create_connection(listener.getsockname())
        accepted, client = listener.accept()
        with accepted:
            asked = proxies._peer_is_proxy.__wrapped__
            assert not asked(0, client, listener.getsockname())
            if reset:
                accepted.send(b"unread")
            caller.close()
            assert asked(0, client, listener.getsockname())


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
@pytest.mark.parametrize("workers", ["master_process off;", ""])
def test_nginx_is_refused_until_there_is_a_key(tmp_path, workers):
    env, port = {"L3_HOME": str(tmp_path)}, free_port()
    group = grp.getgrgid(os.getegid()).gr_name

    def ask(**headers):
        assert nginx.poll() is None
        with suppress(httpx.ConnectError):
            return httpx.get(f"http://127.0.0.1:{port}/v1/jobs", headers=headers, trust_env=False)

    with serving(env, "--no-worker") as server:
        (folder := tmp_path / "nginx").mkdir()
        (folder / "conf").write_text(
            NGINX.format(workers=workers, group=group, port=port, url=server.url)
        )
        with subprocess.Popen(["nginx", "-e", "stderr", "-p", folder, "-c", "conf"]) as nginx:
            try:
                assert "proxy" in detail_of(eventually(ask), 403)
                assert server.http.get("/v1/jobs").status_code == 200
                key = l3_json("keys", "create", env=env)["key"]
                assert ask().status_code == 401
                assert ask(authorization=f"Bearer {key}").status_code == 200
            finally:
                nginx.terminate()
