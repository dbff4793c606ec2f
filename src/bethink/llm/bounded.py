"""An HTTP client that stops reading a reply which is too long. The SDKs would read any."""

from contextlib import closing
from typing import Any

from bethink.errors import LLMError

MOST_REPLY_BYTES = 4_000_000


def client(sdk: Any, **options: Any) -> Any:
    import httpx2  # comes with either SDK

    class Bounded(sdk.DefaultHttpxClient):  # type: ignore[misc]
        def send(self, request: httpx2.Request, **given: Any) -> httpx2.Response:
            body = bytearray()
            with closing(super().send(request, **given | {"stream": True})) as reply:
                for chunk in reply.iter_bytes():
                    if len(body) + len(chunk) > MOST_REPLY_BYTES:
                        raise LLMError(
                            f"The server's reply is over {MOST_REPLY_BYTES // 10**6} MB. Check "
                            "that its address is that of a model.",
                            "malformed",
                        )
                    body += chunk
            headers = reply.headers.copy()
            headers.pop("content-encoding", None)  # it is unpacked now
            return httpx2.Response(
                reply.status_code, headers=headers, content=bytes(body), request=request
            )

    return Bounded(**options)
