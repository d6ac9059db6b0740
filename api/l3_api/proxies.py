"""Tells a request that a proxy passed on from one that began on this machine.

A proxy connects from loopback, and may add no header and rewrite `Host`, as nginx's plain
`proxy_pass` does. So on Linux the kernel is also asked who holds the connection's other end.
"""

import os
import pwd
import socket
import struct
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.types import Scope

Address = tuple[str, int]

_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-envoy-", "cf-connecting-ip")
_PROGRAMS = (
    *("nginx", "openresty", "haproxy", "apache2", "httpd", "lighttpd", "caddy", "traefik", "envoy"),
    *("socat", "stunnel", "rinetd", "systemd-socket-", "frpc", "ngrok", "cloudflared"),
)
"""The prefixes of known proxies' process names."""
_NO_LOGIN = ("nologin", "false")
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST, _LISTENING, _ANY = 4, 20, 1, 10, 2**32 - 1


class _Socket(NamedTuple):
    state: int
    user: int
    inode: int


def is_proxied(scope: Scope) -> bool:
    if scope["http_version"] == "1.0" or any(n.startswith(_HEADERS) for n in Headers(scope=scope)):
        return True
    client = scope["client"]
    return sys.platform == "linux" and _peer_is_proxy(id(client), client, scope["server"])


@lru_cache(maxsize=256)
def _peer_is_proxy(connection: int, client: Address, server: Address) -> bool:
    """Say whether a proxy holds the other end of a loopback connection.

    Ports are reused, so `connection` keys the cache. It is the `id` of `client`, which the cache
    keeps alive.
    """
    peer = _find_socket(client, server)
    if peer is None or peer.state == _LISTENING:
        # With our end gone too, the peer has hung up, and cannot be told from a proxy. With our
        # end there, it is on WSL's host. With no answer at all, the kernel does not say.
        ours = _find_socket(server, client)
        return ours is not None and ours.state == _LISTENING
    has_hung_up = not peer.inode
    return has_hung_up or _is_service_account(peer.user) or _is_held_by_a_proxy(peer)


def _find_socket(local: Address, remote: Address) -> _Socket | None:
    """Look one TCP socket up, as sock_diag(7) describes. Reading /proc/net/tcp takes far longer."""
    family = socket.AF_INET6 if ":" in local[0] else socket.AF_INET
    hosts = (socket.inet_pton(family, host) for host, _ in (local, remote))
    request = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY)
    request += struct.pack("!HH16s16s3I", local[1], remote[1], *hosts, 0, _ANY, _ANY)
    header = struct.pack("=IHH8x", 16 + len(request), _SOCK_DIAG_BY_FAMILY, _REQUEST)
    with (
        suppress(OSError),
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel,
    ):
        kernel.send(header + request)
        answer = kernel.recv(4096)
        if struct.unpack_from("=4xH", answer) == (_SOCK_DIAG_BY_FAMILY,):
            return _Socket(*struct.unpack_from("=17xB62xII", answer))
    return None


def _is_service_account(user: int) -> bool:
    """Say whether nobody can log in as this user, as with `www-data`.

    The user that runs the server never counts as a service account.
    """
    if user == os.geteuid():
        return False
    try:
        return Path(pwd.getpwuid(user).pw_shell).name in _NO_LOGIN
    except KeyError:
        return True


def _is_held_by_a_proxy(peer: _Socket) -> bool:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended meanwhile.
            if (process / "comm").read_text(errors="replace").startswith(_PROGRAMS):
                try:
                    if _holds(process, peer):
                        return True
                except PermissionError:  # Its sockets are hidden, so compare its user.
                    if process.stat().st_uid == peer.user:
                        return True
    return False


def _holds(process: Path, peer: _Socket) -> bool:
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            if descriptor.readlink().name == f"socket:[{peer.inode}]":
                return True
    return False
