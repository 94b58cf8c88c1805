"""Keeping one dead TLS connection from closing the others.

After a broken pipe, Python leaves the error in OpenSSL's queue for that thread, and reports it again on any healthy
connection that has nothing to read (https://github.com/python/cpython/issues/148594). So a job that ended could cut
the driver off from its own scheduler, and a nanny that hangs up while a local cluster starts could cut off a worker.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def _tidily(method: Callable[..., Any]) -> Callable[..., Any]:
    def tidy(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except ssl.SSLError:
            raise
        except OSError:
            with suppress(ssl.SSLError):  # Python has no call that empties the queue, but this failure does
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none-such")
            raise

    return tidy


class _Socket(ssl.SSLSocket):
    read = _tidily(ssl.SSLSocket.read)
    send = _tidily(ssl.SSLSocket.send)
    do_handshake = _tidily(ssl.SSLSocket.do_handshake)


def mend_tls() -> None:
    """For the connections that this process makes from now on."""
    if ssl.SSLContext.sslsocket_class is ssl.SSLSocket:
        ssl.SSLContext.sslsocket_class = _Socket


def dask_setup(worker: object) -> None:
    """Dask calls this as a worker starts, if it is told to preload this module."""
    mend_tls()
