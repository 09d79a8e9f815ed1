"""Listen on an address, and serve a catalogue there until interrupted."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

import uvicorn

from omnipulse.errors import OmniPulseError
from omnipulse.web.app import create_app
from omnipulse.web.security import AccessPolicy

SHUTDOWN_TIMEOUT_S = 1  # Requests that are still running then are cancelled.


def run_server(
    paths: Sequence[str],
    *,
    host: str,
    port: int,
    host_names: Sequence[str],
    token: str | None,
    jobs: int | None,
    on_listening: Callable[[str], object],
) -> None:
    """Run ``omnipulse serve``. `on_listening` receives the page's URL."""
    with _create_listener(host, port) as listener:
        # The policy depends on the bound address, not on the name given as `host`.
        address, port = listener.getsockname()[:2]
        policy = AccessPolicy.create_for_address(
            address, host_names=[host, *host_names], token=token
        )
        config = uvicorn.Config(
            create_app(paths, policy, jobs=jobs),
            log_level="error",
            access_log=False,  # It would contain the token.
            proxy_headers=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
            ws="none",
        )
        if ipaddress.ip_address(address).is_unspecified:
            host = socket.gethostname()
        query = f"?token={policy.token}" if policy.token else ""
        logging.getLogger("uvicorn.error").addFilter(_is_reportable)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # A closed terminal stops the server cleanly too, unless nohup has disabled the signal.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
            signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
        with suppress(KeyboardInterrupt):  # Uvicorn raises the signal again once it has stopped.
            on_listening(f"http://{f'[{host}]' if ':' in host else host}:{port}/{query}")
            uvicorn.Server(config).run([listener])


def _is_reportable(record: logging.LogRecord) -> bool:
    """Exclude uvicorn's reports of the requests that it cancels at shutdown."""
    is_cancellation = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    return not is_cancellation and "graceful shutdown" not in record.getMessage()


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            socket.getaddrinfo(host, port, family)[0][4][:2], family=family
        )
    except (OSError, UnicodeError) as error:
        error_code = getattr(error, "errno", None) or 0
        cause = os.strerror(error_code) if error_code > 0 else "unknown host"
        raise OmniPulseError(f"cannot listen on {host}, port {port}: {cause}") from error
    # Without this, a response's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
