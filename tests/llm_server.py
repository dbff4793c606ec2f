"""A loopback server that imitates OpenAI's and Anthropic's APIs with scripted replies."""

import json
import os
import selectors
import socket
import threading
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

KEY = "sk-dummy-0123456789"


@dataclass(frozen=True)
class Request:
    """A request that the server received."""

    path: str
    headers: Mapping[str, str]
    """The headers, with their names in lower case."""
    body: Any

    @property
    def provider(self):
        return "anthropic" if self.path.endswith("/messages") else "openai"


@dataclass(frozen=True)
class Reply:
    """A raw HTTP response. A body of bytes is sent as it is, and any other as JSON."""

    status: int
    body: Any
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Said:
    """A completion in the format of whichever API was called. `stop` is that API's stop reason."""

    text: str
    _: KW_ONLY
    stop: str | None = None
    input_tokens: int = 11
    output_tokens: int = 7

    def body(self, provider):
        if provider == "anthropic":
            return {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "text", "text": self.text}],
                "stop_reason": self.stop or "end_turn",
                "usage": {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens},
            }
        message = {"role": "assistant", "content": self.text, "refusal": None}
        return {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": self.stop or "stop"}],
            "usage": {"prompt_tokens": self.input_tokens, "completion_tokens": self.output_tokens},
        }


DROP = object()
"""A reply that closes the connection without sending anything."""
HANG = object()
"""A reply that sends nothing until the server stops."""


def error(status, message, headers=None, **fields):
    """Return an error response in the shape that both APIs share."""
    return Reply(status, {"type": "error", "error": {"message": message, **fields}}, headers or {})


class LLMServer:
    """A server that sends its replies in order, then repeats the last, and records `requests`.

    A reply is text, a dict to send as JSON text, a `Said`, a `Reply`, `DROP`, `HANG`, or a function
    from the `Request` to one of those.

        with LLMServer("Hello.") as server:
            server.stand_in(monkeypatch)
    """

    def __init__(self, *replies):
        self.requests = []
        self.asked = threading.Event()
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self.play(*replies)

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.socket.listen(64)
        self._http.reply_to = self._reply_to
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stopped.set()
        self._wake_writer.close()
        self._thread.join()
        self._wake_reader.close()
        self._http.server_close()

    def play(self, *replies):
        """Replace any remaining replies with these."""
        with self._lock:
            self._replies = list(replies) or [error(500, "The test gave no reply.")]

    def stand_in(self, monkeypatch):
        """Point both SDKs at this server with a dummy key, whatever the environment held."""
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("NO_PROXY", "*")  # a proxy may also be a setting of the system
        monkeypatch.setenv("OPENAI_BASE_URL", f"{self.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", self.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)

    def _serve(self):
        """Handle requests. `serve_forever` polls, which makes every test wait for it to stop."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._http, selectors.EVENT_READ)
            selector.register(self._wake_reader, selectors.EVENT_READ)
            while selector.select() and not self._stopped.is_set():
                self._http.handle_request()

    def _reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        self.asked.set()
        if callable(reply):
            reply = reply(request)
        if reply is HANG:
            self._stopped.wait()
            return DROP
        if isinstance(reply, str | dict):
            reply = Said(reply if isinstance(reply, str) else json.dumps(reply))
        return Reply(200, reply.body(request.provider)) if isinstance(reply, Said) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.reply_to(Request(self.path, headers, body))
        if reply is DROP:
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        usual = {"content-type": "application/json", "content-length": str(len(content))}
        self.send_response(reply.status)
        for name, value in {**usual, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        """Log nothing, because the server records its `requests`."""
