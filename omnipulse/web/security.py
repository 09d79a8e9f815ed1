"""Access control: Host and Origin checks, and a bearer token beyond loopback."""

import ipaddress
import secrets
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from omnipulse.web.error_page import create_forbidden_page, create_token_page

SECURITY_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class AccessPolicy:
    """The allowed host names, and the required token, if any."""

    host_names: frozenset[str]
    token: str | None
    is_public: bool

    @classmethod
    def create_for_address(
        cls, address: str, *, host_names: Iterable[str] = (), token: str | None = None
    ) -> Self:
        """Create the policy for a bound IP address. Beyond loopback there is always a token."""
        allowed = {"localhost", "127.0.0.1", "::1", address, *host_names}
        if is_public := not ipaddress.ip_address(address).is_loopback:
            allowed |= {socket.gethostname(), f"{socket.gethostname()}.local"}
            token = token or secrets.token_urlsafe(24)
        return cls(frozenset(name.lower() for name in allowed), token, is_public)

    def is_allowed_host(self, host: str) -> bool:
        """Check a Host header against DNS rebinding, which an IP literal cannot be used for."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self.host_names or (self.is_public and bool(ipaddress.ip_address(name)))
        except ValueError:
            return False

    def is_valid_token(self, token: str) -> bool:
        """Compare tokens in constant time."""
        return not self.token or secrets.compare_digest(token.encode(), self.token.encode())


class SecurityMiddleware:
    """Reject the requests that `policy` forbids, and add `SECURITY_HEADERS` to every response."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy) -> None:
        self._app, self._policy = app, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        response = (
            None if scope["type"] == "lifespan" else self._check_request(HTTPConnection(scope))
        )
        await (response or self._app)(scope, receive, send_with_headers)

    def _check_request(self, request: HTTPConnection) -> Response | None:
        is_page = request.scope["path"] == "/"
        if message := self._find_forbidden_source(request, is_page):
            if _is_navigation(request):
                return create_forbidden_page(message)
            return JSONResponse({"error": message}, 403)
        return self._check_token(request, is_page) if self._policy.token else None

    def _find_forbidden_source(self, request: HTTPConnection, is_page: bool) -> str | None:
        host = request.headers.get("host", "")
        if not self._policy.is_allowed_host(host):
            return f"unknown host {host!r}; to use that name, give --allow-host"
        allowed_origins = f"http://{host}", f"https://{host}"
        is_foreign = request.headers.get("origin", allowed_origins[0]) not in allowed_origins
        # Browsers send no Origin for an <audio> or <img> element, but do send Sec-Fetch-Site.
        is_cross_site = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign or (is_cross_site and not is_page):
            return "requests from other sites are refused"
        return None

    def _check_token(self, request: HTTPConnection, is_page: bool) -> Response | None:
        cookie_name = f"omnipulse-{request.scope['server'][1]}"  # Cookies are shared between ports.
        query_token = request.query_params.get("token", "").strip() if is_page else ""
        bearer_token = request.headers.get("authorization", "").removeprefix("Bearer ")
        token = query_token or bearer_token or request.cookies.get(cookie_name, "")
        response: Response
        if not self._policy.is_valid_token(token):
            if _is_navigation(request):
                response = create_token_page(has_wrong_token=bool(token))
            else:
                message = "a token is needed: open the link that `serve` printed"
                response = JSONResponse({"error": message}, 401)
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        if query_token:
            response = RedirectResponse("/", 303)  # removes the token from the address bar
            response.set_cookie(cookie_name, query_token, httponly=True)
            return response
        return None


def _is_navigation(request: HTTPConnection) -> bool:
    return request.scope["path"] == "/" or "text/html" in request.headers.get("accept", "")
