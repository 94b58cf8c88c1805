import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from distributed import Security

from drill import until
from gramsweep.clusters import connect
from gramsweep.clusters.tls import mend_tls


@contextmanager
def connection(security):
    serving, calling = security.get_listen_args("scheduler"), security.get_connection_args("client")
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as other:
        served = other.submit(serving["ssl_context"].wrap_socket, far, server_side=True)
        with calling["ssl_context"].wrap_socket(near) as client, served.result() as server:
            server.send(b"x")
            assert client.recv(1) == b"x"
            yield client, server


def test_a_broken_connection_is_not_blamed_on_a_healthy_one(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "sslsocket_class", ssl.SSLSocket)
    mend_tls()
    security = Security.temporary()
    with connection(security) as (healthy, _), connection(security) as (broken, peer):
        healthy.setblocking(False)
        peer.close()
        with pytest.raises(OSError, match=r"Broken pipe|EOF"):
            until(lambda: not broken.send(b"x"), 5)
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)


def test_a_local_cluster_is_mended_in_every_process(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "sslsocket_class", ssl.SSLSocket)
    with connect.local(SimpleNamespace(workers=1, slots=1, memory_limit=1e9)) as (client, *_):
        homes = client.run(lambda: ssl.SSLContext.sslsocket_class.__module__)
    assert [ssl.SSLContext.sslsocket_class.__module__, *homes.values()] == [mend_tls.__module__] * 2
