"""Only the browser that was given the page's address may use it, and no other site that is open in that browser."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Guard:
    """This passes on a request only if its host is this machine's `port`, and its path starts with the `token`."""

    app: ASGIApp
    port: int
    token: str

    def _allows(self, scope: Scope) -> bool:
        headers, hosts = Headers(scope=scope), [f"{name}:{self.port}" for name in ("127.0.0.1", "localhost")]
        host, (_, token, *rest) = headers.get("host"), f"{scope['path']}/".replace("\\", "/").split("/")
        is_own = host in hosts and headers.get("origin", f"http://{host}") == f"http://{host}"
        return is_own and ".." not in rest and secrets.compare_digest(token.encode(), self.token.encode())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or self._allows(scope):
            await self.app(scope, receive, with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await PlainTextResponse("Open the address that `weedsight review` printed.", 403)(scope, receive, send)
